import re
import secrets
from urllib.parse import unquote
from xml.sax.saxutils import escape

import aiohttp

from postgate.adapters.platforms.xmpp import XMPP
from postgate.domain.platform import Destination
from postgate.testing.conformance import Attachment, Peer, Shown
from tests.simulators.tcp import TcpHarness
from tests.simulators.xmpp import PASSWORD, Person, prosody, register

ROOMS = (1, 2)
BODY = "{jabber:client}body"


class XMPPHarness(TcpHarness):
    adapter = XMPP
    tested_against = (Peer("real server", "Prosody"),)
    lacks = frozenset({"thread", "throttling", "voice"})
    tag = ""  # keeps this harness's names apart on the shared server
    port = files_port = 1

    async def start(self):
        self.tag = secrets.token_hex(4)
        self.port = await self.relay(prosody().plain)
        self.files_port = await self.relay(prosody().http)
        self._people = {}
        register(f"bot{self.tag}")
        ada = await self.person(1)
        for number in ROOMS:
            muc = "<x xmlns='http://jabber.org/protocol/muc'/>"
            await ada.send(f"<presence to='{self.room(number)}/Ada'>{muc}</presence>")

    @property
    def jid(self):
        return f"bot{self.tag}@localhost"

    @property
    def sender(self):
        return f"ada1x{self.tag}@localhost"

    def room(self, number):
        return f"room{number}x{self.tag}@rooms.localhost"

    async def person(self, number):
        if number not in self._people:
            person = Person(f"ada{number}x{self.tag}")
            self._people[number] = await self.stack.enter_async_context(person)
        return self._people[number]

    def settings(self):
        return {
            "platform": "xmpp",
            "jid": self.jid,
            "password": PASSWORD,
            "server": {"host": "127.0.0.1", "port": self.port, "security": "none"},
            "nick": "bot",
            "join": [self.room(number) for number in ROOMS],
            "files_base": f"http://127.0.0.1:{self.files_port}",
            "allow": [self.sender, "*"],
            "heartbeat_s": 0.5,
            "timeout_s": 2,
        }

    def wrong_credentials(self):
        return {"password": "not-the-password"}

    async def say(self, chat, text, *, mention=True, extra=""):
        direct = chat.kind == "direct"
        person = await self.person(chat.number if direct else 1)
        to, kind = (self.jid, "chat") if direct else (self.room(chat.number), "groupchat")
        body = escape(text if direct or not mention else f"bot: {text}")
        await person.send(f"<message to='{to}' type='{kind}'><body>{body}</body>{extra}</message>")
        return Destination(person.jid if direct else to)

    async def send_file(self, chat, file):
        wish = (
            f"<request xmlns='urn:xmpp:http:upload:0' filename='{file.name}' "
            f"size='{len(file.data)}' content-type='{file.media_type}'/>"
        )
        slot = await (await self.person(1)).ask(wish, to="upload.localhost")
        headers = {each.get("name"): each.text for each in slot.iterfind(".//{*}header")}
        headers["content-type"] = file.media_type
        url = slot.find(".//{*}put").get("url")
        async with aiohttp.request("PUT", url, data=file.data, headers=headers) as response:
            response.raise_for_status()
        await self.say(chat, url, extra=f"<x xmlns='jabber:x:oob'><url>{url}</url></x>")

    async def received(self, chat):
        """The bot's stanzas that have a body."""
        direct = chat.kind == "direct"
        person = await self.person(chat.number if direct else 1)
        await person.send()
        bot = f"{self.jid}/" if direct else f"{self.room(chat.number)}/bot"
        return [m for m in person.messages if m.get("from").startswith(bot) and m.findtext(BODY)]

    async def ever_shown(self, chat):
        shown = {}
        for message in await self.received(chat):
            corrects = message.find("{urn:xmpp:message-correct:0}replace")
            if corrects is not None and corrects.get("id") in shown:
                shown[corrects.get("id")].versions.append(_as_styled(message))
            else:
                shown[message.get("id")] = Shown([_as_styled(message)], file=await _file(message))
        return list(shown.values())

    def mentions(self):
        return ["Ada", "ada:", "@Ada"]

    async def pinged(self, chat):
        bodies = [message.findtext(BODY) for message in await self.received(chat)]
        return ["Ada" for body in bodies if "ada" in body.lower()]

    def readdressed(self, data):
        return data.replace(b":%d/" % prosody().http, b":%d/" % self.files_port)

    def is_write(self, data):
        return b"<message" in data and b"<body>" in data

    def refusal(self, data):
        message = re.search(rb"<message.*?</message>", data, re.DOTALL)[0]
        error = b"<service-unavailable xmlns='urn:ietf:params:xml:ns:xmpp-stanzas'/>"
        name = re.search(rb'\bid="(.*?)"', message)[1]
        reply = b"<message type='error' id='%s'><error type='cancel'>%s</error></message>"
        return reply % (name, error), data.replace(message, b"")

    def breakdown(self):
        error = b"<internal-server-error xmlns='urn:ietf:params:xml:ns:xmpp-streams'/>"
        return b"<stream:error>%s</stream:error>" % error


class XMPPWithCorrectionsHarness(XMPPHarness):
    def settings(self):
        return super().settings() | {"corrections": True}


def _as_styled(message):
    body = message.findtext(BODY)
    if message.find("{urn:xmpp:styling:0}unstyled") is not None:
        return body
    return re.sub(r"(?<!\S)([*_~`])(\S(?:.*?\S)?)\1", r"\2", body)


async def _file(message):
    if not (url := message.findtext("{jabber:x:oob}x/{jabber:x:oob}url")):
        return None
    url = re.sub(r":\d+/", f":{prosody().http}/", url, count=1)
    async with aiohttp.request("GET", url, raise_for_status=True) as response:
        name = unquote(url.rpartition("/")[2])
        return Attachment(name, response.content_type, await response.read())
