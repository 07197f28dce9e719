"""One scrape: this process's tally and the database's backlog, as far as a tenant may see them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, product
from typing import get_args

import anyio
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from postgate.adapters.telemetry.tally import BOUNDS_S, Labels, Tally, Timings
from postgate.domain.errors import Unreachable
from postgate.domain.events import TurnOutcome
from postgate.gateway.facts import REPORTED
from postgate.gateway.gateway import Gateway
from postgate.projections.health import OWED, Health, health

MEDIA_TYPE = CONTENT_TYPE_PLAIN_0_0_4
DATABASE_S = 5.0  # half of Prometheus's usual timeout


async def scrape(gateway: Gateway, tally: Tally, tenant: str | None) -> bytes:
    """`tenant` is None for the operator. Without the database, the rest is still reported."""
    owners = {name: channel.settings.tenant for name, channel in gateway.channels.items()}
    found = None
    with anyio.move_on_after(DATABASE_S), suppress(Unreachable):
        found = await health(gateway.log.database, tenant, owners)
    return generate_latest(_Scrape(gateway, tally, tenant, owners, found))


@dataclass
class _Scrape:
    gateway: Gateway
    tally: Tally
    tenant: str | None
    owners: Mapping[str, str]  # each channel's tenant
    health: Health | None

    def collect(self) -> Iterator[Metric]:
        yield from self._counts()
        yield from self._timings()
        seats = self.gateway.seats.items()
        up: dict[Labels, float] = {
            (seat.settings.tenant, name): not seat.breaker.trouble for name, seat in seats
        }
        yield self._gauge("agent_up", "0 while this process cannot reach the agent.", "agent", up)
        yield _single("database_up", "Whether it answered this scrape.", self.health is not None)
        if self.health:
            yield from self._channels(self.health)
            yield from self._backlog(self.health)
        if self.tenant is None:
            yield from ProcessCollector(registry=None).collect()

    def _counts(self) -> Iterator[Metric]:
        # These start at zero, since `increase` misses the first value of a new series.
        turns: dict[Labels, int] = {
            (seat.settings.tenant, name, outcome): 0
            for (name, seat), outcome in product(self.gateway.seats.items(), get_args(TurnOutcome))
        }
        posts: dict[Labels, int] = {
            (self.owners[name], name, kind, state): 0
            for name, kind, state in product(self.owners, ("answer", "message"), REPORTED)
        }
        tally = self.tally
        for name, about, labels, counts in (
            ("messages", "Messages taken in.", "channel use", tally.messages),
            ("turns", "Turns that ended.", "agent outcome", turns | tally.turns),
            ("attempts", "Platform calls that ended.", "channel action outcome", tally.attempts),
            ("posts", "Posts that came to a state.", "channel kind state", posts | tally.posts),
        ):
            family = CounterMetricFamily(f"postgate_{name}", about, labels=_names(labels))
            for key in self._visible(counts):
                family.add_metric(key, counts[key])
            yield family

    def _timings(self) -> Iterator[Metric]:
        tally = self.tally
        for name, about, label, timings in (
            ("turn", "From a message to the end of its turn.", "agent", tally.turn_times),
            ("attempt", "From a call's start to its outcome.", "channel", tally.attempt_times),
            ("delivery", "From a final text to its delivery.", "channel", tally.delivery_times),
        ):
            family = HistogramMetricFamily(f"postgate_{name}_seconds", about, labels=_names(label))
            for key in self._visible(timings):
                family.add_metric(key, _buckets(timings[key]), timings[key].total_s)
            yield family

    def _channels(self, health: Health) -> Iterator[Metric]:
        own = {(self.owners[c.name], c.name): c for c in health.channels if c.name in self.owners}
        for name, about, values in (
            ("receiving", "Whether any replica receives.", [c.receiving for c in own.values()]),
            ("sending", "Whether any replica can send.", [c.sending for c in own.values()]),
            ("paused", "Whether it is paused.", [bool(c.paused_at) for c in own.values()]),
        ):
            by_channel = dict[Labels, float](zip(own, values, strict=True))
            yield self._gauge(f"channel_{name}", about, "channel", by_channel)

    def _backlog(self, health: Health) -> Iterator[Metric]:
        now, backlog = self.gateway.log.database.clock.now(), health.backlog
        owed = GaugeMetricFamily("postgate_owed_posts", "Posts still owed.", labels=["state"])
        for state in OWED:
            owed.add_metric([state], backlog.posts.get(state, 0))
        yield owed
        yield _single("running_turns", "Turns that have not ended.", backlog.running_turns)
        yield _single("waiting_messages", "Messages with no turn yet.", backlog.waiting_messages)
        oldest = health.oldest_undelivered
        age_s = now - oldest.opened_at.timestamp() if oldest else 0
        yield _single("oldest_owed_answer_seconds", "Since its first words.", max(0, age_s))
        left_s = max((wait.until.timestamp() - now for wait in health.flood_waits), default=0)
        yield _single("longest_flood_wait_seconds", "Until it is over.", max(0, left_s))
        if self.tenant is None:
            alive = sum(replica.alive for replica in health.replicas)
            yield _single("replicas", "Processes with a live lease.", alive)
            held_s = health.old_transaction.age_s if health.old_transaction else 0
            yield _single("old_transaction_seconds", "Of one that holds back vacuum.", held_s)

    def _gauge(self, name: str, about: str, label: str, values: Mapping[Labels, float]) -> Metric:
        family = GaugeMetricFamily(f"postgate_{name}", about, labels=_names(label))
        for key in self._visible(values):
            family.add_metric(key, values[key])
        return family

    def _visible(self, values: Mapping[Labels, object]) -> list[Labels]:
        return sorted(key for key in values if self.tenant in (None, key[0]))


def _names(labels: str) -> list[str]:
    return ["tenant", *labels.split()]


def _single(name: str, about: str, value: float) -> Metric:
    return GaugeMetricFamily(f"postgate_{name}", about, value)


def _buckets(timings: Timings) -> list[tuple[str, float]]:
    return list(zip([*map(str, BOUNDS_S), "+Inf"], accumulate(timings.counts), strict=True))
