"""The audit's filter, as a query string or a request body writes it."""

from typing import Annotated

from msgspec import Meta

from postgate.adapters.web.api.operation import Query
from postgate.domain.post import State
from postgate.projections.filters import Filter, Kind, Outcome, parse_time

Name = Annotated[str, Meta(min_length=1, max_length=1000)]
Time = Annotated[
    str,
    Meta(description="30m, 2h, 7d, today, yesterday, 14:30 or ISO 8601.", examples=["2h"]),
]
Words = Annotated[
    str,
    Meta(max_length=1000, description="In the post or the message that it answers, in any case."),
]


class Selection(Query, kw_only=True):
    """What is left out matches everything. Only posts have a kind, and only turns an outcome."""

    state: tuple[State, ...] = ()
    kind: tuple[Kind, ...] = ()
    outcome: tuple[Outcome, ...] = ()
    channel: Name | None = None
    chat: Name | None = None
    sender: Name | None = None
    since: Time | None = None
    until: Time | None = None
    text: Words | None = None

    def filter(self) -> Filter:
        return Filter(
            states=self.state,
            kinds=self.kind,
            outcomes=self.outcome,
            channel=self.channel,
            chat=self.chat,
            sender=self.sender,
            since=None if self.since is None else parse_time(self.since),
            until=None if self.until is None else parse_time(self.until),
            text=self.text or None,
        )
