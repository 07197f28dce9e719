"""What is particular to XMPP, against Prosody."""

import json

import pytest

from postgate.adapters.platforms.xmpp import archive, render
from postgate.domain.content import Content, Span
from postgate.domain.errors import Misconfigured
from postgate.domain.inbound import Receipt
from postgate.domain.outcomes import Refused
from postgate.domain.platform import Destination
from postgate.testing.conformance import Attachment, Chat, open_stage
from postgate.testing.conformance.checks.evidence import look, lose
from postgate.testing.conformance.stage import new_key
from tests.harnesses.xmpp import XMPPHarness
from tests.simulators.xmpp import prosody, register

ROOM = Chat(1, "group")
MUC = "http://jabber.org/protocol/muc"


@pytest.fixture
async def stage():
    async with open_stage(XMPPHarness) as stage:
        yield stage


async def configure_room(harness, **fields):
    values = {"FORM_TYPE": f"{MUC}#roomconfig"} | {
        f"muc#roomconfig_{name}": value for name, value in fields.items()
    }
    form = "".join(f"<field var='{k}'><value>{v}</value></field>" for k, v in values.items())
    query = f"<query xmlns='{MUC}#owner'><x xmlns='jabber:x:data' type='submit'>{form}</x></query>"
    await (await harness.person(1)).ask(query, "set", harness.room(1))


async def test_a_sender_in_a_room_is_who_the_room_says(stage):
    harness = stage.harness
    claim = f"<x xmlns='{MUC}#user'><item jid='cy@localhost'/></x>"
    await harness.say(ROOM, "open", extra=claim)
    assert (await stage.hears("open")).sender.id == harness.sender
    await configure_room(harness, whois="moderators")
    await harness.say(ROOM, "hidden", extra=claim)
    assert (await stage.hears("hidden")).sender.id.startswith(f"{harness.room(1)}/")


async def test_corrections_whispers_and_encrypted_text_reach_no_agent(stage):
    harness = stage.harness
    await harness.say(Chat(1), "typo", extra="<replace xmlns='urn:xmpp:message-correct:0' id='1'/>")
    whisper = f"<message to='{harness.room(1)}/bot' type='chat'><body>psst</body></message>"
    await (await harness.person(1)).send(whisper)
    await harness.say(Chat(1), "OMEMO", extra="<encryption xmlns='urn:xmpp:eme:0' namespace='x'/>")
    await harness.say(Chat(1), "!stop")
    await stage.hears("/stop")
    heard = [(each.text, "encrypted" in each.unreadable) for each in stage.inbox.messages]
    assert heard == [("", True), ("/stop", False)]


async def test_a_link_to_another_host_stays_text(stage):
    url = "http://127.0.0.1:1/a.png"
    await stage.harness.say(Chat(1), url, extra=f"<x xmlns='jabber:x:oob'><url>{url}</url></x>")
    assert (await stage.hears(url)).files == ()


async def test_catching_up_turns_pages_and_survives_an_expired_cursor(stage, monkeypatch):
    monkeypatch.setattr(archive, "PAGE_SIZE", 2)
    await stage.open(ROOM)
    await stage.stop()
    positions = json.loads(stage.inbox.cursor)
    positions[stage.harness.room(1)][0] = "expired"
    stage.inbox.cursor = json.dumps(positions)
    for text in "12345":
        await stage.harness.say(ROOM, text)
    await stage.start()
    assert [each.text for each in stage.inbox.messages[1:]] == list("12345")


async def test_what_was_said_before_the_first_start_is_left_alone(stage):
    await stage.stop()
    await stage.harness.say(Chat(1), "old")
    stage.inbox.cursor = None
    await stage.start()
    await stage.open(Chat(1))
    assert len(stage.inbox.messages) == 1


async def test_a_replica_writes_to_a_room_and_its_lost_message_is_found(stage):
    to = await stage.open(ROOM)
    stage.adapter = await stage.replica()
    looked = await look(stage, await lose(stage, to, Content("here"), "lose_reply"))
    assert looked.copies == tuple(each.get("id") for each in await stage.harness.received(ROOM))
    await stage.shows(ROOM, "here")
    await stage.open(ROOM)
    assert len(stage.inbox.messages) == 2


async def test_the_servers_own_refusals(stage):
    room = await stage.open(ROOM)
    mute = f"<query xmlns='{MUC}#admin'><item nick='bot' role='visitor'/></query>"
    await (await stage.harness.person(1)).ask(mute, "set", room.chat)
    huge = Attachment("huge.bin", "application/octet-stream", bytes(1_000_001))
    for chat, content, reason in [
        (room.chat, Content("hi"), "forbidden"),
        ("nobody@localhost", Content("hi"), "service-unavailable"),
        ("a'><b@localhost", Content("hi"), "the chat is not an XMPP address"),
        (stage.harness.sender, huge, "the upload was refused: not-acceptable"),
    ]:
        assert await stage.create(Destination(chat), content, new_key()) == Refused(reason)


async def test_a_clients_receipt_is_reported(stage):
    posted = await stage.post(await stage.open(Chat(1)), Content("bell\x07"))
    await stage.shows(Chat(1), "bell")
    received = f"<received xmlns='urn:xmpp:receipts' id='{posted}'/>"
    ada = await stage.harness.person(1)
    await ada.send(f"<message to='{stage.harness.jid}'>{received}</message>")
    receipt = await stage.gets(Receipt, lambda each: each.message_id == posted, "the receipt")
    assert (receipt.chat, receipt.status) == (ada.jid, "delivered")


async def test_a_missing_room_is_named_and_blocks_nothing(stage):
    await stage.stop()
    settings = stage.harness.settings() | {"join": [stage.harness.room(7)]}
    stage.harness.settings = lambda: settings
    await stage.start()
    await stage.open(Chat(1))
    problems = [each.text for each in await stage.adapter.diagnose(None) if each.level == "problem"]
    assert problems == [f"cannot use the room {stage.harness.room(7)}: item-not-found"]


@pytest.mark.parametrize("security", ["tls", "starttls"])
async def test_the_certificate_is_verified(stage, security):
    port = prosody().tls if security == "tls" else prosody().plain
    server = {"host": "127.0.0.1", "port": port, "security": security}
    with pytest.raises(Misconfigured, match="certificate"):
        await stage.build(server=server).identify()
    assert await stage.build(server=server, ca_file=prosody().folder / "ca.pem").identify()


async def test_a_server_without_tls_or_an_archive_is_refused(stage):
    jid = register("bot", "bare.localhost")
    server = stage.harness.settings()["server"] | {"security": "starttls"}
    with pytest.raises(Misconfigured, match="no login that the security setting allows"):
        await stage.build(jid=jid, server=server).identify()
    with pytest.raises(Misconfigured, match="needs a message archive"):
        await stage.build(jid=jid).identify()


def test_only_spans_become_styling():
    content = Content("a *b* snake_case\n> c", (Span("bold", 0, 1),))
    assert render.body_of(content) == "*a* \u200b*b* snake_case\n\u200b> c"
