"""signal-cli's simulator, behind a relay that lets its stream of events through."""

import json

from postgate.adapters.platforms.signal import Signal
from postgate.domain.platform import Destination
from postgate.testing.conformance import Attachment, Peer, Shown
from tests.simulators.signal import ACCOUNT, ADA, SignalSimulator, undelivered
from tests.simulators.tcp import TcpHarness


def http_reply(status, body):
    head = f"HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {len(body)}\r\n\r\n"
    return (head + body).encode()


class SignalHarness(TcpHarness):
    adapter = Signal
    tested_against = (Peer("simulator"), Peer("SDK", "pysignalclijsonrpc"))
    # The real daemon loses what comes before it has noticed that its listener is gone.
    lacks = frozenset({"thread", "catch_up", "short_heartbeat"})
    sender = ADA
    port = 1

    async def start(self):
        self.sim = await self.stack.enter_async_context(SignalSimulator())
        self.port = await self.relay(int(self.sim.url.rpartition(":")[2]))

    def settings(self):
        daemon = {"api_base": f"http://127.0.0.1:{self.port}", "account": ACCOUNT}
        return {"platform": "signal", "allow": [ADA, "*"], **daemon}

    def wrong_credentials(self):
        return {"account": "+15550109999"}

    def place(self, chat):
        return f"{ADA[:-4]}{chat.number:04}" if chat.kind == "direct" else f"G{chat.number}+/=="

    async def say(self, chat, text, *, mention=True):
        place = self.place(chat)
        if chat.kind == "direct":
            self.sim.say(place, text)
            return Destination(place)
        mentions = [{"number": ACCOUNT, "uuid": None, "start": 0, "length": 1}] * mention
        self.sim.say(ADA, "\ufffc " * mention + text, place, mentions=mentions)
        return Destination(f"group:{place}")

    async def send_file(self, chat, file):
        self.sim.share(self.place(chat), *file)

    async def press(self, chat, button):
        place = self.place(chat)
        person, group = (place, None) if chat.kind == "direct" else (ADA, place)
        self.sim.react(person, button.emoji, self.sim.posted[place][-1].id, group)

    async def ever_shown(self, chat):
        posted = self.sim.posted[self.place(chat)]
        return [Shown([each.text], file=each.file and Attachment(*each.file)) for each in posted]

    def mentions(self):
        return ["@Ada", f"@{ADA}", "\ufffc"]

    async def pinged(self, chat):
        posted = self.sim.posted[self.place(chat)]
        return [mention for each in posted for mention in each.request.get("mention", [])]

    def is_write(self, data):
        return b'"method":"send"' in data

    def fault_for(self, data):
        if (fault := super().fault_for(data)) != "throttle":
            return fault
        self.sim.errors.append(undelivered("RATE_LIMIT_FAILURE", wait_s=int(self.throttle_s)))
        return None

    def refusal(self, data):
        reply = {"jsonrpc": "2.0", "error": undelivered("UNREGISTERED_FAILURE").error, "id": 1}
        return http_reply(200, json.dumps(reply)), b""

    def breakdown(self):
        return http_reply(502, "<html>Bad Gateway</html>")
