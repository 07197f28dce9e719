"""JSON-RPC with an agent's process: one call at a time, while the agent talks and asks back."""

import itertools
import json
import math
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import anyio
from anyio.abc import TaskGroup

from postgate.adapters.agents.acp.process import Process
from postgate.domain.agent import AgentFailed, AgentInterrupted, Json
from postgate.tasks import background

PERMISSION = "session/request_permission"
QUESTION = "elicitation/create"
# What each request gets when there is nobody to ask.
DISMISSALS: Mapping[str, Json] = {
    PERMISSION: {"outcome": {"outcome": "cancelled"}},
    QUESTION: {"action": "cancel"},
}
NO_SUCH_METHOD = {"code": -32601, "message": "Method not found"}

# For one call, or one rest between calls.
MAX_MESSAGES = 1_000_000
MAX_BYTES = 512 * 1024 * 1024
MAX_STRAY_LINES = 100  # banners and log lines, which some agents let slip into their output
MAX_OPEN_REQUESTS = 16

MESSAGES_IN_A_ROW = 100  # before other tasks get a turn: reading buffered lines never waits

Told = Callable[[Json], Awaitable[None]]
Asked = Callable[[str, Json], Awaitable[Json]]


class Rejected(AgentFailed):
    """The agent answered a call with an error."""


async def ignore(_params: Json) -> None:
    pass


async def dismiss(method: str, _params: Json) -> Json:
    return DISMISSALS[method]


class Connection:
    def __init__(self, process: Process) -> None:
        self.process = process
        self._silence_s = math.inf
        self._ids = itertools.count(1)
        self._awaited: int | None = None
        self._open: dict[int | str, str] = {}  # the agent's unanswered requests, with their methods
        self._patience = anyio.CancelScope()
        self._reset_counts()

    @property
    def settled(self) -> bool:
        """Whether the last call has had its answer."""
        return self._awaited is None

    async def call(
        self,
        method: str,
        params: Json,
        told: Told = ignore,
        asked: Asked = dismiss,
        silence_s: float = math.inf,
    ) -> Json:
        """`told` gets each session update, and `asked` each request, until the answer comes."""
        self._awaited = next(self._ids)
        self._silence_s = silence_s
        self._reset_counts()
        with anyio.CancelScope() as self._patience:
            self._patience.deadline = anyio.current_time() + self._silence_s
            await self._dismiss_open_requests()
            await self._send(id=self._awaited, method=method, params=params)
            answer = await self._listen(told, asked)
            await self._dismiss_open_requests()
            return self._result(method, answer)
        raise AgentInterrupted(f"the agent said nothing for {self._silence_s:g} s")

    async def cancel(self, session_id: str) -> None:
        """Call off the prompt that was abandoned, and wait for the agent to end it."""
        await self._send(method="session/cancel", params={"sessionId": session_id})
        await self._dismiss_open_requests()
        self._result("session/cancel", await self._listen(ignore, dismiss))

    async def rest(self, told: Told = ignore) -> None:
        """Listen to the agent between calls, until cancelled."""
        self._reset_counts()
        await self._listen(told, dismiss)

    async def _listen(self, told: Told, asked: Asked) -> Json:
        async with background() as tasks:
            while True:
                match message := await self._receive():
                    case {"method": str(method), "id": int(id_) | str(id_)}:
                        await self._take_request(tasks, asked, id_, method, message.get("params"))
                    case {"method": "session/update", "params": dict(params)}:
                        await told(params)
                    case {"method": str()}:
                        pass
                    case {"id": int(id_)} if id_ == self._awaited:
                        self._awaited = None
                        return message
                    case _:
                        words = self.process.cause(json.dumps(message))
                        raise AgentInterrupted(f"the agent broke the protocol: {words}")
                self._renew_patience()

    async def _take_request(
        self, tasks: TaskGroup, asked: Asked, id_: int | str, method: str, params: Any
    ) -> None:
        async def answer() -> None:
            await self._send(id=id_, result=await asked(method, params))
            self._open.pop(id_, None)
            self._renew_patience()

        if method not in DISMISSALS or not isinstance(params, dict):
            await self._send(id=id_, error=NO_SUCH_METHOD)
        elif id_ in self._open or len(self._open) >= MAX_OPEN_REQUESTS:
            raise AgentFailed("the agent asked too many things at once")
        else:
            self._open[id_] = method
            tasks.start_soon(answer)

    async def _dismiss_open_requests(self) -> None:
        while self._open:
            id_, method = self._open.popitem()
            await self._send(id=id_, result=DISMISSALS[method])

    def _renew_patience(self) -> None:
        """An agent that waits for a person has good reason to be silent."""
        self._patience.deadline = math.inf if self._open else anyio.current_time() + self._silence_s

    def _result(self, method: str, answer: Json) -> Json:
        match answer:
            case {"error": dict(error)}:
                words = " ".join(str(error[key]) for key in ("message", "data") if error.get(key))
                raise Rejected(f"the agent refused {method}: {self.process.cause(words)}")
            case {"result": dict(result)}:
                return result
        return {}

    async def _send(self, **message: Any) -> None:
        await self.process.write_line(json.dumps({"jsonrpc": "2.0", **message}).encode())

    async def _receive(self) -> Json:
        while True:
            if self._messages % MESSAGES_IN_A_ROW == 0:
                await anyio.lowlevel.checkpoint()
            line = await self.process.read_line()
            self._messages += 1
            self._bytes += len(line)
            if self._messages > MAX_MESSAGES or self._bytes > MAX_BYTES:
                raise AgentFailed("the agent flooded its output")
            if line.lstrip().startswith(b"{"):
                break
            self._stray_lines += bool(line.strip())
            if self._stray_lines > MAX_STRAY_LINES:
                raise AgentFailed("the agent keeps writing lines that are not JSON-RPC")
        try:
            message: Json = json.loads(line)
        except (ValueError, RecursionError):
            raise AgentInterrupted("the agent wrote a message that is not JSON") from None
        return message

    def _reset_counts(self) -> None:
        self._messages = self._bytes = self._stray_lines = 0
