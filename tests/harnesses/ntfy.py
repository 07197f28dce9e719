"""The real ntfy server."""

import json
import secrets

import anyio
import httpx

from postgate.adapters.platforms.ntfy import Ntfy
from postgate.domain.platform import Destination
from postgate.testing.conformance import Attachment, HttpHarness, Peer, Reply, Shown
from tests.simulators.ntfy import ADA_TOKEN, BOT_TOKEN, ntfy_server


class NtfyHarness(HttpHarness):
    adapter = Ntfy
    tested_against = (Peer("real server", "ntfy 2.21"),)
    lacks = frozenset({"group", "thread", "mentions", "voice"})
    # The server's 429 states no wait. It allows one more request every 5 s.
    throttle_s = 5
    _prefix = "chat"

    @property
    def sender(self):
        return f"{self._prefix}-1"

    async def serve(self):
        self._prefix = f"chat-{secrets.token_hex(6)}"
        url = await anyio.to_thread.run_sync(ntfy_server)
        headers = {"authorization": f"Bearer {ADA_TOKEN}"}
        client = httpx.AsyncClient(base_url=url, headers=headers, trust_env=False, verify=False)
        self.ada = await self.stack.enter_async_context(client)
        return url

    def settings(self):
        topics = [f"{self._prefix}-{number}" for number in range(10)]
        account = {"platform": "ntfy", "api_base": self.url, "token": BOT_TOKEN}
        return account | {"topics": topics, "allow": topics, "heartbeat_s": 1}

    def wrong_credentials(self):
        return {"token": f"tk_{'x' * 29}"}

    def topic(self, chat):
        return f"{self._prefix}-{chat.number}"

    async def publish(self, chat, body, **params):
        reply = await self.ada.post(f"/{self.topic(chat)}", content=body, params=params)
        return reply.raise_for_status().json()

    async def say(self, chat, text, *, mention=True):
        await self.publish(chat, text)
        return Destination(self.topic(chat))

    async def send_file(self, chat, file):
        await self.publish(chat, file.data, filename=file.name)

    async def ever_shown(self, chat):
        """A repeated sequence id counts as another message: the phone may sound again."""
        cached = await self.ada.get(f"/{self.topic(chat)}/json", params={"poll": 1})
        events = [json.loads(line) for line in cached.content.splitlines()]
        deleted = {each["sequence_id"] for each in events if each["event"] == "message_delete"}
        return [
            Shown([each["message"]], each["sequence_id"] in deleted, file=await self._file(each))
            for each in events
            if each["event"] == "message" and each.get("sequence_id", "").startswith("postgate-")
        ]

    async def _file(self, event):
        if file := event.get("attachment"):
            return Attachment(file["name"], file["type"], (await self.ada.get(file["url"])).content)
        return None

    def is_write(self, request):
        return "/postgate-" in request.path

    def refusal(self):
        return Reply.json(403, {"code": 40301, "http": 403, "error": "forbidden"})

    def throttling(self, wait_s):
        return Reply.json(429, {"code": 42901, "http": 429, "error": "limit reached"})
