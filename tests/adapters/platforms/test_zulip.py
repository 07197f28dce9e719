"""What is particular to Zulip."""

import pytest

from postgate.adapters.platforms.zulip.api import PAGE_SIZE
from postgate.adapters.platforms.zulip.render import render
from postgate.domain.content import Content, Span
from postgate.domain.errors import Misconfigured
from postgate.domain.inbound import Quote
from postgate.domain.outcomes import Refused
from postgate.domain.platform import Destination
from postgate.testing.conformance import Chat, open_stage
from postgate.testing.conformance.checks.evidence import look, lose
from tests.adapters.platforms.hooked_stage import findings, told_by
from tests.harnesses.zulip import ZulipHarness

HELLO = Content("hello")


@pytest.fixture
async def stage():
    async with open_stage(ZulipHarness) as stage:
        stage.sim = stage.harness.sim
        yield stage


async def test_a_server_that_would_cut_messages_off_is_refused(stage):
    stage.sim.max_length = 4000
    with pytest.raises(Misconfigured, match="set max_chars to 4000"):
        await stage.build().identify()
    await stage.build(max_chars=4000).identify()


async def test_a_dropped_queue_is_replaced_and_history_fills_the_gap(stage):
    to = await stage.open(Chat(1))
    stage.sim.queues.clear()
    texts = [f"missed {number}" for number in range(PAGE_SIZE + 30)]
    for text in texts:
        await stage.sim.say(to.chat, text)
    await stage.hears(texts[-1])
    assert [message.text for message in stage.inbox.messages[1:]] == texts


async def test_a_search_tells_topics_apart_though_zulip_shortens_them(stage):
    channel = await stage.open(Chat(1, "group"))
    search = await lose(stage, channel._replace(thread="t" * 80), HELLO, "lose_reply")
    other = await stage.post(channel._replace(thread="another"), HELLO)
    [copy] = (await look(stage, search)).copies
    assert copy != other


async def test_a_quote_of_the_bot_addresses_it_and_a_silent_mention_does_not(stage):
    channel = stage.sim.room(direct=False)
    quote = "@_**Postgate|7** [said](https://zulip.example/#narrow/1):\n```quote\n42\n```\nwhy?"
    for text in ("ask @_**Postgate**", "@**Old name|7** hi", quote):
        await stage.sim.say(channel, text, author=stage.sim.ada, thread="plans")
    assert (await stage.hears("why?")).quote == Quote("42", "Postgate", ours=True)
    heard = [(message.text, message.addressed) for message in stage.inbox.messages]
    assert heard == [("ask @_**Postgate**", False), ("hi", True), ("why?", True)]


async def test_only_links_to_uploads_are_files(stage):
    text = (
        "[a](/api/v1/users) [b](https://example.com/user_uploads/2/ab/1/b) [c](/user_uploads/../c)"
    )
    await stage.harness.say(Chat(1), text)
    assert (await stage.hears(text)).files == ()


def test_text_makes_no_poll_and_code_is_no_container():
    assert not render(Content("/poll Lunch?")).startswith("/")
    for language in ("", "quote", "Spoiler", "math"):
        assert render(Content("x", (Span("pre", 0, 1, language),))) == "```text\nx\n```"


async def test_a_chat_that_is_no_id_is_refused_with_the_form_that_it_should_have(stage):
    outcome = await stage.create(Destination("general"), HELLO, "key")
    assert isinstance(outcome, Refused)
    assert "dm:8,12" in outcome.detail


async def test_a_short_edit_limit_is_diagnosed_and_freezes_a_message(stage):
    to = await stage.open(Chat(1))
    posted = await stage.post(to, HELLO)
    stage.sim.edit_limit_s = 60
    stage.sim.notes[posted].at -= 61_000
    assert (await stage.adapter.edit(to, posted, HELLO, "key")).why == "frozen"
    assert await findings(stage, "warning") == ["edits end early: set edit_window_s to 60"]


async def test_zulips_sdk_agrees_with_the_simulator(stage):
    stage.sim.room(direct=True)
    channel = stage.sim.room(direct=False)
    assert await told_by("zulip==0.9.1", stage, channel=channel) == {
        "echo": ["key", True],
        "history": [["stream", "final"], ["private", "for you"]],
        "deleted": "Invalid message(s)",
        "upload": "a.txt",
        "typing": "success",
        "subscribed": [int(channel)],
        "old queue": "BAD_EVENT_QUEUE_ID",
    }
