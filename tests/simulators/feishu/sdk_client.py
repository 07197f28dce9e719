"""Drives the simulator with lark-oapi, in that SDK's own environment. Prints JSON lines."""

import io
import json
import sys

import lark_oapi as lark
from lark_oapi.api.application.v6 import ListScopeRequest
from lark_oapi.api.im import v1 as im
from lark_oapi.event.callback.model.p2_card_action_trigger import P2CardActionTriggerResponse

given = json.loads(sys.argv[1])


def tell(**facts):
    print(json.dumps(facts), flush=True)


def build(kind, **fields):
    builder = kind.builder()
    for name, value in fields.items():
        builder = getattr(builder, name)(value)
    return builder.build()


def use_the_api():
    client = build(
        lark.Client, app_id=given["app_id"], app_secret=given["app_secret"], domain=given["url"]
    )
    messages = client.im.v1.message

    def send(kind, content, uuid):
        fields = {"receive_id": "oc_sdk", "msg_type": kind, "content": content, "uuid": uuid}
        body = build(im.CreateMessageRequestBody, **fields)
        return messages.create(
            build(im.CreateMessageRequest, receive_id_type="chat_id", request_body=body)
        )

    first, again = (send("interactive", given["cards"][0], "u1").data.message_id for _ in "12")
    body = build(im.PatchMessageRequestBody, content=given["cards"][1])
    patched = messages.patch(build(im.PatchMessageRequest, message_id=first, request_body=body))
    body = build(
        im.ReplyMessageRequestBody, msg_type="text", content='{"text":"x"}', reply_in_thread=True
    )
    reply = messages.reply(build(im.ReplyMessageRequest, message_id=first, request_body=body)).data
    opened = io.BytesIO(b"z")
    body = build(im.CreateFileRequestBody, file_type="stream", file_name="a", file=opened)
    key = client.im.v1.file.create(build(im.CreateFileRequest, request_body=body)).data.file_key
    file = send("file", json.dumps({"file_key": key}), "u2").data.message_id
    fetched = client.im.v1.message_resource.get(
        build(im.GetMessageResourceRequest, message_id=file, file_key=key, type="file")
    )
    recalls = [messages.delete(build(im.DeleteMessageRequest, message_id=file)).code for _ in "12"]
    where = {"container_id_type": "chat", "container_id": "oc_sdk"}
    listed = messages.list(
        build(im.ListMessageRequest, **where, card_msg_content_type="user_card_content")
    ).data.items
    scopes = client.application.v6.scope.list(build(ListScopeRequest)).data.scopes
    tell(
        deduplicated=first == again,
        patched=patched.success(),
        in_thread=reply.root_id == first and reply.thread_id.startswith("omt_"),
        file=fetched.file.read().decode(),
        recalls=recalls,
        listed=[[each.msg_type, each.sender.id, each.deleted] for each in listed],
        card=json.loads(listed[0].body.content),
        granted=sorted(each.scope_name for each in scopes if each.grant_status == 1),
    )


def on_message(data):
    message = data.event.message
    tell(
        text=json.loads(message.content)["text"],
        sender=data.event.sender.sender_id.open_id,
        mentions=[each.id.open_id for each in message.mentions or ()],
    )


def on_press(data):
    tell(pressed=data.event.action.value, chat=data.event.context.open_chat_id)
    return P2CardActionTriggerResponse({})


handler = (
    lark.EventDispatcherHandler.builder(given["encrypt_key"], given["verification_token"])
    .register_p2_im_message_receive_v1(on_message)
    .register_p2_card_action_trigger(on_press)
    .build()
)
use_the_api()
request = lark.RawRequest()
request.uri, request.headers, request.body = "/", given["headers"], given["body"].encode()
tell(status=handler.do(request).status_code)
lark.ws.Client(
    given["app_id"], given["app_secret"], lark.LogLevel.CRITICAL, handler, domain=given["url"]
).start()
