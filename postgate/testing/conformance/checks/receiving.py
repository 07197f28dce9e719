"""What people say arrives once, whole and in order, and nothing else does."""

import pytest

from postgate.domain.content import Content
from postgate.domain.errors import Misconfigured, Unreachable
from postgate.domain.inbound import Message
from postgate.testing.conformance.checks.needs import check
from postgate.testing.conformance.harness import Chat
from postgate.testing.conformance.stage import RecordingInbox, Stage


@check()
async def the_account_is_named_and_wrong_credentials_are_told_from_an_outage(stage: Stage) -> None:
    identity = stage.note(await stage.adapter.identify())
    assert identity.account
    assert identity.account == (await stage.build().identify()).account
    with pytest.raises(Misconfigured) as refused:
        await stage.build(**stage.harness.wrong_credentials()).identify()
    await stage.harness.go_down()
    with pytest.raises(Unreachable) as outage:
        await stage.build().identify()
    stage.note(refused.value)
    stage.note(outage.value)


@check("diagnose")
async def the_doctor_finds_no_problem_with_a_working_channel(stage: Stage) -> None:
    findings = stage.note(await stage.adapter.diagnose(None))
    assert findings
    assert [finding for finding in findings if finding.level == "problem"] == []


@check("direct")
async def a_direct_message_arrives_as_it_was_written(stage: Stage) -> None:
    text = "1 < 2 & café 中文 😀"
    to = await stage.harness.say(Chat(1), text)
    message = await stage.hears("café")
    assert (message.chat, message.thread, message.text) == (to.chat, to.thread, text)
    assert (message.sender.id, message.sender.is_bot) == (stage.harness.sender, False)
    assert (message.direct, message.addressed) == (True, True)


@check("group")
async def a_mention_in_a_group_addresses_the_bot_and_is_removed(stage: Stage) -> None:
    to = await stage.harness.say(Chat(1, "group"), "what time is it?")
    message = await stage.hears("what time")
    assert (message.chat, message.thread, message.text) == (to.chat, to.thread, "what time is it?")
    assert (message.direct, message.addressed) == (False, True)


@check("group", "unaddressed")
async def other_talk_in_a_group_is_not_addressed(stage: Stage) -> None:
    await stage.harness.say(Chat(1, "group"), "lunch, anyone?", mention=False)
    assert not (await stage.hears("lunch")).addressed


@check("thread")
async def an_answer_stays_in_its_thread(stage: Stage) -> None:
    chat = Chat(1, "thread")
    to = await stage.open(chat)
    assert to.thread
    assert (await stage.open(chat))[:2] == to[:2]
    await stage.post(to, Content("in the thread"))
    await stage.shows(chat, "in the thread")


@check()
async def each_chat_keeps_its_order_and_equal_texts_stay_apart(stage: Stage) -> None:
    texts = ["yes", "yes", "one", "two", "three"]
    chats = set()
    for text in texts:
        chats |= {(await stage.harness.say(stage.chat(n), text))[:2] for n in (1, 2)}
    await stage.until(lambda: len(stage.inbox.messages) >= 2 * len(texts), "ten messages")
    assert len(chats) == 2
    for chat in chats:
        assert [m.text for m in stage.inbox.messages if (m.chat, m.thread) == chat] == texts


@check()
async def the_bots_own_messages_and_edits_are_not_reported(stage: Stage) -> None:
    to = await stage.open(stage.chat())
    posted = await stage.post(to, Content("mine"))
    if stage.rewrites:
        await stage.edit(to, posted, Content("still mine"))
    await stage.open(stage.chat())
    assert len(stage.inbox.messages) == 2


@check("repeats")
async def a_redelivered_message_keeps_its_identity(stage: Stage) -> None:
    await stage.open(stage.chat())
    await stage.stop()
    await stage.start()
    await stage.harness.redeliver(stage.chat())
    await stage.open(stage.chat())
    assert len(stage.inbox.messages) == 2


@check("redelivery")
async def a_message_that_could_not_be_stored_comes_again(stage: Stage) -> None:
    await stage.open(stage.chat())
    stage.inbox.drops_next_message = True
    await stage.harness.say(stage.chat(), "do not lose me")
    message = await stage.hears("do not lose me")
    dropped = [(item.chat, item.id) for item in stage.inbox.dropped if isinstance(item, Message)]
    assert (message.chat, message.id) in dropped


@check("catch_up")
async def what_was_said_during_a_restart_arrives_after_it(stage: Stage) -> None:
    await stage.open(stage.chat())
    await stage.stop()
    for text in ("first", "second"):
        await stage.harness.say(stage.chat(), text)
    await stage.start()
    await stage.hears("second")
    assert [message.text for message in stage.inbox.messages[1:]] == ["first", "second"]


@check("connection")
async def receiving_goes_on_after_a_broken_connection(stage: Stage) -> None:
    await stage.open(stage.chat())
    await stage.harness.go_down()
    heard = stage.inbox.times_heard
    if catches_up := "catch_up" not in stage.harness.lacks:
        await stage.harness.say(stage.chat(), "meanwhile")
    await stage.harness.come_back()
    await stage.until(lambda: stage.inbox.times_heard > heard, "a new connection")
    await stage.open(stage.chat())
    if catches_up:
        await stage.hears("meanwhile")
    assert len(stage.inbox.messages) == 2 + catches_up


@check("connection", "short_heartbeat")
async def a_connection_that_goes_silent_is_replaced(stage: Stage) -> None:
    await stage.open(stage.chat())
    stage.harness.go_silent()

    async def gets_through() -> object:
        await stage.harness.say(stage.chat(), "anybody there?")
        return await stage.soon(lambda: len(stage.inbox.messages) > 1)

    await stage.until(gets_through, "a message on a new connection")


@check("webhook")
async def a_forged_webhook_is_refused_and_blocks_nothing(stage: Stage) -> None:
    await stage.harness.say(stage.chat(), "genuine")
    await stage.hears("genuine")
    genuine = stage.webhooks[-1]
    forgeries = list(stage.harness.forgeries(genuine))
    assert forgeries, "name `proof_headers`, or override `forgeries`"
    inbox = RecordingInbox()
    for forgery in forgeries:
        reply = stage.note(await stage.adapter.receive(forgery, inbox))
        assert 400 <= reply.status < 500, forgery
    for junk in (b"", b"\xff{", b"[]", b"[" * 100_000):
        reply = stage.note(await stage.adapter.receive(genuine._replace(body=junk), inbox))
        assert reply.status < 500
    assert inbox.items == []
    await stage.open(stage.chat())


@check("webhook")
async def a_replica_that_does_not_listen_takes_webhooks_too(stage: Stage) -> None:
    stage.adapter = await stage.replica()
    await stage.open(stage.chat())
