"""The workspace's state and the Web API's methods. Parameters arrive as strings."""

import copy
import json
import mimetypes
import time
from collections import defaultdict

from tests.simulators.slack import blocks
from tests.simulators.slack.blocks import ApiError

TEAM, APP, BOT_USER, BOT_ID = "T0TEAM", "A0APP", "U0BOT", "B0BOT"
# A chat's kind by its id's first letter, as the scopes, the API and the events each call it.
KINDS = {
    "C": ("channels", "public_channel", "channel"),
    "G": ("groups", "private_channel", "group"),
    "D": ("im", "im", "im"),
}
SCOPES = frozenset(
    ["chat:write", "commands", "files:read", "files:write"]
    + [f"{k}:{use}" for k in ("channels", "groups", "im", "mpim") for use in ("history", "read")]
)


def _true(value):
    return value in ("true", "1")


class Methods:
    def __init__(self):
        self.scopes = set(SCOPES)
        self.chats = {"D0ADA": {}, "D0BO": {}, "C0TEAM": {}}  # chat: {ts: message}, oldest first
        self.archived = set()
        self.versions = defaultdict(dict)  # chat: {ts: each state of a message of the bot}
        self.files = {}
        self.file_bytes = {}
        self.ephemeral = []
        self.mentioned = defaultdict(list)  # (chat, ts): whom the bot's message notified
        self.unfurled = []
        self.page_size = 999
        self.drops_metadata = False
        self.edits_closed = False
        self._micros = 0

    def add(self, chat, message, at=None):
        if at is None:
            self._micros = max(self._micros + 1, time.time_ns() // 1000)
        seconds, micros = divmod(self._micros if at is None else int(at * 1e6), 10**6)
        ts = f"{seconds}.{micros:06}"
        message = {"type": "message", "ts": ts, "team": TEAM, **message}
        messages = self.chats.setdefault(chat, {})
        # Slack posts to the channel itself when the thread does not exist.
        if parent := messages.get(message.pop("thread_ts", None)):
            message |= {"thread_ts": parent["ts"], "parent_user_id": parent.get("user")}
            count = parent.get("reply_count", 0) + 1
            parent |= {"thread_ts": parent["ts"], "reply_count": count, "latest_reply": ts}
        messages[ts] = message
        self.announce(chat, message)
        return message

    def _need(self, scope):
        if scope not in self.scopes:
            raise ApiError("missing_scope", needed=scope, provided=",".join(sorted(self.scopes)))

    def _chat(self, chat):
        if chat not in self.chats:
            raise ApiError("channel_not_found")
        return self.chats[chat]

    def _post(self, chat, params, **fields):
        self._chat(chat)
        if chat in self.archived:
            raise ApiError("is_archived")
        author = {"user": BOT_USER, "bot_id": BOT_ID, "app_id": APP}
        message = self.add(chat, {**author, "thread_ts": params.get("thread_ts"), **fields})
        self.versions[chat][message["ts"]] = [copy.deepcopy(message)]
        return message

    def _body(self, params):
        body = {"text": params.get("text", "")[:40_000]}
        if parsed := json.loads(params.get("blocks", "[]")):
            blocks.check(parsed)
            body["blocks"] = parsed
        elif not body["text"]:
            raise ApiError("no_text")
        metadata = json.loads(params.get("metadata", "null"))
        if metadata and "." not in metadata["event_type"] and not self.drops_metadata:
            body["metadata"] = metadata
        return body

    def _own(self, params, refusal):
        self._need("chat:write")
        message = self._chat(params["channel"]).get(params["ts"])
        if not message:
            raise ApiError("message_not_found")
        if message.get("user") != BOT_USER:
            raise ApiError(refusal)
        return message

    def auth_test(self, params):
        ids = {"team_id": TEAM, "user_id": BOT_USER, "bot_id": BOT_ID}
        return {"team": "Acme", "user": "postgate", **ids}

    def chat_postMessage(self, params):
        self._need("chat:write")
        chat, body = params["channel"], self._body(params)
        if chat.startswith("U"):
            chat = "D" + chat[1:]
        message = self._post(chat, params, **body)
        self.mentioned[chat, message["ts"]] += blocks.mentions(params, body.get("blocks", []))
        if _true(params.get("unfurl_links")) or _true(params.get("unfurl_media", "true")):
            self.unfurled += [leaf["url"] for leaf in blocks.leaves(body) if "url" in leaf]
        return {"channel": chat, "ts": message["ts"], "message": message}

    def chat_update(self, params):
        chat, message = params["channel"], self._own(params, "cant_update_message")
        if self.edits_closed:
            raise ApiError("edit_window_closed")
        if len(params.get("text", "").encode()) > 4000:
            raise ApiError("msg_too_long")
        body, before = self._body(params), dict(message)
        message.pop("blocks", None)
        message |= body
        self.versions[chat][message["ts"]].append(copy.deepcopy(message))
        self.mentioned[chat, message["ts"]] += blocks.mentions(params, body.get("blocks", []))
        self.announce_change(chat, message, before)
        return {"channel": chat, "ts": message["ts"], "text": message["text"], "message": message}

    def chat_delete(self, params):
        message = self._own(params, "cant_delete_message")
        del self.chats[params["channel"]][message["ts"]]
        return {"channel": params["channel"], "ts": message["ts"]}

    def chat_postEphemeral(self, params):
        self._need("chat:write")
        self._chat(params["channel"])
        self.ephemeral.append((params["user"], blocks.visible_text(self._body(params))))
        return {"message_ts": f"{time.time():.6f}"}

    def _readable(self, params):
        messages = self._chat(params["channel"])
        self._need(f"{KINDS[params['channel'][0]][0]}:history")
        return messages

    def _page(self, name, items, params):
        start = int(params.get("cursor") or 0)
        end = start + min(int(params.get("limit", 100)), self.page_size)
        more = end < len(items)
        following = {"next_cursor": str(end) if more else ""}
        return {name: items[start:end], "has_more": more, "response_metadata": following}

    def _since(self, messages, params):
        oldest = float(params.get("oldest", 0))
        chosen = [dict(message) for message in messages if float(message["ts"]) > oldest]
        for message in chosen:
            if "metadata" in message and not _true(params.get("include_all_metadata")):
                message["metadata"] = {"event_type": message["metadata"]["event_type"]}
        return sorted(chosen, key=lambda message: message["ts"])

    def conversations_history(self, params):
        top = [m for m in self._readable(params).values() if m.get("thread_ts", m["ts"]) == m["ts"]]
        return self._page("messages", self._since(top, params)[::-1], params)

    def conversations_replies(self, params):
        messages = self._readable(params)
        if not (parent := messages.get(params["ts"])):
            raise ApiError("thread_not_found")
        replies = [m for m in messages.values() if m.get("thread_ts") == parent["ts"] != m["ts"]]
        page = self._page("messages", self._since(replies, params), params)
        return page | {"messages": [parent, *page["messages"]]}  # whatever `oldest` says

    def users_conversations(self, params):
        types = params.get("types", "public_channel").split(",")
        for kind in types:
            prefix = {"public_channel": "channels", "private_channel": "groups"}.get(kind, kind)
            self._need(f"{prefix}:read")
        chats = [{"id": chat} for chat in self.chats if KINDS[chat[0]][1] in types]
        return self._page("channels", chats, params)

    def new_file(self, name, size, **fields):
        id = f"F{len(self.files):06}"
        address = f"{self.public_url}/files-pri/{id}"
        links = {"url_private": address, "url_private_download": address}
        self.files[id] = {"id": id, "name": name, "size": size, **links, **fields}
        return self.files[id]

    def _file(self, id):
        if not self.files.get(id):
            raise ApiError("file_deleted" if id in self.files else "file_not_found")
        return self.files[id]

    def files_getUploadURLExternal(self, params):
        self._need("files:write")
        if int(params["length"]) < 1:
            raise ApiError("invalid_arguments")
        name = params["filename"]
        id = self.new_file(name, int(params["length"]), mimetype=mimetypes.guess_type(name)[0])[
            "id"
        ]
        return {"file_id": id, "upload_url": f"{self.public_url}/upload/{id}"}

    def files_completeUploadExternal(self, params):
        self._need("files:write")
        files = [self._file(each["id"]) for each in json.loads(params["files"])]
        if any(file.get("completed") or file["id"] not in self.file_bytes for file in files):
            raise ApiError("file_not_found")
        body = self._body(params) if "blocks" in params else {"text": ""}
        self._post(params["channel_id"], params, subtype="file_share", files=files, **body)
        for file in files:
            file["completed"] = True
        return {"files": [{"id": file["id"], "title": file["name"]} for file in files]}

    def files_info(self, params):
        self._need("files:read")
        return {"file": self._file(params["file"])}

    def files_delete(self, params):
        self._need("files:write")
        file = self._file(params["file"])
        self.files[file["id"]] = None
        # The message that shared it stays, with a tombstone in the file's place.
        for name in set(file) - {"id"}:
            del file[name]
        file["mode"] = "tombstone"
        return {}
