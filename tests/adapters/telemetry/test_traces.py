from collections import defaultdict

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from tests.simulators.telegram import Flood
from tests.stage import until


class Collector:
    def __init__(self):
        self.traces, self.keys, self.raw = defaultdict(list), set(), b""

    async def take(self, request):
        self.keys.add(request.headers.get("x-key"))
        self.raw += (body := await request.read())
        for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
            for span in batch.scope_spans[0].spans:
                self.traces[span.trace_id].append(span)
        return web.Response(content_type="application/x-protobuf")


@pytest.fixture
async def collector(monkeypatch):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    collector = Collector()
    async with RawTestServer(collector.take, host="127.0.0.1") as server:
        endpoint = str(server.make_url("/v1/traces"))
        collector.settings = {"endpoint": endpoint, "headers": {"x-key": "a-key"}}
        yield collector


def attribute(span, name):
    return next(a.value.string_value for a in span.attributes if a.key == f"postgate.{name}")


def edges(spans):
    names = {span.span_id: span.name for span in spans} | {b"": None}
    assert len(names) == len(spans) + 1, "two spans share an id"
    return {(names[span.parent_span_id], span.name) for span in spans}


async def test_one_trace_follows_a_turn_from_one_replica_to_another(stage, collector):
    async def script(turn):
        turn.step("search", "a private query")
        turn.step("search")
        return "a private answer"

    both = {"traces": collector.settings, "channel": {"progress": "off"}}
    await stage.start_with(script, worker=False, **both)
    await stage.start(intake=False, **both)
    stage.telegram.fail(Flood(100))
    stage.telegram.say(101, "a private question")
    await stage.in_state("waiting")
    stage.telegram.flood(101, 0)
    stage.pass_time(101)
    await stage.delivered()
    await until(lambda: sum(map(len, collector.traces.values())) >= 8)

    [spans], [turn] = collector.traces.values(), stage.turns()
    assert edges(spans) == {
        *((None, "turn"), ("turn", "wait"), ("turn", "agent"), ("agent", "step")),
        *(("turn", "answer"), ("answer", "create")),
    }
    assert {attribute(span, "id") for span in spans} == {turn.id}
    calls = [(attribute(s, "outcome"), s.status.code) for s in spans if s.name == "create"]
    assert calls == [
        ("throttled", Status.STATUS_CODE_ERROR),
        ("accepted", Status.STATUS_CODE_UNSET),
    ]
    began, ended = (
        min(s.start_time_unix_nano for s in spans),
        max(s.end_time_unix_nano for s in spans),
    )
    assert began / 1e9 == pytest.approx(turn.received_at.timestamp(), abs=0.002)
    assert ended / 1e9 == pytest.approx(turn.delivered_at.timestamp(), abs=0.002)
    assert collector.keys == {"a-key"}
    assert b"private" not in collector.raw


async def test_replicas_sample_the_same_turns_and_flush_when_they_stop(
    stage, collector, monkeypatch
):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "600000")
    monkeypatch.setattr("postgate.app.CLOSE_TIMEOUT_S", 20)
    half = collector.settings | {"sample": 0.5}
    await stage.start(worker=False, traces=half)
    await stage.start(intake=False, traces=half)
    for chat in range(200, 240):
        stage.telegram.say(chat, "hello")
    await stage.delivered(40)
    assert not collector.traces
    for _ in range(2):
        await stage.stop()

    assert 0 < len(collector.traces) < 40
    for spans in collector.traces.values():
        assert edges(spans) >= {(None, "turn"), ("turn", "answer"), ("answer", "create")}
