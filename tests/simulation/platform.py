"""A chat platform in memory, with whichever evidence for a lost send its class offers."""

from dataclasses import dataclass, field

from postgate.domain.content import PLACEHOLDER, Content, TextLimit
from postgate.domain.inbound import Receipt
from postgate.domain.means import Means
from postgate.domain.outcomes import Accepted, Looked, Refused
from postgate.domain.platform import Abilities, Pace

LIMIT = 120
KEY_WINDOW_S = 60.0
QUIET_S = 5.0


@dataclass(frozen=True)
class Evidence:
    """How a lost create can be settled, and what else the platform can do."""

    key: bool = False
    find: str | None = None  # "key": history carries the key. "text": only the words tell.
    receipts: bool = False
    edit: bool = True
    delete: bool = True
    edit_budget: int | None = None

    def means(self, settings):
        abilities = Abilities(
            text=TextLimit(LIMIT, lambda content: len(content.text)),
            chat_paces=(Pace(1.0),),
            key_window_s=KEY_WINDOW_S if self.key else 0.0,
            receipts=self.receipts,
            edit_budget=self.edit_budget,
            quiet_s=QUIET_S,
            choices="buttons",
        )
        return Means(
            abilities=abilities,
            settings=settings,
            edit=self.edit,
            delete=self.delete,
            find=bool(self.find),
            typing=True,
        )


CLASSES = {
    "key and history": Evidence(key=True, find="key"),
    "key": Evidence(key=True, edit=False, delete=False),
    "history": Evidence(find="key", edit_budget=8),
    "probe": Evidence(find="text"),
    "history without edits": Evidence(find="text", edit=False),
    "receipts": Evidence(receipts=True, edit=False, delete=False),
    "edits only": Evidence(),
    "none": Evidence(edit=False, delete=False),
}


@dataclass(eq=False)
class Shown:
    id: int
    thread: str
    content: Content
    created_at: float
    key: str = ""
    post: str | None = None  # None for a script that shares the account
    deleted: bool = False
    edits: int = 0
    late: bool = False  # it landed after the time that a lost call is given


@dataclass
class Platform:
    evidence: Evidence
    messages: list[Shown] = field(default_factory=list)
    last_id: int = 0
    flood_until: float = 0.0

    def next_id(self):
        self.last_id += 1
        return self.last_id

    def visible(self):
        return [message for message in self.messages if not message.deleted]

    def add(self, thread, content, now, **more):
        self.messages.append(Shown(self.next_id(), thread, content, now, **more))
        return self.messages[-1]

    def apply(self, call, now, sighted, late=False):
        """Carry a call out. Returns its result, and the receipt that it gives rise to, if any."""
        attempt = call.attempt
        if attempt.action in ("create", "placeholder"):
            return self._create(call, now, late)
        if attempt.action == "look":
            return self._look(call, sighted), None
        message = next((m for m in self.visible() if str(m.id) == attempt.message_id), None)
        if message is None:
            return Refused("no such message", "gone"), None
        assert message.post is not None, "touched a message that another program sent"
        if attempt.action == "delete":
            message.deleted = self.evidence.delete
            return Accepted() if message.deleted else Refused("no deleting", "frozen"), None
        assert self.evidence.edit
        assert len(call.content.text) <= LIMIT
        if message.edits >= (self.evidence.edit_budget or float("inf")):
            return Refused("edited too often", "frozen"), None
        message.content, message.post = call.content, attempt.post
        message.edits += 1
        return Accepted(), None

    def _create(self, call, now, late):
        key = call.attempt.key
        assert len(call.content.text) <= LIMIT
        for message in self.messages if self.evidence.key else ():
            if message.key == key and now < message.created_at + KEY_WINDOW_S:
                return Accepted(str(message.id)), None
        message = self.add(
            call.to.thread, call.content, now, key=key, post=call.attempt.post, late=late
        )
        receipt = Receipt(chat=call.to.chat, message_id=str(message.id), status="sent", key=key)
        return Accepted(str(message.id)), receipt if self.evidence.receipts else None

    def _look(self, call, sighted):
        unsighted = [
            message
            for message in self.visible()
            if str(message.id) not in sighted and message.created_at >= call.lost.began_at
        ]
        sought = call.content.text
        copies = [
            message
            for message in unsighted
            if message.thread == call.to.thread
            and (
                message.key == call.attempt.key
                if self.evidence.find == "key"
                else message.content.text == sought
            )
        ]
        litter = [message for message in unsighted if message.content == PLACEHOLDER]
        return Looked("done", *(tuple(str(m.id) for m in each) for each in (copies, litter)))
