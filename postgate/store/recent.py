"""The histories of recent conversations, since reading a full one costs more than its turn.

A chat is remembered only while this process makes every commit to it. Any other change, be it a
replica's, an erasure or a pruning, shows as a gap in its versions, and it is forgotten.
"""

import time
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import NamedTuple

import anyio

from postgate.domain import events as e
from postgate.domain.chat import Chat
from postgate.domain.head import Head
from postgate.domain.recall import Exchange, Heard, quoted_size, worth_keeping
from postgate.domain.turn import Turn
from postgate.store.codec import as_stored
from postgate.store.log import Log
from postgate.store.slots import Decided

MAX_SIZE = 16_000_000  # characters, in all chats
MAX_THREADS = 32  # in one chat
KEPT_S = 3600.0  # so that what retention has removed does not stay here
OVERHEAD = 700  # what a chat, a message or an exchange takes beside its text


class Reach(NamedTuple):
    """How far back a history goes."""

    after: int
    budget: int


class _Thread(NamedTuple):
    reach: Reach
    earlier: list[Exchange]
    size: int


@dataclass(slots=True)
class Memory:
    """Of one chat."""

    version: int = 0
    head: Head = field(default_factory=Head)
    messages: dict[int, Heard] = field(default_factory=dict)  # of turns that have not ended
    threads: dict[str, _Thread] = field(default_factory=dict)  # the least recent first
    counted: int = 0  # its share of the total
    used_at: float = 0.0

    def recall(self, turn: Turn, reach: Reach) -> tuple[list[Heard], list[Exchange]] | None:
        """None for a retry, whose messages went with the turn that it replaces in the history."""
        thread, own = self.threads.get(turn.thread), self._messages_of(turn)
        if thread and own and thread.reach == reach and self._runs(turn):
            return own, thread.earlier
        return None

    def learn(self, turn: Turn, reach: Reach, own: list[Heard], earlier: list[Exchange]) -> None:
        if self._runs(turn):  # or it ended while this was being read, and is missing from it
            self._keep(turn.thread, reach, earlier)
            for message in own:
                self._hear(message)

    def follow(self, chat: Chat) -> bool:
        """Returns whether it holds more or less than before."""
        self.head, changed = chat.head, False
        for record in chat.records:
            match event := record.event:
                case e.MessageReceived(use="turn"):
                    self._hear(Heard(record.seq, event, as_stored(record.body)))
                    changed = True
                case e.TurnEnded():
                    self._end(chat, event)
                    changed = True
        if not chat.head.threads:
            self.messages.clear()  # some may have been cancelled while they waited
        return changed

    def size(self) -> int:
        size = OVERHEAD
        for message in self.messages.values():
            size += len(message.body.text) + quoted_size(message.body) + OVERHEAD
        for thread in self.threads.values():
            size += thread.size
        return size

    def _keep(self, thread: str, reach: Reach, earlier: list[Exchange]) -> None:
        size = sum([exchange.size + exchange.quoted + OVERHEAD for exchange in earlier])
        self.threads[thread] = _Thread(reach, earlier, size)
        if len(self.threads) > MAX_THREADS:
            del self.threads[next(iter(self.threads))]

    def _runs(self, turn: Turn) -> bool:
        return self.head.thread(turn.thread).turn == turn.id

    def _hear(self, message: Heard) -> None:
        if not message.body.files:  # their transcripts are written beside the log
            self.messages[message.seq] = message

    def _messages_of(self, turn: Turn) -> list[Heard] | None:
        own = [self.messages[each.seq] for each in turn.messages if each.seq in self.messages]
        return own if len(own) == len(turn.messages) else None

    def _end(self, chat: Chat, ended: e.TurnEnded) -> None:
        turn = chat.turn(ended.turn)
        own, known = self._messages_of(turn), self.threads.pop(turn.thread, None)
        for message in turn.messages:
            self.messages.pop(message.seq, None)
        if own and known and ended.outcome == "answered" and ended.post:
            exchange = Exchange.of(own, ended.outcome, chat.post(ended.post).text)
            earlier = worth_keeping((exchange, *known.earlier), known.reach.budget)
            self._keep(turn.thread, known.reach, earlier)


class Recent:
    def __init__(self, log: Log) -> None:
        self._chats: OrderedDict[str, Memory] = OrderedDict()
        self._size = 0
        log.on_commit.append(self._committed)
        log.on_forget.append(self._forget_all)

    def of(self, chat_id: str) -> Memory:
        return self._chats.get(chat_id) or Memory()

    def recount(self, chat_id: str) -> None:
        """After a chat's memory has changed. The least recent ones make room for it."""
        if memory := self._chats.get(chat_id):
            self._chats.move_to_end(chat_id)
            self._size -= memory.counted
            memory.counted, memory.used_at = memory.size(), time.monotonic()
            self._size += memory.counted
            while self._size > MAX_SIZE:
                self._forget(next(iter(self._chats)))

    async def run(self) -> None:
        while True:
            await anyio.sleep(KEPT_S / 10)
            long_ago = time.monotonic() - KEPT_S
            for id in [id for id, memory in self._chats.items() if memory.used_at < long_ago]:
                self._forget(id)

    def _committed(self, decided: Decided) -> None:
        chat, version = decided.after, decided.slot.version
        memory = self._chats.get(id := chat.ref.id)
        if memory and memory.version != version - 1:
            self._forget(id)
            memory = None
        if memory is None:
            if not chat.head.threads:  # nobody is asking anything here
                return
            memory = self._chats[id] = Memory()
        changed = memory.follow(chat)
        memory.version = version
        if changed or not memory.counted:
            self.recount(id)

    def _forget(self, id: str) -> None:
        self._size -= self._chats.pop(id).counted

    def _forget_all(self) -> None:
        self._chats.clear()
        self._size = 0
