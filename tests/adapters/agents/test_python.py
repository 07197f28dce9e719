import asyncio
import subprocess
import sys
import threading
import uuid
from functools import partial

import anyio
import pytest
from pydantic import ValidationError

import postgate
from postgate import Attachment, TurnOver
from postgate.adapters.agents.python import Python, run_function
from postgate.domain.agent import AgentFailed
from postgate.domain.errors import Misconfigured
from postgate.testing import RecordingReply, make_request, run_agent


@pytest.fixture
def written(tmp_path, monkeypatch):
    """Makes an agent from source code in the working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(source):
        module = f"mine_{uuid.uuid4().hex}"
        (tmp_path / f"{module}.py").write_text(source)
        return Python(Python.Settings(kind="python", target=f"{module}:agent"))

    return write


async def returns(turn):
    return "Hello"


async def yields(turn):
    yield "Hel"
    yield "lo"


async def returns_a_stream(turn):
    return yields(turn)


async def streams_then_returns_it_all(turn):
    turn.write("Hel")
    return "Hello"


def blocks_and_yields(turn):
    turn.write("Hel")
    yield "lo"


class Instance:
    async def __call__(self, turn):
        turn.write("Hello")


@pytest.mark.parametrize(
    "function",
    [
        returns,
        yields,
        returns_a_stream,
        streams_then_returns_it_all,
        blocks_and_yields,
        lambda turn: "Hello",
        lambda turn: turn.write("Hello") or "",
        Instance(),
        partial(yields),
    ],
)
async def test_every_shape_of_function_answers(function):
    assert (await run_agent(function, "Hi")).texts == ["Hello"]


async def test_the_turn_says_what_was_asked():
    async def agent(turn):
        said = [entry.role for entry in turn.history]
        return f"{turn.sender.name} {turn.text} {said} {turn.attachments[0].name} {turn.chat}"

    files = [Attachment("a.txt", "text/plain", b"")]
    reply = await run_agent(agent, "Hi", history=["a", "b"], attachments=files, chat="7")
    assert reply.answer == "Ada Hi ['user', 'assistant'] a.txt 7"


async def uses_everything(turn):
    turn.step("look", "here")
    await turn.post("Started")
    decisions = [await turn.approve("Go", "far") for _ in range(3)]
    turn.write(f"{decisions} {await turn.ask('Where?', ['Rome'])} {await turn.ask('When?')}")
    turn.stay_silent()


def uses_everything_blocking(turn):
    turn.step("look", "here")
    turn.post("Started")
    decisions = [turn.approve("Go", "far") for _ in range(3)]
    turn.write(f"{decisions} {turn.ask('Where?', ['Rome'])} {turn.ask('When?')}")
    turn.stay_silent()


@pytest.mark.parametrize("function", [uses_everything, uses_everything_blocking])
async def test_async_and_blocking_functions_have_the_same_abilities(function):
    reply = await run_agent(function, "Hi", approvals=["once", "deny"], answers=["Rome"])
    assert reply.answer == "[True, False, False] Rome None"
    assert (reply.steps, reply.posts, reply.silent) == ([("look", "here")], ["Started"], True)
    assert reply.prompts[3].choices == ("Rome",)


async def test_a_hundred_blocking_turns_run_side_by_side_and_do_not_mix():
    everyone = threading.Barrier(100, timeout=60)

    def agent(turn):
        everyone.wait()
        turn.write(turn.text)

    replies = await asyncio.gather(*(run_agent(agent, str(n)) for n in range(100)))
    assert [reply.answer for reply in replies] == [str(n) for n in range(100)]


class NobodyAnswers(RecordingReply):
    async def approve(self, *args, **options):
        await anyio.sleep_forever()


@pytest.mark.parametrize("waiting_for_a_person", [False, True])
async def test_a_stop_does_not_wait_for_a_blocked_function(waiting_for_a_person):
    started, release, ended = (threading.Event() for _ in range(3))
    reply = NobodyAnswers()

    def agent(turn):
        started.set()
        try:
            turn.approve("Go") if waiting_for_a_person else release.wait(60)
            turn.write("Too late")
        except TurnOver:
            ended.set()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run_function, agent, make_request("Hi"), reply)
        await anyio.to_thread.run_sync(started.wait, 60)
        await anyio.wait_all_tasks_blocked()
        tasks.cancel_scope.cancel()
    release.set()
    assert await anyio.to_thread.run_sync(ended.wait, 10)
    assert reply.texts == []


async def test_a_generator_that_never_waits_can_be_stopped(written):
    agent = written("async def agent(turn):\n  for _ in range(10**7):\n    yield 'a'")
    await agent.check()
    with anyio.move_on_after(0.02) as scope:
        await run_agent(agent, "Hi")
    assert scope.cancelled_caught


def test_a_function_that_hangs_does_not_hold_up_the_exit():
    script = """
import anyio, time
from postgate.testing import run_agent
async def main():
    with anyio.move_on_after(0.5):
        await run_agent(lambda turn: time.sleep(3600), "Hi")
anyio.run(main)
"""
    result = subprocess.run([sys.executable, "-c", script], timeout=60, capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("1 / 0", r"ZeroDivisionError: division by zero \(mine_\w+.py, line 3\)$"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("raise asyncio.CancelledError", "CancelledError"),
        ("next(iter([]))", "StopIteration"),
        ("raise ValueError('x' * 10**6)", r"ValueError: x{300,400} \("),
        ("return 42", "returns text or None, not int"),
        ("yield None", "expected text, not NoneType"),
        ("turn.step({})", r"expected text, not dict \(mine_\w+.py, line 3\)"),
    ],
)
async def test_whatever_goes_wrong_fails_only_the_turn(written, kind, body, cause):
    agent = written(f"import asyncio\n{kind} agent(turn):\n  {body}")
    with pytest.raises(AgentFailed, match=cause):
        await run_agent(agent, "Hi")


async def test_a_plain_function_that_returns_a_coroutine_is_told_what_to_change():
    with pytest.raises(TypeError, match="async def"):
        await run_agent(lambda turn: returns(turn), "Hi")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("", "has no attribute 'agent'"),
        ("import not_installed", r"No module named 'not_installed' \(mine_"),
        ("def agent(:", "SyntaxError.*line 1"),
        ("raise SystemExit", "SystemExit"),
        ("agent = 3", "not a function"),
        ("def agent(): ...", "one argument"),
    ],
)
async def test_a_target_that_cannot_be_used_is_explained(written, source, cause):
    agent = written(source)
    with pytest.raises(Misconfigured, match=cause):
        await agent.check()
    with pytest.raises(AgentFailed, match=cause):
        await run_agent(agent, "Hi")


@pytest.mark.parametrize("target", ["agent", "bots/mine.py:agent", "mine:", ":agent", "a:b:c"])
def test_a_malformed_target_is_refused(target):
    with pytest.raises(ValidationError, match=r"package\.module:function"):
        Python.Settings(kind="python", target=target)


def test_importing_postgate_loads_nothing_else_until_a_name_is_used():
    script = "import sys, postgate; print([m for m in sys.modules if m.startswith('postgate.')])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
    assert [getattr(postgate, name).__name__ for name in postgate.__all__] == postgate.__all__
    assert not hasattr(postgate, "Missing")
