"""A platform as tests see it: what people do there, what they see, and how it fails."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

from pydantic import SecretStr

from postgate.domain.content import Button
from postgate.domain.platform import Destination, Platform, Webhook

# throttle: no effect, and a wait of `Harness.throttle_s`.  refuse: no effect, for good.
# lose_request, lose_reply: the connection breaks before or after the write takes effect.
# fail_after: the write takes effect, and the reply is a server's error.
Fault = Literal["throttle", "refuse", "lose_request", "lose_reply", "fail_after"]

# What the kit expects of a platform unless its harness says that it lacks it.
Feature = Literal[
    "direct",
    "group",
    "thread",
    "unaddressed",  # the bot is told of group messages that do not mention it
    "mentions",  # text can notify people
    "throttling",
    "redelivery",  # a message that was not acknowledged comes again
    "catch_up",  # what is said while nobody listens arrives later
    "short_heartbeat",  # `settings` can make a silent connection show within a few seconds
    "documents",
    "images",
    "voice",
    "file_receipts",  # declared receipts come for files too
]


class Peer(NamedTuple):
    """Something that the adapter, or the simulator that stands in for its platform, has met."""

    kind: Literal["real server", "emulator", "vendor SDK", "SDK", "OpenAPI", "simulator"]
    name: str = ""


class Chat(NamedTuple):
    """One of any number of chats, which exists from its first use. Threads are in a group."""

    number: int
    kind: Literal["direct", "group", "thread"] = "direct"


class Attachment(NamedTuple):
    name: str
    media_type: str
    data: bytes
    voice: bool = False


@dataclass(frozen=True)
class Shown:
    """A message of the bot, as a person's client shows it."""

    versions: Sequence[str]  # each text that it has had, after the platform has read its markup
    deleted: bool = False
    buttons: Sequence[str] = ()  # labels
    file: Attachment | None = None

    @property
    def text(self) -> str:
        return self.versions[-1]


class Harness(ABC):
    """An async context manager. A webhook platform sends its requests to `hook_url`.

    That is the kit's own server in front of the adapter, or /hooks/CHANNEL of a real gateway.
    """

    adapter: ClassVar[type[Platform]]
    tested_against: ClassVar[Sequence[Peer]]
    lacks: ClassVar[frozenset[Feature]] = frozenset()
    # These settings receive by webhook. `forgeries` spoils the headers that prove a request.
    webhook: ClassVar[bool] = False
    proof_headers: ClassVar[Sequence[str]] = ()
    signs_body: ClassVar[bool] = True

    throttle_s: float = 37
    sender: str  # the id of the person who says everything

    def __init__(self, hook_url: str = "http://127.0.0.1/hooks/test", seed: int = 0) -> None:
        """Does no I/O."""
        self.hook_url = hook_url
        self.seed = seed
        self.stack = AsyncExitStack()  # closed with the harness

    async def __aenter__(self) -> Self:
        async with self.stack:
            await self.start()
            self.stack = self.stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stack.aclose()

    @abstractmethod
    async def start(self) -> None:
        """Start the simulator or server, on `self.stack`."""

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The channel's settings, with `platform`, and `sender` in `allow`.

        It is also called before `start`, to read the abilities. Addresses and credentials then
        need only be well-formed.
        """

    @abstractmethod
    def wrong_credentials(self) -> dict[str, Any]:
        """Settings to override, so that they are well-formed but get turned away."""

    def secrets(self) -> list[str]:
        """What no log, error or event may hold. Extend it with tokens that the platform issues."""
        values = dict(self.adapter.Settings(**self.settings())).values()
        return [value.get_secret_value() for value in values if isinstance(value, SecretStr)]

    # What people do and see

    @abstractmethod
    async def say(self, chat: Chat, text: str, *, mention: bool = True) -> Destination:
        """Returns the chat and thread as the adapter will name them, without waiting for it.

        `mention` puts a mention of the bot before the text, unless the chat is direct.
        """

    @abstractmethod
    async def ever_shown(self, chat: Chat) -> Sequence[Shown]:
        """The bot's messages, oldest first, deleted ones included."""

    async def shown(self, chat: Chat) -> list[Shown]:
        return [message for message in await self.ever_shown(chat) if not message.deleted]

    async def texts(self, chat: Chat) -> list[str]:
        return [message.text for message in await self.shown(chat)]

    async def redeliver(self, chat: Chat) -> None:
        """Deliver the last thing said once more. Leave it out if the platform never would."""
        raise NotImplementedError

    def dropped(self) -> Collection[str]:
        """Texts that no connection acknowledged in its time, and that will not come again."""
        return ()

    def mentions(self) -> Sequence[str]:
        """Each way in which a text could notify `sender` or everybody."""
        raise NotImplementedError

    async def pinged(self, chat: Chat) -> Sequence[str]:
        """Whom the bot's creates and edits have mentioned."""
        raise NotImplementedError

    async def press(self, chat: Chat, button: Button) -> None:
        """Press this button, or add its reaction, on the bot's latest message."""
        raise NotImplementedError

    async def send_file(self, chat: Chat, file: Attachment) -> None:
        raise NotImplementedError

    def forgeries(self, genuine: Webhook) -> Iterator[Webhook]:
        """Variants of a request that must be refused. Extend it with stale or misaddressed ones."""
        for name in map(str.lower, self.proof_headers):
            others = {each: value for each, value in genuine.headers.items() if each != name}
            proof = genuine.headers[name]
            at = len(proof) * 3 // 4
            altered = proof[:at] + ("2" if proof[at] == "1" else "1") + proof[at + 1 :]
            yield genuine._replace(headers=others)
            for wrong in ("", "é", altered):
                yield genuine._replace(headers={**others, name: wrong})
        if self.signs_body and b"genuine" in genuine.body:
            yield genuine._replace(body=genuine.body.replace(b"genuine", b"altered"))

    # How it fails

    @abstractmethod
    def fail_next(self, fault: Fault) -> None:
        """The next call that would show, change or remove a message meets this fault."""

    @abstractmethod
    def fail_randomly(self, chances: Mapping[Fault, float]) -> None:
        """Each such call meets each fault with its chance, drawn from `seed`, until `heal`."""

    @abstractmethod
    def heal(self) -> None: ...

    @abstractmethod
    async def go_down(self) -> None:
        """Break the adapter's connections and refuse new ones. People can still talk."""

    @abstractmethod
    async def come_back(self) -> None: ...

    def go_silent(self) -> None:
        """The connections that are open now stay open, and carry nothing more."""
        raise NotImplementedError
