import pytest

from postgate.domain.content import Content
from postgate.domain.inbound import Press, Quote, Sender
from postgate.domain.platform import Destination
from tests.adapters.platforms.matrix_stage import (
    key,
    open_stage,
)


@pytest.fixture
async def stage():
    async with open_stage() as stage:
        yield stage


async def test_a_room_is_direct_while_it_has_two_members(stage):
    async def is_direct():
        return (await inbox.gets(await stage.ada.write(room, "hi"))).direct

    room, bo = await stage.room(), await stage.person("Bo")
    async with stage.listening() as inbox:
        assert await is_direct()
        await stage.ada.invite(room, bo.id)
        await bo.join(room)
        assert not await is_direct()
    async with stage.listening():
        assert not await is_direct()
        await bo.leave(room)
        assert await is_direct()


async def test_a_group_addresses_the_bot_in_the_ways_that_clients_do(stage):
    me, link = stage.me, f"https://matrix.to/#/{stage.me}"
    mention, nobody = {"m.mentions": {"user_ids": [me]}}, {"m.mentions": {}}
    pill = {"formatted_body": f'<a href="{link.replace("@", "%40")}">Old name</a>: hi'}
    cases = [
        ("hi all", nobody, "hi all", False),
        ("Post Bot: hi", mention, "hi", True),
        ("Post Bot hi", mention, "hi", True),
        ("post bot, hi", nobody, "hi", True),
        ("Post Bot is slow", nobody, "Post Bot is slow", False),
        ("Post Bots: hi", nobody, "Post Bots: hi", False),
        ("ask Post Bot", mention, "ask Post Bot", True),
        ("Old name: hi", pill, "hi", True),
        (f"[{me}]({link}) hi", mention, "hi", True),
        (f"{me}: hi", {}, "hi", True),
        (f"ask {me}", {}, f"ask {me}", True),
        (f"{me}.example hi", {}, f"{me}.example hi", False),
        ("@room hi", {"m.mentions": {"room": True}}, "@room hi", False),
        ("!stop", nobody, "/stop", True),
        ("Post Bot: !agent main", mention, "/agent main", True),
        ("!stopwatch", nobody, "!stopwatch", False),
        ("!important", nobody, "!important", False),
    ]
    room = await stage.group()
    async with stage.listening() as inbox:
        for body, fields, text, addressed in cases:
            sent = await stage.ada.send(room, {"msgtype": "m.text", "body": body} | fields)
            message = await inbox.gets(sent)
            assert (message.text, message.addressed) == (text, addressed), body


async def test_a_reply_quotes_the_latest_edit_and_loses_its_fallback(stage):
    room = await stage.group()
    draft = await stage.post(room, "draft")
    await stage.bot.edit(Destination(room), draft, Content("final"), key())
    async with stage.listening() as inbox:
        old_style = f"> <{stage.me}> draft\n> more\n\nsend it"
        reply = await inbox.gets(await stage.ada.write(room, old_style, reply_to=draft))
        assert (reply.text, reply.addressed) == ("send it", True)
        assert reply.quote == Quote("final", "Post Bot", ours=True)
        again = await inbox.gets(await stage.ada.write(room, "> it\nwhy", reply_to=reply.id))
        assert (again.text, again.addressed) == ("> it\nwhy", False)
        assert again.quote == Quote("send it", "Ada")


async def test_a_thread_is_addressed_once_the_bot_talks_in_it(stage):
    room = await stage.group()
    root = await stage.ada.write(room, "topic")
    async with stage.listening() as inbox:
        before = await inbox.gets(await stage.ada.write(room, "one", thread=root))
        await stage.post(room, "answer", thread=root)
    async with stage.listening():
        after = await inbox.gets(await stage.ada.write(room, "two", thread=root))
        reply = await stage.ada.write(room, "three", thread=root, reply_to=before.id)
        assert (await inbox.gets(reply)).quote == Quote("one", "Ada")
    assert (before.thread, before.addressed, before.quote) == (root, False, None)
    assert (after.thread, after.addressed, after.quote) == (root, True, None)


async def test_notices_and_another_postgate_are_bots(stage):
    other = stage.server.register("Other Bot")
    room = await stage.room(await stage.person(other))
    other_bot = await stage.adapter(token=other.token)
    async with stage.listening() as inbox:
        notice = await stage.ada.send(room, {"msgtype": "m.notice", "body": "build passed"})
        answer = await other_bot.create(Destination(room), Content("Post Bot: hi"), key())
        for event_id in (notice, answer.message_id):
            assert (await inbox.gets(event_id)).sender.is_bot


async def test_a_file_has_a_caption_only_if_its_name_is_given_apart(stage):
    room = await stage.room()
    cat = room, "cat.png", "image/png", b"cat"
    place = {"msgtype": "m.location", "body": "here", "geo_uri": "geo:0,0"}
    elsewhere = {"msgtype": "m.file", "body": "a.pdf", "url": f"{stage.server.url}/a.pdf"}
    async with stage.listening() as inbox:
        bare = await inbox.gets(await stage.ada.send_file(*cat, info="wrong"))
        captioned = await inbox.gets(await stage.ada.send_file(*cat, body="Who?", filename="c.png"))
        for content in (place, elsewhere):
            unread = await inbox.gets(await stage.ada.send(room, content))
            assert (bool(unread.unreadable), unread.files) == (True, ())
    assert (bare.text, bare.files[0].name) == ("", "cat.png")
    assert (captioned.text, captioned.files[0].name) == ("Who?", "c.png")


async def test_an_encrypted_group_is_told_once(stage):
    room = await stage.room(await stage.person("Bo"), encrypted=True)
    sealed = {
        "algorithm": "m.megolm.v1.aes-sha2",
        "ciphertext": "AwgAEn",
        "session_id": "session",
    }
    async with stage.listening() as inbox:
        first, second = [
            await inbox.gets(await stage.ada.send(room, sealed, "m.room.encrypted"))
            for _ in range(2)
        ]
    assert "encrypted" in first.unreadable
    assert (first.addressed, second.addressed) == (True, False)


async def test_a_reaction_to_our_message_is_a_press(stage):
    room = await stage.room()
    root = await stage.ada.write(room, "do it")
    prompt = await stage.post(room, "Sure?", thread=root)
    async with stage.listening() as inbox:
        await stage.ada.react(room, root, "👍")
        await inbox.gets(pressed := await stage.ada.react(room, prompt, "👍\ufe0f"))
    sender = Sender(stage.ada.id, "Ada")
    assert list(inbox.items.values()) == [
        Press(chat=room, thread=root, id=pressed, sender=sender, message_id=prompt, data="👍")
    ]
