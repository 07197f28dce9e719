"""Agents that go silent, die, flood or break their protocol, behind a real gateway."""

import sys

import anyio
import pytest

from postgate import Attachment
from postgate.domain import phrases
from postgate.gateway import reply
from tests.simulators.acp_peer import acp_peer
from tests.simulators.hermes import hermes_peer
from tests.simulators.model import Drop, Http, Tool
from tests.simulators.responses import Ending, ResponsesModel, mcp
from tests.simulators.scripted_agent import CUT, HANG, ScriptedAgent
from tests.stage import until

CHAT = 101
MODEL = {"kind": "openai", "model": "tiny"}
HTTP_KINDS = {
    "openai-chat": MODEL | {"rerun": False},
    "openai-responses": MODEL | {"rerun": False, "api": "responses"},
    "hermes": {"kind": "hermes"},
    "agui": {"kind": "agui"},
    "a2a": {"kind": "a2a"},
}


async def one_notice(stage, cause, runs=1):
    """The chat's only turn has failed for this cause, and says so once without repeating it."""
    [turn] = await until(lambda: [t for t in stage.turns() if t.outcome and t.chat == str(CHAT)])
    await stage.sees(CHAT, turn.id)
    assert (turn.outcome, turn.runs) == ("failed", runs)
    assert cause in turn.cause
    [notice] = (text for text in stage.telegram.texts(CHAT) if "/retry" in text)
    assert cause not in notice
    return notice


@pytest.mark.parametrize("kind", HTTP_KINDS)
@pytest.mark.parametrize(
    ("fault", "cause"),
    [([HANG], "timed out"), ([CUT], "broke"), (["{oops"], "JSON object"), (500, "HTTP 500")],
    ids=["silent", "dead", "garbled", "erring"],
)
async def test_a_server_that_misbehaves_ends_only_its_own_turn(stage, kind, fault, cause):
    async with ScriptedAgent(fault) as server:
        interface = {"url": server.url, "protocolBinding": "JSONRPC"}
        server.card = {"name": "Bo", "supportedInterfaces": [interface]}
        server.card["features"] = {"run_submission": True}
        settings = stage.settings(channel={"agent": "main"})
        own = {"base_url": server.url, "silence_s": 2 if fault == [HANG] else 60}
        settings["agents"]["bad"] = HTTP_KINDS[kind] | own
        settings["channels"]["tg"]["routes"] = [{"chat": CHAT, "agent": "bad"}]
        key_checks = [400] if kind.startswith("openai") else []
        server.replies[:0] = key_checks
        await stage.start(agents=settings["agents"], channels=settings["channels"])
        await until(lambda: len(server.bodies) == len(key_checks))

        stage.telegram.say(CHAT, "go")
        stage.telegram.say(102, "elsewhere")

        await stage.shows(102, "elsewhere")
        await one_notice(stage, cause)
    assert len(stage.telegram.ever_shown(CHAT)) == 1


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("deaf", "said nothing for 3 s"),
        ("die", "exited with status 3"),
        ("raw 1000 noise", "not JSON-RPC"),
        ('raw 1 {"id": 99, "result": {}}', "broke the protocol"),
    ],
)
async def test_a_process_that_misbehaves_is_replaced(stage, word, cause):
    async with acp_peer() as peer:
        await stage.start(agent=peer.settings | {"silence_s": 3})
        stage.telegram.say(CHAT, word)
        notice = await one_notice(stage, cause)
        stage.telegram.say(CHAT, "hello")
        await stage.shows(CHAT, notice, "You said: hello")
        await stage.stop()


async def exits(turn):
    sys.exit(3)


async def returns_a_number(turn):
    return 4


async def floods_steps(turn):
    while True:
        turn.step("search")
        await anyio.lowlevel.checkpoint()


async def floods_files(turn):
    for number in range(10):
        await turn.attach(Attachment(f"{number}.txt", "text/plain", b"x"))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (exits, "SystemExit"),
        (returns_a_number, "not int"),
        (floods_steps, "1000 characters"),
        (floods_files, "more than 2 files"),
    ],
)
async def test_a_function_that_misbehaves_leaves_the_gateway_running(
    stage, monkeypatch, function, cause
):
    async def agent(turn):
        return await function(turn) if turn.text == "go" else "Still here."

    monkeypatch.setattr(reply, "MAX_FILES", 2)
    await stage.start_with(agent, agent={"max_output_chars": 1000})
    stage.telegram.say(CHAT, "go")
    await one_notice(stage, cause)
    stage.telegram.say(CHAT, "hello")
    await stage.sees(CHAT, "Still here.")


async def test_a_bad_gateway_is_waited_out_only_until_any_process_has_seen_a_step(stage):
    await stage.start()
    stage.model.next(Http(502))
    stage.model.next(Tool("search"), "Found.")
    stage.telegram.say(102, "find")
    await stage.delivered()
    await stage.stop()
    await stage.start()
    stage.model.next(Http(504))

    stage.telegram.say(CHAT, "bill them")

    assert "may have taken effect" in await one_notice(stage, "HTTP 504")
    assert stage.model.count == 3


@pytest.fixture
async def hermes(stage):
    """A run is under way."""
    async with hermes_peer() as peer:
        await stage.start(agent=peer.settings)
        stage.telegram.say(CHAT, "slow")
        await stage.sees(CHAT, "Started.")
        yield peer


async def test_a_run_that_its_server_has_forgotten_is_reported_at_once(stage, hermes):
    await stage.stop(grace_s=0)
    hermes.server.forget_runs()
    await stage.start(agent=hermes.settings)
    assert "may have taken effect" in await one_notice(stage, "no longer knows", runs=2)
    assert hermes.runs == 1


async def test_a_forgotten_run_starts_over_where_that_is_allowed(stage, hermes):
    await stage.stop(grace_s=0)
    hermes.server.forget_runs()
    hermes.release()
    await stage.start(agent=hermes.settings | {"rerun": True})
    await stage.delivered()
    assert [each.text for each in stage.telegram.ever_shown(CHAT)] == ["Started. Finished."]
    assert hermes.runs == 2


async def test_a_stop_during_an_outage_reaches_the_run_afterwards(stage, hermes):
    await hermes.server.stop()
    await until(lambda: stage.posts("notice"))
    stage.telegram.say(CHAT, "/stop")
    await stage.sees(CHAT, "Stopped.")

    await hermes.server.start()

    await until(lambda: hermes.cancellations)


@pytest.fixture
async def responses(stage):
    async with ResponsesModel() as model:
        model.settings = {"base_url": model.base_url, "api": "responses"}
        yield model


async def test_a_background_response_that_failed_is_not_resumed(stage, responses):
    responses.next(Ending("failed", {"error": {"code": "server_error", "message": "Overheated"}}))
    await stage.start(agent=responses.settings | {"background": True, "rerun": False})
    stage.telegram.say(CHAT, "go")
    await one_notice(stage, "Overheated")


@pytest.mark.parametrize("fault", [Http(502), Drop()], ids=["502", "cut"])
async def test_approved_work_that_is_lost_is_not_asked_for_again(stage, responses, fault):
    """No step was reported, so by its settings this endpoint still looks like a bare model."""
    responses.next(mcp("approval_request", "deploy"))
    responses.next(fault)
    await stage.start(agent=responses.settings)
    stage.telegram.say(CHAT, "go")
    stage.telegram.press(await stage.sees(CHAT, "Approval needed"), "Allow once")
    notice = await one_notice(stage, "after its approvals were sent", runs=2)
    assert notice == phrases.INTERRUPTED.format(reference=stage.turns()[0].id)
    assert responses.count == 2
