"""The real Hermes behind the real `postgate` command, set up as docs/moving.md says."""

import signal

import pytest

from tests.commands import Commands
from tests.simulators.real_hermes import real_hermes_server
from tests.simulators.telegram import Flood
from tests.stage import until

CHAT = 101
WAIT_S = 37


@pytest.fixture(scope="module")
async def server():
    async with real_hermes_server(approval_timeout_s=900) as peer:
        yield peer


@pytest.fixture
def hermes(server):
    server.reset()
    return server


@pytest.fixture
async def postgate(tmp_path, stage, hermes):
    postgate = Commands(tmp_path)
    postgate.env["POSTGATE_DATABASE_URL"] = stage.database_url
    channel = stage.telegram.settings()
    made = await postgate(
        *("init", "--platform", "telegram", "--token", channel["token"], "--allow", CHAT),
        *("--set", f"api_base={channel['api_base']}"),
        *("--kind", "hermes", "--base-url", hermes.settings["base_url"]),
        *("--agent-set", f"api_key={hermes.settings['api_key']}"),
        *("--agent-set", "approval_timeout_s=900"),
    )
    assert made.code == 0, made.err
    return postgate


async def kill(gateway, stage):
    await stage.between_calls()
    gateway.process.kill()
    assert await gateway.exit_code() == -signal.SIGKILL


async def test_doctor_finds_hermes(postgate):
    ran = await postgate("doctor")
    assert ran.code == 0, ran.out
    assert "Hermes (hermes-agent)" in ran.out


async def test_an_approved_tools_answer_shows_once_through_a_flood_wait_and_kills(
    postgate, stage, hermes
):
    telegram = stage.telegram
    async with postgate.started("run") as gateway:
        telegram.say(CHAT, "approval slowly")
        await until(lambda: "Approval needed" in "".join(telegram.texts(CHAT)), within_s=90)
        await kill(gateway, stage)  # while Hermes waits for the decision

    async with postgate.started("run") as gateway:
        assert not hermes.seen("deploy")
        telegram.press(prompt := await stage.sees(CHAT, "chmod 777"), "Allow once")
        await hermes.until("waiting")
        await stage.sees(CHAT, "Allowed once")
        await kill(gateway, stage)  # after the tool has run, while the model writes

    telegram.fail(Flood(WAIT_S), when=lambda call: "Finished." in call.text)
    hermes.release()
    async with postgate.started("run") as gateway:
        await stage.in_state("waiting")
        await kill(gateway, stage)  # during the flood wait

    [turn] = stage.turns()
    async with postgate.started("run") as gateway:
        await until(lambda: "Channel" in gateway.err)
        verdict = await postgate("audit", "delivered", turn.id)
        assert (verdict.code, "flood" in verdict.out) == (1, True)
        assert telegram.calls_in_flood == []
        telegram.flood(CHAT, 0)
        stage.pass_time(WAIT_S)
        await stage.delivered()
        await stage.settled()

    assert (await postgate("audit", "delivered", turn.id)).code == 0
    shown = [each.text for each in telegram.ever_shown(CHAT)]
    assert shown == ["⚙ terminal", prompt.text, "Started. Finished."]
    assert (hermes.runs, hermes.seen("deploy")) == (1, ["release-0"])
