import json

import pytest

from postgate.domain.content import Content, Span
from postgate.domain.errors import Misconfigured
from postgate.domain.outcomes import Accepted, NotSent, Refused, Throttled, Unknown
from postgate.domain.platform import Destination
from postgate.testing.conformance import Attachment
from postgate.testing.conformance import proxy as faults
from postgate.testing.conformance.proxy import Fault, Reply
from postgate.testing.conformance.stage import upload_of
from tests.adapters.platforms.matrix_stage import (
    forbid,
    key,
    open_stage,
    path_has,
)
from tests.simulators.synapse import Synapse


@pytest.fixture
async def stage():
    async with open_stage() as stage:
        yield stage


def error(status, errcode, **fields):
    return Reply(status, json.dumps({"errcode": errcode, **fields}).encode())


async def test_a_message_is_created_edited_in_place_and_deleted(stage):
    room = await stage.room()
    root = await stage.ada.write(room, "question")
    to = Destination(room, thread=root, reply_to=root)
    sent = (await stage.bot.create(to, Content("draft"), key())).message_id
    final = Content("<b> final", (Span("bold", 4, 9),))
    assert await stage.bot.edit(to, sent, final, key()) == Accepted()
    shown = await stage.ada.waits_for(room, "final", stage.me)
    assert (shown.versions, shown.thread, shown.reply_to) == (["draft", final.text], root, root)
    assert shown.html.startswith("&lt;b&gt; <")
    assert await stage.bot.delete(to, sent, key()) == Accepted()
    assert await stage.ada.reads(room) == ["question"]


async def test_an_answer_goes_out_though_its_question_was_deleted(stage):
    room = await stage.room()
    await stage.ada.delete(room, question := await stage.ada.write(room, "question"))
    for to in (Destination(room, reply_to=question), Destination(room, thread=question)):
        await stage.bot.create(to, Content("answer"), key())
    assert await stage.ada.reads(room) == ["answer", "answer"]


async def test_names_in_the_text_notify_nobody(stage):
    room = await stage.group()
    levels = (await stage.ada.client.room_get_state_event(room, "m.room.power_levels")).content
    levels["users"][stage.me] = 50  # enough to notify the room
    await stage.ada.set_state(room, "m.room.power_levels", levels)
    text = f"@room Ada {stage.ada.id}"
    await stage.bot.edit(Destination(room), await stage.post(room, text), Content(text), key())
    assert await stage.ada.highlights(room) == 0
    await stage.by_hand.write(room, text, mention=stage.ada.id)
    assert await stage.ada.highlights(room) == 1


@pytest.mark.parametrize("letter", ["a", "😀", '"', "<", "\x01", "\n"])
@pytest.mark.parametrize("styled", [False, True])
async def test_the_longest_content_fits_a_create_and_an_edit(stage, letter, styled):
    def content(length):
        return Content("x" + letter * length, (Span("bold", 0, 1),) * styled)

    limit = stage.bot.abilities.text
    step = limit.measure(content(2)) - limit.measure(content(1))
    longest = content((limit.size - limit.measure(content(0))) // step)
    assert limit.size - step < limit.measure(longest) <= limit.size
    room = await stage.room()
    root = await stage.ada.write(room, "question")
    sent = await stage.post(room, longest, thread=root)
    assert await stage.bot.edit(Destination(room), sent, longest, key()) == Accepted()
    assert await stage.ada.reads(room, stage.me) == [longest.text]


@pytest.mark.parametrize("by", ["create", "edit", "another process"])
async def test_typing_ends_with_the_answer(stage, by):
    to = Destination(await stage.room())
    preview = await stage.post(to.chat, "preview")
    typist = await stage.adapter() if by == "another process" else stage.bot
    assert await typist.typing(to) == Accepted()
    assert await stage.ada.sees_typing(to.chat) == [stage.me]
    if by == "edit":
        await stage.bot.edit(to, preview, Content("answer"), key())
    else:
        await stage.post(to.chat, "answer")
    assert await stage.ada.sees_typing(to.chat) == []


@pytest.mark.parametrize(
    "fault",
    [
        faults.DROP_REQUEST,
        faults.DROP_REPLY,
        faults.FAIL_BEFORE,
        faults.FAIL_AFTER,
        faults.deliver_late(0.2),
        Fault(True, error(500, "M_UNKNOWN")),
        Fault(True, Reply(200, b'{"event_')),
        Fault(True, Reply(200, b"{}")),
        Fault(True, Reply(403, b"<html>Forbidden</html>")),
    ],
)
async def test_an_unknown_create_shows_once_when_its_key_is_repeated(stage, fault):
    call = Destination(await stage.room()), Content("answer"), key()
    stage.proxy.inject(fault, when=path_has("/send/"))
    assert isinstance(await stage.bot.create(*call), Unknown)
    sent = await stage.bot.create(*call)
    await stage.proxy.settled()
    assert [shown.id for shown in await stage.ada.sees(call[0].chat)] == [sent.message_id]


async def test_a_call_that_had_no_effect_says_whether_to_try_again(stage):
    async def create(reply=None, text="answer"):
        if reply:
            stage.proxy.inject(Fault(False, reply), when=path_has("/send/"))
        return await stage.bot.create(Destination(room), Content(text), key())

    room = await stage.room()
    assert await create(Reply(429, b"slow", {"Retry-After": "212"})) == Throttled(212, "account")
    assert await create(error(429, "M_LIMIT_EXCEEDED")) == Throttled(5, "account")
    assert isinstance(await create(error(403, "M_USER_SUSPENDED")), NotSent)
    assert "M_TOO_LARGE" in (await create(text="a" * 66_000)).detail
    await stage.ada.kick(room, stage.me)
    assert (await create()).why == "permanent"
    await stage.by_hand.client.logout()
    assert isinstance(await create(), NotSent)
    with pytest.raises(Misconfigured, match="`token`"):
        await stage.bot.listen(stage.inbox)
    stage.proxy.refuse()
    await create()  # may meet a connection that has just been cut
    assert "cannot connect" in (outcome := await create()).detail
    assert isinstance(outcome, NotSent)


async def test_a_message_that_is_gone_or_out_of_reach_is_reported(stage):
    to = Destination(room := await stage.room())
    removed, kept = await stage.post(room, "removed"), await stage.post(room, "kept")
    await stage.ada.delete(room, removed)
    hers = await stage.ada.write(room, "hers")
    for message, why in [(removed, "gone"), ("$" + "a" * 43, "gone"), (hers, "frozen")]:
        assert (await stage.bot.edit(to, message, Content("new"), key())).why == why
    stage.proxy.inject(faults.DROP_REPLY, when=path_has("/event/"))
    assert isinstance(await stage.bot.edit(to, kept, Content("new"), key()), NotSent)
    assert await stage.bot.delete(to, removed, key()) == Accepted()
    await forbid(stage, room, "m.room.redaction")
    refusal = await stage.bot.delete(to, kept, key())
    assert (type(refusal), refusal.why) == (Refused, "frozen")
    assert await stage.ada.reads(room) == ["kept", "hers"]


async def test_synapses_default_limit_is_the_declared_pace():
    with Synapse(rate_limited=True) as server:
        async with open_stage(server) as stage:
            to = Destination(await stage.room())
            for sent in range(100):  # noqa: B007
                outcome = await stage.bot.create(to, Content("hi"), key())
                if not isinstance(outcome, Accepted):
                    break
    pace = stage.bot.abilities.account_pace
    assert sent >= pace.burst - 1  # joining the room counts too
    assert outcome.scope == "account"
    assert 0 < outcome.wait_s <= pace.interval_s


async def test_an_upload_that_fails_has_shown_nothing(stage):
    call = (
        Destination(await stage.room()),
        upload_of(Attachment("a.txt", "text/plain", b"a")),
        key(),
    )
    stage.proxy.inject(faults.DROP_REPLY, when=path_has("/upload"))
    assert isinstance(await stage.bot.create_file(*call), NotSent)
    stage.proxy.inject(Fault(False, Reply(413, b"<html>")), when=path_has("/upload"))
    assert (await stage.bot.create_file(*call)).why == "permanent"
    assert await stage.ada.reads(call[0].chat) == []
