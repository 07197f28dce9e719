"""The message routes, with their limits and errors."""

import re
import time

from tests.simulators.discord.world import BOT, THREAD, ApiError, timestamp

NONCE_WINDOW_S = 180
MAX_FILE_BYTES = 10 * 1024 * 1024
SUPPRESS_EMBEDS = 1 << 2


def require_form(valid):
    if not valid:
        raise ApiError(400, 50035, "Invalid Form Body")


def check_message(body, has_files=False):
    content = body.get("content") or ""
    rows = body.get("components") or []
    buttons = [button for row in rows for button in row["components"]]
    ids = [button["custom_id"] for button in buttons]
    require_form(len(content.encode("utf-16-le")) // 2 <= 2000)
    require_form(len(str(body.get("nonce", ""))) <= 25)
    require_form(len(rows) <= 5 and all(1 <= len(row["components"]) <= 5 for row in rows))
    require_form(all(1 <= len(button["label"]) <= 80 for button in buttons))
    require_form(len(set(ids)) == len(ids) and all(1 <= len(each) <= 100 for each in ids))
    if not (content.strip() or rows or has_files):
        raise ApiError(400, 50006, "Cannot send an empty message")


class Messages:
    def __init__(self, world, gateway):
        self.world, self.gateway = world, gateway
        self.nonces = {}

    def channel(self, call):
        channel = self.world.channels.get(call.ids[0])
        if channel is None:
            raise ApiError(404, 10003, "Unknown Channel")
        if not self.world.allows(channel, "view"):
            raise ApiError(403, 50001, "Missing Access")
        return channel

    def _message(self, channel, message_id):
        if message_id not in channel.messages:
            raise ApiError(404, 10008, "Unknown Message")
        return channel.messages[message_id]

    def _require(self, channel, permission):
        if not self.world.allows(channel, permission):
            raise ApiError(403, 50013, "Missing Permissions")

    def create(self, call):
        channel, body = self.channel(call), call.body
        self._require(channel, "send_in_threads" if channel.type == THREAD else "send")
        if channel.locked:
            raise ApiError(403, 160005, "Thread is locked")
        check_message(body, bool(call.files))
        nonce = {"nonce": body["nonce"]} if "nonce" in body else {}
        at, home, first = self.nonces.get(body.get("nonce"), (0, None, None))
        if body.get("enforce_nonce") and time.time() < at + NONCE_WINDOW_S:
            return self._message(home, first) | nonce
        message = self.world.add_message(
            channel,
            BOT,
            (body.get("content") or "").strip(),
            flags=body.get("flags") or 0,
            components=_numbered(body),
            **self._reply(channel, body.get("message_reference")),
            attachments=[self._attach(call, channel, *file) for file in call.files],
        )
        if nonce:
            self.nonces[body["nonce"]] = (time.time(), channel, message["id"])
        self._show(channel, message, body)
        self.gateway.dispatch_message("MESSAGE_CREATE", message | nonce)
        return message | nonce

    def _reply(self, channel, reference):
        if not reference:
            return {}
        if not self.world.allows(channel, "history"):
            raise ApiError(400, 160002, "Cannot reply without permission to read message history")
        if str(reference["message_id"]) in channel.messages:
            return self.world.reply_fields(channel, str(reference["message_id"]))
        require_form(reference.get("fail_if_not_exists") is False)
        return {}

    def _attach(self, call, channel, name, media_type, data):
        self._require(channel, "attach")
        if len(data) > MAX_FILE_BYTES:
            raise ApiError(413, 40005, "Request entity too large")
        title = next((each.get("title") for each in call.body.get("attachments", [])), None)
        return self.world.attach(call.origin, channel, name, media_type, data, title)

    def _show(self, channel, message, body):
        """Without `allowed_mentions`, every mention counts, on an edit too."""
        channel.versions.setdefault(message["id"], []).append(dict(message))
        allowed = body.get("allowed_mentions")
        patterns = {"users": r"<@!?\d+>", "roles": r"<@&\d+>", "everyone": "@everyone|@here"}
        for kind in patterns if allowed is None else allowed.get("parse", []):
            channel.pings += re.findall(patterns[kind], message["content"])
        if (earlier := message.get("referenced_message")) and (
            allowed is None or allowed.get("replied_user")
        ):
            channel.pings.append(earlier["author"]["id"])
        if not message["flags"] & SUPPRESS_EMBEDS:
            channel.unfurled += re.findall(r"(?<!<)https?://\S+", message["content"])

    def edit(self, call):
        channel, body = self.channel(call), call.body
        message = self._message(channel, call.ids[1])
        if message["author"] != BOT:
            raise ApiError(403, 50005, "Cannot edit a message authored by another user")
        if channel.archived:
            raise ApiError(400, 50083, "Thread is archived")
        check_message(message | body, bool(message["attachments"]))
        message["content"] = body.get("content", message["content"]).strip()
        message["components"] = _numbered(message | body)
        message |= {"flags": body.get("flags", message["flags"]), "edited_timestamp": timestamp()}
        self._show(channel, message, body)
        self.gateway.dispatch_message("MESSAGE_UPDATE", message)
        return message

    def delete(self, call):
        channel = self.channel(call)
        message = self._message(channel, call.ids[1])
        if message["author"] != BOT:
            raise ApiError(403, 50013, "Missing Permissions")
        del channel.messages[message["id"]]

    def one(self, call):
        channel = self.channel(call)
        if not self.world.allows(channel, "history"):
            raise ApiError(403, 50001, "Missing Access")
        message = self._message(channel, call.ids[1])
        return self.world.as_bot_sees(message, self.world.content_intent)

    def history(self, call):
        channel, limit = self.channel(call), int(call.query.get("limit", 50))
        require_form(1 <= limit <= 100 and not {"after", "before"} <= call.query.keys())
        if not self.world.allows(channel, "history"):
            return []
        after, before = int(call.query.get("after", 0)), int(call.query.get("before", 2**63))
        found = [each for each in channel.messages.values() if after < int(each["id"]) < before]
        page = found[:limit] if "after" in call.query else found[-limit:]
        return [self.world.as_bot_sees(each, self.world.content_intent) for each in page[::-1]]


def _numbered(body):
    return [
        {**row, "id": 10 * n, "components": [{**b, "id": 10 * n + i} for i, b in buttons]}
        for n, row in enumerate(body.get("components") or [], 1)
        for buttons in [enumerate(row["components"], 1)]
    ]
