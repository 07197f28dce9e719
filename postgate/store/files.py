"""Files, in chunks in Postgres, so that every replica can read them and none holds one whole."""

from collections.abc import AsyncIterable, AsyncIterator
from itertools import count

from sqlalchemy import Executable, select, update
from sqlalchemy.dialects.postgresql import insert

from postgate.domain.content import File
from postgate.domain.errors import PostgateError
from postgate.domain.text import storable
from postgate.store.database import Database
from postgate.store.tables import file_chunks, files

CHUNK_BYTES = 512 * 1024


class TooLarge(PostgateError):
    def __init__(self, max_bytes: int) -> None:
        super().__init__(f"it is larger than {max_bytes / 2**20:.3g} MB")


class Files:
    """An id always stands for the same bytes, so storing a file again is harmless."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def find(self, id: str, chat_id: str) -> tuple[File, str | None] | None:
        """A whole file of this chat, and its transcript."""
        found = select(files).filter_by(id=id, chat_id=chat_id).where(files.c.size.is_not(None))
        rows = await self._database.insist(lambda: self._database.rows(found))
        return next(((File(id, r.name, r.media_type, r.size), r.transcript) for r in rows), None)

    async def save(
        self, file: File, chat_id: str, seq: int, data: AsyncIterable[bytes], max_bytes: int
    ) -> File:
        name, media_type = storable(file.name), storable(file.media_type)
        row = insert(files).values(
            id=file.id, chat_id=chat_id, seq=seq, name=name, media_type=media_type
        )
        await self._write(row.on_conflict_do_nothing())
        size, numbers, buffer = 0, count(), bytearray()
        try:
            async for piece in data:
                size += len(piece)
                if size > max_bytes:
                    raise TooLarge(max_bytes)
                buffer += piece
                while len(buffer) >= CHUNK_BYTES:
                    await self._save_chunk(file.id, next(numbers), bytes(buffer[:CHUNK_BYTES]))
                    del buffer[:CHUNK_BYTES]
        except Exception:
            await self._write(files.delete().where(files.c.id == file.id, files.c.size.is_(None)))
            raise
        await self._save_chunk(file.id, next(numbers), bytes(buffer))
        await self._write(update(files).filter_by(id=file.id).values(size=size))
        return File(file.id, name, media_type, size)

    async def assign(self, id: str, chat_id: str, seq: int) -> None:
        """Tie a file that was uploaded ahead of its message to that message."""
        await self._write(update(files).filter_by(id=id, chat_id=chat_id).values(seq=seq))

    async def save_transcript(self, id: str, text: str) -> None:
        await self._write(update(files).filter_by(id=id).values(transcript=storable(text)))

    async def chunks(self, file: File) -> AsyncIterator[bytes]:
        for number in range(-(-file.size // CHUNK_BYTES)):
            chunk = select(file_chunks.c.data).filter_by(file_id=file.id, number=number)
            if not (rows := await self._database.rows(chunk)):
                raise PostgateError("the file has been erased")
            yield rows[0].data

    async def _save_chunk(self, id: str, number: int, data: bytes) -> None:
        chunk = insert(file_chunks).values(file_id=id, number=number, data=data)
        await self._write(chunk.on_conflict_do_nothing())

    async def _write(self, statement: Executable) -> None:
        await self._database.insist(lambda: self._database.rows(statement))
