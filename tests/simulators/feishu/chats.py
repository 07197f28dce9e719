"""Messages, and the rules for what a card may hold."""

import json
import re
import secrets
import time
from dataclasses import dataclass, field

from tests.simulators.commonmark import read

APP_ID, APP_SECRET = "cli_a1b2c3", "feishu-app-secret-0123456789"
BOT, ADA = "ou_bot", "ou_ada"
NAMES = {BOT: "Gate", ADA: "Ada"}
UPGRADE_NOTICE = {"title": None, "elements": [[{"tag": "img", "image_key": "img_upgrade"}]]}


class ApiError(Exception):
    def __init__(self, code, words, status=400, headers=None):
        self.code, self.words, self.status, self.headers = code, words, status, headers


def is_direct(chat):
    return not chat.startswith("oc_group")


@dataclass
class Message:
    chat: str
    sender: str
    kind: str
    contents: list[dict]
    mentions: list[str] = field(default_factory=list)
    parent: str = ""
    root: str = ""
    thread: str = ""
    deleted: bool = False
    at: float = field(default_factory=time.time)
    id: str = field(default_factory=lambda: f"om_{secrets.token_hex(16)}")

    def reply_to(self, parent, in_thread):
        if in_thread and not parent.thread:
            parent.thread = f"omt_{secrets.token_hex(8)}"
        self.root, self.thread = parent.root or parent.id, parent.thread
        self.parent = self.root if self.thread else parent.id

    @property
    def versions(self):
        return [read(_markdown(content)) for content in self.contents]

    @property
    def text(self):
        return self.versions[-1].text

    @property
    def buttons(self):
        found = (each for each in _elements(self.contents[-1]) if each["tag"] == "button")
        return {each["text"]["content"]: each["behaviors"][0]["value"] for each in found}

    def _common(self, id_of):
        fields = {"root_id": self.root, "parent_id": self.parent, "thread_id": self.thread}
        fields["mentions"] = [
            {"key": f"@_user_{number}", "id": id_of(user), "name": NAMES[user]}
            for number, user in enumerate(self.mentions, 1)
        ]
        present = {name: value for name, value in fields.items() if value}
        created = str(int(self.at * 1000))
        return present | {"message_id": self.id, "chat_id": self.chat, "create_time": created}

    def as_item(self, cards_as_sent=False):
        content = self.contents[-1]
        if self.kind == "interactive" and not cards_as_sent:
            content = UPGRADE_NOTICE
        sender = {"id": self.sender, "id_type": "open_id", "sender_type": "user"}
        if self.sender == BOT:
            sender = {"id": APP_ID, "id_type": "app_id", "sender_type": "app"}
        body = "This message was recalled" if self.deleted else json.dumps(content)
        return self._common(lambda user: user) | {
            "msg_type": self.kind,
            "deleted": self.deleted,
            "sender": sender,
            "body": {"content": body},
        }

    def as_event(self):
        message = self._common(lambda user: {"open_id": user}) | {
            "chat_type": "p2p" if is_direct(self.chat) else "group",
            "message_type": self.kind,
            "content": json.dumps(self.contents[-1]),
        }
        sender = {"sender_id": {"open_id": self.sender, "user_id": None}, "sender_type": "user"}
        return {"sender": sender, "message": message}


def checked_content(kind, body, request_bytes):
    if request_bytes > (150_000 if kind == "text" else 30_000):
        raise ApiError(230025, "The length of the message content reaches its limit.")
    try:
        content = json.loads(body["content"])
    except (KeyError, TypeError, ValueError):
        raise ApiError(230001, "content is not a string in json format") from None
    if kind == "interactive":
        _check_card(content)
    return content


def _check_card(card):
    ids = [each["element_id"] for each in _elements(card) if "element_id" in each]
    if card.get("schema") != "2.0" or card.get("config", {}).get("update_multi") is False:
        problem = "ErrCode: 200621; ErrMsg: parse card json err"
    elif not all(re.fullmatch(r"[A-Za-z]\w{0,19}", id, re.ASCII) for id in ids):
        problem = "ErrCode: 300301; ErrMsg: invalid element_id"
    elif read(_markdown(card)).kinds.count("table_open") > 3:
        problem = "ErrCode: 11310; ErrMsg: card table number over limit"
    else:
        return
    raise ApiError(230099, f"Failed to create card content, ext={problem}")


def _elements(card):
    return card.get("body", {}).get("elements", [])


def _markdown(content):
    texts = [each["content"] for each in _elements(content) if each["tag"] == "markdown"]
    return "\n\n".join(texts) or content.get("text", "")
