"""Uses the Rocket.Chat simulator's REST API through rocketchat_API."""

import json
import sys

from rocketchat_API.APIExceptions.RocketExceptions import RocketApiException
from rocketchat_API.rocketchat import RocketChat

given = json.loads(sys.argv[1])
room = given["room"]
api = RocketChat(user_id=given["user_id"], auth_token=given["token"], server_url=given["url"])

api.chat_send_message({"_id": "kept", "rid": room, "msg": "draft"})
api.chat_update(room, "kept", "final")
api.chat_delete(room, api.chat_send_message({"rid": room, "msg": "slip"})["message"]["_id"])
file = api.rooms_media(room, ("a.txt", b"notes", "text/plain"))["file"]
api.rooms_media_confirm(room, file["_id"])
synced = api.chat_sync_messages(room, "2020-01-01T00:00:00.000Z")["result"]["updated"]
told = {
    "me": api.me()["username"],
    "person": api.users_info(username="ada")["user"]["_id"],
    "rooms": [api.rooms_info(each["_id"])["room"]["t"] for each in api.rooms_get()["update"]],
    "kept": api.chat_get_message("kept")["message"]["msg"],
    "history": [each["msg"] or each["file"]["name"] for each in synced],
}
try:
    api.chat_send_message({"rid": "elsewhere", "msg": "hi"})
except RocketApiException as error:
    print(json.dumps(told | {"refused": "error-not-allowed" in str(error)}))
