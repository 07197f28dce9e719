import json
import math
from contextlib import asynccontextmanager

import anyio
import pytest
from pydantic import ValidationError

from postgate.adapters.platforms.telegram import Telegram
from postgate.domain.content import Button, Content
from postgate.domain.errors import Unreachable
from postgate.domain.inbound import Message, Press, Quote, Sender
from postgate.domain.outcomes import Accepted
from postgate.domain.platform import Destination, Webhook
from tests.simulators.telegram import ADA, BO, SUPERGROUP, Hang, Person, TelegramSimulator
from tests.simulators.telegram.fixtures import connected


class Inbox:
    cursor = None

    def __init__(self):
        self.items, self.heard_within = [], []

    async def store(self, items, cursor=None):
        self.items += items

    def heard(self, within_s):
        self.heard_within.append(within_s)

    @property
    def texts(self):
        return [item.text for item in self.items]


@pytest.fixture
async def sim():
    async with TelegramSimulator() as sim:
        yield sim


@asynccontextmanager
async def listening(sim, **settings):
    inbox = Inbox()
    async with connected(sim, **settings) as telegram, anyio.create_task_group() as tasks:
        tasks.start_soon(telegram.listen, inbox)
        await sim.until(lambda: inbox.heard_within)
        yield inbox
        tasks.cancel_scope.cancel()


async def received(sim):
    async with listening(sim) as inbox:
        await sim.until(lambda: not sim.updates)
    return inbox.items


async def test_a_backlog_longer_than_one_batch_arrives_once_and_in_order(sim):
    said = [sim.say(ADA.id, f"message {n}") for n in range(250)]
    items = await received(sim)
    assert [item.text for item in items] == [message.text for message in said]
    assert items[0] == Message(chat="101", id="1", sender=Sender("101", "Ada"), text="message 0")
    assert await received(sim) == []


async def test_receiving_is_known_to_work_before_any_long_poll_ends(sim):
    async with listening(sim, poll_timeout_s=50) as inbox:
        sim.say(ADA.id, "hi")
        await sim.until(lambda: inbox.texts == ["hi"])
    assert min(inbox.heard_within) > 50


async def test_update_ids_may_start_afresh(sim):
    async with listening(sim) as inbox:
        for text, first_id in [("before", 900_000), ("after", 5)]:
            sim.updates.next_id = first_id
            sim.say(ADA.id, text)
            await sim.until(lambda: not sim.updates)
    assert inbox.texts == ["before", "after"]


async def test_a_hung_poll_is_given_up(sim):
    sim.fail(Hang(), "getUpdates", nth=2)
    async with connected(sim, poll_timeout_s=1) as telegram:
        with pytest.raises(Unreachable, match=r"no reply in 1\.75 s"):
            await telegram.listen(Inbox())


async def test_a_leftover_webhook_is_removed_and_its_backlog_kept(sim):
    sim.updates.set_webhook({"url": f"{sim.url}/gone"})
    sim.say(ADA.id, "hi")
    assert [item.text for item in await received(sim)] == ["hi"]


async def test_a_second_poller_is_named(sim):
    async def other_program():
        await sim.until(lambda: len(sim.calls_to("getUpdates")) == 2)
        await sim.updates.get({})

    async with connected(sim) as telegram, anyio.create_task_group() as tasks:
        tasks.start_soon(other_program)
        with pytest.raises(Unreachable, match="another program is polling"):
            await telegram.listen(Inbox())


async def test_odd_characters_lose_nothing_and_a_malformed_update_blocks_nothing(sim):
    sim.say(SUPERGROUP, "a\x00b \ud83d @postgate_bot", sender=Person(7, "N\x00\udc00"))
    for broken in [{"message": {"text": "no chat"}}, {"message": None}, {"message": {"text": 5}}]:
        sim.updates.push(ADA.id, broken)
    sim.say(ADA.id, "next")
    odd, following = await received(sim)
    assert (odd.text, odd.addressed) == ("a\x00b \ud83d @postgate_bot", True)
    assert odd.sender.name == "N\ufffd\ufffd"
    assert following.text == "next"


@pytest.mark.parametrize(
    ("said", "text", "addressed"),
    [
        ("just chatting", "just chatting", False),
        ("@Postgate_Bot, why?", "why?", True),
        ("@postgate_bot", "@postgate_bot", True),
        ("😀😀 @postgate_bot why?", "😀😀 @postgate_bot why?", True),
        ("@postgate_bot2 why?", "@postgate_bot2 why?", False),
        ("me@postgate_bot", "me@postgate_bot", False),
        ("/stop", "/stop", True),
        ("/stop@postgate_bot now", "/stop now", True),
        ("/stop@other_bot", "/stop@other_bot", False),
        ("try /stop", "try /stop", False),
    ],
)
async def test_who_a_group_message_is_for(sim, said, text, addressed):
    sim.say(SUPERGROUP, said)
    [item] = await received(sim)
    assert (item.text, item.addressed, item.direct) == (text, addressed, False)


async def test_a_reply_quotes_the_whole_or_the_chosen_piece_and_starts_no_topic(sim):
    ours, theirs = sim.script_sends(SUPERGROUP, "one two"), sim.say(SUPERGROUP, "hm", sender=BO)
    sim.say(SUPERGROUP, "all", reply_to=ours)
    sim.say(SUPERGROUP, "piece", reply_to=ours, quote="two")
    sim.say(SUPERGROUP, "to Bo", reply_to=theirs)
    sim.say(SUPERGROUP, "/ban@other_bot", reply_to=ours)
    assert [(item.quote, item.addressed, item.thread) for item in (await received(sim))[1:]] == [
        (Quote("one two", "Postgate", ours=True), True, ""),
        (Quote("two", "Postgate", ours=True), True, ""),
        (Quote("hm", "Bo"), False, ""),
        (Quote("one two", "Postgate", ours=True), False, ""),
    ]


async def test_a_message_in_a_topic_quotes_nothing_and_service_messages_are_ignored(sim):
    topic = sim.create_topic(SUPERGROUP)
    sim.say(SUPERGROUP, new_chat_members=[BO.json()])
    sim.say(SUPERGROUP, "hi", thread=topic)
    [item] = await received(sim)
    assert (item.thread, item.quote) == (str(topic), None)


async def test_what_is_no_file_is_said_to_be_unreadable(sim):
    sim.say(ADA.id, sticker={"file_id": "f"})
    sim.say(SUPERGROUP, "@postgate_bot what is this?", animation={}, document={"file_id": "f"})
    bare, captioned = await received(sim)
    assert (bare.text, bare.unreadable) == ("", "I can't read a sticker. Please send text.")
    assert (
        captioned.text == "what is this?\n\n[This came with an animation, which could not be read.]"
    )
    assert (captioned.addressed, captioned.unreadable, captioned.files) == (True, "", ())


async def test_the_pictures_of_an_album_say_that_more_may_follow(sim):
    picture = ADA.id, "cat.jpg", "image/jpeg", b"cat"
    sim.send_file(*picture, text="which is best?", media_group_id="7")
    sim.send_file(*picture, media_group_id="7")
    sim.send_file(*picture)
    seen = [(item.text, item.album, len(item.files)) for item in await received(sim)]
    assert seen == [("which is best?", True, 1), ("", True, 1), ("", False, 1)]


async def test_an_anonymous_admin_speaks_as_the_group(sim):
    stand_in = Person(1087968824, "Group", is_bot=True)
    sim.say(SUPERGROUP, "hi", sender=stand_in, sender_chat=sim.chat(SUPERGROUP).json())
    [item] = await received(sim)
    assert item.sender == Sender(str(SUPERGROUP), "A group")


async def test_a_press_arrives_and_is_acknowledged(sim):
    topic = str(sim.create_topic(SUPERGROUP))
    asking = Content("Run it?", buttons=(Button("Yes", "y"),))
    async with connected(sim) as telegram:
        sent = await telegram.create(Destination(str(SUPERGROUP), topic), asking, "k")
        press_id = sim.press(sim.visible(SUPERGROUP)[0], "Yes", sender=BO)
        [press] = await received(sim)
        assert await telegram.acknowledge(press, "x" * 300) == Accepted()
    assert press == Press(
        chat=str(SUPERGROUP),
        thread=topic,
        id=press_id,
        sender=Sender("102", "Bo"),
        message_id=sent.message_id,
        data="y",
    )
    assert sim.toasts[press_id] == "x" * 200


async def test_setting_the_webhook_keeps_the_backlog_and_expects_no_heartbeat(sim):
    sim.say(ADA.id, "backlog")
    async with listening(sim, webhook_url=f"{sim.url}/nowhere") as inbox:
        assert (inbox.heard_within, len(sim.updates)) == ([math.inf], 1)


@pytest.mark.parametrize(
    ("secret", "body", "status"),
    [
        ("", None, 401),
        ("wröng", None, 401),
        ("right", b"{", 400),
        ("right", b"[]", 400),
        ("right", b'{"update_id": 1, "message": {"text": "no chat"}}', 200),
    ],
)
async def test_a_bad_webhook_stores_nothing(sim, secret, body, status):
    inbox = Inbox()
    body = body or json.dumps(sim.say(ADA.id, "hi").update).encode()
    request = Webhook({"x-telegram-bot-api-secret-token": secret}, body)
    async with connected(sim, webhook_url=sim.url, webhook_secret="right") as telegram:
        assert (await telegram.receive(request, inbox)).status == status
    async with connected(sim, webhook_secret="right") as polling:
        assert (await polling.receive(request, inbox)).status == 404
    assert inbox.items == []


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [({"webhook_url": "http://example.com/"}, "https"), ({"webhook_secret": "a b"}, "A-Z")],
)
def test_a_webhook_that_telegram_would_refuse_is_a_settings_error(setting, complaint):
    with pytest.raises(ValidationError, match=complaint):
        Telegram.Settings(platform="telegram", token="1:a", **setting)


def test_a_username_in_place_of_an_id_is_a_settings_error():
    with pytest.raises(ValidationError, match="numeric ids"):
        Telegram.Settings(platform="telegram", token="1:a", allow=["12345", "@ada"])
