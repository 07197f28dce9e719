import re
import subprocess
import sys

import anyio
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.peers import CHECKOUT
from tests.rpc import over_socket
from tests.simulators.database_link import Link
from tests.simulators.telegram import Drop, Flood
from tests.sites import open_sites
from tests.stage import until


@pytest.fixture
async def sites(database_url, tmp_path):
    async with open_sites(database_url, tmp_path) as opened:
        yield opened


class Scraped:
    def __init__(self, text):
        self.text = text
        self.samples = [s for each in text_string_to_metric_families(text) for s in each.samples]

    def __call__(self, name, **labels):
        own = (each for each in self.samples if each.name == f"postgate_{name}")
        found = [each.value for each in own if labels.items() <= each.labels.items()]
        assert found, f"no {name} with {labels}"
        return sum(found)


async def scrape(client):
    return Scraped((await client.get("/metrics")).raise_for_status().text)


async def test_what_happens_to_answers_is_counted_once(stage, sites):
    client = sites.client(await sites.start(**stage.settings(channel={"stream": False})))
    assert (await scrape(client))("posts_total", kind="answer", state="failed") == 0

    stage.telegram.say(101, "fine")
    await stage.delivered()
    stage.telegram.say(102, "blocked")
    stage.telegram.block(102)
    await stage.in_state("failed")
    stage.telegram.fail(Drop(write="applied"))
    stage.telegram.say(103, "lost reply")
    await stage.delivered(2)
    stage.telegram.fail(Flood(100))
    stage.telegram.say(104, "throttled")
    await stage.in_state("waiting")
    stage.pass_time(30)

    seen = await scrape(client)
    with anyio.fail_after(20):
        while seen("oldest_owed_answer_seconds") < 30:  # until its clock has followed
            seen = await scrape(client)
    assert seen("messages_total", tenant="default", channel="tg", use="turn") == 4
    assert seen("turns_total", agent="main", outcome="answered") == 4
    assert seen("turn_seconds_count") == 4
    for state, count in {"delivered": 2, "failed": 1, "in_doubt": 1, "expired": 0}.items():
        assert seen("posts_total", kind="answer", state=state) == count
    for outcome in ("refused", "unknown", "throttled"):
        assert seen("attempts_total", action="create", outcome=outcome) == 1
    assert seen("attempts_total") == seen("attempt_seconds_count") == len(stage.attempts())
    assert seen("delivery_seconds_bucket", le="+Inf") == 2
    assert seen("owed_posts", state="waiting") == 1
    assert 0 < seen("longest_flood_wait_seconds") < 75
    assert seen("channel_receiving", channel="tg") == seen("replicas") == seen("agent_up") == 1

    labels = {value for each in seen.samples for value in each.labels.values()}
    assert not labels & {"101", "102", "103", "104"}
    watched = set(re.findall(r"postgate_\w+", (CHECKOUT / "deploy/alerts.yaml").read_text()))
    assert watched <= {each.name for each in seen.samples}
    await anyio.run_process(["promtool", "check", "metrics"], input=seen.text.encode())


async def test_a_tenant_sees_only_its_own(sites):
    site = await sites.start(
        tenants={"acme": {"tokens": ["acme-token"], "read_tokens": ["acme-reader"]}},
        agents={
            "ours": {"kind": "demo", "delay_s": 0},
            "theirs": {"kind": "demo", "tenant": "acme"},
        },
        channels={"private": {"platform": "web"}},
    )
    async with over_socket(site) as operator:
        await operator.ask(await operator.create(profile="ours"), "hello")
        await operator.submit(await operator.create(profile="ours"), "approve")
        await operator.next("approval.request")

    everything, own = [
        await scrape(c) for c in (sites.client(site), sites.client(site, "acme-reader"))
    ]
    assert (everything("turns_total"), everything("running_turns")) == (1, 1)
    assert (own("turns_total"), own("running_turns")) == (0, 0)
    assert not re.search(r'"(ours|private|default)"|process_|postgate_replicas', own.text)
    for token in (None, "wrong"):
        assert (await sites.client(site, token).get("/metrics")).status_code == 401


async def test_a_scrape_reports_a_database_that_is_away(sites, database_url):
    async with Link(database_url) as link:
        site = await sites.start(database_url=link.url)
    seen = await scrape(sites.client(site))
    assert (seen("database_up"), seen("turns_total")) == (0, 0)


async def test_a_load_balancer_can_overlook_a_channel_that_is_down(stage, sites):
    await stage.telegram.go_down()
    site = await sites.start(**stage.settings())
    client = sites.client(site, None)
    assert (await client.get("/readyz")).status_code == 503
    assert (await client.get("/readyz?exclude=channels")).status_code == 200
    await site.gateway.shut_down(0)
    assert (await client.get("/readyz?exclude=channels")).status_code == 503


async def test_an_observer_that_raises_loses_no_answer(stage, caplog):
    gateway = await stage.start()
    gateway.observers.append(lambda *fact: 1 / 0)
    stage.telegram.say(101, "hello")
    await stage.shows(101, "hello")
    await until(lambda: "listener of the log failed" in caplog.text)


def test_neither_library_is_imported_until_it_is_used():
    code = "import sys, postgate.serving; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "postgate.adapters.web.metrics" in modules
    assert not re.search("prometheus|opentelemetry", modules)
