"""What is particular to Feishu. The conformance kit covers the rest."""

import json
import time

import anyio
import pytest
from pydantic import ValidationError

from postgate.adapters.platforms.feishu import Feishu
from postgate.domain.content import PLACEHOLDER, Button, Content
from postgate.domain.errors import PostgateError, Unreachable
from postgate.domain.inbound import FileRef, Message, Press, Quote
from postgate.domain.markdown import parse
from postgate.domain.outcomes import Accepted, NotSent, Refused, Throttled, Unknown
from postgate.domain.platform import Destination, Webhook
from postgate.testing.conformance import Attachment, Chat, Reply
from postgate.testing.conformance.checks.evidence import look, lose
from postgate.testing.conformance.proxy import DROP_REQUEST, HANG, Fault
from postgate.testing.conformance.stage import open_stage
from tests.harnesses.feishu import FeishuHarness, FeishuWebhookHarness
from tests.simulators.feishu import ADA, BOT, VERIFICATION_TOKEN
from tests.simulators.feishu.events import as_webhook, envelope

DIRECT, GROUP = "oc_direct1", "oc_group1"
TO = Destination(DIRECT)


@pytest.fixture
async def stage():
    async with open_stage(FeishuHarness) as stage:
        yield stage


@pytest.fixture
def sim(stage):
    return stage.harness.sim


async def test_a_long_stream_is_one_card_that_takes_every_edit(stage, sim):
    posted = await stage.post(TO, Content("0", streaming=True))
    sim.api.messages[posted].at -= 3600
    for number in range(1, 31):
        await stage.edit(TO, posted, Content(str(number), streaming=number < 30))
    await stage.shows(Chat(1), "30")


async def test_an_old_card_is_frozen(stage, sim):
    posted = await stage.post(TO, Content("old"))
    sim.api.messages[posted].at -= 15 * 86400
    assert (await stage.adapter.edit(TO, posted, Content("new"), "k")).why == "frozen"
    assert (await stage.adapter.delete(TO, posted, "k")).why == "frozen"


async def test_an_answer_may_have_more_than_three_tables(stage, sim):
    tables = "\n\n".join(f"| name | n |\n|---|---|\n| row | {n} |" for n in range(5))
    for content in (parse(tables), Content(tables)):
        assert sim.api.messages[await stage.post(TO, content)].text.count("row") == 5


@pytest.mark.parametrize(
    ("status", "code", "headers", "outcome"),
    [
        (400, 99991400, {"x-ogw-ratelimit-reset": "52"}, Throttled(52, "account")),
        (400, 230020, {}, Throttled(1, "chat")),
        (400, 230049, {}, Unknown("code 230049: words")),
        (500, 2200, {}, Unknown("code 2200: words")),
        (200, 230002, {}, Refused("code 230002: words")),
        (400, 230099, {}, Refused("code 230099", "markup")),
        (200, 0, {}, Unknown("Feishu reported success without the result")),
    ],
)
async def test_the_code_decides_the_outcome(stage, status, code, headers, outcome):
    reply = Reply.json(status, {"code": code, "msg": "words"}, headers)
    stage.harness.proxy.inject(Fault(False, reply), when=stage.harness.is_write)
    assert await stage.create(TO, Content("hi"), "k") == outcome


async def test_a_chat_takes_five_sends_a_second(stage, sim):
    sim.api.rate_limited = True
    async with anyio.create_task_group() as tasks:
        for number in range(30):
            tasks.start_soon(stage.create, TO, Content("hi"), f"k{number}")
    assert repr(Throttled(1.0)) in stage.told


async def test_a_revoked_token_is_replaced(stage, sim):
    sim.api.tokens.clear()
    assert isinstance(await stage.create(TO, Content("hi"), "k"), NotSent)
    assert isinstance(await stage.create(TO, Content("hi"), "k"), Accepted)
    sim.send_file(DIRECT, "a.txt", "text/plain", b"words")
    [file] = (await stage.gets(Message, lambda message: message.files, "the file")).files
    sim.api.tokens.clear()
    with pytest.raises(Unreachable):
        await anext(stage.adapter.download(file))
    assert [chunk async for chunk in stage.adapter.download(file)] == [b"words"]


async def test_only_a_messages_file_is_downloaded(stage):
    with pytest.raises(PostgateError, match="not part of a Feishu message"):
        await anext(stage.adapter.download(FileRef("/open-apis/bot/v3/info", "a", "a/b")))


async def test_a_person_can_be_written_to_first(stage, sim):
    await stage.post(Destination(ADA), Content("hello"))
    assert [message.text for message in sim.ever_shown(ADA)] == ["hello"]


@pytest.mark.parametrize("fault", ["lose_request", "lose_reply"])
@pytest.mark.parametrize("chat", [Chat(1), Chat(1, "thread")])
async def test_a_repeated_reply_to_a_recalled_message_shows_once(stage, sim, chat, fault):
    to = await stage.open(chat)
    to = to._replace(reply_to=stage.inbox.messages[-1].id)
    search = await lose(stage, to, Content("answer"), fault)
    sim.api.messages[to.reply_to].deleted = True
    assert isinstance(await stage.create(to, search.content, search.key), Accepted)
    await stage.shows(chat, "answer")


async def test_a_search_pages_through_a_busy_thread_and_reports_litter(stage, sim):
    chat = Chat(1, "thread")
    to = await stage.open(chat)
    search = await lose(stage, to, Content("answer"), "lose_reply")
    await lose(stage, to, PLACEHOLDER, "lose_reply")
    for _ in range(230):
        sim.say(to.chat, "noise", reply_to=to.thread, push=False)
    assert (await stage.adapter.find(search)).extent == "partial"
    looked = await look(stage, search)
    assert [sim.api.messages[id].text for id in looked.copies] == ["answer"]
    await stage.shows(chat, "answer")


async def test_a_search_that_cannot_read_cards_or_the_group_is_blind(stage, sim):
    search = await lose(stage, await stage.open(Chat(1, "group")), Content("a"), "lose_reply")
    sim.api.returns_cards_as_sent = False
    assert (await stage.adapter.find(search)).extent == "blind"
    sim.api.returns_cards_as_sent = True
    sim.api.scopes.remove("im:message.group_msg")
    assert (await stage.adapter.find(search)).extent == "blind"


async def test_a_picture_that_feishu_refuses_goes_as_a_file(stage, sim):
    posted = await stage.post(TO, Attachment("odd.png", "image/png", b"no picture"))
    assert sim.file_of(sim.api.messages[posted]) == ("odd.png", "image/png", b"no picture")


async def test_a_reply_to_the_bot_addresses_it_and_quotes_its_card(stage, sim):
    posted = await stage.post(Destination(GROUP), Content("1 < 2"))
    sim.say(GROUP, "why?", reply_to=posted)
    message = await stage.hears("why?")
    assert (message.addressed, message.quote) == (True, Quote("1 < 2", ours=True))


async def test_a_quote_that_hangs_keeps_its_chat_in_order_and_delays_no_other(stage, sim):
    earlier = sim.say(DIRECT, "earlier", push=False)
    stage.harness.proxy.inject(HANG, when=lambda request: request.path.endswith(earlier.id))
    sim.say(DIRECT, "first", reply_to=earlier.id)
    sim.say(DIRECT, "second")
    sim.say("oc_direct2", "elsewhere")
    await stage.hears("second")
    assert [each.text for each in stage.inbox.messages] == ["elsewhere", "first", "second"]


async def test_rich_text_brings_its_words_names_and_pictures(stage, sim):
    keys = [sim.api.keep("image", "", "image/png", data) for data in (b"1", b"2")]
    line = [
        {"tag": "at", "user_id": "@_user_1"},
        {"tag": "text", "text": " ask "},
        {"tag": "at", "user_id": "@_user_2"},
        {"tag": "a", "text": " here", "href": "https://example.com/"},
    ]
    lines = [line, *([{"tag": "img", "image_key": key}] for key in keys)]
    sim.send(GROUP, "post", {"title": "", "content": lines}, mentions=[BOT, ADA])
    message = await stage.hears("ask")
    assert (message.text, message.addressed) == ("ask @Ada here (https://example.com/)", True)
    assert [await anext(stage.adapter.download(file)) for file in message.files] == [b"1", b"2"]


async def test_what_cannot_be_read_is_acknowledged_and_blocks_nothing(stage, sim):
    await stage.open(Chat(2))
    await sim.events.sockets[-1].send_bytes(b"\xff\xff")
    sim.events.push(envelope("im.message.receive_v1", {"message": 5}))
    sim.events.push(envelope("im.chat.updated_v1", {}))
    sim.send(DIRECT, "sticker", {"file_key": "s"})
    sim.say(DIRECT, "长" * 5000 + "\ud83d")
    assert (await stage.hears("长")).text == "长" * 5000 + "\N{REPLACEMENT CHARACTER}"
    assert stage.inbox.messages[1].unreadable
    await stage.until(lambda: len(sim.events.acknowledged) == 5, "the acknowledgements")


async def test_a_press_in_a_thread_names_the_thread(stage):
    chat, button = Chat(1, "thread"), Button("Go", "g:1")
    to = await stage.open(chat)
    await stage.post(to, Content("May I?", buttons=(button,)))
    await stage.harness.press(chat, button)
    assert (await stage.gets(Press, bool, "the press")).thread == to.thread


async def test_missed_messages_are_read_from_the_history_before_new_ones(stage, sim):
    sim.say(DIRECT, "long ago", push=False).at = time.time() - 3600
    await stage.post(await stage.open(Chat(1)), Content("ours"))
    await stage.stop()
    for number in range(60):
        sim.say(DIRECT, f"missed {number}", push=False)
    await stage.start()
    sim.say(DIRECT, "new")
    await stage.hears("new")
    texts = [message.text for message in stage.inbox.messages[1:]]
    assert texts == [*(f"missed {number}" for number in range(60)), "new"]


async def test_a_new_message_waits_for_a_history_that_fails_at_first(stage, sim):
    await stage.open(Chat(1))
    await stage.until(lambda: stage.inbox.cursor, "a cursor")
    await stage.stop()
    sim.say(DIRECT, "missed", push=False)
    lost = stage.harness.proxy.inject(DROP_REQUEST, when=lambda r: "/im/v1/messages" in r.path)
    await stage.start()
    await stage.until(lambda: lost.hits, "catching up to fail")
    sim.say(DIRECT, "new")
    await stage.hears("new")
    assert [message.text for message in stage.inbox.messages[1:]] == ["missed", "new"]


async def test_a_threads_missed_messages_come_before_its_new_ones_too(stage, sim):
    to = await stage.open(Chat(1, "thread"))
    await stage.until(lambda: stage.inbox.cursor, "a cursor")
    await stage.stop()
    for number in range(60):
        sim.say(to.chat, f"missed {number}", reply_to=to.thread, in_thread=True, push=False)
    await stage.start()
    await stage.harness.say(Chat(1, "thread"), "new")
    await stage.hears("new")
    said = [message.text for message in stage.inbox.messages[1:] if message.thread == to.thread]
    assert said == [*(f"missed {number}" for number in range(60)), "new"]


async def test_slow_commits_overlap_so_that_a_burst_meets_its_deadline(stage, sim):
    waiting, all_waiting, store = [], anyio.Event(), stage.inbox.store

    async def slow_store(items, cursor=None):
        waiting.extend(items)
        if len(waiting) >= 100:
            assert not sim.events.acknowledged
            all_waiting.set()
        await all_waiting.wait()
        await store(items, cursor)

    stage.inbox.store = slow_store
    for number in range(100):
        sim.say(DIRECT, str(number))
    await stage.until(lambda: len(sim.events.acknowledged) >= 100, "the acknowledgements")
    assert [message.text for message in waiting[:100]] == [str(n) for n in range(100)]


async def test_the_doctor_names_missing_scopes(stage, sim):
    await stage.open(Chat(1, "group"))
    sim.api.scopes -= {"im:message:send_as_bot", "im:resource", "im:message.group_msg"}
    findings = await stage.build(groups="all").diagnose(GROUP)
    for level, words in (
        ("problem", "im:message:send_as_bot"),
        ("warning", "im:resource"),
        ("problem", "im:message.group_msg"),
        ("warning", f"history of {GROUP}"),
    ):
        assert any(each.level == level and words in each.text for each in findings), words


async def test_the_unsigned_challenge_is_answered_only_with_the_right_token():
    async with open_stage(FeishuWebhookHarness) as stage:
        replies = []
        for token in (VERIFICATION_TOKEN, "wrong"):
            _, body = as_webhook({"type": "url_verification", "token": token, "challenge": 'c"'})
            replies.append(await stage.adapter.receive(Webhook({}, body), stage.inbox))
        assert json.loads(replies[0].body) == {"challenge": 'c"'}
        assert replies[1].status == 401


def test_a_webhook_without_keys_is_refused():
    with pytest.raises(ValidationError, match="needs encrypt_key and verification_token"):
        Feishu.Settings(platform="feishu", app_id="a", app_secret="s", webhook=True)
