"""What is particular to IRC, against InspIRCd."""

import pytest

from postgate.adapters.platforms.irc import IRC
from postgate.domain import markdown
from postgate.domain.content import Content
from postgate.domain.errors import Misconfigured
from postgate.domain.outcomes import Accepted, NotSent, Refused
from postgate.domain.platform import Destination
from postgate.domain.splitting import split
from postgate.testing.conformance import Chat, open_stage
from postgate.testing.conformance.stage import as_read, new_key
from tests.harnesses.irc import IRCHarness
from tests.simulators.irc import inspircd

ROOM = Chat(1, "group")


@pytest.fixture
async def stage():
    async with open_stage(IRCHarness) as stage:
        yield stage


async def test_a_person_is_their_account_and_never_their_nickname(stage):
    harness = stage.harness
    ada, stranger = harness.person(Chat(1)), harness.connect("stranger")
    to = await stage.open(Chat(1))
    await ada.send(f"NICK away-{harness.tag}")
    await stranger.send(f"NICK {ada.nick}", f"PRIVMSG {harness.nick} :it is me")
    assert isinstance(await stage.create(to, Content("private"), new_key()), NotSent)
    await ada.send(f"PRIVMSG {harness.nick} :back")
    back = await stage.hears("back")
    assert [message.sender.id for message in stage.inbox.messages] == ["ada1", "ada1"]
    await stage.post(to._replace(context=back.context), Content("private"))
    await ada.send()
    assert ([line.params[1] for line in ada.heard], stranger.heard) == (["private"], [])


async def test_guests_are_heard_only_on_request_and_cannot_pass_for_an_account(stage):
    guest = stage.harness.connect("Bo")
    await stage.stop()
    settings = stage.harness.settings() | {"guests": True}
    stage.harness.settings = lambda: settings
    await stage.start()
    await guest.send(f"PRIVMSG {stage.harness.nick} :hello")
    message = await stage.hears("hello")
    assert message.sender.id == message.chat == f"guest:{guest.nick.lower()}"
    await stage.post(Destination(message.chat), Content("welcome"))


async def test_commands_colours_notices_and_old_encodings(stage):
    room = stage.harness.room(1)
    await stage.harness.person(ROOM).send(
        f"JOIN {room}",
        f"NOTICE {room} :automatic",
        f"PRIVMSG {room} :\x01VERSION\x01",
        f"PRIVMSG {room} :!stop",
        f"PRIVMSG {room} :\x0304,01red\x0f caf\udce9",
        f"MODE {stage.harness.person(ROOM).nick} +B",
        f"PRIVMSG {room} :beep",
    )
    await stage.hears("beep")
    heard = [(each.text, each.addressed) for each in stage.inbox.messages]
    assert heard == [("/stop", True), ("red café", False), ("beep", False)]


async def test_text_becomes_no_command_and_a_closed_channel_refuses(stage):
    to = await stage.open(ROOM)
    for text in ("a\r\nQUIT", "\x01DCC SEND x\x01", "!op everyone"):
        await stage.post(to, Content(text))
    texts = await stage.harness.texts(ROOM)
    assert texts == ["a QUIT", "DCC SEND x", "\N{ZERO WIDTH SPACE}!op everyone"]
    for chat in ("#unlisted", "ada1,bo", "ada1 :x\r\nQUIT", "$*"):
        assert isinstance(await stage.create(Destination(chat), Content("x"), new_key()), Refused)


async def test_a_replica_sends_while_another_listens_and_is_not_answered(stage):
    to = await stage.open(ROOM)
    assert isinstance(await (await stage.replica()).create(to, Content("hi"), new_key()), Accepted)
    await stage.shows(ROOM, "hi")
    await stage.open(Chat(1))
    assert len(stage.inbox.messages) == 2


async def test_the_doctor_names_a_channel_that_cannot_be_joined(stage):
    closed = f"#closed-{stage.harness.tag}"
    await stage.harness.person(ROOM).send(f"JOIN {closed}", f"MODE {closed} +i")
    findings = await stage.build(join=[closed]).diagnose(None)
    [problem] = [finding.text for finding in findings if finding.level == "problem"]
    assert problem.startswith(f"cannot join {closed}: 473")


async def test_the_certificate_is_verified(stage):
    server = {"host": "127.0.0.1", "port": inspircd().tls}
    with pytest.raises(Misconfigured, match="certificate"):
        await stage.build(server=server).identify()
    assert await stage.build(server=server, ca_file=inspircd().folder / "ca.pem").identify()


def test_each_line_is_a_part_and_code_keeps_its_indentation():
    answer = markdown.parse("One **two**\n\n```py\nif a:\n    b()\n\nc()\n```\n" + "中文 " * 200)
    texts = [part.text for part in split(answer, IRC.abilities.text)]
    assert texts[:4] == ["One two", "if a:", "    b()", "c()"]
    assert as_read(" ".join(texts)) == as_read(answer.text)
    assert max(len(text.encode()) for text in texts) <= IRC.abilities.text.size
