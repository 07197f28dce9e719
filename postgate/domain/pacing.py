"""Spacing calls in advance, with one number per pace: when its allowance is whole again."""

from msgspec import Struct

from postgate.domain.platform import Pace


class Lane(Struct, frozen=True, omit_defaults=True):
    """A chat's operational state. It is stored with the chat, but is in no event."""

    paces: tuple[float, ...] = ()
    free_at: float = 0.0  # no call of any kind before this
    created_at: float = 0.0
    typed_at: float = 0.0
    context: str = ""  # the platform's latest Message.context
    keyed: tuple[str, str] = ("", "")  # the latest create's key and context, for its repeats
    purges: int = 0  # how often something was deleted, which a copy in memory may still hold
    # The planners' word on when to look again. It holds only until the next event.
    send_after: float = 0.0
    turn_after: float = 0.0


def ready_at(pace: Pace, whole_at: float, *, urgent: bool) -> float:
    """Progress and previews leave half of a burst unspent, so that an answer need not wait."""
    burst = pace.burst if urgent else (pace.burst + 1) // 2
    return whole_at - (burst - 1) * pace.interval_s


def spend(pace: Pace, whole_at: float, now: float) -> float:
    return max(whole_at, now) + pace.interval_s
