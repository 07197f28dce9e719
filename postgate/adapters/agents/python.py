"""An agent that is a Python function, named by `target: package.module:function`."""

import asyncio
import inspect
import logging
import os
import pkgutil
import sys
import threading
import traceback
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterator
from concurrent.futures import Future
from contextlib import AsyncExitStack, aclosing
from typing import Any, Literal

import anyio.lowlevel
from anyio.from_thread import BlockingPortal
from pydantic import field_validator

from postgate.adapters.agents.turn import BlockingTurn, Turn
from postgate.domain.agent import AgentFailed, Reply, Request
from postgate.domain.errors import Misconfigured, PostgateError
from postgate.domain.policy import AgentSettings
from postgate.domain.text import storable

MAX_CAUSE_CHARS = 400
_NOT_THE_AUTHORS = {"postgate", "anyio", *sys.stdlib_module_names}

Function = Callable[..., Any]
Outcome = tuple[Any, BaseException | None]

log = logging.getLogger(__name__)


class PythonSettings(AgentSettings):
    target: str

    @field_validator("target")
    @classmethod
    def _names_a_function(cls, target: str) -> str:
        module, _, name = target.partition(":")
        if not all(part.isidentifier() for part in f"{module}.{name}".split(".")):
            raise ValueError("must look like package.module:function")
        return target


class Python:
    Settings = PythonSettings

    def __init__(self, settings: PythonSettings) -> None:
        self._target = settings.target
        self._function: Function | None = None
        self._loading = anyio.Lock()

    @property
    def rerun(self) -> Literal["never"]:
        return "never"

    async def check(self) -> str:
        how = "async" if _is_async(await self._load()) else "in a thread"
        return f"{self._target} ({how})"

    async def run(self, request: Request, reply: Reply) -> None:
        try:
            await run_function(self._function or await self._load(), request, reply)
        except Misconfigured as error:
            raise AgentFailed(str(error)) from None
        except (PostgateError, GeneratorExit):
            raise
        except BaseException as error:
            task = asyncio.current_task()
            if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
                raise
            log.exception("%s failed", self._target)
            raise AgentFailed(f"{self._target} raised {_describe(error)}") from None

    async def aclose(self) -> None:
        pass

    async def _load(self) -> Function:
        async with self._loading:
            if self._function is None:
                # In a thread, because importing an agent framework takes seconds.
                function, error = await _in_thread(lambda: _import(self._target))
                if error:
                    raise Misconfigured(f"cannot load {self._target}: {_describe(error)}")
                self._function = function
            return self._function


async def run_function(function: Function, request: Request, reply: Reply) -> None:
    """What it yields is appended. A string that it returns replaces the message being written."""
    if _is_async(function):
        result = await _run_async(function, Turn(request, reply))
    else:
        result = await _run_blocking(function, request, reply)
    if not isinstance(result, str | None):
        raise TypeError(f"an agent returns text or None, not {type(result).__name__}")
    if result:
        reply.rewrite(result)


def _is_async(function: Function) -> bool:
    return any(
        inspect.iscoroutinefunction(candidate) or inspect.isasyncgenfunction(candidate)
        for candidate in (function, type(function).__call__)
    )


async def _run_async(function: Function, turn: Turn) -> object:
    result = function(turn)
    if inspect.isawaitable(result):
        result = await result
    if not isinstance(result, AsyncIterable):
        return result
    async with AsyncExitStack() as stack:
        if isinstance(result, AsyncGenerator):
            await stack.enter_async_context(aclosing(result))
        async for text in result:
            turn.write(text)
            await anyio.lowlevel.checkpoint()  # a generator that never waits can still be stopped
    return None


async def _run_blocking(function: Function, request: Request, reply: Reply) -> object:
    def call() -> object:
        result = function(turn)
        if inspect.iscoroutine(result):
            result.close()
            raise TypeError("a function that returns a coroutine must be an `async def`")
        if not isinstance(result, Iterator):
            return result
        for text in result:
            turn.write(text)
        return None

    async with BlockingPortal() as portal:
        turn = BlockingTurn(request, reply, portal)
        try:
            result, error = await _in_thread(call)
        finally:
            turn.over = True
        await portal.stop(cancel_remaining=True)
    if error:
        raise error
    return result


async def _in_thread(work: Callable[[], object]) -> Outcome:
    """A daemon thread of its own: one that hangs must not fill a pool or hold up the exit."""
    outcome: Future[Outcome] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result((work(), None))
        except BaseException as error:
            outcome.set_result((None, error))

    threading.Thread(target=run, name="postgate-agent", daemon=True).start()
    return await asyncio.wrap_future(outcome)


def _import(target: str) -> object:
    # Last, so that a file in the working folder cannot stand in for one of postgate's libraries.
    if (folder := os.getcwd()) not in sys.path:
        sys.path.append(folder)
    function = pkgutil.resolve_name(target)
    if not callable(function):
        raise TypeError(f"it is a {type(function).__name__}, not a function")
    try:
        inspect.signature(function).bind("turn")
    except TypeError:
        raise TypeError("it must take one argument, the turn") from None
    return function


def _describe(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    text = f"{type(error).__name__}: {error}".removesuffix(": ")[:MAX_CAUSE_CHARS]
    places = [
        f" ({os.path.basename(frame.f_code.co_filename)}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _NOT_THE_AUTHORS
    ]
    return storable(text + "".join(places[-1:]))
