"""How many calls a channel can take now, and whose turn it is when that is too few."""

from collections.abc import Callable

from postgate.domain import pacing
from postgate.domain.chat import Chat
from postgate.domain.head import Head, Hold
from postgate.domain.platform import Pace
from postgate.outbox.channel import Channel

MAX_CALLS = 512  # in flight
CASUAL_CALLS = MAX_CALLS // 2
MAX_INVITED = 256
SOON_S = 0.05


class Gate:
    def __init__(self, channel: Channel, senders: Callable[[], int]) -> None:
        self.channel = channel
        self.calls = 0
        self.stream: Head | None = None  # the channel's own pauses and waits, once read
        # By urgency: chats are waiting on the agenda, so no other may go ahead of them.
        self.backlog = {True: False, False: False}
        self._senders = senders
        self._whole_at = {False: 0.0, True: 0.0}  # for all calls, and for edits

    def watch(self, stream: Chat) -> None:
        self.stream = stream.head

    @property
    def shut(self) -> bool:
        return self.stream is None or self.stream.paused_at is not None or not self.channel.can_send

    def ready_at(self, now: float, *, urgent: bool, edit: bool = False) -> float:
        if self.shut or self.calls >= (MAX_CALLS if urgent else CASUAL_CALLS):
            return now + SOON_S
        assert self.stream is not None
        at = self.stream.not_before
        for kind, pace in self._paces(edit):
            at = max(at, pacing.ready_at(pace, self._whole_at[kind], urgent=urgent))
        return at

    def room(self, now: float, *, urgent: bool) -> int:
        if (spare_s := now - self.ready_at(now, urgent=urgent)) < 0:
            return 0
        paced = (
            min(pace.burst, int(spare_s / pace.interval_s) + 1) for _, pace in self._paces(False)
        )
        return min(MAX_INVITED, (MAX_CALLS if urgent else CASUAL_CALLS) - self.calls, *paced)

    def enter(self, now: float, *, edit: bool) -> None:
        self.calls += 1
        for kind, pace in self._paces(edit):
            self._whole_at[kind] = pacing.spend(pace, self._whole_at[kind], now)

    def back_out(self, *, edit: bool) -> None:
        self.calls -= 1
        for kind, pace in self._paces(edit):
            self._whole_at[kind] -= pace.interval_s

    def _paces(self, edit: bool) -> list[tuple[bool, Pace]]:
        """Replicas share an account's pace in equal parts, which needs no lock."""
        means = self.channel.means
        if not means.settings.pacing:
            return []
        paces = {
            False: means.abilities.account_pace,
            True: edit and means.abilities.account_edit_pace,
        }
        share = self._senders()
        return [
            (kind, Pace(pace.interval_s * share, max(1, pace.burst // share)))
            for kind, pace in paces.items()
            if pace
        ]


class Approach:
    """The gate as the planner sees it for one chat."""

    def __init__(self, gate: Gate, now: float, *, invited: bool) -> None:
        self._gate, self._now, self._invited = gate, now, invited

    @property
    def holds(self) -> tuple[Hold, ...]:
        return self._gate.stream.holds if self._gate.stream else ()

    def ready_at(self, *, urgent: bool, edit: bool = False) -> float:
        gate = self._gate
        at = gate.ready_at(self._now, urgent=urgent, edit=edit)
        if at > self._now:
            gate.backlog[urgent] |= not edit
        elif not self._invited and (gate.backlog[True] or gate.backlog[urgent]):
            return self._now + SOON_S
        return at
