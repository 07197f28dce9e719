"""Drives the simulator with dingtalk-stream, in that SDK's own environment. Prints JSON lines.

Its upload is never called: that goes to DingTalk's own host, whatever the environment says.
"""

import asyncio
import json
import sys

import dingtalk_stream as sdk
import requests


def tell(**facts):
    print(json.dumps(facts), flush=True)


class Client(sdk.DingTalkStreamClient):
    def get_host_ip(self):  # the SDK would open a socket towards a public address to learn it
        return "127.0.0.1"


class Messages(sdk.ChatbotHandler):
    async def process(self, callback):
        message = sdk.ChatbotMessage.from_dict(callback.data)
        if message.message_type == "picture":
            address = self.get_image_download_url(message.get_image_list()[0])
            tell(image=(await asyncio.to_thread(requests.get, address)).text)
        else:
            self.reply_markdown("title", "**plain**", message)
            card = sdk.AIMarkdownCardInstance(self.dingtalk_client, message)
            card.ai_start()
            card.update("second", [{"text": "Go", "id": "go", "request": True}])
            sdk.CardReplier(self.dingtalk_client, message).create_and_deliver_card(
                card.card_template_id, {"staticMsgContent": "at once"}
            )
            tell(text=message.text.content, sender=message.sender_staff_id)
        return sdk.AckMessage.STATUS_OK, "OK"


class Presses(sdk.CallbackHandler):
    async def process(self, callback):
        press = sdk.CardCallbackMessage.from_dict(callback.data)
        tell(pressed=press.content["cardPrivateData"]["actionIds"], sender=press.user_id)
        return sdk.AckMessage.STATUS_OK, "OK"


assert Client.OPEN_CONNECTION_API.startswith("http://127.0.0.1:")
client = Client(sdk.Credential(*sys.argv[1:]))
client.register_callback_handler(sdk.ChatbotMessage.TOPIC, Messages())
client.register_callback_handler(sdk.CallbackHandler.TOPIC_CARD_CALLBACK, Presses())
asyncio.run(client.start())
