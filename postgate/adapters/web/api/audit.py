"""What happened, and whether it was delivered."""

from collections.abc import AsyncIterator
from typing import Annotated, Literal

from msgspec import Meta, Struct
from starlette.responses import Response, StreamingResponse

from postgate.adapters.web.api.operation import Caller, Operations, Query
from postgate.adapters.web.api.selection import Name, Selection, Time
from postgate.projections import (
    actions,
    activity,
    export,
    finding,
    health,
    listing,
    stats,
    timeline,
    verdict,
)
from postgate.projections.listing import Page
from postgate.projections.views import NotFound, PostInfo, TurnInfo

MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/jsonl"}

Limit = Annotated[int, Meta(ge=1, le=listing.MAX_PAGE)]
Id = Annotated[str, Meta(description="A whole id, or four or more of its first characters.")]

operations = Operations()


class Paging(Selection, kw_only=True):
    after: Annotated[str, Meta(description="The `next` of the page before.")] | None = None
    limit: Limit = listing.PAGE


class Exporting(Selection, kw_only=True):
    format: export.Format = "csv"


class Finding(Query, kw_only=True):
    id: Annotated[Name, Meta(description="An id, its start, or a platform's message id.")]
    channel: Name | None = None
    chat: Name | None = None


class Found(Struct):
    id: str


class Period(Query, kw_only=True):
    channel: Name | None = None
    chat: Name | None = None
    sender: Name | None = None
    since: Time = "24h"
    until: Time | None = None


class Charting(Query, kw_only=True):
    period: activity.Period = "1h"
    channel: Name | None = None


class Latest(Query, kw_only=True):
    limit: Limit = listing.PAGE


@operations.at("GET", "/v1/posts")
async def list_posts(caller: Caller, query: Paging) -> Page[PostInfo]:
    """List posts, newest first."""
    return await listing.posts.page(
        caller.database, caller.tenant, query.filter(), after=query.after, limit=query.limit
    )


@operations.at("GET", "/v1/turns")
async def list_turns(caller: Caller, query: Paging) -> Page[TurnInfo]:
    """List turns, newest first."""
    return await listing.turns.page(
        caller.database, caller.tenant, query.filter(), after=query.after, limit=query.limit
    )


@operations.at("GET", "/v1/turns/{id}")
async def read_turn(caller: Caller, id: Id) -> verdict.Verdict:
    """Say whether a turn's answer was delivered, and if not, why."""
    if not finding.is_turn(found := await finding.resolve(caller.database, caller.tenant, id)):
        raise NotFound(f"{found} is a post, not a turn.")
    return await verdict.delivered(caller.database, caller.tenant, found)


@operations.at("GET", "/v1/timelines/{id}")
async def read_timeline(caller: Caller, id: Id) -> timeline.Timeline:
    """Tell a turn or post, from the first message through every attempt to the verdict."""
    found = await finding.resolve(caller.database, caller.tenant, id)
    return await timeline.timeline(caller.database, caller.tenant, found)


@operations.at("GET", "/v1/find")
async def find(caller: Caller, query: Finding) -> Found:
    """Find the turn or post that an id means. Where chats share message ids, name the chat."""
    place = {"channel": query.channel, "chat": query.chat}
    return Found(await finding.resolve(caller.database, caller.tenant, query.id, **place))


@operations.at("GET", "/v1/counts/{what}")
async def count(caller: Caller, what: Literal["posts", "turns"], query: Selection) -> stats.Tally:
    """Count posts by state or turns by outcome, up to a bound, so that it is quick."""
    return await stats.tally(caller.database, caller.tenant, what, query.filter())


@operations.at("GET", "/v1/stats")
async def read_stats(caller: Caller, query: Period) -> stats.Stats:
    """Give exact counts and latency. The time that this takes grows with the period."""
    where = Selection(**{name: getattr(query, name) for name in query.__struct_fields__})
    return await stats.stats(caller.database, caller.tenant, where.filter())


@operations.at("GET", "/v1/activity")
async def read_activity(caller: Caller, query: Charting) -> activity.Activity:
    """Give deliveries, failures and latency over time."""
    return await activity.activity(caller.database, caller.tenant, query.period, query.channel)


@operations.at("GET", "/v1/status")
async def read_status(caller: Caller) -> health.Health:
    """Say how things stand: replicas, channels, flood waits and the backlog."""
    return await health.health(caller.database, caller.tenant, caller.configured)


@operations.at("GET", "/v1/actions")
async def list_actions(caller: Caller, query: Latest) -> list[actions.Action]:
    """List what operators did, newest first."""
    return await actions.latest(caller.database, caller.tenant, caller.configured, query.limit)


@operations.at("GET", "/v1/exports/{what}", *MEDIA_TYPES.values())
async def export_rows(caller: Caller, what: export.What, query: Exporting) -> Response:
    """Stream all that match, oldest first. A reply that breaks off is incomplete."""
    pieces = export.export(caller.database, caller.tenant, what, query.filter(), query.format)
    first = await anext(pieces)  # a bad filter can still be refused

    async def body() -> AsyncIterator[str]:
        piece: str | None = first
        while piece is not None:
            yield piece
            async with caller.site.api_calls:
                piece = await anext(pieces, None)

    saved_as = {"Content-Disposition": f'attachment; filename="{what}.{query.format}"'}
    return StreamingResponse(body(), headers=saved_as, media_type=MEDIA_TYPES[query.format])
