"""What an agent is told of a conversation: whole exchanges, newest first, up to a budget."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from msgspec import Struct

from postgate.domain.agent import Said
from postgate.domain.conversation import Conversation
from postgate.domain.events import Body, MessageReceived
from postgate.domain.inbound import Sender

# Left unanswered in the history, a request would read as one that is still to be carried out.
_UNANSWERED: dict[str | None, str] = {
    "stopped": "(stopped)",
    "failed": "(This request failed or was interrupted. It is not to be repeated unless asked.)",
}


class Heard(Struct, frozen=True):
    """A stored message."""

    seq: int
    event: MessageReceived
    body: Body
    transcripts: tuple[str, ...] = ()

    def said(self, *notes: str) -> Said:
        event, body = self.event, self.body
        text = "\n".join(filter(None, (body.text, *notes)))
        return Said(
            text, Sender(event.sender, body.name, event.from_bot), body.quote, not event.direct
        )

    def recalled(self) -> Said:
        names = (f"[file: {file.name}]" for file in self.body.files if not file.voice)
        return self.said(*self.transcripts, *names)


class Exchange(Struct, frozen=True):
    """A finished turn."""

    entries: tuple[Said, ...]
    size: int  # what it takes of the budget
    quoted: int = 0  # characters that it holds beside those

    @classmethod
    def of(cls, messages: Sequence[Heard], outcome: str | None, answer: str | None) -> "Exchange":
        entries = [message.recalled() for message in messages]
        if text := answer or _UNANSWERED.get(outcome):
            entries.append(Said(text))
        size = sum(len(said.text) for said in entries)
        return cls(tuple(entries), size, sum(quoted_size(each.body) for each in messages))


def quoted_size(body: Body) -> int:
    return len(body.quote.text) if body.quote else 0


def worth_keeping(newest_first: Iterable[Exchange], budget: int) -> list[Exchange]:
    """Up to the first that goes over the budget. `read_history` never reads fewer."""
    kept = []
    for exchange in newest_first:
        kept.append(exchange)
        if (budget := budget - (exchange.size or 1)) < 0:
            break
    return kept


def history(
    newest_first: Sequence[Exchange], conversation: Conversation, budget: int
) -> list[Said]:
    """In the order in which it was said."""
    exchanges = list(newest_first)
    for role, text in reversed(conversation.opening):
        exchanges.append(Exchange((Said(text, Sender("") if role == "user" else None),), len(text)))
    kept: list[Sequence[Said]] = []
    for exchange in exchanges:
        if exchange.size > budget:
            # A follow-up makes no sense without some of what it follows.
            if not kept and budget:
                share = budget // len(exchange.entries)
                kept.append([replace(said, text=said.text[:share]) for said in exchange.entries])
            break
        budget -= exchange.size
        kept.append(exchange.entries)
    return [said for entries in reversed(kept) for said in entries]
