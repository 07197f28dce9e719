"""What people do in Feishu, and what they see. A chat named oc_group... is a group."""

from aiohttp.test_utils import TestServer

from tests.simulators.feishu.api import ALL_GROUP_MESSAGES, Api
from tests.simulators.feishu.chats import ADA, BOT, Message, is_direct
from tests.simulators.feishu.events import Events, envelope


class FeishuSimulator:
    def __init__(self, *, hook_url=None, retry_s=0.02, ping_s=120, rate_limited=False):
        self.events = Events(hook_url, retry_s, ping_s)
        self.api = Api(self.events, rate_limited)

    async def __aenter__(self):
        self._server = TestServer(self.api.application(), host="127.0.0.1")
        await self._server.start_server(access_log=None)
        self.url = f"http://127.0.0.1:{self._server.port}"
        return self

    async def __aexit__(self, *_):
        await self.events.aclose()
        await self._server.close()

    def say(self, chat, text, **options):
        return self.send(chat, "text", {"text": text}, **options)

    def send(self, chat, kind, content, *, mentions=(), reply_to=None, in_thread=False, push=True):
        """The text names each of `mentions` as @_user_1, @_user_2 and so on."""
        message = Message(chat, ADA, kind, [content], list(mentions))
        if reply_to:
            message.reply_to(self.api.messages[reply_to], in_thread)
        self.api.messages[message.id] = message
        if push and (is_direct(chat) or BOT in mentions or ALL_GROUP_MESSAGES in self.api.scopes):
            self.deliver(message)
        return message

    def send_file(self, chat, name, media_type, data, voice=False):
        kind = "audio" if voice else "image" if media_type.startswith("image/") else "file"
        key = self.api.keep(kind, name, media_type, data)
        contents = {
            "audio": {"file_key": key, "duration": 2000},
            "image": {"image_key": key},
            "file": {"file_key": key, "file_name": name},
        }
        return self.send(chat, kind, contents[kind])

    def deliver(self, message):
        """Under a new event id each time."""
        self.events.push(envelope("im.message.receive_v1", message.as_event()))

    def press(self, message, label):
        event = {
            "operator": {"open_id": ADA},
            "action": {"tag": "button", "value": message.buttons[label]},
            "context": {"open_chat_id": message.chat, "open_message_id": message.id},
        }
        self.events.push(envelope("card.action.trigger", event))

    def ever_shown(self, chat, root=""):
        """The bot's messages in the chat itself, or in the thread under `root`."""
        ours = (m for m in self.api.messages.values() if (m.chat, m.sender) == (chat, BOT))
        return [each for each in ours if (each.root if each.thread else "") == root]

    def file_of(self, message):
        return self.api.files.get(message.contents[-1].get(f"{message.kind}_key"))
