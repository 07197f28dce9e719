import json
import signal
import subprocess
import sys

import anyio
import httpx
import pytest

from tests.stage import until

STUCK_AGENT = """
import pathlib, threading

def agent(turn):
    pathlib.Path("working").touch()
    threading.Event().wait()
"""


def test_help_imports_nothing_heavy():
    script = "import sys, postgate.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"sqlalchemy", "pydantic", "rich.console", "anyio", "msgspec"} & set(loaded)


async def test_with_no_channels_it_points_to_init_and_the_demo(postgate):
    ran = await postgate("run")
    assert ran.code == 2
    assert len(ran.err.splitlines()) == 1
    assert "postgate init" in ran.err
    assert "--demo" in ran.err


@pytest.mark.parametrize(
    "arguments",
    [
        ("--config", "gone.yaml", "audit", "list"),
        ("audit", "--config", "gone.yaml", "list"),
        ("audit", "list", "--config", "gone.yaml"),
    ],
)
async def test_config_is_accepted_anywhere(postgate, arguments):
    ran = await postgate(*arguments)
    assert ran.code == 2
    assert ran.err.endswith("gone.yaml: No such file or directory.\n")


async def test_the_demo_prints_its_link_and_keeps_the_token_out_of_the_log(postgate, database_url):
    broken = {"tg": {"platform": "telegram"}}
    postgate.configure({"database_url": database_url, "channels": broken, "log_level": "debug"})
    async with postgate.started("run", "--demo") as demo:
        link = (await until(lambda: demo.out)).split()[-1]
        url, _, token = link.partition("/#token=")
        async with httpx.AsyncClient(trust_env=False) as client:
            assert (await client.get(f"{url}/healthz")).status_code == 200
        assert (await postgate("status", "--link")).out.strip() == link
        demo.process.send_signal(signal.SIGINT)
        assert await demo.exit_code() == 0
    assert len(token) > 30
    assert token not in demo.err
    assert (await postgate("status", "--link")).code == 2


async def test_a_wrong_token_ends_it_with_one_message(postgate, stage):
    postgate.configure(stage.settings(channel={"token": "1:wrong-secret"}))
    ran = await postgate("run")
    assert ran.code == 1
    assert ran.err.splitlines()[-1].startswith("Channel tg: ")
    assert "Traceback" not in ran.err
    assert "wrong-secret" not in ran.err
    assert not stage.sql("SELECT * FROM postgate.processes")


async def test_a_worker_delivers_what_a_gateway_without_one_decided(postgate, stage):
    postgate.configure(stage.settings(log_format="json"))
    await stage.start(worker=False)
    stage.model.next("Hello, Ada.")
    stage.telegram.say(1, "Hello")
    async with postgate.started("worker") as worker:
        await stage.shows(1, "Hello, Ada.")
        worker.process.terminate()
        assert await worker.exit_code() == 0
    messages = [json.loads(line)["message"] for line in worker.err.splitlines()]
    assert any(each.startswith("Shutdown context: signal=SIGTERM") for each in messages)
    assert stage.sql("SELECT * FROM postgate.events WHERE type = 'ShutdownBegan'")


def stuck(postgate, stage, grace_s):
    (postgate.folder / "stuck.py").write_text(STUCK_AGENT)
    agent = {"kind": "python", "target": "stuck:agent"}
    postgate.configure(stage.settings(agent=agent, shutdown_grace_s=grace_s))
    stage.telegram.say(1, "Hello")
    return postgate.started("run")


async def test_it_exits_cleanly_although_an_agents_thread_never_returns(postgate, stage):
    async with stuck(postgate, stage, grace_s=0.2) as gateway:
        await until((postgate.folder / "working").exists)
        gateway.process.terminate()
        assert await gateway.exit_code() == 0
    [notice] = stage.telegram.texts(1)
    assert "interrupted" in notice


async def test_http_answers_during_the_grace_and_a_second_signal_ends_it(postgate, stage):
    async with stuck(postgate, stage, grace_s=600) as gateway:
        await until((postgate.folder / "working").exists)
        url = gateway.err.partition("HTTP is at ")[2].split()[0]
        gateway.process.terminate()
        await until(lambda: "Shutdown context" in gateway.err)
        await anyio.sleep(0.1)
        async with httpx.AsyncClient(trust_env=False) as client:
            assert (await client.get(f"{url}/readyz")).status_code == 503
        gateway.process.terminate()
        assert await gateway.exit_code() == 128 + signal.SIGTERM
