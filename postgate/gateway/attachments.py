"""Files on their way to and from an agent."""

import hashlib
import io
import logging
import mimetypes
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import anyio

from postgate.domain import phrases
from postgate.domain.agent import Attachment, Said
from postgate.domain.chat import ChatRef
from postgate.domain.content import File
from postgate.domain.errors import PostgateError, Unreachable
from postgate.domain.ids import digest
from postgate.domain.inbound import FileRef
from postgate.domain.markdown import escape
from postgate.domain.platform import CanDownload, CanSendFiles
from postgate.domain.turn import Turn
from postgate.outbox.breaker import explain
from postgate.outbox.channel import Channel
from postgate.store.files import CHUNK_BYTES, Files, TooLarge
from postgate.store.history import Asked

log = logging.getLogger(__name__)
T = TypeVar("T")

Transcribe = Callable[[Attachment], Awaitable[str]]

TRIES = 3
TRY_TIMEOUT_S = 120.0
MAX_FILES = 20  # in one turn: the agent gets them all in memory


class Unusable(PostgateError):
    """Its message is fit for the chat."""


class Attachments:
    def __init__(self, files: Files, transcribe: Transcribe | None) -> None:
        self._files = files
        self._transcribe = transcribe

    async def gather(
        self, channel: Channel, ref: ChatRef, asked: list[Asked]
    ) -> tuple[list[Said], list[str]]:
        """The messages with their files fetched, and what to say of those that could not be."""
        wanted = [(m.seq, index, file) for m in asked for index, file in enumerate(m.files)]
        if not wanted:
            return [message.said for message in asked], []
        got: dict[tuple[int, int], Attachment | str] = {}
        complaints = [phrases.TOO_MANY_FILES.format(most=MAX_FILES)] if wanted[MAX_FILES:] else []

        async def get(seq: int, index: int, file: FileRef) -> None:
            try:
                got[seq, index] = await self._get(channel, ref, seq, index, file)
            except Unusable as error:
                complaints.append(str(error))

        async with anyio.create_task_group() as tasks:
            for each in wanted[:MAX_FILES]:
                tasks.start_soon(get, *each)
        messages = []
        for message in asked:
            own = [got[key] for key in sorted(got) if key[0] == message.seq]
            text = "\n".join(
                filter(None, (message.said.text, *(x for x in own if isinstance(x, str))))
            )
            files = tuple(each for each in own if isinstance(each, Attachment))
            if text or files:
                messages.append(replace(message.said, text=text, attachments=files))
        return messages, sorted(set(complaints))

    async def keep(
        self,
        channel: Channel,
        ref: ChatRef,
        turn: Turn,
        file: Attachment | Path,
        folder: Path | None,
    ) -> File:
        """Store a file that an agent attaches, or raise Unusable."""
        limit = min(channel.means.abilities.max_file_bytes, channel.settings.max_file_mb * 2**20)
        try:
            if not isinstance(channel.platform, CanSendFiles):
                raise Unusable("this chat takes no files")
            with await anyio.to_thread.run_sync(_open, file, folder, limit) as source:
                content = await anyio.to_thread.run_sync(hashlib.file_digest, source, "sha256")
                name = Path(file.name).name or "file"
                kind = (
                    file.media_type
                    if isinstance(file, Attachment)
                    else mimetypes.guess_type(name)[0]
                )
                id = f"f_{digest(turn.id, name, content.digest(), length=24)}"
                described = File(id, name, kind or "application/octet-stream", 0)
                return await self._files.save(
                    described, ref.id, turn.position, _read(source), limit
                )
        except (Unusable, TooLarge) as error:
            text = phrases.FILE_UNSENT.format(name=escape(Path(file.name).name), why=error)
            raise Unusable(text) from None

    async def _get(
        self, channel: Channel, ref: ChatRef, seq: int, index: int, wanted: FileRef
    ) -> Attachment | str:
        """The file, or for a voice note its words."""
        if wanted.voice and not self._transcribe:
            raise Unusable(phrases.NO_TRANSCRIBER)
        why = "it could not be fetched or opened"
        try:
            file, transcript = await self._stored(channel, ref, seq, index, wanted)
            if transcript is None:
                data = b"".join([chunk async for chunk in self._files.chunks(file)])
                attachment = Attachment(file.name, file.media_type, data)
                if not (wanted.voice and (transcribe := self._transcribe)):
                    return attachment
                why = "it could not be transcribed"
                transcript = await _patiently(lambda: transcribe(attachment))
                await self._files.save_transcript(file.id, transcript)
            if transcript:
                return transcript
            why = "I heard no words in it"
        except Exception as error:
            log.warning("Channel %s: a file was not read: %s", channel.name, explain(error))
            why = str(error) if isinstance(error, TooLarge) else why
        raise Unusable(phrases.FILE_UNREAD.format(name=escape(wanted.name), why=why))

    async def _stored(
        self, channel: Channel, ref: ChatRef, seq: int, index: int, wanted: FileRef
    ) -> tuple[File, str | None]:
        """A platform with no downloads can only refer to a file that was uploaded to its chat."""
        if not isinstance(platform := channel.platform, CanDownload):
            await self._files.assign(wanted.ref, ref.id, seq)
            if uploaded := await self._files.find(wanted.ref, ref.id):
                return uploaded
            raise PostgateError("it is not among the chat's files")
        id = f"f_{digest(ref.id, seq, index, length=24)}"
        limit = channel.settings.max_file_mb * 2**20
        return await self._files.find(id, ref.id) or (
            await _patiently(lambda: self._download(platform, ref, seq, id, wanted, limit)),
            None,
        )

    async def _download(
        self, platform: CanDownload, ref: ChatRef, seq: int, id: str, wanted: FileRef, limit: int
    ) -> File:
        if (wanted.size or 0) > limit:
            raise TooLarge(limit)
        async with aclosing(platform.download(wanted)) as data:
            file = File(id, wanted.name, wanted.media_type, 0)
            return await self._files.save(file, ref.id, seq, data, limit)


async def _patiently(action: Callable[[], Awaitable[T]]) -> T:
    for tried in range(1, TRIES):
        try:
            with anyio.fail_after(TRY_TIMEOUT_S):
                return await action()
        except Unreachable as error:
            await anyio.sleep(min(max(error.wait_s, 0.5 * tried), 30))
    with anyio.fail_after(TRY_TIMEOUT_S):
        return await action()


def _open(
    file: Attachment | Path, folder: Path | None, limit: int
) -> io.BufferedReader | io.BytesIO:
    if isinstance(file, Attachment):
        return io.BytesIO(file.data)
    try:
        # Links and ".." are resolved first. The answer is the same whether or not the file exists.
        path = folder and (folder / file).resolve()
        if not (folder and path and path.is_relative_to(folder.resolve()) and path.is_file()):
            raise Unusable("it is not among the files that I may share")
        if path.stat().st_size > limit:
            raise TooLarge(limit)
        return path.open("rb")
    except (OSError, ValueError):
        raise Unusable("it cannot be read") from None


async def _read(source: io.BufferedReader | io.BytesIO) -> AsyncIterator[bytes]:
    source.seek(0)
    while chunk := await anyio.to_thread.run_sync(source.read, CHUNK_BYTES):
        yield chunk
