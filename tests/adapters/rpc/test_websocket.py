import json

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosedOK, InvalidStatus

from tests.rpc import AGENT, address, over_socket
from tests.sites import TOKEN

TENANTS = {
    "agents": {"main": AGENT, "theirs": AGENT | {"tenant": "acme"}},
    "tenants": {
        "acme": {"tokens": ["acme-token"], "read_tokens": ["acme-reader"]},
        "empty": {"tokens": ["empty-token"]},
    },
}


async def test_the_socket_needs_a_token_and_closes_with_the_server(sites):
    site = await sites.start()
    for query, origin, status in [
        ("", None, 401),
        ("?token=wrong", None, 401),
        (f"?token={TOKEN}", "http://elsewhere.example", 403),
    ]:
        with pytest.raises(InvalidStatus) as refused:
            await connect(address(site) + query, origin=origin, proxy=None)
        assert refused.value.response.status_code == status
    async with connect(f"{address(site)}?token={TOKEN}", proxy=None) as socket:
        assert json.loads(await socket.recv())["params"]["type"] == "gateway.ready"
        await sites.stop(site)
        with pytest.raises(ConnectionClosedOK):
            await socket.recv()


async def test_the_socket_runs_no_programs(peer):
    assert await peer.refusal("shell.exec", command="true") == -32601
    assert await peer.refusal("cli.exec", argv=["--help"]) == -32601


async def test_a_tenant_reaches_only_its_own_sessions_and_agents(sites):
    site = await sites.start(**TENANTS)
    async with over_socket(site) as operator, over_socket(site, "acme-token") as acme:
        private = await operator.call("session.create", title="Private")
        await operator.submit(private["session_id"], "ask")
        question = (await operator.next("clarify.request"))["request_id"]
        own = await acme.call("session.create", title="Own", model="main")

        assert own["info"]["model"] == "theirs"
        assert await acme.ask(own["session_id"], "hi") == "echo hi"
        assert await acme.refusal("session.create", profile="main") == 5032
        assert [each["title"] for each in (await acme.call("session.list"))["sessions"]] == ["Own"]
        for name in (private["stored_session_id"], "Private"):
            assert await acme.refusal("session.resume", session_id=name) == 4007
        assert await acme.refusal("session.interrupt", session_id=private["session_id"]) == 4001
        assert await acme.refusal("clarify.respond", request_id=question, answer="1") == 4009
        assert len((await operator.call("session.list"))["sessions"]) == 2
    async with over_socket(site, "empty-token") as empty:
        assert await empty.refusal("session.create") == 5032
        assert await empty.call("session.list") == {"sessions": []}


async def test_a_read_only_token_watches_but_changes_nothing(sites):
    site = await sites.start(**TENANTS)
    async with over_socket(site, "acme-token") as acme, over_socket(site, "acme-reader") as reader:
        session = await acme.create(title="Own")
        watched = (await reader.call("session.resume", session_id="Own"))["session_id"]
        await acme.submit(session, "approve a")
        await reader.next("approval.request")
        for method in [
            *("session.create", "session.branch", "session.interrupt", "prompt.submit"),
            *("slash.exec", "approval.respond", "clarify.respond"),
        ]:
            assert await reader.refusal(method, session_id=watched) == 4030
        assert await acme.call("approval.respond", session_id=session) == {"resolved": 1}


async def test_a_message_over_a_tenants_limit_ends_with_an_error(sites):
    limited = {"default": {"limits": {"messages_per_minute": 1}}}
    async with over_socket(await sites.start(tenants=limited)) as peer:
        session = await peer.create()
        await peer.ask(session, "one")
        await peer.submit(session, "two")
        assert "over a limit" in (await peer.next("error"))["message"]
        assert (await peer.next("status.update"))["text"].startswith("Too many messages")


async def test_the_channel_of_sessions_is_not_listed_and_needs_no_listener(sites):
    gateway = (await sites.start()).gateway
    assert (gateway.channels, gateway.status().channels, gateway.problems()) == ({}, {}, [])
