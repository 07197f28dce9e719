"""Uses the LINE simulator through LINE's SDK, and prints what the SDK made of it."""

import json
import sys
import uuid

from linebot.v3 import WebhookParser, messaging

given = json.loads(sys.argv[1])
configuration = messaging.Configuration(host=given["url"], access_token=given["token"])
api = messaging.MessagingApi(messaging.ApiClient(configuration))
api.line_base_path = given["url"]
parser = WebhookParser(given["channel_secret"])

events = [
    event
    for headers, body in given["webhooks"]
    for event in parser.parse(body, headers["x-line-signature"])
]
push = messaging.PushMessageRequest(to=given["person"], messages=[messaging.TextMessage(text="hi")])
key = str(uuid.uuid4())
api.show_loading_animation(messaging.ShowLoadingAnimationRequest(chatId=given["person"]))
told = {
    "heard": [type(getattr(event, "message", event)).__name__ for event in events],
    # The SDK drops any field that LINE's schema does not have.
    "understood": [messaging.Message.from_dict(each).to_dict() for each in given["messages"]],
    "account": [api.get_bot_info().user_id, api.get_webhook_endpoint().active],
    "spent": api.get_message_quota_consumption().total_usage,
    "sent": api.push_message(push, x_line_retry_key=key).sent_messages[0].id,
}
try:
    api.push_message(push, x_line_retry_key=key)
except messaging.ApiException as error:
    repeated = messaging.ErrorResponse.from_json(error.body).sent_messages[0].id
    print(json.dumps(told | {"repeated": [error.status, repeated]}))
