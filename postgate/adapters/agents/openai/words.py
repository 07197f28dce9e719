"""Nearly every event of a chat completion is a few more words. Those are taken in bulk."""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import DecodeError, Meta, Struct, json

from postgate.adapters.agents.sse import Event

WORDS = "\nwords"  # no server can give an event this name


class _Delta(Struct, gc=False):
    content: Annotated[str, Meta(min_length=1)]


class _Choice(Struct, gc=False):
    delta: _Delta
    index: Literal[0] = 0
    finish_reason: None = None


class _OnlyWords(Struct, gc=False):
    choices: tuple[_Choice]
    object: Literal["chat.completion.chunk"] = "chat.completion.chunk"
    type: None = None
    error: None = None


_decode = json.Decoder(_OnlyWords).decode


def merge_words(events: list[Event]) -> Iterator[Event]:
    """Each run of events that hold only text becomes one, named WORDS, whose data is that text."""
    words = []
    for event in events:
        try:
            if not event.name:
                words.append(_decode(event.data).choices[0].delta.content)
                continue
        except (DecodeError, RecursionError):
            pass
        if words:
            yield Event(WORDS, "".join(words))
            words.clear()
        yield event
    if words:
        yield Event(WORDS, "".join(words))
