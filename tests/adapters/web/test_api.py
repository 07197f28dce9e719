import csv
import io
import json
import os
import re
import sys
from datetime import datetime, timedelta, timezone

import anyio
import pytest
import schemathesis

from postgate.adapters.web import api
from postgate.adapters.web.server import ROUTES
from postgate.domain import posting
from postgate.projections import listing, stats
from tests.adapters.web.tenants import NAMES, requests_about, start_two_tenants
from tests.simulators.model import Tool
from tests.simulators.telegram import Flood
from tests.sites import TOKEN
from tests.stage import until

OPERATIONS = {
    each["operationId"]: (method.upper(), path)
    for path, methods in api.document()["paths"].items()
    for method, each in methods.items()
}


@pytest.fixture
async def world(sites, stage):
    return await start_two_tenants(sites, stage)


@pytest.fixture
async def site(sites, stage):
    return await sites.start(**stage.settings())


async def ask_everything(client, tenant, *, only=None):
    requests = requests_about(tenant)
    assert requests.keys() == OPERATIONS.keys()
    for name, examples in requests.items():
        method, _ = OPERATIONS[name]
        for path, query, body in examples if only in (None, method == "GET") else ():
            yield name, await client.request(method, f"/v1/{path}", params=query, json=body)


def stored(stage):
    tables = ("events", "contents", "requests", "pairings")
    return [stage.sql(f"SELECT t::text FROM postgate.{name} t ORDER BY 1") for name in tables]


async def tell(site, stage, *texts):
    stage.telegram.chat(1)
    ref = site.gateway.channels["tg"].ref("1")
    return await site.gateway.log.change(ref, lambda c: [posting.tell(c, "", t) for t in texts])


def test_the_document_has_every_route_under_v1():
    served = {
        (method, route.path)
        for route in ROUTES
        if route.path.startswith("/v1")
        for method in getattr(route, "methods", {"HEAD"}) - {"HEAD"}
    }
    assert served == {*OPERATIONS.values(), ("GET", "/v1/openapi.json")}


async def test_every_operation_works_and_replies_as_the_document_says(sites, world):
    site, tenants = world
    schema = schemathesis.openapi.from_dict(api.document())
    async for name, reply in ask_everything(sites.client(site, "acme-writes"), tenants["acme"]):
        method, path = OPERATIONS[name]
        assert reply.is_success, (name, reply.text)
        assert str(reply.status_code) in api.document()["paths"][path][method.lower()]["responses"]
        if name != "export_rows":
            schema[path][method].validate_response(reply)


async def test_schemathesis_finds_no_fault(world, tmp_path):
    site, _ = world
    # Whether a string is a time or a page's `next` is more than a schema can say.
    options = "--seed 1 --max-examples 5 --exclude-checks positive_data_acceptance"
    done = await anyio.run_process(
        [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{site.url}/v1/openapi.json"),
            *("--header", f"Authorization: Bearer {TOKEN}", "--phases", "coverage,fuzzing"),
            *options.split(),
        ],
        cwd=tmp_path,
        env=os.environ | {"no_proxy": "127.0.0.1"},
        check=False,
    )
    report = (done.stdout + done.stderr).decode()
    assert done.returncode == 0, report
    assert re.search(rf"Tested: {len(OPERATIONS)}\b", report), report


@pytest.mark.parametrize(("ours", "theirs"), [NAMES, NAMES[::-1]])
async def test_no_route_crosses_tenants(sites, stage, world, ours, theirs):
    site, tenants = world
    other, before = tenants[theirs], stored(stage)
    secrets = (other.mark, other.turn, other.sent, other.owed, other.code)
    async for name, reply in ask_everything(sites.client(site, f"{ours}-writes"), other):
        assert reply.status_code in (200, 404), name
        asked = f"{reply.request.url} {reply.request.content}" if reply.is_error else ""
        assert not [each for each in secrets if each in reply.text and each not in asked], name
        if name in ("count", "read_activity") and "channel" in reply.request.url.params:
            assert not re.search(
                r'"(delivered|waiting|owed|answered|p50_s)":(?!0[,}]|null)', reply.text
            )
    assert stored(stage) == before

    client = sites.client(site, f"{ours}-reads")
    status = (await client.get("/v1/status")).json()
    assert (status["replicas"], len(status["flood_waits"])) == ([], 2)
    assert (await client.get("/v1/counts/turns")).json()["counts"]["answered"] == 1
    assert sum(step["owed"] for step in (await client.get("/v1/activity")).json()["steps"]) == 1
    assert [each["by"] for each in (await client.get("/v1/actions")).json()] == [tenants[ours].mark]


async def test_only_an_operators_token_acts_and_never_for_another_site(sites, stage, world):
    site, tenants = world
    acme, before = tenants["acme"], stored(stage)
    for token in ("acme-reads", "all-reads"):
        async for name, reply in ask_everything(sites.client(site, token), acme):
            assert reply.status_code == (200 if OPERATIONS[name][0] == "GET" else 403), name
    for token in (None, "wrong"):
        async for name, reply in ask_everything(sites.client(site, token), acme):
            assert reply.status_code == 401, name

    browser = sites.client(site, None)
    await browser.post("/session", headers={"Authorization": f"Bearer {TOKEN}"})
    assert (await browser.get("/v1/status")).is_success
    for origin in ({}, {"Origin": "http://127.0.0.1:1"}):
        browser.headers.update(origin)
        async for name, reply in ask_everything(browser, acme, only=False):
            assert reply.status_code == 403, name
    assert stored(stage) == before


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("posts?stat=failed", None, "unknown field `stat`"),
        ("posts?state=failed,lost", None, "'lost'"),
        ("posts?since=soon", None, "is not a time"),
        ("posts?after=x", None, "earlier page"),
        ("posts?limit=1001", None, "<= 1000"),
        ("turns?kind=answer", None, "Only posts"),
        ("exports/turns?kind=answer", None, "Only posts"),
        ("status?utc_offset=9999", None, "utc_offset"),
        ("verbs/cancel", {}, "either ids or a filter"),
        ("verbs/cancel", {"filter": {}}, "Say what to cancel"),
        ("verbs/cancel", {"filter": {"chanel": "tg"}}, "unknown field `chanel`"),
        ("verbs/delete", {"ids": ["p_1234"]}, "'delete'"),
    ],
)
async def test_a_bad_request_is_told_what_is_wrong(sites, site, path, body, words):
    method = "GET" if body is None else "POST"
    reply = await sites.client(site).request(method, f"/v1/{path}", json=body)
    assert (reply.status_code, words in reply.json()["error"]) == (400, True), reply.text


async def test_pages_and_exports_hold_every_row_once(sites, stage, site, monkeypatch):
    monkeypatch.setattr(stats, "TALLY_UP_TO", 30)
    client = sites.client(site)
    await client.post("/v1/channels/tg/pause")
    ids = await tell(site, stage, *[f"={n}" for n in range(listing.MAX_PAGE + 5)])
    first = (await client.get("/v1/posts?limit=1000")).json()
    rest = (await client.get("/v1/posts", params={"after": first["next"]})).json()
    assert sorted(each["id"] for each in first["items"] + rest["items"]) == sorted(ids)
    assert (await client.get("/v1/counts/posts")).json()["counts"]["waiting"] == 30

    sheet = await client.get("/v1/exports/posts?state=waiting")
    assert sheet.headers["transfer-encoding"] == "chunked"
    rows = list(csv.DictReader(io.StringIO(sheet.text)))
    assert sorted(row["id"] for row in rows) == sorted(ids)
    assert all(row["excerpt"].startswith("'=") for row in rows)
    lines = (await client.get("/v1/exports/posts?format=jsonl&text==1004")).text.splitlines()
    assert [json.loads(line)["excerpt"] for line in lines] == ["=1004"]


async def test_computed_kinds_and_states_are_told_apart(sites, stage, site):
    stage.model.next("Let me look. " * 10, Tool("search"), "Found.")
    stage.telegram.say(1, "Hello")
    await stage.delivered()
    await stage.settled()
    stage.telegram.fail(Flood(212), chat=2)
    stage.telegram.say(2, "Wait")
    await until(lambda: [t for t in stage.turns() if t.outcome and t.post_state == "waiting"])

    async def listed(query):
        items = (await sites.client(site).get(f"/v1/{query}")).json()["items"]
        return [(each.get("kind"), each["chat"]) for each in items]

    assert await listed("posts?kind=commentary&kind=fragment") == [("commentary", "1")]
    assert await listed("posts?kind=answer&state=delivered,pending") == [("answer", "1")]
    assert await listed("posts?state=waiting") == [("answer", "2")]
    assert await listed("turns?state=waiting,failed") == [(None, "2")]
    assert await listed("turns?state=pending") == await listed("turns?outcome=running") == []

    steps = (await sites.client(site).get("/v1/activity?period=24h")).json()["steps"]
    totals = [sum(step[name] for step in steps) for name in ("delivered", "owed", "failed")]
    turn = stage.turns()[0]
    assert totals == [2, 1, 0]
    assert [step["p95_s"] for step in steps if step["p95_s"]] == [
        pytest.approx((turn.delivered_at - turn.received_at).total_seconds())
    ]


async def test_times_are_in_the_readers_zone(sites, stage, site):
    stage.telegram.fail(Flood(212))
    stage.telegram.say(1, "Hello")
    [turn] = await until(
        lambda: [t for t in stage.turns() if t.outcome and t.post_state == "waiting"]
    )
    client, zone = sites.client(site), timezone(timedelta(minutes=345))
    verdict = (await client.get(f"/v1/turns/{turn.id}?utc_offset=345")).json()
    until_at = datetime.fromisoformat(verdict["post"]["not_before"]).astimezone(zone)
    assert verdict["reason"].endswith(f"{until_at:%T}")

    since = f"{turn.started_at.astimezone(zone):%FT%T}"
    for offset, count in ((345, 1), (344, 0)):
        listed = await client.get("/v1/turns", params={"since": since, "utc_offset": offset})
        assert len(listed.json()["items"]) == count
