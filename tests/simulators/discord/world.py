"""What Discord holds: one server, its channels, direct chats and their messages."""

import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

TOKEN = "OTAw.simulated.c2VjcmV0LXRva2VuLW9mLXRoZS1ib3Q"
GUILD, BOT_ROLE, APPLICATION = "700000000000000000", "700000000000000001", "800000000000000000"
EPOCH_MS = 1_420_070_400_000
PERMISSIONS = {
    "view": 1 << 10,
    "send": 1 << 11,
    "attach": 1 << 15,
    "history": 1 << 16,
    "send_in_threads": 1 << 38,
}
TEXT, DM, THREAD = 0, 1, 11


def user(user_id, name, **more):
    plain = {"discriminator": "0", "avatar": None, "public_flags": 0, "flags": 0}
    names = {"username": name.lower(), "global_name": name, "primary_guild": None}
    return {"id": user_id, **names, **plain, **more}


BOT = user("900000000000000000", "Postbot", bot=True)
ADA = user("100000000000000001", "Ada")
BO = user("100000000000000002", "Bo")


def timestamp(ago_s=0):
    return datetime.fromtimestamp(time.time() - ago_s, UTC).isoformat()


def member(person):
    unset = dict.fromkeys(["avatar", "banner", "nick", "premium_since"])
    return {
        "user": person,
        "roles": [BOT_ROLE] if person is BOT else [],
        "joined_at": timestamp(86_400),
        "communication_disabled_until": None,
        "flags": 0,
        **unset,
        **dict.fromkeys(["deaf", "mute", "pending"], False),
    }


class ApiError(Exception):
    def __init__(self, status, code, message, **more):
        self.status = status
        self.body = {"message": message, "code": code, **more}


@dataclass
class Channel:
    id: str
    type: int
    parent: "Channel | None" = None
    person: dict | None = None
    denied: int = 0  # to the bot's role
    archived: bool = False
    locked: bool = False
    last_message_id: str | None = None
    messages: dict = field(default_factory=dict)
    versions: dict = field(default_factory=dict)  # each state of each of the bot's messages
    pings: list = field(default_factory=list)  # whom the bot has notified
    unfurled: list = field(default_factory=list)

    def payload(self):
        common = {"id": self.id, "type": self.type, "last_message_id": self.last_message_id}
        common["flags"] = 0
        if self.type == DM:
            return {**common, "recipients": [self.person]}
        common |= {"guild_id": GUILD, "name": f"channel-{self.id}"}
        if self.type == THREAD:
            state = {"archived": self.archived, "locked": self.locked}
            times = {"auto_archive_duration": 1440, "archive_timestamp": timestamp()}
            counts = dict.fromkeys(["message_count", "member_count", "total_message_sent"], 0)
            origin = {"parent_id": self.parent.id, "owner_id": ADA["id"]}
            return {**common, **origin, **counts, "thread_metadata": state | times}
        overwrite = {"id": BOT_ROLE, "type": 0, "allow": "0", "deny": str(self.denied)}
        # An ordinary channel's parent is its category.
        return {**common, "position": 0, "parent_id": "7", "permission_overwrites": [overwrite]}


class World:
    def __init__(self):
        self.channels = {}
        self.people = {person["id"]: person for person in (BOT, ADA, BO)}
        self.permissions = sum(PERMISSIONS.values())
        self.content_intent = True
        self.interactions_url = None
        self.joined_at = timestamp(86_400)
        self.files = {}  # attachment id: bytes
        self._last_id = 0

    def new_id(self):
        self._last_id = max(self._last_id + 1, (int(time.time() * 1000) - EPOCH_MS) << 22)
        return str(self._last_id)

    def allows(self, channel, permission):
        denied = (channel.parent or channel).denied
        return channel.type == DM or bool(self.permissions & ~denied & PERMISSIONS[permission])

    def roles(self):
        colors = {"primary_color": 0, "secondary_color": None, "tertiary_color": None}
        plain = {"color": 0, "colors": colors, "position": 0, "flags": 0, "hoist": False}
        plain |= {"mentionable": False, "icon": None, "unicode_emoji": None}
        own = {"permissions": str(self.permissions), "managed": True, "tags": {"bot_id": BOT["id"]}}
        return [
            {"id": GUILD, "name": "@everyone", "permissions": "0", "managed": False, **plain},
            {"id": BOT_ROLE, "name": "Postbot", **own, **plain},
        ]

    def guild(self):
        channels = self.channels.values()
        return {
            "id": GUILD,
            "name": "Workshop",
            "unavailable": False,
            "joined_at": self.joined_at,
            "member_count": len(self.people),
            "roles": self.roles(),
            "members": [member(BOT)],
            "channels": [each.payload() for each in channels if each.type == TEXT],
            "threads": [c.payload() for c in channels if c.type == THREAD and not c.archived],
        }

    def message(self, channel_id, author, content, **fields):
        named = dict.fromkeys(re.findall(r"<@!?(\d+)>", content))
        return {
            "id": self.new_id(),
            "type": 0,
            "channel_id": channel_id,
            "author": author,
            "content": content,
            "timestamp": timestamp(),
            "edited_timestamp": None,
            "flags": 0,
            "mentions": [self.people[each] for each in named if each in self.people],
            "mention_roles": re.findall(r"<@&(\d+)>", content),
            **{name: [] for name in ("attachments", "embeds", "components")},
            **dict.fromkeys(["tts", "pinned", "mention_everyone"], False),
            **fields,
        }

    def add_message(self, channel, author, content, **fields):
        message = self.message(channel.id, author, content, **fields)
        channel.messages[message["id"]] = message
        channel.last_message_id, channel.archived = message["id"], False
        return message

    def reply_fields(self, channel, message_id):
        reference = {"type": 0, "channel_id": channel.id, "message_id": message_id}
        earlier = dict(channel.messages[message_id])
        earlier.pop("referenced_message", None)
        return {"type": 19, "message_reference": reference, "referenced_message": earlier}

    def attach(self, base_url, channel, name, media_type, data, title=None):
        file_id = self.new_id()
        self.files[file_id] = data
        name = re.sub(r"[^A-Za-z0-9._-]", "", name.replace(" ", "_")) or "unknown"
        url = f"{base_url}/attachments/{channel.id}/{file_id}/{name}?hm=signed"
        described = {"filename": name, "size": len(data), "content_type": media_type}
        described |= {"title": title} if title else {}
        return {"id": file_id, "url": url, "proxy_url": url, **described}

    def as_bot_sees(self, message, content_intent):
        involved = [message["author"], *message["mentions"]]
        direct = self.channels[message["channel_id"]].type == DM
        if content_intent or direct or any(person == BOT for person in involved):
            return message
        return {**message, "content": "", "attachments": [], "embeds": [], "components": []}
