"""Pigeon's server, and the harness that lets the conformance kit use it."""

import anyio
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from postgate_pigeon import Pigeon

from postgate.domain.platform import Destination
from postgate.testing.conformance import Conformance, HttpHarness, Peer, Reply, Shown

TOKEN = "pigeon-test-token"


class Server:
    def __init__(self):
        self.notes = []
        self.keys = {}
        self.news = anyio.Event()

    def add(self, chat, author, text):
        note = {"id": str(len(self.notes)), "chat": chat, "author": author, "text": text}
        self.notes.append(note | {"earlier": []})
        self.news.set()
        self.news = anyio.Event()
        return note

    async def handle(self, request):
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            return web.json_response({"error": "unknown token"}, status=401)
        if request.path == "/me":
            return web.json_response({"id": "bot"})
        if request.method == "GET":
            return web.json_response(await self.poll(**request.query))
        sent = await request.json()
        if len(sent["text"].encode()) > 2000:
            return web.json_response({"error": "over 2000 bytes"}, status=400)
        if request.method == "PUT":
            note = self.notes[int(request.path.removeprefix("/notes/"))]
            note |= {"text": sent["text"], "earlier": [*note["earlier"], note["text"]]}
            return web.json_response(note)
        if sent["key"] not in self.keys:
            self.keys[sent["key"]] = self.add(sent["chat"], "bot", sent["text"])
        return web.json_response(self.keys[sent["key"]])

    async def poll(self, after, wait):
        if after == str(len(self.notes)):
            with anyio.move_on_after(float(wait)):
                await self.news.wait()
        return {
            "notes": self.notes[int(after) :] if after else [],
            "position": str(len(self.notes)),
        }


class PigeonHarness(HttpHarness):
    adapter = Pigeon
    tested_against = (Peer("simulator"),)
    lacks = frozenset({"group", "thread", "mentions"})
    sender = "ada"

    async def serve(self):
        self.server = Server()
        running = await self.stack.enter_async_context(RawTestServer(self.server.handle))
        return str(running.make_url(""))

    def settings(self):
        account = {"platform": "pigeon", "api_base": self.url, "token": TOKEN}
        return account | {"allow": [self.sender], "poll_timeout_s": 0.5}

    def wrong_credentials(self):
        return {"token": "wrong"}

    async def say(self, chat, text, *, mention=True):
        return Destination(self.server.add(str(chat.number), self.sender, text)["chat"])

    async def ever_shown(self, chat):
        return [
            Shown([*note["earlier"], note["text"]])
            for note in self.server.notes
            if (note["chat"], note["author"]) == (str(chat.number), "bot")
        ]

    def is_write(self, request):
        return request.method != "GET"

    def refusal(self):
        return Reply.json(403, {"error": "blocked"})


class TestPigeon(Conformance):
    harnesses = (PigeonHarness,)
