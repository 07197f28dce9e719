"""What is particular to the signed webhook channel."""

import base64
import json

import pytest
from pydantic import SecretStr

from postgate.adapters import standard_webhooks
from postgate.domain.inbound import Receipt
from postgate.domain.outcomes import NotSent, Refused, Unknown
from postgate.domain.platform import CanEdit, CanSendFiles, Webhook
from postgate.testing.conformance import Chat, Reply, open_stage
from tests.adapters.platforms.hooked_stage import findings, heard, outcome_of
from tests.harnesses.webhook import PlainWebhookHarness, WebhookHarness
from tests.simulators.webhook import SECRET, signed
from tests.sites import open_sites
from tests.stage import until

SAID = {"chat": "c", "sender": {"id": "ada"}, "text": "hello"}


@pytest.fixture
async def stage():
    async with open_stage(WebhookHarness) as stage:
        yield stage


async def received(stage, event, id="msg_1"):
    body = json.dumps(event).encode()
    headers = standard_webhooks.sign([SecretStr(SECRET)], id, body)
    return await stage.adapter.receive(Webhook(headers, body), stage.inbox)


@pytest.mark.parametrize(
    ("type", "data", "named"),
    [
        ("message", SAID | {"driect": False}, "driect"),
        ("message", SAID | {"chat": ""}, "data.chat"),
        ("message", SAID | {"id": "x" * 201}, "data.id"),
        ("message", SAID | {"sender": {"id": "a\0"}}, "data.sender.id"),
        ("message", {"chat": "c"}, "sender"),
        ("message.create", SAID, "type"),
    ],
)
async def test_a_bad_event_is_refused_by_its_field(stage, type, data, named):
    reply = await received(stage, {"type": type, "data": data})
    assert (reply.status, stage.inbox.items) == (400, [])
    assert named in reply.body.decode()


async def test_a_request_id_that_is_too_long_to_keep_is_refused(stage):
    assert (await received(stage, {"type": "message", "data": SAID}, "x" * 201)).status == 400


async def test_both_secrets_work_while_one_replaces_the_other(stage):
    new = f"whsec_{base64.b64encode(bytes(32)).decode()}"
    stage.adapter = stage.build(secret=new, old_secret=SECRET)
    await stage.adapter.identify()
    assert (await received(stage, {"type": "message", "data": SAID})).status == 204


async def test_a_receipt_names_the_create(stage):
    stage.harness.sim.tell("receipt", chat="c", message_id="key", status="failed", detail="full")
    failure = Receipt(chat="c", message_id="key", status="failed", key="key", detail="full")
    assert await heard(stage) == [failure]


@pytest.mark.parametrize(
    ("status", "kind"),
    [
        (302, Unknown),
        (400, Refused),
        (401, NotSent),
        (408, Unknown),
        (409, Unknown),
        (503, Unknown),
    ],
)
async def test_a_status_gets_its_class_and_the_body_is_not_kept(stage, status, kind):
    outcome = await outcome_of(stage, Reply(status, b"private words"))
    assert isinstance(outcome, kind)
    assert "private" not in outcome.detail


async def test_nothing_is_assumed_of_a_system_that_declares_nothing(stage):
    stage.adapter = stage.build(supports=(), dedupe_s=None)
    assert not isinstance(stage.adapter, CanEdit | CanSendFiles)
    assert stage.adapter.abilities.key_window_s == 0
    assert await findings(stage, "warning") == ["without dedupe_s, a lost send may show twice"]


async def test_a_request_that_is_sent_twice_to_a_gateway_gets_one_answer(database_url, tmp_path):
    async with PlainWebhookHarness() as harness, open_sites(database_url, tmp_path) as sites:
        site = await sites.start(channels={"app": harness.settings()})
        client = sites.client(site, token=None)
        request = signed("", {"type": "message", "data": SAID | {"chat": "direct-1"}})
        for _ in range(2):
            reply = await client.post("/hooks/app", content=request.body, headers=request.headers)
            assert reply.status_code == 204
        await until(lambda: harness.sim.messages)
        await sites.stop(site)
        [answer] = await harness.texts(Chat(1))
        assert answer.count("hello") == 1
