"""Files cross whole in both directions, with the same guarantees as text."""

import base64
import random

import pytest

from postgate.domain.errors import Unreachable
from postgate.domain.inbound import FileRef, Message, Receipt
from postgate.domain.outcomes import Accepted, NotSent
from postgate.testing.conformance.checks.evidence import look, lose
from postgate.testing.conformance.checks.needs import check
from postgate.testing.conformance.harness import Attachment
from postgate.testing.conformance.stage import Stage, new_key

_ONE_PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
DOCUMENT = Attachment(
    "café menu.pdf", "application/pdf", b"%PDF-1.4\r\n--" + random.Random(0).randbytes(200_000)
)
IMAGE = Attachment("dot.png", "image/png", base64.b64decode(_ONE_PIXEL))
VOICE = Attachment("voice.ogg", "audio/ogg", b"OggS" + bytes(range(256)), voice=True)


async def _receive(stage: Stage, sent: Attachment) -> FileRef:
    await stage.harness.send_file(stage.chat(), sent)
    message = await stage.gets(Message, lambda message: message.files, "the file")
    assert not message.unreadable
    [file] = message.files
    assert (file.voice, file.size or len(sent.data)) == (sent.voice, len(sent.data))
    assert await _download(stage, file) == sent.data
    return file


async def _download(stage: Stage, file: FileRef) -> bytes:
    adapter = await stage.replica()
    return b"".join([chunk async for chunk in adapter.download(file)])


async def _shows_files(stage: Stage, *files: Attachment) -> list[Attachment]:
    async def all_shown() -> list[Attachment]:
        shown = [each.file for each in await stage.harness.shown(stage.chat()) if each.file]
        return shown if len(shown) >= len(files) else []

    shown: list[Attachment] = await stage.until(all_shown, "the files to show")
    same = [file.data for file in shown] == [file.data for file in files]
    assert same, [(file.name, len(file.data)) for file in shown]
    return shown


@check("download", "documents")
async def a_document_is_received_with_its_name(stage: Stage) -> None:
    file = await _receive(stage, DOCUMENT)
    assert (file.name, file.media_type) == (DOCUMENT.name, DOCUMENT.media_type)


@check("download", "images")
async def an_image_is_received_and_an_outage_does_not_lose_it(stage: Stage) -> None:
    file = await _receive(stage, IMAGE)
    assert file.media_type.startswith("image/")
    await stage.harness.go_down()
    with pytest.raises(Unreachable) as outage:
        await anext(stage.adapter.download(file))
    stage.note(outage.value)


@check("download", "voice")
async def a_voice_note_is_received_as_one(stage: Stage) -> None:
    assert (await _receive(stage, VOICE)).media_type.startswith("audio/")


def _sendable(stage: Stage) -> Attachment:
    return IMAGE if "documents" in stage.harness.lacks else DOCUMENT


@check("send_files", "documents")
async def a_document_is_sent_with_its_name(stage: Stage) -> None:
    assert stage.adapter.abilities.max_file_bytes >= len(DOCUMENT.data)
    await stage.post(await stage.open(stage.chat()), DOCUMENT)
    assert (await _shows_files(stage, DOCUMENT))[0].name == DOCUMENT.name


@check("send_files", "images")
async def an_image_is_sent_and_an_outage_is_not_sent(stage: Stage) -> None:
    to = await stage.open(stage.chat())
    await stage.post(to, IMAGE)
    await stage.harness.go_down()
    assert isinstance(await stage.create(to, IMAGE, new_key()), NotSent)
    await _shows_files(stage, IMAGE)


@check("send_files", "key")
async def repeating_a_file_that_landed_shows_it_once(stage: Stage) -> None:
    to, file = await stage.open(stage.chat()), _sendable(stage)
    search = await lose(stage, to, file, "lose_reply")
    assert isinstance(await stage.create(to, file, search.key), Accepted)
    await _shows_files(stage, file)


@check("send_files", "find")
async def a_search_for_a_file_is_right_or_says_that_it_is_blind(stage: Stage) -> None:
    to, file = await stage.open(stage.chat()), _sendable(stage)
    twin = await stage.post(to, file)
    assert (await look(stage, await lose(stage, to, file, "lose_request"))).copies == ()
    looked = await look(stage, await lose(stage, to, file, "lose_reply"))
    assert looked.extent == "blind" or len(looked.copies) == 1
    assert twin not in looked.copies
    await _shows_files(stage, file, file)


@check("send_files", "receipts", "file_receipts")
async def a_receipt_brings_back_the_key_of_a_file(stage: Stage) -> None:
    search = await lose(stage, await stage.open(stage.chat()), _sendable(stage), "lose_reply")
    await stage.gets(Receipt, lambda receipt: receipt.key == search.key, "the receipt")
