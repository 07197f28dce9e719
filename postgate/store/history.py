"""What a turn is asked, and what was said before it."""

from operator import attrgetter
from typing import NamedTuple

import anyio
from msgspec import Struct

from postgate.domain import recall
from postgate.domain.agent import Said
from postgate.domain.conversation import Conversation
from postgate.domain.inbound import FileRef
from postgate.domain.recall import Exchange, Heard
from postgate.domain.turn import Turn
from postgate.store.batcher import Batcher
from postgate.store.log import Log
from postgate.store.recent import Reach, Recent


class Asked(NamedTuple):
    """A message of the turn itself. Its files are yet to be fetched."""

    seq: int
    said: Said
    files: tuple[FileRef, ...]


class _Question(Struct):
    chat_id: str
    thread: str
    after: int
    upto: int
    budget: int


class _StoredTurn(Struct):
    outcome: str | None
    messages: list[Heard]
    answer: str | None

    def __post_init__(self) -> None:
        self.messages.sort(key=attrgetter("seq"))


class History:
    def __init__(self, log: Log) -> None:
        self._database = log.database
        self._recent = Recent(log)
        self._batcher = Batcher(self._read)

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._batcher.run)
            tasks.start_soon(self._recent.run)

    async def of(
        self, chat_id: str, turn: Turn, conversation: Conversation, budget: int
    ) -> tuple[list[Asked], list[Said]]:
        """The turn's messages, and as many whole earlier turns as fit `budget` characters."""
        reach = Reach(min(conversation.since, turn.position - 1), budget)
        memory = self._recent.of(chat_id)
        if found := memory.recall(turn, reach):
            own, earlier = found
        else:
            own, earlier = await self._look_up(chat_id, turn, reach)
            memory.learn(turn, reach, own, earlier)
            self._recent.recount(chat_id)
        asked = [Asked(message.seq, message.said(), message.body.files) for message in own]
        return asked, recall.history(earlier, conversation, budget)

    async def _look_up(
        self, chat_id: str, turn: Turn, reach: Reach
    ) -> tuple[list[Heard], list[Exchange]]:
        question = _Question(chat_id, turn.thread, reach.after, turn.position, reach.budget)
        this, *others = await self._batcher.ask(question)
        # An erased turn has no messages.
        earlier = (Exchange.of(t.messages, t.outcome, t.answer) for t in others if t.messages)
        return this.messages, recall.worth_keeping(earlier, reach.budget)

    async def _read(self, questions: list[_Question]) -> list[list[_StoredTurn]]:
        return await self._database.insist(
            lambda: self._database.call("read_history", questions, list[list[_StoredTurn]])
        )
