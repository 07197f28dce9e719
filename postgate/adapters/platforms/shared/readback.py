"""Reading a chat back for a create whose reply was lost."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from postgate.adapters.platforms.shared.calls import Failed
from postgate.domain.outcomes import Looked
from postgate.domain.platform import Search

CLOCK_SKEW_S = 300


class Seen(NamedTuple):
    id: str
    at: float  # Unix time
    matches: bool  # ours, and marked or worded as the lost create is
    placeholder: bool  # ours, and a PLACEHOLDER


def sift(search: Search, history: Sequence[Seen], more_from: str = "") -> Looked:
    """`history` is oldest first. `more_from` is a cursor, if it is not all of it."""
    earlier = {each.message_id for each in search.sightings if each.earlier}
    known = {each.message_id for each in search.sightings} | {search.fence}
    start = max((at for at, each in enumerate(history) if each.id in earlier), default=0)
    strays = [each for each in history[start:] if each.id not in known]
    return Looked(
        "partial" if more_from else "done",
        tuple(each.id for each in strays if each.matches),
        tuple(s.id for s in strays if s.placeholder and not s.matches and s.at >= search.began_at),
        more_from,
    )


def unseen(search: Search, failed: Failed) -> Looked:
    extent: Literal["blind", "partial"] = "blind" if failed.for_good else "partial"
    return Looked(extent, cursor=search.cursor, wait_s=failed.wait_s, detail=str(failed))
