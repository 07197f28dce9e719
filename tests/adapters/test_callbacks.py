import base64
from datetime import datetime, timedelta

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from standardwebhooks import Webhook

from postgate import UnknownTarget
from tests.stage import until

SECRET = "whsec_" + base64.b64encode(b"a made-up key for these tests only").decode()


class Receiver:
    """Answers with each of `replies` in turn, and then with 204. None drops the connection."""

    def __init__(self):
        self.replies, self.calls = [], []
        self.server = RawTestServer(self._handle, host="127.0.0.1")

    def settings(self, **more):
        return {"url": str(self.server.make_url("/hook")), "secret": SECRET, **more}

    def events(self):
        return [Webhook(SECRET).verify(body, dict(headers)) for headers, body in self.calls]

    def heard(self):
        return [(event["type"], event["data"]["id"]) for event in self.events()]

    async def _handle(self, request):
        self.calls.append((request.headers, await request.read()))
        if (reply := self.replies.pop(0) if self.replies else web.Response(status=204)) is None:
            request.transport.close()
            return web.Response()
        return reply


@pytest.fixture
async def receiver(stage):
    stage.telegram.chat(101)
    receiver = Receiver()
    async with receiver.server:
        yield receiver


@pytest.fixture
async def client(stage, receiver):
    return (await stage.start(callbacks={"app": receiver.settings()})).client


async def quiet(stage):
    await stage.settled()
    await until(lambda: not stage.sql("SELECT 1 FROM postgate.requests"))
    await stage.settled()


async def test_a_delivery_is_reported_once_by_two_replicas_and_signed(stage, receiver, client):
    await stage.start(callbacks={"app": receiver.settings()})
    id = await client.send("tg:101", "a private text")
    await until(lambda: receiver.calls)
    await quiet(stage)
    [event], [(headers, body)] = receiver.events(), receiver.calls
    assert (event["type"], headers["content-type"]) == ("post.delivered", "application/json")
    assert datetime.fromisoformat(event["timestamp"]) == stage.posts("message")[0].settled_at
    assert event["data"] == {
        "id": id,
        "kind": "message",
        "turn_id": None,
        "tenant": "default",
        "channel": "tg",
        "chat": "101",
        "thread": "",
        "state": "delivered",
        "reason": "",
        "in_doubt": False,
        "possible_repeat": False,
        "message_ids": [str(stage.telegram.visible(101)[0].id)],
    }
    assert b"private" not in body


async def test_an_agents_answer_is_reported_once(stage, receiver, client):
    stage.telegram.say(101, "hi")
    await until(lambda: receiver.calls)
    await quiet(stage)
    assert receiver.heard() == [("post.delivered", stage.turns()[0].post_id)]


async def test_each_verdict_is_reported_in_order(stage, receiver, client):
    stage.telegram.block(101)
    id = await client.send("tg:101", "hello")
    await until(lambda: receiver.calls)
    assert "blocked" in receiver.events()[0]["data"]["reason"]
    stage.telegram.unblock(101)
    await stage.operate("retry", id)
    await stage.shows(101, "hello")
    later = await client.send("tg:101", "later", at=timedelta(days=1))
    await until(lambda: len(receiver.calls) == 2 == len(stage.posts("message")))
    await stage.operate("cancel", later)
    await until(lambda: len(receiver.calls) == 3)
    expected = [("post.failed", id), ("post.delivered", id), ("post.cancelled", later)]
    assert receiver.heard() == expected


async def test_markup_in_an_address_arrives_as_it_is(stage, receiver, client):
    chat = '``` *a*\n```\n"\\ <b> &amp; \t\u2028\u202e  é @all'
    await client.send(f"tg:{chat}", "hello")
    await until(lambda: receiver.calls)
    assert receiver.events()[0]["data"]["chat"] == chat


async def test_it_is_repeated_under_one_id_until_taken_even_after_a_restart(
    stage, receiver, client
):
    moved = web.Response(status=307, headers={"Location": "/elsewhere"})
    receiver.replies = [web.Response(status=500), None, moved, web.Response(status=404)]
    await client.send("tg:101", "hello")
    await until(lambda: receiver.calls)
    await stage.stop()
    await stage.start(callbacks={"app": receiver.settings()})
    await until(lambda: stage.pass_time(30) or stage.posts("notice")[0].state == "delivered")
    assert len(receiver.events()) == 5
    assert len({(headers["webhook-id"], body) for headers, body in receiver.calls}) == 1
    assert stage.telegram.texts(101) == ["hello"]


async def test_a_receivers_wait_is_obeyed_and_holds_up_no_chat(stage, receiver, client):
    receiver.replies = [web.Response(status=429, headers={"Retry-After": "3600"})]
    first = await client.send("tg:101", "one")
    await stage.in_state("waiting", "notice")
    second = await client.send("tg:101", "two")
    await until(lambda: len(stage.posts("notice")) == 2)
    assert (stage.telegram.texts(101), len(receiver.calls)) == (["one", "two"], 1)
    stage.pass_time(3700)
    await until(lambda: len(receiver.calls) == 3)
    assert [id for _, id in receiver.heard()] == [first, first, second]


async def test_gone_fails_that_callback_and_causes_no_other(stage, receiver, client):
    receiver.replies = [web.Response(status=410)]
    await client.send("tg:101", "hello")
    assert "410" in (await stage.in_state("failed", "notice")).reason
    await quiet(stage)
    assert len(receiver.calls) == 1


async def test_a_receiver_that_is_down_is_given_up_without_its_address_being_stored(
    stage, receiver, caplog
):
    settings = receiver.settings()
    settings["url"] += "?code=hidden-word"
    receiver.replies = [None] * 100
    gateway = await stage.start(callbacks={"app": settings})
    await gateway.client.send("tg:101", "hello")
    await until(lambda: receiver.calls)
    await until(lambda: stage.pass_time(30_000) or stage.posts("notice")[0].settled_at)
    assert stage.posts("notice")[0].state == "expired"
    assert not gateway.problems()
    stored = str(stage.sql("SELECT data FROM postgate.events"))
    assert "hidden-word" not in stored + caplog.text


async def test_only_the_wanted_events_of_its_own_tenant_are_reported(stage, receiver):
    callbacks = {
        "failures": receiver.settings(events=["failed"]),
        "acme": receiver.settings(tenant="acme"),
    }
    client = (await stage.start(callbacks=callbacks, tenants={"acme": {}})).client
    await client.send("tg:101", "hello")
    await stage.in_state("delivered", "message")
    failed = await client.send("tg:999", "nobody is there")
    await until(lambda: receiver.calls)
    await quiet(stage)
    assert receiver.heard() == [("post.failed", failed)]


async def test_nobody_can_have_a_text_of_their_own_signed(client):
    with pytest.raises(UnknownTarget):
        await client.send("callback.app:1", '{"type": "post.delivered"}')


async def test_a_callback_that_is_no_longer_configured_collects_nothing(stage, receiver, client):
    await stage.stop()
    await (await stage.start()).client.send("tg:101", "hello")
    await stage.in_state("delivered", "message")
    await quiet(stage)
    assert not receiver.calls
