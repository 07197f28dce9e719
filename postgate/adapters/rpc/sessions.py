"""The session methods, for one connection and whoever opened it."""

import secrets
from collections.abc import Sequence

import anyio
from anyio.abc import TaskGroup

from postgate.adapters.rpc import params, stored
from postgate.adapters.rpc.dispatch import Method
from postgate.adapters.rpc.outlet import Outlet
from postgate.adapters.rpc.session import Session
from postgate.adapters.rpc.wire import Code, Json, RpcError
from postgate.adapters.web.auth import Principal
from postgate.domain import commands
from postgate.domain.policy import DEFAULT_TENANT
from postgate.gateway.gateway import Gateway
from postgate.outbox.channel import Channel

MAX_SESSIONS = 1000
MAX_READS = 3  # of the database at once, so that commits always find a connection
RESPONSES = {"once": "once", "session": "always", "always": "always", "deny": "deny"}


class Sessions:
    def __init__(
        self, gateway: Gateway, caller: Principal, outlet: Outlet, tasks: TaskGroup
    ) -> None:
        self.live: dict[str, Session] = {}
        self._gateway, self._caller, self._outlet, self._tasks = gateway, caller, outlet, tasks
        self._database = gateway.log.database
        self._reading = anyio.Semaphore(MAX_READS)
        self._beginning: set[anyio.Event] = set()
        # All that this caller can reach, by name.
        self._channels = {
            channel.name: channel
            for tenant, channel in gateway.session_channels.items()
            if caller.sees(tenant)
        }

    def methods(self) -> dict[str, Method]:
        reading = {
            "session.list": Method(params.Listing, self.list_stored, failure=Code.LIST_FAILED),
            "session.resume": Method(params.OfSession, self.resume, failure=Code.RESUME_FAILED),
            "session.history": Method(params.OfSession, self.history),
            "session.close": Method(params.OfSession, self.close, control=True),
            "terminal.resize": Method(params.Resize, self.resize, control=True),
        }
        writing = {
            "session.create": Method(params.Create, self.create),
            "session.branch": Method(params.Branch, self.branch, failure=Code.BRANCH_FAILED),
            "prompt.submit": Method(params.Submit, self.submit),
            "slash.exec": Method(params.Slash, self.slash, failure=Code.SLASH_FAILED),
            "session.interrupt": Method(params.OfSession, self.interrupt, control=True),
            "clarify.respond": Method(params.Clarification, self.clarify, control=True),
            "approval.respond": Method(
                params.Approval, self.approve, control=True, failure=Code.APPROVAL_FAILED
            ),
        }
        if not self._caller.may_write:
            writing = {name: method._replace(call=_refuse) for name, method in writing.items()}
        return reading | writing

    async def create(self, given: params.Create) -> Json:
        channel, agent = self._choose(given)
        opening = [
            {"role": row.role, "text": text}
            for row in given.messages
            if (text := row.content if isinstance(row.content, str) else row.text)
            and row.role in ("user", "assistant")
        ]
        session = await self._begin(channel, given.title, opening, given.source, agent)
        return _described(session, opening) | {"stored_session_id": session.stored_id}

    async def resume(self, given: params.OfSession) -> Json:
        if not given.session_id:
            raise RpcError(Code.ID_MISSING, "session_id is needed.")
        await self._earlier_creations()
        async with self._reading:
            found = await stored.find(self._database, self._channels, given.session_id)
            if found is None:
                raise RpcError(Code.NOT_STORED, "No session has that id or title.")
            session = self._session(self._channels[found.channel], found.chat, found.title)
            messages = await session.rejoin()
        narrator = session.narrator
        same = (each for each in self.live.values() if each.stored_id == session.stored_id)
        session = next(same, None) or self._go_live(session)
        asked = next((row["text"] for row in reversed(messages) if row["role"] == "user"), "")
        inflight = {"user": asked, "assistant": narrator.text, "streaming": True}
        return _described(session, messages) | {
            "resumed": session.stored_id,
            "session_key": session.stored_id,
            "inflight": inflight if narrator.running else None,
            "running": narrator.running,
            "started_at": found.started_at,
            "status": "waiting" if narrator.requests else "working" if narrator.running else "idle",
        }

    async def branch(self, given: params.Branch) -> Json:
        parent = self._live(given)
        if not (history := await self._history(parent)):
            raise RpcError(Code.NOTHING_TO_BRANCH, "There is nothing to branch yet.")
        title = given.name or f"{parent.title} (branch)".strip()
        session = await self._begin(parent.channel, title, history, "branch", parent.agent or "")
        return {"session_id": session.id, "title": title, "parent": parent.stored_id}

    async def close(self, given: params.OfSession) -> Json:
        if session := self.live.pop(given.session_id, None):
            async with session.in_order:
                session.following.cancel()
        return {"closed": session is not None}

    async def list_stored(self, given: params.Listing) -> Json:
        most = given.limit or params.Listing().limit
        await self._earlier_creations()
        async with self._reading:
            return {"sessions": await stored.latest(self._database, self._channels, most)}

    async def history(self, given: params.OfSession) -> Json:
        messages = await self._history(self._live(given))
        return {"count": len(messages), "messages": messages}

    async def resize(self, given: params.Resize) -> Json:
        self._live(given)
        return {"cols": given.cols}  # text is sent as Markdown, which has no width

    async def submit(self, given: params.Submit) -> Json:
        session = self._live(given)
        if not given.text.strip():
            raise RpcError(Code.BAD_VALUE, "text is empty.")
        async with session.in_order:
            if (ordinal := given.truncate_before_user_ordinal) is not None:
                await session.begin(_before_question(await session.history(), ordinal))
            asks = any(r.type == "clarify.request" for r in session.narrator.requests.values())
            status = "streaming" if not session.busy else "steered" if asks else "queued"
            await session.say(given.text, secrets.token_hex(8))
        return {"status": status}

    async def slash(self, given: params.Slash) -> Json:
        session, id = self._live(given), secrets.token_hex(8)
        if not (command := given.command.strip().removeprefix("/")):
            raise RpcError(Code.BAD_VALUE, "command is empty.")
        if not commands.parse(f"/{command}"):
            raise RpcError(Code.NOT_APPLICABLE, "There is no such command. /help lists them.")
        replies = session.narrator.replies
        replies[id] = ""
        try:
            async with session.in_order:
                await session.say(f"/{command}", id)
            await session.catch_up()
            return {"output": replies[id]}
        finally:
            del replies[id]

    async def interrupt(self, given: params.OfSession) -> Json:
        session = self._live(given)
        async with session.in_order:
            await session.interrupt()
        return {"status": "interrupted"}

    async def approve(self, given: params.Approval) -> Json:
        session = self._live(given)
        if (response := RESPONSES.get(given.choice)) is None:
            raise RpcError(Code.BAD_PARAMS, f"choice must be one of {', '.join(RESPONSES)}.")
        async with session.in_order:
            return {"resolved": await session.approve(response, given.request_id, every=given.all)}

    async def clarify(self, given: params.Clarification) -> Json:
        asking = (s for s in self.live.values() if given.request_id in s.narrator.requests)
        if session := next(asking, None):
            async with session.in_order:
                if await session.answer(given.request_id, given.answer):
                    return {"status": "ok"}
        raise RpcError(Code.NOTHING_PENDING, "No such question is waiting for an answer.")

    def _choose(self, given: params.Create) -> tuple[Channel, str]:
        by_tenant = {each.settings.tenant: each for each in self._channels.values()}
        agents = {
            name: by_tenant[seat.settings.tenant]
            for name, seat in self._gateway.seats.items()
            if seat.settings.tenant in by_tenant
        }
        if not agents:
            raise RpcError(Code.NO_AGENT, "No agent is configured here.")
        if given.profile and given.profile not in agents:
            problem = f"{given.profile!r} is not an agent. Choose one of {', '.join(agents)}."
            raise RpcError(Code.NO_AGENT, problem)
        if (agent := given.profile or given.model) in agents:
            return agents[agent], agent
        return by_tenant.get(DEFAULT_TENANT) or next(iter(agents.values())), ""

    async def _begin(
        self, channel: Channel, title: str, opening: Sequence[Json], source: str, agent: str
    ) -> Session:
        self._require_room()
        session = self._session(channel, f"s_{secrets.token_hex(6)}", title)
        self._beginning.add(begun := anyio.Event())
        try:
            await session.begin(opening, source, agent)
        finally:
            self._beginning.remove(begun)
            begun.set()
        return self._go_live(session)

    async def _earlier_creations(self) -> None:
        for begun in list(self._beginning):
            await begun.wait()

    def _session(self, channel: Channel, stored_id: str, title: str) -> Session:
        session = Session(self._gateway, channel, stored_id, self._caller.name)
        session.title = title
        return session

    def _go_live(self, session: Session) -> Session:
        """Await nothing between this and the reply, which must come before any event."""
        self._require_room()
        self.live[session.id] = session
        self._tasks.start_soon(session.follow, self._outlet)
        return session

    def _require_room(self) -> None:
        if len(self.live) >= MAX_SESSIONS:
            raise RpcError(Code.TOO_MANY_SESSIONS, f"{MAX_SESSIONS} sessions are open. Close one.")

    def _live(self, given: params.OfSession) -> Session:
        if (session := self.live.get(given.session_id)) is None:
            raise RpcError(Code.NO_SUCH_SESSION, "No such session is open on this connection.")
        return session

    async def _history(self, session: Session) -> list[Json]:
        async with session.in_order:
            pass  # it comes after earlier changes, but holds up no later one
        async with self._reading:
            return await session.history()


async def _refuse(given: object) -> Json:
    raise RpcError(Code.FORBIDDEN, "This token may only read.")


def _described(session: Session, messages: list[Json]) -> Json:
    agent = session.agent
    info: Json = {"model": agent, "profile_name": agent, "tools": {}, "skills": {}}
    counted = {"message_count": len(messages), "messages": messages}
    return {"session_id": session.id, **counted, "info": info}


def _before_question(history: list[Json], ordinal: object) -> list[Json]:
    if type(ordinal) is not int:
        raise RpcError(Code.BAD_VALUE, "truncate_before_user_ordinal must be a whole number.")
    questions = [index for index, row in enumerate(history) if row["role"] == "user"]
    if not 0 <= ordinal < len(questions):
        raise RpcError(Code.NOT_APPLICABLE, "The history has no such message.")
    return history[: questions[ordinal]]
