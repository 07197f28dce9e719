"""Google's SDK gets a token, uses the Chat API, and strictly parses messages that it is given."""

import json
import sys

from google.apps import chat_v1
from google.apps.chat_v1.services.chat_service.transports import ChatServiceRestTransport
from google.auth.transport.requests import Request
from google.oauth2 import _client, credentials, service_account

url, key, space, messages = sys.argv[1:]
account = service_account.Credentials.from_service_account_info(
    json.loads(key) | {"token_uri": f"{url}/token"},
    scopes=["https://www.googleapis.com/auth/chat.bot"],
)
# The grant alone: `refresh` may call other Google services as well.
token, *_ = _client.jwt_grant(
    Request(), f"{url}/token", account._make_authorization_grant_assertion()
)
transport = ChatServiceRestTransport(host=url, credentials=credentials.Credentials(token))
client = chat_v1.ChatServiceClient(transport=transport)

create = {
    "parent": space,
    "message": {"text": "draft"},
    "request_id": "r",
    "message_id": "client-a",
}
names = {client.create_message(create).name for _ in range(2)}
names.add(client.get_message(name=f"{space}/messages/client-a").name)
client.update_message(
    message={"name": min(names), "text": "final"}, update_mask={"paths": ["text"]}
)
client.delete_message(name=client.create_message(parent=space, message={"text": "slip"}).name)

said, prompt = (chat_v1.Message.from_json(json.dumps(each)) for each in json.loads(messages))
told = {
    "names": sorted(names),
    "said": said.argument_text,
    "syntax": prompt.markup_syntax.name,
    "buttons": [button.text for button in prompt.accessory_widgets[0].button_list.buttons],
}
print(json.dumps(told), flush=True)
