"""What a turn is asked, and what was said before it."""

from dataclasses import replace
from typing import NamedTuple

from msgspec import Struct

from postgate.domain.agent import Said
from postgate.domain.conversation import Conversation
from postgate.domain.events import Body, MessageReceived
from postgate.domain.inbound import FileRef, Sender
from postgate.domain.turn import Turn
from postgate.store.batcher import Batcher
from postgate.store.database import Database

# Left unanswered in the history, a request would read as one that is still to be carried out.
_UNANSWERED: dict[str | None, str] = {
    "stopped": "(stopped)",
    "failed": "(This request failed or was interrupted. It is not to be repeated unless asked.)",
}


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


class _Message(Struct):
    seq: int
    event: MessageReceived
    body: Body
    transcripts: list[str]

    def said(self, *notes: str) -> Said:
        event, body = self.event, self.body
        text = "\n".join(filter(None, (body.text, *notes)))
        return Said(
            text, Sender(event.sender, body.name, event.from_bot), body.quote, not event.direct
        )

    def recalled(self) -> Said:
        names = (f"[file: {file.name}]" for file in self.body.files if not file.voice)
        return self.said(*self.transcripts, *names)


class _Exchange(Struct):
    outcome: str | None
    messages: list[_Message]
    answer: str | None


class History:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._batcher = Batcher(self._read)
        self.run = self._batcher.run

    async def of(
        self, chat_id: str, turn: Turn, conversation: Conversation, budget: int
    ) -> tuple[list[Asked], list[Said]]:
        """The turn's messages, and as many whole earlier turns as fit `budget` characters."""
        after = min(conversation.since, turn.position - 1)
        question = _Question(chat_id, turn.thread, after, turn.position, budget)
        exchanges = await self._batcher.ask(question)
        own = sorted(exchanges[0].messages, key=lambda message: message.seq)
        seen = {message.seq for message in own}
        recalled: list[list[Said]] = []
        for exchange in exchanges[1:]:
            messages = sorted(exchange.messages, key=lambda message: message.seq)
            # A turn that was retried is replaced by its retry, and an erased one has no messages.
            if messages and messages[0].seq not in seen:
                seen.add(messages[0].seq)
                text = exchange.answer or _UNANSWERED.get(exchange.outcome)
                answer = [Said(text)] if text else []
                recalled.append([message.recalled() for message in messages] + answer)
        opening = [
            Said(text, Sender("") if role == "user" else None)
            for role, text in conversation.opening
        ]
        recalled.extend([said] for said in reversed(opening))
        return [Asked(m.seq, m.said(), m.body.files) for m in own], _within(recalled, budget)

    async def _read(self, questions: list[_Question]) -> list[list[_Exchange]]:
        return await self._database.insist(
            lambda: self._database.call("read_history", questions, list[list[_Exchange]])
        )


def _within(newest_first: list[list[Said]], budget: int) -> list[Said]:
    kept: list[list[Said]] = []
    for exchange in newest_first:
        size = sum(len(said.text) for said in exchange)
        if size > budget:
            # A follow-up makes no sense without some of what it follows.
            if not kept and budget:
                share = budget // len(exchange)
                kept.append([replace(said, text=said.text[:share]) for said in exchange])
            break
        budget -= size
        kept.append(exchange)
    return [said for exchange in reversed(kept) for said in exchange]
