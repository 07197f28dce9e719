"""Carrying a person's decision to the request that they saw, and to no other.

Newer servers give each request an id. Hermes 0.19 does not: it applies a decision to whatever
has waited longest, and drops a request silently when its time is up. So a decision is sent only
before that time, and only while the run's status has not moved since the request.
"""

import time
from collections.abc import Awaitable, Callable
from typing import Any, TypedDict

import anyio
from anyio.abc import TaskGroup

from postgate.adapters.agents.remote import Refused
from postgate.domain.agent import AgentFailed, Json, Reply
from postgate.domain.text import storable

MARGIN_S = 2.0  # for a decision to travel
SAME_MOMENT_S = 0.5  # Hermes stamps a request, and then the status, with two readings of its clock
UNSEEN = "Hermes asked for a permission that could not be shown here, so it was denied."
TANGLED = "Hermes asked for several permissions that cannot be told apart, so they were denied."


class Pending(TypedDict):
    request_id: str | None
    action: str
    detail: str
    asked_at: float  # on the server's clock
    expires_at: float  # on ours


class Approvals:
    def __init__(
        self,
        call: Callable[..., Awaitable[Json]],
        reply: Reply,
        state: dict[str, Any],
        tasks: TaskGroup,
        timeout_s: float,
    ) -> None:
        self._call = call
        self._reply = reply
        self._state = state
        self._tasks = tasks
        self._timeout_s = timeout_s
        self._pending: dict[str, Pending] = dict(state.get("approvals", {}))
        self._prompts: dict[str, anyio.CancelScope] = {}  # all that were shown in this process
        self._tools_running = 0
        self._deciding = anyio.Lock()

    async def see_event(self, event: Json) -> None:
        match event.get("event"):
            case "tool.started":
                self._tools_running += 1
            case "tool.completed":
                self._tools_running -= 1
                if not self._tools_running:  # only a running tool can be waiting
                    self._withdraw(*self._pending)
            case "approval.request":
                async with self._deciding:
                    if self._pending and not event.get("request_id"):
                        await self._deny_all(TANGLED)
                    else:
                        await self._take(event)

    async def see_status(self, status: Json) -> None:
        async with self._deciding:
            for key, pending in list(self._pending.items()):
                if not (pending["request_id"] or _still_waits(status, pending)):
                    self._withdraw(key)
                elif key not in self._prompts:
                    self._show(key)
            match status:
                case {"approval": {"request_id": str()} as event}:
                    await self._take(event)
                case _ if _asks(status) and not self._pending:
                    await self._deny_all(UNSEEN)

    async def _take(self, event: Json) -> None:
        request_id, asked_at = event.get("request_id"), event.get("timestamp")
        if not isinstance(asked_at, int | float):
            raise AgentFailed("Hermes sent an approval request with no timestamp")
        if (key := f"{self._state['run_id']}:{request_id or asked_at}") in self._prompts:
            return
        command = str(event.get("command") or "")
        self._pending[key] = Pending(
            request_id=request_id,
            action=storable(str(event.get("description") or command)),
            detail=storable(command),
            asked_at=asked_at,
            expires_at=time.time() + self._timeout_s - MARGIN_S,
        )
        self._state["approvals"] = dict(self._pending)
        await self._reply.checkpoint(dict(self._state))
        self._show(key)

    def _show(self, key: str) -> None:
        self._prompts[key] = anyio.CancelScope()
        self._tasks.start_soon(self._ask, key, self._pending[key])

    def _withdraw(self, *keys: str) -> None:
        for key in keys:
            del self._pending[key]
            if prompt := self._prompts.get(key):
                prompt.cancel()

    async def _ask(self, key: str, pending: Pending) -> None:
        with self._prompts[key]:
            decision = "expired"
            if (left_s := pending["expires_at"] - time.time()) > 0:
                decision = await self._reply.approve(
                    pending["action"], pending["detail"], key=key, timeout_s=left_s
                )
            async with self._deciding:
                if await self._deliver(pending, allowed=decision in ("once", "always")):
                    self._pending.pop(key, None)

    async def _deliver(self, pending: Pending, *, allowed: bool) -> bool:
        """False if the request may still be waiting.

        Postgate remembers "always" itself, for one conversation. Hermes's holds for everyone.
        """
        if request_id := pending["request_id"]:
            await self._respond(choice="once" if allowed else "deny", request_id=request_id)
        elif _still_waits(await self._call("GET"), pending):
            in_time = time.time() < pending["expires_at"]
            await self._respond(choice="once" if allowed and in_time else "deny")
        else:
            return False
        return True

    async def _deny_all(self, why: str) -> None:
        self._withdraw(*self._pending)
        if await self._respond(choice="deny", all=True):
            await self._reply.post(why)

    async def _respond(self, **body: Any) -> bool:
        """False if nothing was waiting any more."""
        try:
            await self._call("POST", "/approval", json=body)
        except Refused as error:
            if error.status != 409:
                raise
            return False
        return True


def _asks(status: Json) -> bool:
    """The status itself stays "waiting" after a request has timed out."""
    waiting = status.get("status") == "waiting_for_approval"
    return waiting and status.get("last_event") == "approval.request"


def _still_waits(status: Json, pending: Pending) -> bool:
    match status.get("updated_at"):
        case int(moment) | float(moment):
            return _asks(status) and abs(moment - pending["asked_at"]) < SAME_MOMENT_S
    return False
