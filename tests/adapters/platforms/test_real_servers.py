"""A whole gateway on each real server that runs on loopback."""

import pytest

from postgate.projections import verdict
from postgate.testing.conformance import Chat
from postgate.testing.conformance.stage import as_read
from tests.harnesses.email import EmailHarness
from tests.harnesses.irc import IRCHarness
from tests.harnesses.ntfy import NtfyHarness
from tests.harnesses.xmpp import XMPPHarness

HARNESSES = {"email": EmailHarness, "irc": IRCHarness, "ntfy": NtfyHarness, "xmpp": XMPPHarness}
CHAT = Chat(1)


@pytest.fixture(params=HARNESSES)
async def harness(request):
    async with HARNESSES[request.param]() as started:
        yield started


async def test_a_question_gets_one_answer_and_the_audit_agrees(harness, stage):
    async def echo(turn):
        return f"You asked: {turn.text}"

    gateway = await stage.start_with(echo, channels={"real": harness.settings()})
    place = await harness.say(CHAT, "Is 1 < 2, café?")
    await stage.delivered()
    await stage.settled()

    [turn] = stage.turns()
    assert (turn.channel, turn.chat, turn.sender) == ("real", place.chat, harness.sender)
    audited = await verdict.delivered(gateway.log.database, None, turn.id)
    assert (audited.delivered, audited.notes) == (True, [])
    assert stage.attempts() == [("create", "accepted")]

    await stage.stop()
    shown = await harness.ever_shown(CHAT)
    assert [as_read(each.text) for each in shown] == ["You asked: Is 1 < 2, café?"]
