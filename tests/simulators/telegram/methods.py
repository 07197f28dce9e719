"""The Bot API's methods, with their limits and errors."""

import re
import time

from tests.simulators.telegram import text as texts
from tests.simulators.telegram.chats import Person
from tests.simulators.telegram.faults import ApiError, bad_request
from tests.simulators.telegram.updates import Updates

DELETABLE_FOR_S = 48 * 3600
MAX_UPLOAD_BYTES = {"photo": 10 << 20, "document": 50 << 20}
MAX_DOWNLOAD_BYTES = 20 << 20
NOT_MODIFIED = (
    "message is not modified: specified new message content and reply markup are exactly the "
    "same as a current content and reply markup of the message"
)


class Methods:
    def __init__(self, token, privacy):
        self.bot = Person(int(token.partition(":")[0]), "Postgate", is_bot=True)
        self.username = "postgate_bot"
        self.privacy = privacy
        self.unknown_probe_errors = False
        self.chats = {}
        self.updates = Updates()
        self.commands = {}
        self.files = {}  # file id: its bytes
        self.files_moved_to = None  # where a proxy in front redirects every download
        self.toasts = {}  # id of a press: its answer, None until there is one
        self._methods = {
            "getme": self._get_me,
            "setwebhook": self.updates.set_webhook,
            "deletewebhook": lambda params: self.updates.set_webhook({**params, "url": ""}),
            "getwebhookinfo": lambda params: self.updates.webhook_info(),
            "sendmessage": self._send_message,
            "senddocument": lambda params: self._send_file("document", params),
            "sendphoto": lambda params: self._send_file("photo", params),
            "getfile": self._get_file,
            "editmessagetext": self._edit_message_text,
            "deletemessage": self._delete_message,
            "stopmessagelivelocation": self._stop_message_live_location,
            "sendchataction": self._send_chat_action,
            "answercallbackquery": self._answer_callback_query,
            "setmycommands": self._set_my_commands,
        }

    def execute(self, call):
        if (method := self._methods.get(call.method.lower())) is None:
            raise ApiError(404, "Not Found")
        return method(call.params)

    def _get_me(self, params):
        return {
            **self.bot.json(),
            "username": self.username,
            "can_join_groups": True,
            "can_read_all_group_messages": not self.privacy,
        }

    def _chat(self, params):
        if (chat := self.chats.get(chat_id_in(params))) is None:
            raise bad_request("chat not found")
        if chat.refusal:
            raise chat.refusal.with_traceback(None)
        return chat

    def _topic(self, chat, params):
        thread = int(params.get("message_thread_id") or 0)
        if thread and (thread not in chat.topics or chat.topics[thread].deleted):
            raise bad_request("message thread not found")
        return thread

    def _send_message(self, params):
        return self._post(params, lambda: _content(params))

    def _send_file(self, kind, params):
        name, media_type, data = file = params[kind]
        if not data:
            raise bad_request("file must be non-empty")
        if len(data) > MAX_UPLOAD_BYTES[kind]:
            raise ApiError(413, "Request Entity Too Large")
        if kind == "photo" and not data.startswith((b"\x89PNG", b"\xff\xd8")):
            raise bad_request("IMAGE_PROCESS_FAILED")
        caption = params.get("caption", "")
        if len(caption) > 1024:
            raise bad_request("message caption is too long")
        words = texts.accept(caption, params.get("caption_entities", ())) if caption else ("", ())
        fields = self.hold(kind, name, media_type, data)
        return self._post(params, lambda: words, fields=fields, file=file)

    def hold(self, kind, name, media_type, data):
        """Keep a file, and describe it as a message would."""
        file_id = f"file{len(self.files)}"
        self.files[file_id] = data
        file = {"file_id": file_id, "file_unique_id": file_id, "file_size": len(data)}
        if kind == "photo":
            thumbnail = {"file_id": "thumbnail", "file_unique_id": "t", "width": 90, "height": 90}
            return {kind: [thumbnail, file | {"width": 800, "height": 800}]}
        details = {"duration": 1} if kind == "voice" else {"file_name": name}
        return {kind: file | details | {"mime_type": media_type}}

    def _get_file(self, params):
        if (data := self.files.get(file_id := params["file_id"])) is None:
            raise bad_request("invalid file_id")
        if len(data) > MAX_DOWNLOAD_BYTES:
            raise bad_request("file is too big")
        return {"file_id": file_id, "file_unique_id": file_id, "file_path": f"files/{file_id}"}

    def _post(self, params, content, **details):
        chat = self._chat(params)
        thread = self._topic(chat, params)
        original = None
        if reply := params.get("reply_parameters"):
            original = chat.find(int(reply["message_id"]))
            if original is None and not reply.get("allow_sending_without_reply"):
                raise bad_request("message to be replied not found")
        if original and thread and original.thread != thread:
            original = None  # it would be an external reply, which carries no text
        return chat.add(
            self.bot,
            *content(),
            thread=original.thread if original else thread,
            reply_to=original,
            silent=bool(params.get("disable_notification")),
            **details,
        ).json()

    def _own_message(self, params):
        message = self._chat(params).find(int(params["message_id"]))
        if message is None:
            raise bad_request("message to edit not found")
        if message.sender != self.bot:
            raise bad_request("message can't be edited")
        return message

    def _edit_message_text(self, params):
        message = self._own_message(params)
        content = _content(params)
        if content == message.versions[-1][:3]:
            raise bad_request(NOT_MODIFIED)
        message.chat.rewrite(message, *content)
        return message.json()

    def _stop_message_live_location(self, params):
        if self.unknown_probe_errors:
            raise bad_request("LIVE_LOCATION_UNAVAILABLE")
        self._own_message(params)
        raise bad_request("there is no live location in the message to edit")

    def _delete_message(self, params):
        chat = self._chat(params)
        if (message := chat.find(int(params["message_id"]))) is None:
            raise bad_request("message to delete not found")
        # In a private chat a bot may delete the person's messages too.
        if message.sender != self.bot and chat.kind != "private":
            raise bad_request("message can't be deleted")
        if time.time() - message.date > DELETABLE_FOR_S:
            raise bad_request("message can't be deleted for everyone")
        chat.remove(message)
        return True

    def _send_chat_action(self, params):
        self._topic(self._chat(params), params)
        if not params.get("action"):
            raise bad_request("wrong parameter action in request")
        return True

    def _answer_callback_query(self, params):
        press = params["callback_query_id"]
        if self.toasts.get(press, "") is not None:
            raise bad_request(
                "query is too old and response timeout expired or query ID is invalid"
            )
        if len(params.get("text", "")) > 200:
            raise bad_request("MESSAGE_TOO_LONG")
        self.toasts[press] = params.get("text", "")
        return True

    def _set_my_commands(self, params):
        commands = {each["command"]: each["description"] for each in params["commands"]}
        if len(commands) > 100:
            raise bad_request("BOT_COMMANDS_TOO_MUCH")
        if not all(re.fullmatch(r"[a-z0-9_]{1,32}", name) for name in commands):
            raise bad_request("BOT_COMMAND_INVALID")
        if not all(1 <= len(description) <= 256 for description in commands.values()):
            raise bad_request("BOT_COMMAND_DESCRIPTION_INVALID")
        self.commands = commands
        return True


def chat_id_in(params):
    chat = str(params.get("chat_id", ""))
    return int(chat) if chat.removeprefix("-").isdecimal() else None


def _content(params):
    if params.get("parse_mode"):
        raise bad_request("the simulator takes explicit entities only")
    rows = params.get("reply_markup", {}).get("inline_keyboard", ())
    buttons = {key["text"]: key.get("callback_data", "") for row in rows for key in row}
    if not all(1 <= len(data.encode()) <= 64 for data in buttons.values()):
        raise bad_request("BUTTON_DATA_INVALID")
    return *texts.accept(params.get("text", ""), params.get("entities", ())), buttons
