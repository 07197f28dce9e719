"""Counts and timings as plain numbers, so that a process that is never scraped imports nothing.

Every key starts with the tenant. The rest are names from the settings and words from fixed lists.
"""

from bisect import bisect_left
from collections import Counter, defaultdict

from postgate.domain.chat import ChatRef
from postgate.gateway.facts import Attempted, Ended, Fact, Reached, Received

Labels = tuple[str, ...]

BOUNDS_S = (0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0, 300.0, 1800.0)


class Timings:
    __slots__ = ("counts", "total_s")

    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS_S) + 1)
        self.total_s = 0.0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(BOUNDS_S, seconds)] += 1
        self.total_s += max(0.0, seconds)


class Tally:
    def __init__(self) -> None:
        self.messages: Counter[Labels] = Counter()
        self.turns: Counter[Labels] = Counter()
        self.attempts: Counter[Labels] = Counter()
        self.posts: Counter[Labels] = Counter()
        self.turn_times: defaultdict[Labels, Timings] = defaultdict(Timings)
        self.attempt_times: defaultdict[Labels, Timings] = defaultdict(Timings)
        self.delivery_times: defaultdict[Labels, Timings] = defaultdict(Timings)

    def count(self, ref: ChatRef, at: float, fact: Fact) -> None:
        tenant, channel = ref.tenant, ref.channel
        match fact:
            case Received(use):
                self.messages[tenant, channel, use] += 1
            case Ended(turn, how):
                self.turns[tenant, turn.agent, how.outcome] += 1
                self.turn_times[tenant, turn.agent].add(at - turn.messages[0].at)
            case Attempted(_, attempt, began_at):
                self.attempts[tenant, channel, attempt.action, fact.outcome] += 1
                self.attempt_times[tenant, channel].add(at - began_at)
            case Reached(post, state):
                self.posts[tenant, channel, post.kind, state] += 1
                if state == "delivered" and post.kind in ("answer", "message"):
                    self.delivery_times[tenant, channel].add(at - post.wanted_at)
