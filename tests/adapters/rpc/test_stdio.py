import json

import anyio
import psutil
import pytest

from postgate.adapters.rpc import params, programs
from postgate.adapters.rpc.wire import MAX_FRAME_BYTES, RpcError
from postgate.settings import parse_settings
from tests.rpc import POSTGATE, environment, over_stdio
from tests.simulators.telegram import TelegramSimulator
from tests.stage import until


def gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_control_is_answered_before_forty_slow_shell_calls(database_url, tmp_path):
    async with over_stdio(database_url, tmp_path) as peer:
        waiting, running = await peer.create(), await peer.create()
        await peer.submit(waiting, "approve a")
        await peer.next("approval.request")
        await peer.submit(running, "hang")

        slow = [await peer.send("shell.exec", command="sleep 3") for _ in range(40)]
        control = [
            await peer.send("terminal.resize", session_id=running, cols=100),
            await peer.send("session.interrupt", session_id=running),
            await peer.send("approval.respond", session_id=waiting, choice="once"),
        ]
        results = [await peer.result(id) for id in control + slow]

    assert results[:3] == [{"cols": 100}, {"status": "interrupted"}, {"resolved": 1}]
    assert results[3:] == [{"stdout": "", "stderr": "", "code": 0}] * 40
    order = [frame["id"] for frame in peer.frames if frame.get("id") in control + slow]
    assert set(order[:3]) == set(control)


async def test_piped_requests_are_all_answered_before_it_exits(database_url, tmp_path):
    lines = [
        json.dumps({"id": 1, "method": "shell.exec", "params": {"command": "sleep .3; cat"}}),
        json.dumps({"id": 2, "method": "session.list", "params": {"x": "x" * 2 * MAX_FRAME_BYTES}}),
        json.dumps({"id": 3, "method": "session.create"}),
    ]
    env = environment(database_url, tmp_path, POSTGATE_AGENTS__MAIN="")
    piped = "\n".join(lines).encode()
    done = await anyio.run_process((*POSTGATE, "rpc", "--demo"), input=piped, env=env, cwd=tmp_path)
    ready, *replies = map(json.loads, done.stdout.splitlines())
    by_id = {reply["id"]: reply for reply in replies}
    assert (ready["params"]["type"], len(replies), done.stderr) == ("gateway.ready", 3, b"")
    assert by_id[1]["result"] == {"stdout": "", "stderr": "", "code": 0}
    assert by_id[None]["error"]["code"] == -32600
    assert by_id[3]["result"]["info"]["model"] == "demo"


async def test_without_an_agent_it_says_what_to_do(database_url, tmp_path):
    env = environment(database_url, tmp_path, POSTGATE_AGENTS__MAIN="")
    done = await anyio.run_process((*POSTGATE, "rpc"), env=env, cwd=tmp_path, check=False)
    assert (done.returncode, done.stdout) == (2, b"")
    assert done.stderr.startswith(b"No agent is configured. Run `postgate init`")


async def test_a_turn_outlasts_the_input_and_its_prints_reach_no_frame(database_url, tmp_path):
    async with over_stdio(database_url, tmp_path) as peer:
        session = await peer.create()
        for text in ("work", "print"):
            await peer.send("prompt.submit", session_id=session, text=text)
        await peer.process.stdin.aclose()
        assert (await peer.next("message.complete"))["text"] == "Found them."
        assert (await peer.next("message.complete"))["text"] == "printed"
        assert await peer.process.wait() == 0


async def test_it_leaves_bots_alone_and_keeps_their_secrets(database_url, tmp_path):
    async with TelegramSimulator() as telegram:
        channel = telegram.settings(allow=["*"])
        variables = {"POSTGATE_CHANNELS__TG": json.dumps(channel), "COPY": channel["token"]}
        (tmp_path / "token").write_text(channel["token"])
        async with over_stdio(database_url, tmp_path, **variables, KEPT="yes") as peer:
            script = 'echo "$KEPT,$COPY,$POSTGATE_DATABASE_URL,$POSTGATE_CHANNELS__TG"; cat token'
            assert (await peer.call("shell.exec", command=script))["stdout"] == "yes,,,\n***"

            await peer.ask(await peer.create(), "hello")
            listed = await peer.call("cli.exec", argv=["audit", "list", "--json"])
            assert (listed["blocked"], listed["code"]) == (False, 0)
            assert json.loads(listed["output"].splitlines()[0])["channel"] == "@sessions"
        assert not telegram.calls


@pytest.mark.parametrize("ending", ["terminate", "kill"])
async def test_children_end_with_the_server(database_url, tmp_path, ending):
    noted = tmp_path / "pid"
    async with over_stdio(database_url, tmp_path) as peer:
        await peer.send("shell.exec", command="sleep 25 & echo $! > pid; wait")
        pid = await until(lambda: noted.exists() and noted.read_text())
        assert not gone(pid)
        getattr(peer.process, ending)()
        await until(lambda: gone(pid), 10)


@pytest.fixture
def local(tmp_path):
    return programs.Programs(parse_settings({"home": str(tmp_path)}))


async def code_of(call):
    with pytest.raises(RpcError) as refused:
        await call
    return refused.value.code


async def test_a_shell_call_keeps_the_end_of_its_output_and_leaves_no_child(local):
    result = await local.shell(params.Shell("sleep 60 & seq 200000; echo $! >&2; exit 3"))
    assert (result["code"], len(result["stdout"])) == (3, 4000)
    assert result["stdout"].endswith("199999\n200000\n")
    await until(lambda: gone(result["stderr"]), 10)


async def test_programs_have_limits(local, monkeypatch, tmp_path):
    monkeypatch.setattr(programs, "SHELL_TIMEOUT_S", 1.0)
    endless = params.Shell(f"trap '' TERM; sleep 60 & echo $! > {tmp_path}/pid; yes")
    assert await code_of(local.shell(endless)) == 5002
    await until(lambda: gone((tmp_path / "pid").read_text()), 10)
    assert await code_of(local.shell(params.Shell(" "))) == 4004
    assert await code_of(local.cli(params.Cli("status"))) == 4003
    assert await code_of(local.cli(params.Cli(["--help"], timeout=0.001))) == 5016
    blocked = await local.cli(params.Cli(["run"]))
    assert (blocked["blocked"], blocked["code"]) == (True, -1)
