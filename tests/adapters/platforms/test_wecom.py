"""What is particular to WeCom."""

import random
from pathlib import Path

import anyio
import pytest

from postgate.adapters.platforms.wecom import link
from postgate.domain.content import Content, Span
from postgate.domain.errors import PostgateError
from postgate.domain.inbound import FileRef, Message
from postgate.domain.outcomes import NotSent, Refused
from postgate.domain.platform import Destination
from postgate.testing.conformance import Attachment, Chat
from postgate.testing.conformance.stage import new_key, open_stage
from tests.harnesses.wecom import WeComHarness
from tests.simulators import hooked
from tests.simulators.model import Tool, Wait
from tests.simulators.sdk_clients import sdk_client, until
from tests.simulators.wecom import BOT_ID, REPLY_S, SECRET, STREAM_S, WeComSimulator

ADA = "ada0001"


@pytest.fixture
async def kit():
    async with open_stage(WeComHarness) as kit:
        yield kit


@pytest.fixture
def sim(kit):
    return kit.harness.sim


@pytest.fixture
async def wecom():
    async with WeComHarness() as harness:
        yield harness


async def test_a_stream_that_has_run_out_is_frozen(kit, sim):
    to = await kit.open(Chat(1))
    id = await kit.post(to, Content("It", streaming=True))
    sim.now += STREAM_S + 1
    outcome = await kit.adapter.edit(to, id, Content("It ends."), new_key())
    assert (type(outcome), outcome.why) == (Refused, "frozen")


@pytest.mark.parametrize("chat", [Chat(1), Chat(1, "group")])
async def test_without_a_message_to_reply_to_it_pushes_and_does_not_stream(kit, sim, chat):
    to = await kit.open(chat)
    sim.now += REPLY_S + 1
    assert isinstance(await kit.create(to, Content("It", streaming=True), new_key()), Refused)
    await kit.post(to, Content("late"))
    await kit.post(Destination(to.chat), Content("unprompted"))
    await kit.shows(chat, "late", "unprompted")


async def test_code_cannot_fold_the_answer_away(kit, sim):
    await kit.post(await kit.open(Chat(1)), Content("<think>", (Span("code", 0, 7),)))
    assert "<think" not in sim.bubbles[1, ADA][0].versions[0]


async def test_a_file_of_several_chunks_arrives_whole(kit):
    file = Attachment("a.bin", "application/octet-stream", random.Random(0).randbytes(1_200_000))
    await kit.post(await kit.open(Chat(1)), file)
    assert (await kit.harness.shown(Chat(1)))[0].file.data == file.data


async def test_mixed_voice_and_broken_messages_keep_their_order(kit, sim):
    items = [{"text": {"content": "look"}}, {"image": sim.media("a.png", b"png")}]
    await sim.say(ADA, mixed={"msg_item": items}, quote={"text": {"content": "earlier"}})
    await sim.push({"cmd": "aibot_msg_callback", "body": {"msgid": 1}})
    await sim.say(ADA, location={})
    await sim.say(ADA, voice={"content": "spoken"})
    await kit.hears("spoken")
    mixed, unknown, _ = kit.inbox.messages
    assert (mixed.text, mixed.quote.text, mixed.files[0].name) == ("look", "earlier", "a.png")
    assert unknown.unreadable


async def test_a_file_with_the_wrong_key_is_an_error(kit, sim):
    await sim.say(ADA, file=sim.media("a.txt", b"words"))
    [file] = (await kit.gets(Message, lambda message: message.files, "the file")).files
    spoilt = FileRef(f"short {file.ref.split()[1]}", file.name, file.media_type)
    with pytest.raises(PostgateError, match="decrypted"):
        await anext(kit.adapter.download(spoilt))


async def test_only_the_first_identify_takes_the_connection_and_a_send_never_does(kit, sim):
    other, heard = await kit.replica(), kit.inbox.times_heard
    await kit.until(lambda: sim.subscriptions == 4, "the listener to come back")
    to = await kit.open(Chat(1))
    await other.identify()
    await kit.adapter.identify()
    assert isinstance(await other.create(to, Content("hi"), new_key()), NotSent)
    assert sim.subscriptions == 4
    assert kit.inbox.times_heard <= heard + 1


async def test_a_silent_connection_is_replaced(kit, sim, monkeypatch):
    monkeypatch.setattr(link, "PING_S", 0.1)
    monkeypatch.setattr(link, "ACK_S", 1)
    await kit.stop()
    await kit.start()
    heard = kit.inbox.times_heard
    kit.harness.go_silent()
    await kit.until(lambda: kit.inbox.times_heard > heard, "a new connection")
    await kit.open(Chat(1))


async def test_beside_a_worker_an_answer_streams_into_one_finished_message(stage, wecom):
    channels = {"wecom": wecom.settings()}
    await stage.start(channels=channels, intake=False, ready=False)
    await until(lambda: wecom.sim.subscriptions == 1)
    await stage.start(channels=channels)
    await until(lambda: wecom.sim.subscriptions == 3)
    go_on = anyio.Event()
    stage.model.next(Tool("search"), "Step one, step", Wait(go_on), " two, done.")
    await wecom.say(Chat(1), "how?")
    await until(lambda: wecom.sim.bubbles[1, ADA])
    go_on.set()

    await stage.delivered()
    [bubble] = wecom.sim.bubbles[1, ADA]
    assert (bubble.versions[-1], bubble.finished) == ("Step one, step two, done.", True)
    assert {outcome for _, outcome in stage.attempts()} == {"accepted"}


async def test_an_answer_that_outlasts_its_stream_comes_whole_in_a_new_message(stage, wecom):
    await stage.start(channels={"wecom": wecom.settings()})
    await until(lambda: wecom.sim.subscriptions == 2)
    go_on = anyio.Event()
    stage.model.next("Step one, step", Wait(go_on), " two, done.")
    await wecom.say(Chat(1), "how?")
    await until(lambda: wecom.sim.bubbles[1, ADA])
    wecom.sim.now += STREAM_S + 1
    go_on.set()

    await stage.delivered()
    assert (await wecom.texts(Chat(1)))[1:] == ["Step one, step two, done."]


async def test_wecoms_sdk_works_with_the_simulator():
    script = Path(hooked.__file__).with_name("hooked_clients") / "with_wecom_aibot.py"
    async with WeComSimulator() as sim:
        arguments = (sim.url.replace("http", "ws"), BOT_ID, SECRET)
        async with sdk_client("wecom-aibot-python-sdk==1.0.2", script, *arguments) as told:
            assert await told() == "subscribed"
            await sim.say(ADA, file=sim.media("菜单.txt", b"soup"))
            assert await told() == ["菜单.txt", "soup"]
    assert [each.versions for each in sim.bubbles[1, ADA]] == [["It", "It grows"], ["pushed"]]
