import gc
from datetime import timedelta

import anyio
import pytest

from postgate import BadRequest, Client, NewFile, PostgateError, UnknownTarget
from postgate.domain.post import Post
from postgate.gateway import mover
from postgate.store import loading, requests
from tests.simulators.telegram import Refuse
from tests.stage import until

DAY = 24 * 3600


@pytest.fixture
async def gateway(stage):
    stage.telegram.chat(101)
    return await stage.start()


@pytest.fixture
async def client(gateway, database_url):
    async with Client.connect(database_url) as connected:
        yield connected


async def drained(stage):
    await until(lambda: not stage.sql("SELECT 1 FROM postgate.requests"))
    await stage.settled()


async def knowing_each_other(gateways):
    def shares():
        return [each.membership.share_of("tg") for each in gateways]

    await until(lambda: all(share.of == len(gateways) for share in shares()))
    return shares()


@pytest.mark.parametrize("crowd", [2, mover.CROWD])
async def test_two_replicas_show_every_producers_messages_once_and_in_order(
    stage, client, monkeypatch, crowd
):
    monkeypatch.setattr(mover, "ROOM", 7)
    monkeypatch.setattr(mover, "CROWD", crowd)
    await stage.start()
    await knowing_each_other(stage.gateways)
    chats, texts = range(101, 117), [f"number {n}" for n in range(10)]

    async def produce(chat):
        stage.telegram.chat(chat)
        status = await client.send(f"tg:{chat}", "starting")
        for text in texts:
            await client.send(f"tg:{chat}", text)
            await client.revise(status, f"at {text}")

    async with anyio.create_task_group() as tasks:
        for chat in chats:
            tasks.start_soon(produce, chat)
    await drained(stage)
    for chat in chats:
        assert [m.text for m in stage.telegram.ever_shown(chat)] == ["at number 9", *texts]


async def test_the_shares_of_replicas_hold_each_chat_once(stage, client):
    await stage.start()
    await stage.start(worker=False)
    shares = await knowing_each_other(stage.gateways)
    for gateway in stage.gateways:
        gateway.mover.stopped = True
        async with gateway.mover._looking:  # a look that has begun may still take some
            pass
    for text in ("first", "second"):
        for chat in range(30):
            await client.send(f"tg:{chat}", text)

    shown = []
    for share in shares:
        database, channels = stage.gateways[0].log.database, {"default": ["tg"]}
        taken = await requests.take(database, channels, 100, (), (), {"tg": share})
        shown += [(int(each.chat), each.text) for each in taken.requests["default"]]

    expected = [(chat, text) for chat in range(30) for text in ("first", "second")]
    assert sorted(shown, key=lambda each: each[0]) == expected


async def test_the_share_of_a_replica_that_takes_nothing_goes_out_too(stage, client, monkeypatch):
    monkeypatch.setattr(mover, "ROOM", 7)
    monkeypatch.setattr(mover, "CROWD", 2)
    (await stage.start()).mover.stopped = True
    await knowing_each_other(stage.gateways)
    chats = range(101, 117)
    for chat in chats:
        stage.telegram.chat(chat)

    stage.sql(
        "SELECT postgate.send('tg:' || chat, 'number ' || n) "
        "FROM generate_series(1, 3) n, generate_series(%s::int, %s) chat ORDER BY n",
        chats[0],
        chats[-1],
    )

    for chat in chats:
        await stage.shows(chat, "number 1", "number 2", "number 3")


async def test_requests_that_a_dead_gateway_moved_but_left_are_not_sent_again(stage, monkeypatch):
    take = requests.take
    with monkeypatch.context() as patch:
        patch.setattr(requests, "take", lambda *a: take(*a[:3], (), *a[4:]))
        stage.telegram.chat(101)
        client = (await stage.start(lease_s=1)).client
        await client.revise(await client.send("tg:101", "draft"), "final")
        await stage.shows(101, "final")
        await stage.settled()
        await stage.crash()
    assert len(stage.sql("SELECT 1 FROM postgate.requests")) == 2
    calls = stage.attempts()
    await stage.start()
    await drained(stage)
    assert (stage.telegram.texts(101), stage.attempts()) == (["final"], calls)


async def test_a_channel_that_no_gateway_serves_holds_up_no_other(stage, client, monkeypatch):
    monkeypatch.setattr(mover, "ROOM", 2)
    stage.sql("INSERT INTO postgate.channels VALUES ('away', 'default', 20)")
    ids = [await client.send("away:1", "unheard") for _ in range(5)]
    await client.send("tg:101", "heard")
    await stage.shows(101, "heard")
    assert "no gateway with channel away" in (await client.verdict(ids[0])).reason


async def test_a_bad_request_fails_no_other_in_its_commit(stage, client):
    async def refused():
        with pytest.raises(BadRequest, match="blank"):
            await client.send("tg:101", " ")

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(client.send, "tg:101", "before")
        tasks.start_soon(refused)
        tasks.start_soon(client.send, "tg:101", "after")
    await stage.shows(101, "before", "after")


async def test_a_revision_does_not_bring_back_what_an_operator_cancelled(stage, client):
    id = await client.send("tg:101", "tomorrow", at=timedelta(days=1))
    await stage.in_state("pending", "message")
    await stage.operate("cancel", id)
    await client.revise(id, "tomorrow at nine")
    await client.send("tg:101", "today")
    await stage.shows(101, "today")
    assert (await client.verdict(id, wait_s=20)).state == "cancelled"


async def test_posts_for_later_days_wait_in_the_database_and_come_in_order(stage, client):
    days = (3, 1, 2, 1, 4)
    ids = [
        await client.send("tg:101", f"Day {day}, post {number}", at=timedelta(days=day))
        for number, day in enumerate(days)
    ]
    await client.send("tg:101", "Now")
    await stage.shows(101, "Now")
    gc.collect()
    assert len({x.id for x in gc.get_objects() if isinstance(x, Post) and x.id in ids}) == 1

    await client.revise(ids[0], "Day 3, revised")
    await until(lambda: not stage.sql("TABLE postgate.requests"))
    assert await stage.operate("cancel", ids[1])  # the one that was in memory
    stage.pass_time(DAY)
    await stage.shows(101, "Now", "Day 1, post 3")
    stage.pass_time(3 * DAY - 3600)
    await client.send("tg:101", "Last")
    await stage.shows(101, "Now", "Day 1, post 3", "Day 3, revised", "Last")
    assert [post.id for post in stage.posts("message") if post.state == "expired"] == [ids[2]]
    stage.pass_time(3600)
    await stage.sees(101, "Day 4")


async def test_a_chat_with_nothing_due_does_not_stay_on_the_agenda_as_due(stage, client):
    """Enough of those would fill every poll, and keep other chats' posts back."""
    ids = [await client.send("tg:101", "later", at=timedelta(minutes=n)) for n in (30, 120, 180)]
    await until(lambda: len(stage.posts("message")) == 3)

    assert await stage.operate("cancel", ids[1])

    await until(
        lambda: not stage.sql("SELECT 1 FROM postgate.agenda WHERE due_at < postgate.clock()")
    )


async def test_reading_a_chat_leaves_out_all_but_the_first_of_its_later_posts(
    stage, gateway, client
):
    times = (timedelta(minutes=5), *(timedelta(days=n) for n in (1, 2, 3)))
    ids = [await client.send("tg:101", "later", at=at) for at in times]
    await until(lambda: len(stage.posts("message")) == 4)

    asked = loading.ask(gateway.channels["tg"].ref("101"), None, set(), set())
    [loaded] = await gateway.log.database.call("load_chats", [asked], list[loading.Loaded])

    assert {record.event.subject for record in loaded.records} == set(ids[:2])


async def test_a_revision_may_change_the_number_of_messages(stage, client):
    id = await client.send("tg:101", "word " * 1000)
    assert (await client.verdict(id, wait_s=20)).delivered
    assert len(stage.telegram.visible(101)) == 2
    await client.revise(id, "short")
    await stage.shows(101, "short")


async def test_a_file_cannot_be_revised_before_or_after_it_is_shown(stage, gateway, client):
    await stage.stop()
    id = await client.send("tg:101", " ", files=[NewFile("a.txt", b"a")])
    with pytest.raises(UnknownTarget, match="No text message"):
        await client.revise(id, "words")
    await stage.start()
    await drained(stage)
    with pytest.raises(UnknownTarget, match="No text message"):
        await client.revise(id, "words")
    assert [(m.text, m.file[0]) for m in stage.telegram.visible(101)] == [("", "a.txt")]


async def test_a_post_whose_file_was_refused_is_not_delivered(stage, client):
    stage.telegram.fail(Refuse(), "sendDocument")
    id = await client.send("tg:101", "see this", files=[NewFile("a.txt", b"a")])
    verdict = await client.verdict(id, wait_s=20)
    assert (verdict.state, verdict.reason[:8]) == ("failed", "its file")


async def test_an_abandoned_upload_leaves_no_file(stage, client):
    async def endless():
        yield b"a"
        scope.cancel()
        await anyio.sleep_forever()

    with anyio.CancelScope() as scope:
        await client.send("tg:101", files=[NewFile("a", b"a"), NewFile("b", endless())])
    assert not stage.sql("SELECT 1 FROM postgate.files")


async def test_a_client_that_is_closed_says_so(gateway, database_url):
    async with Client.connect(database_url) as client:
        pass
    with anyio.fail_after(5), pytest.raises(PostgateError, match="closed"):
        await client.send("tg:101", "too late")


async def test_a_client_says_when_the_database_is_not_postgates(empty_database_url):
    with pytest.raises(PostgateError, match="no tables"):
        async with Client.connect(empty_database_url):
            pass
