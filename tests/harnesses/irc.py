import re
import secrets

from postgate.adapters.platforms.irc import IRC
from postgate.domain.platform import Destination
from postgate.testing.conformance import Chat, Peer, Shown
from tests.simulators.irc import PASSWORD, Person, inspircd
from tests.simulators.tcp import TcpHarness

ROOMS = range(1, 9)


class IRCHarness(TcpHarness):
    adapter = IRC
    tested_against = (Peer("real server", "InspIRCd"),)
    lacks = frozenset({"thread", "throttling", "catch_up", "documents", "images", "voice"})
    sender = "ada1"
    tag = ""  # keeps this harness's names apart on the shared server
    port = 1

    async def start(self):
        self.tag = secrets.token_hex(3)
        self.port = await self.relay(inspircd().plain)
        self._people = {}
        self.person(Chat(1)), self.person(Chat(2))

    @property
    def nick(self):
        return f"bot{self.tag}"

    def room(self, number):
        return f"#room{number}-{self.tag}"

    def connect(self, name, account=None):
        person = Person(f"{name}-{self.tag}", account)
        self.stack.push_async_callback(person.aclose)
        return person

    def person(self, chat):
        number = chat.number if chat.kind == "direct" else 1
        if number not in self._people:
            self._people[number] = self.connect(f"Ada{number}", f"ada{number}")
        return self._people[number]

    def settings(self):
        return {
            "platform": "irc",
            "server": {"host": "127.0.0.1", "port": self.port, "security": "none"},
            "nick": self.nick,
            "password": PASSWORD,
            "join": [self.room(number) for number in ROOMS],
            "allow": [self.sender, "*"],
            "heartbeat_s": 0.5,
            "timeout_s": 4,
        }

    def wrong_credentials(self):
        return {"password": "not-the-password"}

    async def say(self, chat, text, *, mention=True):
        await self.person(chat).wait_for(self.nick)
        if chat.kind == "direct":
            await self.person(chat).send(f"PRIVMSG {self.nick} :{text}")
            return Destination(f"ada{chat.number}")
        room, text = self.room(chat.number), f"{self.nick}: {text}" if mention else text
        await self.person(chat).send(f"JOIN {room}", f"PRIVMSG {room} :{text}")
        return Destination(room)

    async def ever_shown(self, chat):
        person = self.person(chat)
        await person.send()
        target = person.nick if chat.kind == "direct" else self.room(chat.number)
        texts = [line.params[1] for line in person.heard if line.params[0] == target]
        return [Shown([re.sub("[\x02\x11\x1d\x1e]", "", text)]) for text in texts]

    def mentions(self):
        nick = self.person(Chat(1)).nick
        return [nick, f"{nick.lower()}:", f"@{nick}"]

    async def pinged(self, chat):
        nick = self.person(chat).nick.lower()
        return [nick for text in await self.texts(chat) if nick in text.lower()]

    def is_write(self, data):
        return data.startswith(b"PRIVMSG ")

    def refusal(self, data):
        target, rest = data.split()[1], data.partition(b"\n")[2]
        return b":irc.test 531 bot %s :You cannot send messages to this user\r\n" % target, rest

    def breakdown(self):
        return f"ERROR :Closing link: {PASSWORD}\r\n".encode()
