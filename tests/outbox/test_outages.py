import anyio

from postgate.domain import phrases, posting
from postgate.domain.chat import WINDOW, channel_ref
from tests.simulators.model import Wait
from tests.simulators.telegram import SUPERGROUP, Flood
from tests.stage import until


async def switch_channel(gateway, verb):
    await gateway.log.change(
        channel_ref("tg"), lambda c: posting.operate_channel(c, verb, "a test")
    )


async def test_an_answer_arrives_once_the_platform_is_back(stage):
    gateway = await stage.start()
    go_on = anyio.Event()
    stage.model.next(Wait(go_on), "Gate 14.")
    stage.telegram.say(101, "which gate?")
    await until(lambda: stage.model.count)
    await stage.telegram.go_down()
    go_on.set()
    await until(lambda: gateway.channels["tg"].breaker.trouble)
    assert gateway.problems()
    stage.pass_time(600)
    await anyio.sleep(1.2)

    await stage.telegram.come_back()

    await stage.shows(101, "Gate 14.")
    await until(lambda: not gateway.problems())
    assert stage.model.count == 1
    assert len(stage.attempts()) < 10, "an outage is waited out by probing, not by attempts"


async def test_a_permanent_refusal_is_not_retried_until_the_operator_says_so(stage):
    await stage.start()
    stage.telegram.say(102, "blocked")
    stage.telegram.block(102)
    failed = await stage.in_state("failed")
    assert "blocked by the user" in failed.reason
    for _ in range(2):
        await stage.stop()
        await stage.start()
    stage.telegram.say(101, "fine")
    await stage.shows(101, "fine")
    assert len(stage.telegram.calls_to("sendMessage", 102)) == 1

    stage.telegram.unblock(102)
    await stage.operate("retry", failed.id, 102)

    await stage.shows(102, "blocked")


async def test_an_answer_for_a_deleted_topic_goes_nowhere_else(stage):
    await stage.start()
    topic, go_on = stage.telegram.create_topic(SUPERGROUP), anyio.Event()
    stage.model.next(Wait(go_on), "For that topic only.")
    stage.telegram.say(SUPERGROUP, f"@{stage.telegram.username} hi", thread=topic)
    await until(lambda: stage.model.count)
    stage.telegram.delete_topic(SUPERGROUP, topic)
    go_on.set()

    failed = await stage.in_state("failed")
    assert stage.telegram.ever_shown(SUPERGROUP) == []
    [row] = stage.sql("SELECT postgate.text_of(%s, %s)", failed.chat_id, failed.id)
    assert row[0] == "For that topic only."


async def test_an_old_backlog_expires_with_one_note_and_can_be_sent_again(stage):
    await stage.start(worker=False, channel={"busy": "queue"})
    for n in range(40):
        stage.telegram.say(101, f"answer {n}")
    await until(lambda: len(stage.posts()) == 40)
    await stage.stop()
    stage.pass_time(3 * 24 * 3600)

    await stage.start()

    await stage.shows(101, phrases.EXPIRED)
    await stage.settled()
    assert [post.state for post in stage.posts()] == ["expired"] * 40
    await stage.operate("retry", stage.posts()[7].id)
    await stage.shows(101, phrases.EXPIRED, "answer 7")


async def test_a_backlog_deeper_than_the_window_goes_out_in_order(stage):
    gateway = await stage.start()
    stage.telegram.chat(101)
    stage.telegram.fail(Flood(100))
    texts = [f"note {n}" for n in range(WINDOW * 5)]
    for text in texts:
        ref = gateway.channels["tg"].ref("101")
        await gateway.log.change(ref, lambda chat, text=text: posting.tell(chat, "", text))

    stage.telegram.flood(101, 0)
    stage.pass_time(100)

    await stage.shows(101, *texts)


async def test_a_paused_channel_sends_nothing_and_its_deadlines_stand_still(stage):
    gateway = await stage.start()
    await switch_channel(gateway, "pause")
    stage.telegram.say(101, "later")
    assert (await stage.in_state("waiting")).reason == "its channel is paused"
    stage.pass_time(3 * 24 * 3600)
    await anyio.sleep(0.5)
    assert stage.telegram.calls_to(chat=101) == []

    await switch_channel(gateway, "resume")

    await stage.shows(101, "later")


async def test_paused_and_cancelled_posts_leave_the_order(stage):
    await stage.start(channel={"busy": "queue"})
    stage.telegram.fail(Flood(100))
    for text in ("paused", "cancelled", "plain"):
        stage.telegram.say(101, text)
    paused, cancelled, _ = await until(lambda: len(posts := stage.posts()) == 3 and posts)
    assert await stage.operate("pause", paused.id)
    assert await stage.operate("cancel", cancelled.id)
    stage.telegram.flood(101, 0)
    stage.pass_time(100)
    await stage.shows(101, "plain")

    assert await stage.operate("resume", paused.id)

    await stage.shows(101, "plain", "paused")
    await stage.delivered(2)
    assert not await stage.operate("retry", paused.id), "a delivered post is never sent again"


async def test_the_account_keeps_to_its_pace_across_chats(stage):
    await stage.start(channel={"pacing": True})
    for chat in range(1000, 1070):
        stage.telegram.say(chat, "hi")
    await stage.delivered(70)
    times = [call.at for call in stage.telegram.calls_to("sendMessage")]
    assert times[-1] - times[0] > (70 - 30) / 30
