"""What the simulators of self-hosted team chats share: rooms, their history, and open sockets."""

import itertools
import time
from contextlib import suppress
from dataclasses import dataclass, field

from tests.simulators.hooked import HookedSimulator


@dataclass
class Note:
    id: str
    room: str
    author: str
    versions: list
    thread: str = ""
    file: str = ""  # a key of `files`
    fields: dict = field(default_factory=dict)  # the platform's own
    at: int = field(default_factory=lambda: int(time.time() * 1000))
    changed_at: int = 0
    deleted: bool = False

    @property
    def text(self):
        return self.versions[-1]

    def touch(self):
        self.changed_at = int(time.time() * 1000)


class TeamChat(HookedSimulator):
    """Subclasses give `bot`, `ada`, `visible`, `mentioned`, `announce`, `react` and `share`."""

    def __init__(self):
        super().__init__()
        self.rooms = {}  # id: whether it is direct
        self.notes = {}
        self.sockets = set()
        self._numbers = itertools.count(1)

    def new_id(self):
        return str(next(self._numbers))

    def room(self, *, direct):
        self.rooms[id := self.new_id()] = direct
        return id

    def history(self, room):
        return [note for note in self.notes.values() if note.room == room and not note.deleted]

    def living(self, id):
        note = self.notes.get(id)
        return None if note is None or note.deleted else note

    def keep_file(self, name, media_type, data):
        self.files[id := self.new_id()] = (name, media_type, data)
        return id

    async def keep_upload(self, part):
        return self.keep_file(part.filename, part.content_type, part.file.read())

    async def say(self, room, text, *, author=None, thread="", file="", id="", **fields):
        note = Note(id or self.new_id(), room, author or self.ada, [text], thread, file, fields)
        self.notes[note.id] = note
        await self.announce(note)
        return note

    async def broadcast(self, frame):
        for socket in list(self.sockets):
            with suppress(ConnectionError):
                await socket.send_json(frame)
