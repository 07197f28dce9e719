"""OpenTelemetry spans, made from a fact's recorded times once it is committed.

Their ids are derived from those of turns and posts, so replicas add to one trace, and agree on
whether it is sampled, without telling each other anything.
"""

from collections.abc import Mapping

import anyio
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import TraceIdRatioBased
from opentelemetry.trace import (
    NonRecordingSpan,
    SpanContext,
    SpanKind,
    StatusCode,
    set_span_in_context,
)

from postgate.domain.chat import ChatRef
from postgate.domain.ids import digest
from postgate.domain.post import Post
from postgate.gateway.facts import Attempted, Ended, Fact, Reached, Stepped

MAX_STEP_CHARS = 100
QUEUED_SPANS = 16_384

Path = tuple[object, ...]  # the id of the trace's turn or post, then the way down to a span


class _Ids(IdGenerator):
    """Gives the tracer the ids of the span that is about to start."""

    trace = span = 0

    def generate_trace_id(self) -> int:
        return self.trace

    def generate_span_id(self) -> int:
        return self.span


class Traces:
    def __init__(
        self, endpoint: str, headers: Mapping[str, str], service: str, sample: float
    ) -> None:
        self._ids = _Ids()
        self._provider = TracerProvider(
            sampler=TraceIdRatioBased(sample),
            resource=Resource.create({"service.name": service}),
            id_generator=self._ids,
            shutdown_on_exit=False,
        )
        exporter = OTLPSpanExporter(endpoint, headers=dict(headers))
        self._provider.add_span_processor(BatchSpanProcessor(exporter, QUEUED_SPANS))
        self._tracer = self._provider.get_tracer("postgate")

    def record(self, ref: ChatRef, at: float, fact: Fact) -> None:
        match fact:
            case Ended(turn, how):
                root, received_at = (turn.id,), turn.messages[0].at
                about = {"agent": turn.agent, "outcome": how.outcome, "runs": turn.runs}
                error = how.cause if how.outcome == "failed" else None
                self._span(ref, "turn", root, (), received_at, at, about, error)
                self._span(ref, "wait", (*root, "wait"), root, received_at, turn.started_at, {})
                self._span(ref, "agent", (*root, "agent"), root, turn.started_at, at, about, error)
            case Stepped(id, seq, name):
                about = {"step": name[:MAX_STEP_CHARS]}
                self._span(ref, "step", (id, seq), (id, "agent"), at, at, about)
            case Attempted(post, attempt, began_at):
                parent = _path_of(post)
                about = {"post": post.id, "attempt": attempt.number, "outcome": fact.outcome}
                error = None if fact.outcome in ("accepted", "looked") else fact.detail
                path, kind = (*parent, attempt.number), SpanKind.CLIENT
                self._span(ref, attempt.action, path, parent, began_at, at, about, error, kind)
            case Reached(post, state) if state != "in_doubt":
                path, began_at = _path_of(post), post.due_at if post.turn else post.wanted_at
                about = {"post": post.id, "state": state, "attempts": post.attempts}
                error = post.reason if state in ("failed", "expired") else None
                parent = (post.turn,) if post.turn else ()
                self._span(ref, post.kind, path, parent, min(began_at, at), at, about, error)

    async def aclose(self) -> None:
        await anyio.to_thread.run_sync(self._provider.shutdown, abandon_on_cancel=True)

    def _span(
        self,
        ref: ChatRef,
        name: str,
        path: Path,
        parent: Path,
        began_at: float,
        ended_at: float,
        about: Mapping[str, object],
        error: str | None = None,
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> None:
        self._ids.trace, self._ids.span = int(digest(path[0], length=32), 16), _span_id(path)
        context = Context()
        if parent:
            above = SpanContext(self._ids.trace, _span_id(parent), is_remote=False)
            context = set_span_in_context(NonRecordingSpan(above), context)
        span = self._tracer.start_span(name, context, kind, start_time=_nanoseconds(began_at))
        if span.is_recording():
            about = {"id": path[0], "tenant": ref.tenant, "channel": ref.channel, **about}
            span.set_attributes(
                {f"postgate.{k}": v if isinstance(v, int) else str(v) for k, v in about.items()}
            )
            if error is not None:
                span.set_status(StatusCode.ERROR, error)
            span.end(_nanoseconds(ended_at))


def _path_of(post: Post) -> Path:
    """A retry gives a post a new span, and so does each revision of one that has no turn."""
    return (post.turn or post.id, post.id, post.position, 0 if post.turn else len(post.revisions))


def _span_id(path: Path) -> int:
    return int(digest(*path), 16)


def _nanoseconds(at: float) -> int:
    return round(at * 1000) * 1_000_000
