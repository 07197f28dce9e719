"""What is particular to Rocket.Chat."""

import asyncio
import time

import pytest

from postgate.domain.content import Content
from postgate.domain.inbound import Quote
from postgate.domain.outcomes import Accepted, Throttled, Unknown
from postgate.testing.conformance import Attachment, Chat, Reply, open_stage
from postgate.testing.conformance.checks.evidence import lose
from postgate.testing.conformance.proxy import Fault
from tests.adapters.platforms.hooked_stage import findings, outcome_of, told_by
from tests.harnesses.rocketchat import RocketChatHarness
from tests.simulators.rocketchat import failure
from tests.simulators.sdk_clients import until

HELLO = Content("hello")
CRASH = Reply.json(400, failure("a hook threw after the insert").body)


@pytest.fixture
async def stage():
    async with open_stage(RocketChatHarness) as stage:
        stage.sim = stage.harness.sim
        yield stage


async def test_a_400_after_the_message_was_saved_is_no_refusal(stage):
    to = await stage.open(Chat(1))
    stage.harness.proxy.inject(Fault(forward=True, reply=CRASH), when=stage.harness.is_write)
    assert await stage.create(to, HELLO, "key") == Accepted("key")


async def test_a_400_that_cannot_be_checked_stays_unknown(stage):
    broken = Fault(forward=False, reply=Reply(502))
    stage.harness.proxy.inject(broken, when=lambda request: "chat.getMessage" in request.path)
    assert isinstance(await outcome_of(stage, CRASH), Unknown)


async def test_a_rate_limit_that_comes_as_a_400_is_a_wait(stage):
    limited = Reply.json(400, failure("Slow down", "error-too-many-requests").body)
    assert await outcome_of(stage, limited) == Throttled(60, "account")


@pytest.mark.parametrize("fault", ["lose_reply", "lose_request"])
async def test_a_repeated_file_shows_once(stage, fault):
    to, file = await stage.open(Chat(1)), Attachment("a.txt", "text/plain", b"notes")
    search = await lose(stage, to, file, fault)
    assert isinstance(await stage.create(to, file, search.key), Accepted)
    assert [each.file for each in await stage.harness.shown(Chat(1))] == [file]


async def test_changes_to_old_messages_and_rooms_not_joined_are_not_heard(stage):
    room, elsewhere = stage.sim.room(direct=True), stage.sim.room(direct=False)
    stage.sim.not_joined.add(elsewhere)
    await stage.sim.say(elsewhere, "@postgate from outside")
    await stage.sim.say(room, "pinned", ts={"$date": (time.time() - 3600) * 1000})
    await stage.sim.say(room, "edited", editedAt={"$date": time.time() * 1000})
    await stage.sim.say(room, "ada", t="uj")
    await stage.sim.say(room, "new")
    await stage.hears("new")
    assert [message.text for message in stage.inbox.messages] == ["new"]


async def test_a_quote_of_the_bot_addresses_it_and_an_encrypted_message_is_unreadable(stage):
    room = stage.sim.room(direct=False)
    quoted = {"message_link": "https://chat.example/x", "text": "42", "author_name": "postgate"}
    await stage.sim.say(room, "ciphertext", t="e2e")
    await stage.sim.say(room, "[ ](https://chat.example/x) why?", attachments=[quoted])
    reply = await stage.hears("why?")
    assert (reply.text, reply.addressed, reply.quote) == (
        "why?",
        True,
        Quote("42", "postgate", True),
    )
    encrypted = stage.inbox.messages[0]
    assert (encrypted.text, "encrypted" in encrypted.unreadable) == ("", True)


async def test_the_servers_ping_is_answered_and_links_are_not_fetched(stage):
    posted = await stage.post(await stage.open(Chat(1)), Content("https://example.com/"))
    assert (stage.sim.pongs, stage.sim.notes[posted].fields["urls"]) == (1, [])


async def test_an_administrators_limits_are_diagnosed_and_freeze_a_message(stage):
    to = await stage.open(Chat(1))
    posted = await stage.post(to, HELLO)
    stage.sim.settings |= {"Message_MaxAllowedSize": 1000, "Message_AllowEditing": False}
    assert (await stage.adapter.edit(to, posted, HELLO, "key")).why == "frozen"
    assert await findings(stage, "problem") == ["messages are shorter: set max_chars to 1000"]
    [warning] = await findings(stage, "warning")
    assert warning.startswith("Message_AllowEditing is off")


async def test_a_rest_client_agrees_with_the_simulator(stage):
    assert await told_by("rocketchat-API==3.7.1", stage, room=stage.sim.room(direct=True)) == {
        "me": "postgate",
        "person": stage.sim.ada,
        "rooms": ["d"],
        "kept": "final",
        "history": ["a.txt", "final"],
        "refused": True,
    }


async def test_a_ddp_client_agrees_with_the_simulator(stage):
    told = asyncio.create_task(told_by("rocketchat-async==4.3.0", stage))
    await until(lambda: told.done() or len(stage.sim.sockets) == 2)
    await stage.harness.say(Chat(1), "hello")
    assert await told == [stage.sim.bot, stage.sim.ada, "hello"]
