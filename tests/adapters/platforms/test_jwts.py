"""Signing keys are fetched seldom, follow a rotation and outlast an outage, though not for ever."""

import time
from types import SimpleNamespace

import anyio
import pytest

from postgate.adapters.http import Http
from postgate.adapters.platforms.shared import jwts
from postgate.domain.errors import Unreachable
from postgate.domain.platform import Webhook
from tests.harnesses.teams import TeamsHarness
from tests.simulators.teams import APP_ID, ISSUER


@pytest.fixture
async def keys(monkeypatch):
    clock = SimpleNamespace(now=time.time(), time=lambda: clock.now)
    monkeypatch.setattr(jwts, "time", clock)
    async with TeamsHarness() as harness:
        http, signer = Http(), harness.sim.signer
        verifier = jwts.Verifier(http, harness.settings()["keys_url"], [ISSUER], APP_ID)

        async def accepts(headers=None):
            return bool(await verifier.verify(Webhook(headers or signer.headers(), b"")))

        yield SimpleNamespace(harness=harness, signer=signer, clock=clock, accepts=accepts)
        await http.aclose()


async def test_many_requests_and_unknown_keys_cost_one_fetch(keys):
    async with anyio.create_task_group() as tasks:
        for number in range(10):
            tasks.start_soon(keys.accepts, keys.signer.headers(key_id=f"unknown {number}"))
    assert await keys.accepts()
    assert keys.signer.fetches == 1


async def test_a_new_key_is_learned_and_the_withdrawn_one_stops_working(keys):
    old = keys.signer.headers()
    assert await keys.accepts(old)
    keys.signer.key_id = "second"
    keys.clock.now += jwts.COOL_DOWN_S + 1
    assert await keys.accepts()
    assert not await keys.accepts(old)


async def test_keys_outlast_an_outage_of_hours_but_not_of_a_day(keys):
    assert await keys.accepts()
    await keys.harness.go_down()
    keys.clock.now += 2 * 3600
    assert await keys.accepts()
    keys.clock.now += 24 * 3600
    with pytest.raises(Unreachable, match="keys_url"):
        await keys.accepts()
    await keys.harness.come_back()
    keys.clock.now += jwts.COOL_DOWN_S + 1
    assert await keys.accepts()
