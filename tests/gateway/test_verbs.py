import pytest

from postgate.domain import events as e
from postgate.domain import posting
from postgate.domain.chat import Chat, chat_ref
from postgate.domain.outcomes import Accepted, Unknown
from postgate.gateway import verbs
from postgate.projections.filters import Filter
from postgate.projections.verdict import delivered
from postgate.projections.views import BadQuery, NotFound
from tests.simulators.telegram.faults import Drop, Refuse
from tests.stage import until


async def tell(gateway, *texts):
    ref = gateway.channels["tg"].ref("1")
    return await gateway.log.change(ref, lambda chat: [posting.tell(chat, "", t) for t in texts])


def states(stage):
    return [post.state for post in stage.posts("notice")]


async def test_retried_posts_keep_their_order_and_say_who_retried_them(stage):
    gateway = await stage.start()
    stage.telegram.chat(1)
    stage.telegram.block(1)
    texts = [f"Note {number}" for number in range(8)]
    ids = await tell(gateway, *texts)
    await until(lambda: states(stage) == ["failed"] * 8)
    stage.telegram.unblock(1)
    assert (await verbs.operate(gateway.log, None, "retry", ids[::-1], "ada")).changed == ids
    await stage.shows(1, *texts)
    authors = stage.sql("SELECT data ->> 'by' FROM postgate.events WHERE type = 'PostRetried'")
    assert authors == [("ada",)] * 8


async def test_a_filter_pauses_cancels_and_resumes_and_retry_spares_the_cancelled(stage):
    gateway = await stage.start(worker=False)
    stage.telegram.chat(1)
    await tell(gateway, "held", "dropped", "sent")

    async def apply(verb, **where):
        applied = await verbs.operate_matching(gateway.log, None, verb, Filter(**where), "ada")
        return len(applied.changed)

    assert (await apply("pause", text="held"), await apply("cancel", text="dropped")) == (1, 1)
    await stage.start()
    await stage.shows(1, "sent")
    assert (await apply("retry", channel="tg"), await apply("resume", chat="1")) == (0, 1)
    await stage.shows(1, "sent", "held")
    with pytest.raises(BadQuery):
        await apply("cancel")


async def test_a_tenant_cannot_touch_anothers_posts_or_channel(stage):
    gateway = await stage.start(worker=False)
    log, ids = gateway.log, await tell(gateway, "Hello")
    with pytest.raises(NotFound):
        await verbs.operate(log, "bo", "cancel", ids, "bo")
    with pytest.raises(NotFound):
        await verbs.operate_channel(log, "bo", "pause", "tg", "bo", {"tg": "default"})
    assert not (await verbs.operate_matching(log, "bo", "cancel", Filter(chat="1"), "bo")).changed
    assert states(stage) == ["pending"]


@pytest.mark.parametrize("text", ["Short.", "A long answer. " * 400], ids=["one part", "two parts"])
async def test_a_doubt_settled_as_shown_is_neither_repeated_nor_swept(stage, text):
    gateway = await stage.start(channel={"on_unknown": "hold"})
    stage.telegram.chat(1)
    stage.telegram.fail(Drop(write="applied"))
    unheard_of = Refuse(400, "Bad Request: something new")
    stage.telegram.fail(unheard_of, "stopMessageLiveLocation", times=1000)
    [id] = await tell(gateway, text)
    await until(lambda: "left to the operator" in stage.posts("notice")[0].reason)
    await until(lambda: not stage.sql("SELECT * FROM postgate.outbox"))
    assert "unknown outcome" in (await delivered(gateway.log.database, None, id)).notes[0]

    stage.telegram.heal()
    assert (await verbs.operate(gateway.log, None, "settle", [id], "ada")).changed == [id]
    await until(lambda: states(stage) == ["delivered"])
    assert " ".join(stage.telegram.texts(1)) == text.strip()
    assert not stage.sql("SELECT * FROM postgate.outbox")


def in_doubt():
    chat = Chat(chat_ref("telegram:1", "1"))
    id = posting.tell(chat, "", "Hello")
    attempt = e.AttemptStarted(id, 1, "create", 1, "key", 5.0, revision=1, digest="hello")
    chat.record(e.PostLaidOut(id, 1, (5,), ("hello",)))
    chat.record(attempt)
    chat.record(e.AttemptEnded(id, 1, Unknown("no reply")))
    return chat, id, attempt


def test_a_late_report_names_the_settled_message_instead_of_deleting_it():
    chat, id, attempt = in_doubt()
    assert posting.operate(chat, id, "settle", "ada")
    chat.record(e.LateReportNoted(id, attempt, Accepted("77"), fresh=True))
    post = chat.post(id)
    assert (post.state, post.parts[0].message_id, post.litter) == ("delivered", "77", ())


def test_a_settled_message_that_must_go_is_recorded_as_irremovable():
    chat, id, _ = in_doubt()
    posting.operate(chat, id, "settle", "ada")
    posting.withdraw(chat, id)
    chat.record(e.PostLaidOut(id, 2, (), ()))
    assert (chat.post(id).retired, chat.post(id).irremovable) == ((), ("(id unknown)",))


def test_a_doubt_is_not_settled_while_a_look_for_it_is_in_flight():
    chat, id, _ = in_doubt()
    chat.record(e.AttemptStarted(id, 2, "look", 1, "key", 5.0, about=1))
    assert not posting.operate(chat, id, "settle", "ada")
