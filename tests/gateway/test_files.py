"""Files and voice notes, from Telegram to the agent and back."""

import asyncio
import logging
import math
from collections import defaultdict

import anyio
import pytest

from postgate import Attachment
from postgate.domain import phrases
from postgate.store.files import CHUNK_BYTES
from tests.simulators.telegram.faults import Drop, Hang, ServerError
from tests.simulators.transcription import KEY, TranscriptionServer
from tests.sites import python_agent
from tests.stage import until

ADA = 101
PDF = ("report.pdf", "application/pdf", bytes(range(256)) * (CHUNK_BYTES // 100))
VOICE = ("voice.ogg", "audio/ogg", b"OggS and so on")
UNREAD = "I could not read the file report.pdf: it could not be fetched or opened."


async def mirror(turn):
    for file in turn.attachments:
        await turn.attach(file)
    return f"{turn.text}: {len(turn.attachments)}"


def share(turn):
    turn.attach(turn.text.removeprefix("send "))
    return f"See {turn.text}"


async def write_report(turn):
    await turn.attach(Attachment(*PDF))
    return "There."


def agent(function, **more):
    return python_agent(function, **more)["main"]


def sent_files(stage):
    return [message.file for message in stage.telegram.visible(ADA) if message.file]


def hold_downloads(gateway):
    """Returns an event for each download that has begun, which lets it go on."""
    platform, gates = gateway.channels["tg"].platform, defaultdict(anyio.Event)
    download = platform.download

    async def held(file):
        await gates[file.ref].wait()
        async for chunk in download(file):
            yield chunk

    platform.download = held
    return gates


async def test_a_document_of_several_chunks_reaches_the_agent_and_comes_back_whole(stage):
    await stage.start(agent=agent(mirror))
    stage.telegram.send_file(ADA, *PDF, caption="read this")
    await stage.shows(ADA, "", "read this: 1")
    assert sent_files(stage) == [PDF]


async def test_an_album_is_one_turn_however_slowly_it_downloads(stage):
    gates = hold_downloads(await stage.start())
    for number in range(3):
        caption = {} if number else {"caption": "which is cheapest?"}
        stage.telegram.send_file(ADA, "a.jpg", "image/jpeg", b"jpeg", media_group_id="1", **caption)
        await anyio.sleep(0.02)
    await until(lambda: len(gates) == 3)
    for gate in gates.values():
        assert not stage.model.calls
        gate.set()
        await anyio.sleep(0.1)
    await stage.shows(ADA, "which is cheapest?")
    (call,) = stage.model.calls
    assert str(call.body["messages"]).count("data:image/jpeg;base64,anBlZw==") == 3


async def test_a_message_that_is_stopped_while_its_file_downloads_never_runs(stage):
    gates = hold_downloads(await stage.start())
    stage.telegram.send_file(ADA, *PDF, caption="read this")
    await until(lambda: gates)
    stage.telegram.say(ADA, "/stop")
    await stage.shows(ADA, "Stopped.")
    gates["file0"].set()
    stage.telegram.say(ADA, "hello")
    await stage.delivered()
    assert len(stage.model.calls) == 1
    assert stage.model.calls[0].text.endswith("hello")


async def test_a_file_that_never_downloads_is_named_once_and_blocks_nothing(stage):
    await stage.start()
    stage.telegram.fail(ServerError(500), "getFile", times=math.inf)
    stage.telegram.send_file(ADA, *PDF)
    await until(lambda: stage.telegram.calls_to("getFile"))
    stage.telegram.say(ADA, "hello")
    await stage.delivered()
    told, answer = stage.telegram.texts(ADA)
    assert told == UNREAD
    assert answer.endswith("hello")
    assert len(stage.telegram.calls_to("getFile")) == 3


@pytest.mark.parametrize("stated_size", [2**20 + 1, 5])
async def test_a_file_over_the_limit_is_refused_and_none_of_it_kept(stage, stated_size):
    await stage.start(channel={"max_file_mb": 1})
    held = stage.telegram.hold("document", "big.bin", "text/plain", bytes(2**20 + 1))
    held["document"]["file_size"] = stated_size
    stage.telegram.say(ADA, **held)
    await stage.shows(ADA, "I could not read the file big.bin: it is larger than 1 MB.")
    assert not stage.sql("SELECT 1 FROM postgate.file_chunks")


async def test_a_download_is_not_followed_to_another_server(stage):
    asked = []
    async with await asyncio.start_server(
        lambda *peer: asked.append(peer), "127.0.0.1", 0
    ) as other:
        await stage.start()
        stage.telegram.files_moved_to = f"http://127.0.0.1:{other.sockets[0].getsockname()[1]}/"
        stage.telegram.send_file(ADA, *PDF)
        await stage.shows(ADA, UNREAD)
    assert not asked


async def test_the_bot_token_is_nowhere_after_a_failed_download_and_a_lost_send(stage, caplog):
    caplog.set_level(logging.DEBUG)
    await stage.start(channel={"send_timeout_s": 0.3})
    stage.telegram.files_moved_to = "/nowhere"
    stage.telegram.fail(Hang())
    stage.telegram.send_file(ADA, *PDF, caption="read this")
    await stage.delivered()
    assert UNREAD in stage.telegram.texts(ADA)
    assert "a file was not read" in caplog.text
    stored = [stage.sql(f"SELECT * FROM postgate.{table}") for table in ("events", "contents")]
    seen = (caplog.text, stored, stage.telegram.texts(ADA), stage.model.calls)
    assert stage.telegram.token.partition(":")[2] not in repr(seen)


async def test_without_a_transcriber_the_person_is_asked_to_write(stage):
    await stage.start()
    stage.telegram.send_file(ADA, *VOICE, voice=True)
    await stage.shows(ADA, phrases.NO_TRANSCRIBER)
    assert not stage.model.calls


async def test_a_voice_note_is_heard_once_and_remembered_as_its_words(stage):
    async with TranscriptionServer("buy milk") as ears:
        ears.failures = [503]
        await stage.start(transcription=ears.settings())
        stage.telegram.send_file(ADA, *VOICE, voice=True)
        await stage.shows(ADA, "buy milk")
        stage.telegram.say(ADA, "and?")
        await stage.delivered(2)
    assert ears.heard == [VOICE[2]]
    assert stage.model.calls[1].body["messages"][0] == {"role": "user", "content": "buy milk"}


@pytest.mark.parametrize(
    ("words", "key", "why"),
    [("hi", "a-wrong-key", "it could not be transcribed"), (" ", KEY, "I heard no words in it")],
)
async def test_a_voice_note_that_gives_no_words_is_explained(stage, words, key, why):
    async with TranscriptionServer(words) as ears:
        await stage.start(transcription=ears.settings(api_key=key))
        stage.telegram.send_file(ADA, *VOICE, voice=True)
        await stage.shows(ADA, f"I could not read the file voice.ogg: {why}.")


async def test_an_agent_can_share_only_what_is_inside_its_folder(stage, tmp_path):
    folder, private = tmp_path / "shared", tmp_path / "private.txt"
    folder.mkdir()
    private.write_text("private")
    (folder / "link.txt").symlink_to(private)
    (folder / "open.txt").write_text("open")
    await stage.start(agent=agent(share, files_folder=str(folder)))
    for number, path in enumerate((private, "../private.txt", "link.txt", "open.txt"), 1):
        stage.telegram.say(ADA, f"send {path}")
        await stage.delivered(number)
    await stage.settled()
    assert sent_files(stage) == [("open.txt", "text/plain", b"open")]
    assert sum("could not attach" in text for text in stage.telegram.texts(ADA)) == 3


@pytest.mark.parametrize("write", ["applied", "lost"])
async def test_a_file_whose_reply_is_lost_is_in_the_chat_once(stage, write):
    await stage.start(agent=agent(write_report))
    lost = stage.telegram.fail(Drop(write=write), "sendDocument")
    stage.telegram.say(ADA, "a report, please")
    await stage.shows(ADA, "", "There.")
    await stage.settled()
    assert lost.hits == 1
    assert [data for _, _, data in sent_files(stage)] == [PDF[2]]
    assert [post.state for post in stage.posts("file")] == ["delivered"]
