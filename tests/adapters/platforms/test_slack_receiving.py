import json
import time

import anyio
import pytest

from postgate.adapters.platforms.shared import sockets
from postgate.domain.content import Content
from postgate.domain.errors import PostgateError
from postgate.domain.inbound import Message, Quote
from postgate.domain.platform import Destination, Webhook
from postgate.testing.conformance import open_stage
from postgate.testing.conformance.proxy import HANG, Proxy, Reply
from tests.harnesses.slack import SlackWebhookHarness, error
from tests.simulators.slack import fixtures
from tests.simulators.slack.fixtures import answer

stage, sim = fixtures.stage, fixtures.sim


def texts(stage):
    return [message.text for message in stage.inbox.messages]


def reports(stage):
    return [item for item in stage.inbox.items if isinstance(item, Message)]


async def stop(stage, sim):
    """Until Slack has noticed, it would keep new events for a retry."""
    await stage.stop()
    await stage.until(lambda: not sim.connected, "the socket to close")


async def all_acknowledged(stage, sim):
    await stage.until(lambda: len(sim.acks) == len(sim.envelopes), "every acknowledgement")


async def test_a_mention_reads_the_same_in_both_of_its_events_and_in_history(stage, sim):
    cursor = stage.inbox.cursor
    asked = sim.write("C0TEAM", "is 1 < 2?", mention=True)
    await all_acknowledged(stage, sim)
    await stop(stage, sim)
    sim.write("C0TEAM", "a reply", thread=asked["ts"])
    stage.inbox.cursor = cursor
    await stage.start()
    await stage.hears("a reply")

    first, second, from_history, _ = reports(stage)
    assert first == second == from_history
    assert (first.text, first.thread, first.addressed) == ("is 1 < 2?", asked["ts"], True)


async def test_an_old_question_that_gains_a_reply_count_or_a_preview_is_no_message(stage, sim):
    old = sim.write("C0TEAM", "yesterday's question", mention=True, at=time.time() - 86_000)
    await all_acknowledged(stage, sim)
    await stop(stage, sim)
    stage.inbox.items.clear()
    await stage.start()

    sim.announce_change("C0TEAM", {**old, "reply_count": 1}, old)
    sim.announce_change("C0TEAM", {**old, "attachments": [{"title": "A page"}]}, old)
    sim.emit_event({**old, "channel": "C0TEAM", "subtype": "message_replied", "message": old})
    sim.emit_event({**old, "channel": "C0TEAM", "type": "app_mention", "edited": {"ts": "1.1"}})
    sim.write("C0TEAM", "has joined", mention=True, subtype="channel_join")
    await all_acknowledged(stage, sim)
    assert stage.inbox.items == []


async def test_a_deaf_socket_is_replaced_even_if_the_first_reconnect_hangs(stage, sim, monkeypatch):
    monkeypatch.setattr(sockets, "HANDSHAKE_TIMEOUT_S", 0.5)
    sim.hanging_connects = 1
    stage.harness.go_silent()
    sim.write("D0ADA", "into the void")
    await stage.until(lambda: not sim.hanging_connects, "the reconnect that hangs")
    heard = stage.inbox.times_heard
    await anyio.sleep(0.1)
    assert sim.connections > 1 or stage.inbox.times_heard == heard
    assert any("socket was closed" in told for told in stage.told)

    await stage.hears("into the void")
    sim.write("D0ADA", "anyone there?")
    await stage.hears("anyone there?")
    assert texts(stage) == ["into the void", "anyone there?"]


async def test_a_message_that_first_arrives_as_a_retry_is_reported(stage, sim, monkeypatch):
    with monkeypatch.context() as lossy:
        lossy.setattr(sim, "send_frame", lambda text: None)
        sim.write("D0ADA", "status?")
    sim.send_frame(json.dumps(sim.envelopes[-1] | {"retry_attempt": 2, "retry_reason": "timeout"}))
    await all_acknowledged(stage, sim)
    assert texts(stage) == ["status?"]


async def test_a_request_to_reconnect_is_no_failure(stage, sim):
    sim.write("D0ADA", "before")
    sim.ask_to_reconnect()
    await stage.until(lambda: sim.connections == 2, "a new socket")
    sim.write("D0ADA", "after")
    await stage.hears("after")
    assert (texts(stage), stage.told) == (["before", "after"], [])


async def test_socket_mode_that_was_turned_off_is_named(stage, sim):
    sim.ask_to_reconnect("link_disabled")
    await stage.until(lambda: "Socket Mode is turned off" in "".join(stage.told), "the error")


async def test_a_burst_is_stored_side_by_side_in_order_and_acknowledged_afterwards(stage, sim):
    committed, store = anyio.Event(), stage.inbox.store

    async def slow_store(items, cursor=None):
        await store(items, cursor)
        await committed.wait()

    stage.inbox.store = slow_store
    for number in range(200):
        sim.write("D0ADA", str(number))
    await stage.hears("199")
    assert not sim.acks
    committed.set()
    await all_acknowledged(stage, sim)
    assert texts(stage) == [str(number) for number in range(200)]


async def test_what_cannot_be_read_blocks_nothing(stage, sim):
    sim.send_frame("not JSON")
    sim.emit_event({"type": "message", "channel": "D0ADA", "user": "U0ADA", "ts": "soon"})
    sim.emit("interactive", {"type": "block_actions", "actions": []})
    sim.write("D0ADA", "half an emoji: \ud83d")
    await all_acknowledged(stage, sim)
    assert texts(stage) == ["half an emoji: \ufffd"]


async def test_another_workspace_with_the_same_app_is_not_heard(stage, sim):
    event = {"type": "message", "channel": "D0X", "user": "U0ADA", "ts": "1.1", "text": "hi"}
    sim.emit_event(event, team="T0OTHER")
    sim.emit("slash_commands", sim.slash("D0ADA", "status")["payload"] | {"team_id": "T0OTHER"})
    await all_acknowledged(stage, sim)
    assert [message.chat for message in reports(stage)] == ["D0ADA"]


@pytest.mark.parametrize(
    ("markup", "text", "addressed"),
    [
        ("<@U0BOT>: hi", "hi", True),
        ("ask <@U0BOT> or <@U0BO>", "ask @postgate or @U0BO", True),
        ("&lt;@U0BOT&gt; &amp;lt; &amp;copy;", "<@U0BOT> &lt; &copy;", False),
        ("<!here> see <#C1|ops>", "@here see #ops", False),
        ("<http://a.example|a.example> <mailto:a@b.c|a@b.c>", "a.example a@b.c", False),
        ("<https://a.example/?x=1&amp;y|this>", "this (https://a.example/?x=1&y)", False),
        ("!stop", "/stop", True),
        ("!stopwatch", "!stopwatch", False),
    ],
)
async def test_slacks_markup_is_read_as_the_person_typed_it(stage, sim, markup, text, addressed):
    sim.add("C0TEAM", {"user": "U0ADA", "text": markup})
    message = await stage.hears("")
    assert (message.text, message.addressed) == (text, addressed)


async def test_replies_to_the_bot_forwarded_messages_and_other_bots_are_recognised(stage, sim):
    ours = await stage.post(Destination("C0TEAM"), Content("The report"))
    forwarded = {"is_msg_unfurl": True, "text": "a &amp; b", "author_name": "Bo"}
    sim.write("C0TEAM", "why?", thread=ours, attachments=[{"text": "A page"}, forwarded])
    sim.add("C0TEAM", {"subtype": "bot_message", "bot_id": "B0CI", "text": "build failed"})
    reply, alert = await stage.hears("why?"), await stage.hears("build failed")
    assert (reply.addressed, reply.thread, reply.quote) == (True, ours, Quote("a & b", "Bo"))
    assert (alert.sender.id, alert.sender.is_bot, reply.sender.is_bot) == ("B0CI", True, False)


@pytest.mark.parametrize("harness", [fixtures.ThreadedHarness, SlackWebhookHarness])
async def test_the_slash_command_carries_any_command(harness):
    async with open_stage(harness) as stage:
        for typed, text in [("stop", "/stop"), ("", "/help"), ("what is new?", "what is new?")]:
            stage.harness.sim.slash("D0ADA", typed)
            assert (await stage.hears(text)).text == text


async def test_the_slash_command_in_a_channel_says_how_to_reach_a_thread(stage, sim):
    in_channel, direct = sim.slash("C0TEAM", "stop"), sim.slash("D0ADA", "stop")
    await all_acknowledged(stage, sim)
    assert "!stop" in sim.acks[in_channel["envelope_id"]]["text"]
    assert sim.acks[direct["envelope_id"]] is None


async def test_slacks_check_of_the_request_url_is_answered():
    async with open_stage(SlackWebhookHarness) as stage:
        payload = {"type": "url_verification", "challenge": "3eZbrw1a"}
        request = Webhook(*stage.harness.sim.webhook({"type": "events_api", "payload": payload}))
        reply = await stage.adapter.receive(request, stage.inbox)
        assert (reply.status, reply.body) == (200, b"3eZbrw1a")


async def test_catching_up_reads_every_page_and_the_replies_in_older_threads(stage, sim):
    parent = sim.write("C0TEAM", "old subject")
    await all_acknowledged(stage, sim)
    await stop(stage, sim)
    stage.inbox.items.clear()
    sim.page_size = 3
    for number in range(8):
        sim.write("C0TEAM", str(number), thread=parent["ts"] if number % 2 else None)
    await stage.start()
    await stage.hears("7")
    assert [message.text for message in reports(stage)] == list("01234567")


async def test_a_new_message_does_not_overtake_what_its_chat_missed(stage, sim):
    await stop(stage, sim)
    sim.write("D0ADA", "missed")
    listing = stage.harness.proxy.inject(HANG, when=lambda r: "users.conversations" in r.path)
    await stage.start()
    await stage.until(lambda: listing.hits, "catching up to begin")
    for text in ("new", "newer"):
        sim.write("D0ADA", text)
    await stage.hears("newer")
    assert texts(stage) == ["missed", "new", "newer"]


async def test_a_new_message_waits_for_a_history_that_is_slow(stage, sim):
    await stop(stage, sim)
    sim.write("D0ADA", "missed")
    listing = stage.harness.proxy.inject(HANG, when=lambda r: "users.conversations" in r.path)
    answer(stage, "conversations.history", stage.harness.throttling(2))
    await stage.start()
    await stage.until(lambda: listing.hits, "catching up to begin")
    sim.write("D0ADA", "new")
    await stage.hears("new")
    assert texts(stage) == ["missed", "new"]


async def test_the_cursor_waits_for_a_throttled_catch_up_but_new_messages_do_not(stage, sim):
    await stop(stage, sim)
    cursor = stage.inbox.cursor
    sim.write("D0ADA", "missed")
    for _ in range(2):  # the new message may ask too, before the first refusal is back
        answer(stage, "conversations.history", stage.harness.throttling(60))
    await stage.start()
    await stage.until(lambda: stage.harness.proxy.requests[-1].path.endswith("history"), "a 429")
    new = sim.write("D0ADA", "new")
    await stage.hears("new")
    assert (texts(stage), stage.inbox.cursor) == (["new"], cursor)

    await stop(stage, sim)
    stage.harness.heal()
    await stage.start()
    await stage.until(lambda: stage.inbox.cursor == new["ts"], "the cursor to move")
    assert texts(stage) == ["new", "missed"]


async def test_catching_up_outlasts_an_error_and_a_missing_scope(stage, sim):
    await stop(stage, sim)
    sim.scopes -= {"groups:read"}
    sim.write("D0ADA", "missed")
    last = sim.write("C0TEAM", "missed too")
    answer(stage, "conversations.history", error("internal_error"))
    await stage.start()
    await stage.until(lambda: stage.inbox.cursor == last["ts"], "the cursor to move")
    assert texts(stage) == ["missed", "missed too"]
    assert "groups:read" in "".join(stage.told)


async def test_a_first_start_answers_nothing_from_before(stage, sim):
    await stop(stage, sim)
    stage.inbox.cursor = None
    sim.write("D0ADA", "from before")
    for text in ("first", "second"):
        await stage.start()
        await stage.until(lambda: stage.inbox.cursor, "a cursor")
        ts = sim.write("D0ADA", text)["ts"]
        await stage.until(lambda ts=ts: stage.inbox.cursor == ts, "the cursor to move")
        await stop(stage, sim)
    assert texts(stage) == ["first", "second"]


async def downloaded(stage):
    (file,) = (await stage.hears("")).files
    return b"".join([chunk async for chunk in stage.adapter.download(file)])


async def test_a_file_from_a_shared_channel_is_fetched_by_its_id_alone(stage, sim):
    id = sim.new_file("page.html", 9)["id"]
    sim.file_bytes[id] = b"<p>hi</p>"
    stub = {"id": id, "file_access": "check_file_info"}
    sim.write("D0ADA", "", subtype="file_share", files=[stub])
    assert await downloaded(stage) == b"<p>hi</p>"


async def test_the_sign_in_page_is_not_taken_for_the_file(stage, sim):
    sim.share("D0ADA", "a.pdf", b"%PDF", "application/pdf")
    page = Reply(200, b"<html>Sign in</html>", {"content-type": "text/html"})
    answer(stage, "files-pri/F000000", page)
    with pytest.raises(PostgateError, match="sign-in page"):
        await downloaded(stage)


@pytest.mark.parametrize("way", ["link", "redirect"])
async def test_a_file_that_lives_elsewhere_is_not_fetched(stage, sim, way):
    async with Proxy(sim.url) as elsewhere:
        address = f"{elsewhere.url}/files-pri/F000000"
        fields = {"url_private_download": address} if way == "link" else {}
        sim.redirect_files_to = address
        sim.share("D0ADA", "a.pdf", b"%PDF", "application/pdf", file_fields=fields)
        with pytest.raises(PostgateError, match="not the platform's address"):
            await downloaded(stage)
        assert elsewhere.requests == []
