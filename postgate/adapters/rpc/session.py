"""One live session: a chat of a local channel, which a connection follows and writes to."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import aclosing
from typing import TypeVar

import anyio

from postgate.adapters.local_chats import COMMIT_TIMEOUT_S, LocalChat
from postgate.adapters.platforms.local import SESSION_USER
from postgate.adapters.rpc import stored, wire
from postgate.adapters.rpc.narrator import Narrator
from postgate.adapters.rpc.outlet import Outlet
from postgate.adapters.rpc.wire import Json
from postgate.domain import commands, prompts
from postgate.domain import events as e
from postgate.domain.access import Person
from postgate.domain.chat import Chat
from postgate.domain.errors import Unreachable
from postgate.domain.inbound import Sender
from postgate.domain.text import storable
from postgate.gateway.gateway import Gateway
from postgate.outbox.channel import Channel
from postgate.store import feed

T = TypeVar("T")

THREAD = ""


class Session:
    def __init__(self, gateway: Gateway, channel: Channel, stored_id: str, caller: str) -> None:
        self.id = secrets.token_hex(4)
        self.stored_id, self.channel = stored_id, channel
        self.title, self.agent = "", channel.settings.agent
        self.narrator = Narrator()
        self.in_order = anyio.Lock(fast_acquire=True)  # for calls that change the chat
        self.following = anyio.CancelScope()
        self.busy = False  # a turn is running or waiting
        self._chat = LocalChat(gateway, channel, stored_id)
        self._log, self._ref = gateway.log, self._chat.ref
        self._person = Person(SESSION_USER, caller, "admin")
        self._newest = self._told = 0
        self._progressed = anyio.Event()

    async def begin(self, opening: Sequence[Json], source: str = "", agent: str = "") -> None:
        """Start the conversation afresh from these rows of history."""
        said = [(row["role"], storable(row["text"])) for row in opening if "text" in row]
        body, by = e.Body(storable(source), storable(self.title), data=said), self._person.name

        def decide(chat: Chat) -> None:
            commands.halt(chat, THREAD, self.channel.means, by)
            chat.record(e.ConversationBegun(THREAD, by), body)
            if agent:
                chat.record(e.AgentChosen(THREAD, agent, by))

        await self._change(decide)
        self.agent = agent or self.agent

    async def rejoin(self) -> list[Json]:
        """Return the history, and take up a running turn where it stands."""
        since, upto, turn_began = await self._change(self._survey)
        database = self._log.database
        self._told = turn_began - 1 if turn_began else upto
        while self._told < upto:
            page = await feed.read_records(database, self._ref.id, self._told)
            for record in page:
                if record.seq <= upto:
                    self.narrator.tell(record)
            self._told = min(upto, self._told + feed.PAGE)
        return await stored.history(database, self._ref.id, since, upto)

    async def history(self) -> list[Json]:
        since, upto, _ = await self._change(self._survey)
        return await stored.history(self._log.database, self._ref.id, since, upto)

    async def follow(self, outlet: Outlet) -> None:
        """Events are read from the log as the client takes them, so none piles up or is lost."""
        with self.following, self._log.watch(self._ref, self._watch):
            for request in self.narrator.requests.values():
                outlet.put(wire.event_frame(request, self.id))
            async with aclosing(feed.follow(self._log, self._ref, self._told)) as batches:
                async for records in batches:
                    for record in records:
                        for event in self.narrator.tell(record):
                            await outlet.send(wire.event_frame(event, self.id))
                        self._told = record.seq
                    self._progressed.set()
                    self._progressed = anyio.Event()
        self._progressed.set()

    async def catch_up(self) -> None:
        """Wait until all that has happened so far has been told."""
        newest = self._newest
        while self._told < newest and not self.following.cancel_called:
            await self._progressed.wait()

    async def settle(self) -> None:
        """Wait until nothing more will happen without the client."""
        while self.busy and not (self.narrator.requests or self.following.cancel_called):
            await self._progressed.wait()
        await self.catch_up()

    async def say(self, text: str, id: str) -> None:
        await self._chat.say(id, Sender(SESSION_USER), text)

    async def interrupt(self) -> None:
        means, by = self.channel.means, self._person.name
        await self._change(lambda chat: commands.halt(chat, THREAD, means, by))

    async def approve(self, response: str, request_id: str, *, every: bool) -> int:
        person, means = self._person, self.channel.means

        def decide(chat: Chat) -> int:
            turn = chat.running_turn(THREAD)
            asked = [p.post for p in turn.open_prompts if p.kind == "approval"] if turn else []
            if request_id:
                asked = [post for post in asked if post == request_id]
            elif not every or THREAD in chat.head.lapsed:
                return int(prompts.decide_unnamed(chat, THREAD, response, person, means).applied)
            return sum(prompts.decide(chat, p, response, person, means).applied for p in asked)

        return await self._change(decide)

    async def answer(self, request_id: str, answer: str) -> bool:
        def decide(chat: Chat) -> bool:
            turn = chat.running_turn(THREAD)
            if not (prompt := turn and turn.prompt(request_id)) or prompt.kind != "question":
                return False
            response = storable(answer)
            verdict = prompts.decide(chat, request_id, response, self._person, self.channel.means)
            return verdict.applied

        return await self._change(decide)

    def _survey(self, chat: Chat) -> tuple[int, int, int]:
        conversation, turn = chat.conversation(THREAD), chat.running_turn(THREAD)
        self.agent = conversation.agent or self.agent
        return conversation.since, chat.seq, turn.position if turn else 0

    def _watch(self, chat: Chat) -> None:
        self._newest, self.busy = chat.seq, bool(chat.head.threads)

    async def _change(self, decide: Callable[[Chat], T]) -> T:
        with anyio.move_on_after(COMMIT_TIMEOUT_S):
            return await self._log.change(self._ref, decide)
        raise Unreachable("The database does not answer.")
