"""A conversation in the terminal, and the list of earlier ones."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

from anyio.abc import TaskGroup
from rich.console import Console
from rich.table import Table

from postgate.adapters.rpc.client import Client, Disconnected, spawn
from postgate.adapters.rpc.terminal.rendering import markdown, plain, safe
from postgate.adapters.rpc.terminal.screen import Screen
from postgate.adapters.rpc.terminal.view import View
from postgate.adapters.rpc.wire import Json, RpcError
from postgate.domain.commands import parse
from postgate.domain.errors import PostgateError
from postgate.tasks import background

KEYS = "Ctrl+C stops a turn · Ctrl+D leaves · Alt+Enter adds a line · /help"
CHOICES = {"y": "once", "yes": "once", "a": "session", "n": "deny", "no": "deny"}


class Chat:
    def __init__(self, client: Client, session: Json, history: Path, tasks: TaskGroup) -> None:
        self.view = View()
        self.screen = Screen(self.view, history, self._on_line, self._on_interrupt)
        self._client, self._tasks = client, tasks
        self._awaiting_turn = False  # a prompt was sent, and its turn has not begun
        self._call = partial(client.call, session_id=session["session_id"])
        self.view.note(f"postgate · {session['info']['model']}\n{KEYS}")
        self.view.recall(session)

    async def run(self) -> None:
        self._tasks.start_soon(self._listen)
        self._tasks.start_soon(self.screen.keep_painted)
        await self.screen.read()
        await self._call("session.interrupt")  # nothing goes on working unseen
        if self.view.running:
            self.view.apply("message.complete", {"text": "", "status": "interrupted"})
        await self.screen.paint()

    def note(self, text: str, style: str = "dim") -> None:
        self.view.note(text, style)
        self.screen.changed.set()

    async def _listen(self) -> None:
        async for event in self._client.events:
            self.view.apply(event["type"], event.get("payload", {}))
            self._awaiting_turn &= event["type"] not in ("message.start", "error")
            self.screen.changed.set()
        self.screen.leave()

    def _on_line(self, text: str) -> None:
        request = self.view.request
        if (command := parse(text)) and command.name == "stop":
            self._on_interrupt()
        elif command:
            self.view.said(text)
            self._send("slash.exec", command=text)
        elif request is None:
            self.view.said(text)
            self._awaiting_turn = True
            self._send("prompt.submit", text=text)
        elif "question" in request:
            numbered = {str(n): choice for n, choice in enumerate(request["choices"] or (), 1)}
            self.view.said(answer := numbered.get(text, text))
            self._send("clarify.respond", request_id=request["request_id"], answer=answer)
        elif choice := CHOICES.get(text.lower()):
            self._send("approval.respond", request_id=request["request_id"], choice=choice)
        else:
            self.view.note("Answer y, a or n first.")
        self.screen.changed.set()

    def _on_interrupt(self) -> None:
        if self.view.running or self._awaiting_turn:
            self._awaiting_turn = False
            self._send("session.interrupt")
        else:
            self.note("Nothing is running. Ctrl+D leaves.")

    def _send(self, method: str, **params: object) -> None:
        async def call() -> None:
            with suppress(Disconnected):  # `_listen` ends the chat
                try:
                    result = await self._call(method, **params)
                except RpcError as error:
                    return self.note(str(error), "red")
                if result.get("status") == "queued":
                    self.note("Queued behind the running turn.")
                elif output := result.get("output"):
                    self.view.finished.append(markdown(output))
                    self.screen.changed.set()
            return None

        self._tasks.start_soon(call)


async def converse(options: Sequence[str], history: Path, resume: str | None, agent: str) -> str:
    """Returns the session's stored id. `resume` is an id or a title, or empty for the latest."""
    chat: Chat | None = None

    def on_log(line: str) -> None:
        (chat.note if chat else _complain)(line)

    async with spawn(options, on_log) as client, background() as tasks:
        if resume is None:
            session = await client.call("session.create", profile=agent, source="terminal")
        else:
            session = await client.call("session.resume", session_id=resume or await _last(client))
        chat = Chat(client, session, history, tasks)
        try:
            await chat.run()
        finally:
            chat = None
    return str(session.get("stored_session_id") or session["resumed"])


async def list_sessions(options: Sequence[str]) -> None:
    async with spawn(options, _complain) as client:
        sessions = await _used(client)
    table = Table("ID", "Started", "Messages", "About", box=None, pad_edge=False)
    for each in sessions:
        started = f"{datetime.fromtimestamp(each['started_at']):%Y-%m-%d %H:%M}"
        about = " ".join((each["title"] or each["preview"]).split())
        table.add_row(each["id"], started, str(each["message_count"]), plain(about))
    Console().print(table if sessions else "There are no sessions yet.")


async def _used(client: Client) -> list[Json]:
    return [s for s in (await client.call("session.list"))["sessions"] if s["message_count"]]


async def _last(client: Client) -> str:
    if not (sessions := await _used(client)):
        raise PostgateError("There is no session to resume yet.")
    return str(sessions[0]["id"])


def _complain(line: str) -> None:
    print(safe(line), file=sys.stderr)
