"""One conversation in one process: the handshake, the agent's session, and its prompts."""

import hashlib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version

import anyio

from postgate.adapters.agents.acp.connection import Connection, Rejected
from postgate.adapters.agents.acp.content import prompt_blocks
from postgate.adapters.agents.acp.process import Process
from postgate.adapters.agents.acp.relay import Relay
from postgate.adapters.agents.acp.settings import ACPSettings
from postgate.domain.agent import AgentFailed, AgentInterrupted, Json, Reply, Request
from postgate.domain.errors import PostgateError

PROTOCOL_VERSION = 1
CANCEL_WAIT_S = 5.0
# Some agents answer session/load before they have finished replaying.
REPLAY_WAIT_S = 0.3
MESSAGE_CHUNKS = ("user_message_chunk", "agent_message_chunk")


class Session:
    def __init__(self, process: Process, settings: ACPSettings) -> None:
        self.connection = Connection(process)
        self._settings = settings
        self._place = {"cwd": str(settings.cwd), "mcpServers": []}
        self._abilities: Json = {}
        self._remembered: Json = {}

    @property
    def reusable(self) -> bool:
        return bool(self._remembered) and self.connection.settled and self.connection.process.alive

    def is_current(self, remembered: Json) -> bool:
        """False once another process has had a turn: this one's memory then lacks it."""
        return self.reusable and self._remembered == remembered

    async def greet(self) -> str:
        """Shake hands, and describe the agent."""
        hello = await self.connection.call(
            "initialize",
            {
                "protocolVersion": PROTOCOL_VERSION,
                "clientCapabilities": {"elicitation": {"form": {}}},
                "clientInfo": {"name": "postgate", "version": version("postgate")},
            },
        )
        if hello.get("protocolVersion") != PROTOCOL_VERSION:
            raise AgentFailed(f"the agent does not speak version {PROTOCOL_VERSION} of ACP")
        self._abilities = _section(hello, "agentCapabilities")
        info = _section(hello, "agentInfo")
        name = f"{info.get('name', self._settings.command[0])} {info.get('version', '')}"
        return f"{self.connection.process.cause(name)} over ACP"

    async def run(self, request: Request, reply: Reply) -> None:
        known = self._remembered or await self._open(request.session)
        session_id = known["id"]
        instructions = _digest(request.instructions)
        blocks = prompt_blocks(
            request,
            _section(self._abilities, "promptCapabilities"),
            with_instructions=instructions != known.get("instructions", _digest("")),
            with_history="mark" not in known,
        )
        # The mark is new for each prompt, which is how a process learns that it has missed one.
        self._remembered = {}
        state = {"id": session_id, "mark": uuid.uuid4().hex, "instructions": instructions}
        await reply.remember(state)
        relay = Relay(session_id, reply)
        match await self._prompt(state, blocks, relay):
            case "end_turn":
                pass
            case "max_tokens" | "max_turn_requests" if relay.has_written:
                reply.write("\n\n[Cut off: the agent reached its limit for one turn.]")
            case "max_tokens" | "max_turn_requests" | "refusal" as reason:
                raise AgentFailed(f"the agent stopped early: {reason}")
            case reason:
                words = self.connection.process.cause(reason)
                raise AgentInterrupted(f"the agent ended the turn by itself: {words}")

    async def _prompt(self, state: Json, blocks: list[Json], relay: Relay) -> object:
        params = {"sessionId": state["id"], "prompt": blocks}
        try:
            result = await self.connection.call(
                "session/prompt", params, relay.told, relay.asked, self._settings.silence_s
            )
        except anyio.get_cancelled_exc_class():
            with anyio.move_on_after(CANCEL_WAIT_S, shield=True), suppress(PostgateError):
                if not self.connection.settled:
                    await self.connection.cancel(state["id"])
                    self._remembered = state  # only a process that stopped cleanly is kept
            raise
        self._remembered = state
        return result.get("stopReason")

    async def _open(self, remembered: Json) -> Json:
        with starting(self._settings):
            await self.greet()
            if "id" in remembered and await self._reload(remembered["id"]):
                return remembered
            match await self.connection.call("session/new", self._place):
                case {"sessionId": str(session_id)}:
                    return {"id": session_id}
            raise AgentFailed("it gave no session id")

    async def _reload(self, session_id: str) -> bool:
        params = {"sessionId": session_id, **self._place}
        with suppress(Rejected):
            if self._abilities.get("loadSession"):
                return await self._load(params)
            if _section(self._abilities, "sessionCapabilities").get("resume") is not None:
                await self.connection.call("session/resume", params)
                return True
        return False

    async def _load(self, params: Json) -> bool:
        """Only the replay proves a load: Hermes also reports success for an unknown session."""
        replayed = False

        async def told(params: Json) -> None:
            nonlocal replayed
            replayed |= _section(params, "update").get("sessionUpdate") in MESSAGE_CHUNKS
            quiet.deadline = anyio.current_time() + REPLAY_WAIT_S

        quiet = anyio.CancelScope()
        await self.connection.call("session/load", params, told)
        quiet.deadline = anyio.current_time() + REPLAY_WAIT_S
        with quiet:
            await self.connection.rest(told)
        return replayed


@contextmanager
def starting(settings: ACPSettings) -> Iterator[None]:
    """No work has begun yet, and an agent that cannot start will not do better by waiting."""
    try:
        with anyio.fail_after(settings.start_timeout_s):
            yield
    except TimeoutError:
        raise AgentFailed(f"the agent did not start in {settings.start_timeout_s:g} s") from None
    except (AgentFailed, AgentInterrupted) as error:
        raise AgentFailed(f"the agent did not start: {error}") from None


def _section(parent: Json, name: str) -> Json:
    value = parent.get(name)
    return value if isinstance(value, dict) else {}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
