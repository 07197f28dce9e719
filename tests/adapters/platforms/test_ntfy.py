"""What is particular to ntfy, against the real server."""

import secrets
from dataclasses import replace

import anyio
import pytest

from postgate.domain.content import Content
from postgate.domain.errors import Misconfigured
from postgate.domain.outcomes import Accepted, Refused, Throttled
from postgate.domain.platform import Destination
from postgate.testing.conformance import Chat, open_stage
from postgate.testing.conformance.checks.evidence import look, lose
from tests.adapters.platforms.hooked_stage import findings
from tests.harnesses.ntfy import NtfyHarness
from tests.simulators.ntfy import ntfy_server

HELLO = Content("hello")


@pytest.fixture
async def stage():
    async with open_stage(NtfyHarness) as stage:
        yield stage


async def test_a_topic_that_anybody_can_write_needs_consent_and_the_check_publishes_nothing(stage):
    topic = f"open-{secrets.token_hex(6)}"
    with pytest.raises(Misconfigured, match="anybody can publish"):
        await stage.build(topics=[topic]).identify()
    await stage.build(topics=[topic], public=True, token=None).identify()
    assert (await stage.harness.ada.get(f"/{topic}/json", params={"poll": 1})).text == ""


async def test_a_topic_that_the_bot_can_only_read_is_diagnosed_and_refuses(stage):
    stage.adapter = stage.build(topics=["news-1"])
    assert await findings(stage, "problem") == ["the bot may not publish to news-1"]
    assert isinstance(await stage.create(Destination("news-1"), HELLO, "key"), Refused)


async def test_an_update_is_not_a_new_message_and_a_title_is_part_of_the_text(stage):
    first = await stage.harness.publish(Chat(1), "body", title="title")
    await stage.harness.publish(Chat(1), "updated", sid=first["id"])
    await stage.harness.say(Chat(1), "last")
    await stage.hears("last")
    assert [message.text for message in stage.inbox.messages] == ["title\nbody", "last"]


async def test_an_attachment_that_lives_elsewhere_is_only_named(stage):
    elsewhere = f"{stage.harness.url}/a.pdf"
    await stage.harness.publish(Chat(1), "look", attach=elsewhere)
    message = await stage.hears("look")
    assert (message.text, message.files) == (f"look\n{elsewhere}", ())


async def test_a_cache_that_does_not_reach_back_proves_nothing(stage):
    search = await lose(stage, await stage.open(Chat(1)), HELLO, "lose_request")
    assert (await look(stage, replace(search, began_at=search.began_at - 60))).extent == "blind"


@pytest.mark.parametrize(
    ("limit", "wait_s"),
    [("--visitor-request-limit-burst=2", 5), ("--visitor-message-daily-limit=2", 3600)],
)
async def test_the_servers_limits_are_waits(stage, limit, wait_s):
    url = await anyio.to_thread.run_sync(ntfy_server, limit, "--visitor-request-limit-replenish=1h")
    adapter = stage.build(api_base=url)
    outcomes = [await adapter.create(Destination("chat-1"), HELLO, key) for key in "abc"]
    assert outcomes == [
        Accepted("postgate-a"),
        Accepted("postgate-b"),
        Throttled(wait_s, "account"),
    ]
