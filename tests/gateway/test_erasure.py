"""Erasing a sender, a conversation or a tenant, beside running gateways."""

import gc

import anyio
import pytest

from postgate.domain import phrases
from postgate.domain.post import Post
from postgate.gateway import verbs
from postgate.gateway.client import Client, NewFile
from postgate.gateway.erasure import Conversation, Sender, Tenant, erase
from postgate.projections.timeline import timeline
from postgate.projections.views import NotFound
from postgate.store import erasing
from tests.commands import Commands
from tests.data import exchange, rebuilds_identically, remember, stored
from tests.simulators.model import Tool, Wait
from tests.simulators.telegram import BASIC_GROUP, SUPERGROUP, Person
from tests.simulators.telegram.faults import Flood
from tests.simulators.transcription import KEY, TranscriptionServer
from tests.stage import until

ADA, BOB = 101, 102
IN_GROUPS = {"groups": "all", "busy": "queue"}


async def test_a_sender_is_gone_from_every_table_and_from_the_history(stage, log, monkeypatch):
    monkeypatch.setattr(erasing, "SPAN", 3)
    await stage.start(channel=IN_GROUPS | {"progress_details": True})
    old = await exchange(stage, ADA, "secret question", Tool("search"), "secret answer")
    said = await exchange(
        stage, BASIC_GROUP, "secret in a group", "secret reply", sender=Person(ADA, "Ada")
    )
    await exchange(
        stage, BASIC_GROUP, "Bob quotes", "For Bob", sender=Person(BOB, "Bob"), reply_to=said
    )
    await exchange(stage, BOB, "Bob alone", "Only for Bob")
    await remember(stage, BASIC_GROUP, {"said": "secret"})
    await stage.settled()
    before = stage.turns()
    seen = []

    erased = await erase(log, None, Sender("tg", str(ADA)), "dpo", lambda *at: seen.append(at))

    assert erased.chats == 2
    assert seen[-1][0] == seen[-1][1]
    assert "secret" not in stored(stage)
    assert all(words in stored(stage) for words in ("Bob quotes", "For Bob", "Only for Bob"))
    assert stage.turns() == before
    authors = stage.sql("SELECT data ->> 'by' FROM postgate.events WHERE type LIKE '%Eras%'")
    assert authors == [("dpo",)] * 3
    for turn in before:
        assert (await timeline(log.database, None, turn.id)).verdict.delivered
    await rebuilds_identically(stage, log)

    stage.telegram.redeliver(old)
    await exchange(stage, ADA, "Hello again", "Hello")
    await exchange(stage, BASIC_GROUP, "And here", "Hello", sender=Person(BOB, "Bob"))
    assert stage.model.count == 6
    assert "secret" not in str([call.body for call in list(stage.model.calls)[-2:]])


async def test_one_thread_is_erased_and_the_others_keep_their_history(stage, log):
    await stage.start(channel=IN_GROUPS)
    one, other = (stage.telegram.create_topic(SUPERGROUP) for _ in range(2))
    await exchange(stage, SUPERGROUP, "secret", "secret too", thread=one)
    await exchange(stage, SUPERGROUP, "kept", "kept too", thread=other)

    await erase(log, None, Conversation("tg", str(SUPERGROUP), str(one)), "dpo")

    assert "secret" not in stored(stage)
    await exchange(stage, SUPERGROUP, "more", "Yes", thread=other)
    assert "kept too" in str(stage.model.calls[-1].body)


async def test_files_and_transcripts_go(stage, log):
    async with TranscriptionServer("a secret, spoken") as server:
        await stage.start(
            transcription={"base_url": server.base_url, "model": "ears", "api_key": KEY}
        )
        stage.telegram.send_file(ADA, "voice.ogg", "audio/ogg", b"OggS secret", voice=True)
        await stage.delivered()
    await stage.gateways[0].client.send(f"tg:{ADA}", files=[NewFile("secret.txt", b"secret")])
    await stage.in_state("delivered", "message")
    assert stage.sql("SELECT 1 FROM postgate.files WHERE transcript IS NOT NULL")

    assert (await erase(log, None, Tenant("default"), "dpo")).files == 2

    assert not stage.sql("TABLE postgate.files") + stage.sql("TABLE postgate.file_chunks")
    assert "secret" not in stored(stage)


async def test_a_running_turn_stops_and_only_the_senders_waiting_messages_go(stage, log):
    await stage.start(channel=IN_GROUPS)
    stage.model.next("secret words. " * 10, Wait(anyio.Event()), "never")
    stage.telegram.say(BASIC_GROUP, "secret one", sender=Person(ADA, "Ada"))
    await stage.sees(BASIC_GROUP, "secret words")
    stage.telegram.say(BASIC_GROUP, "secret two", sender=Person(ADA, "Ada"))
    stage.telegram.say(BASIC_GROUP, "Bob waits", sender=Person(BOB, "Bob"))
    await until(lambda: "Bob waits" in stored(stage))
    stage.model.next("For Bob")

    assert (await erase(log, None, Sender("tg", str(ADA)), "dpo")).stopped_turns == 1

    await stage.delivered()
    await stage.settled()
    assert stage.telegram.texts(BASIC_GROUP)[1:] == [phrases.ERASED, "For Bob"]
    assert [turn.outcome for turn in stage.turns()] == ["stopped", "answered"]
    assert "secret" not in stored(stage) + str(stage.model.calls[-1].body)
    await rebuilds_identically(stage, log)


async def test_what_was_not_delivered_never_is_and_no_gateway_remembers_it(stage, log):
    gateway = await stage.start()
    stage.telegram.fail(Flood(212), chat=ADA)
    stage.model.next("unspeakable")
    stage.telegram.say(ADA, "Hello")
    post = await stage.in_state("waiting")
    for number in range(150):  # more than a gateway holds in memory
        await gateway.client.send(f"tg:{ADA}", f"unspeakable {number}")
    await until(lambda: len(stage.posts("message")) == 150)

    def remembered():
        gc.collect()
        return any(isinstance(x, Post) and "unspeakable" in x.text for x in gc.get_objects())

    assert remembered()
    erased = await erase(log, None, Conversation("tg", str(ADA)), "dpo")

    assert erased.cancelled_posts == 151
    await until(lambda: not remembered())
    assert (await verbs.operate(gateway.log, None, "retry", [post.id], "ada")).changed == []
    stage.telegram.flood(ADA, 0)
    stage.pass_time(212)
    await gateway.client.send(f"tg:{ADA}", "Afterwards")
    await stage.shows(ADA, "Afterwards")


@pytest.mark.parametrize("target", [Sender("tg", str(ADA)), Conversation("tg", str(ADA))])
async def test_a_request_that_no_gateway_took_is_cancelled_and_its_key_says_so(stage, log, target):
    await stage.start()
    await exchange(stage, ADA, "Hello", "Hi")
    await stage.stop()
    async with Client.using(log.database) as client:
        asked = {"key": "k", "files": [NewFile("secret.txt", b"secret")]}
        id = await client.send(f"tg:{ADA}", "secret", **asked)

        assert (await erase(log, None, target, "dpo")).cancelled_posts == 1

        assert await client.send(f"tg:{ADA}", "secret", **asked) == id
        assert (await client.verdict(id)).state == "cancelled"
    assert "secret" not in stored(stage)


@pytest.mark.parametrize(
    "target", [Sender("tg", "101"), Conversation("tg", "101"), Tenant("default")]
)
async def test_a_tenant_cannot_erase_what_is_anothers(stage, log, target):
    await stage.start()
    await exchange(stage, ADA, "kept", "Hi")
    with pytest.raises(NotFound):
        await erase(log, "other", target, "mallory")
    assert "kept" in stored(stage)


async def test_a_post_that_is_retried_in_the_middle_of_its_erasure_is_not_sent_empty(
    stage, log, monkeypatch
):
    await stage.start(worker=False)
    stage.telegram.say(ADA, "Hello")
    await until(lambda: any(turn.outcome for turn in stage.turns()))
    delete = erasing.Covered.delete

    async def after_a_retry(*arguments):
        assert await stage.operate("retry", stage.posts()[0].id)
        return await delete(*arguments)

    monkeypatch.setattr(erasing.Covered, "delete", after_a_retry)
    await erase(log, None, Tenant("default"), "dpo")
    await stage.start()

    await stage.in_state("cancelled")
    assert stage.telegram.texts(ADA) == []


async def test_a_message_that_grows_in_the_middle_of_its_erasure_is_shown_whole(
    stage, log, monkeypatch
):
    client = (await stage.start()).client
    stage.telegram.chat(ADA)
    id = await client.send(f"tg:{ADA}", "Do not")
    await stage.in_state("delivered", "message")
    delete = erasing.Covered.delete

    async def after_a_revision(*arguments):
        stage.telegram.fail(Flood(212), "editMessageText")
        await client.revise(id, "Do not pay")
        await stage.in_state("waiting", "message")
        return await delete(*arguments)

    monkeypatch.setattr(erasing.Covered, "delete", after_a_revision)
    await erase(log, None, Tenant("default"), "dpo")
    stage.telegram.flood(ADA, 0)
    stage.pass_time(212)

    await stage.shows(ADA, "Do not pay")
    await stage.settled()
    await rebuilds_identically(stage, log)


async def test_the_command_asks_first_and_says_what_went(stage, tmp_path):
    await stage.start()
    await exchange(stage, ADA, "secret", "Hi")
    postgate = Commands(tmp_path)
    postgate.configure(stage.settings())

    refused = await postgate("erase", "sender", "tg:101")
    assert (refused.code, "--yes" in refused.err, "secret" in stored(stage)) == (2, True, True)
    unknown = await postgate("erase", "sender", "tg:999", "--yes")
    assert (unknown.code, unknown.err) == (2, "Nothing is stored for sender tg:999.\n")
    done = await postgate("erase", "sender", "tg:101", "--yes")
    assert done.out == "Erased sender tg:101: 2 texts and 0 files in 1 chat.\n"
