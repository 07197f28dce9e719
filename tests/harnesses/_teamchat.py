"""What the harnesses of platforms built on tests/simulators/teamchat.py have in common."""

from postgate.domain.platform import Destination
from postgate.testing.conformance import Attachment, HttpHarness, Shown


class TeamChatHarness(HttpHarness):
    simulator: type
    mention: str

    async def serve(self):
        self.sim = await self.stack.enter_async_context(self.simulator())
        self._places = {}
        return self.sim.url

    def settings(self):
        return {"api_base": self.url, "allow": [self.sender]}

    async def place(self, chat):
        """The room and the thread."""
        if chat not in self._places:
            room = self.sim.room(direct=chat.kind == "direct")
            self._places[chat] = room, await self.open_thread(room, chat)
        return self._places[chat]

    async def open_thread(self, room, chat):
        return (await self.sim.say(room, "a topic")).id if chat.kind == "thread" else ""

    async def say(self, chat, text, *, mention=True):
        room, thread = await self.place(chat)
        named = mention and chat.kind != "direct"
        await self.sim.say(room, f"{self.mention} {text}" if named else text, thread=thread)
        return Destination(room, thread)

    async def notes(self, chat, author):
        place = await self.place(chat)
        notes = self.sim.notes.values()
        return [note for note in notes if (note.room, note.thread, note.author) == (*place, author)]

    async def redeliver(self, chat):
        await self.sim.announce((await self.notes(chat, self.sim.ada))[-1])

    async def send_file(self, chat, file):
        await self.sim.share((await self.place(chat))[0], self.sim.keep_file(*file[:3]))

    async def press(self, chat, button):
        await self.sim.react((await self.notes(chat, self.sim.bot))[-1], button.emoji)

    async def ever_shown(self, chat):
        return [
            Shown(
                [self.sim.visible(text) for text in note.versions],
                note.deleted,
                file=Attachment(*self.sim.files[note.file]) if note.file else None,
            )
            for note in await self.notes(chat, self.sim.bot)
        ]

    async def pinged(self, chat):
        texts = [text for note in await self.notes(chat, self.sim.bot) for text in note.versions]
        return [name for text in texts for name in self.sim.mentioned(text)]
