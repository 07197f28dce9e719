"""Cisco's SDK uses each part of the API that the adapter does."""

import json
import sys

from webexpythonsdk import ApiError, WebexAPI

url, token, room, group, path = sys.argv[1:]
api = WebexAPI(token, base_url=f"{url}/v1/")
kept = api.messages.create(room, markdown="draft")
api.messages.update(kept.id, room, markdown="**final**")
api.messages.delete(api.messages.create(room, markdown="slip").id)
api.messages.create(room, files=[path])
[hook] = api.webhooks.list()
try:
    refusal = len(list(api.messages.list(group)))
except ApiError as error:
    refusal = error.status_code
told = {
    "me": api.people.me().type,
    "history": [message.text for message in api.messages.list(room, max=1)],
    "mentions": [message.text for message in api.messages.list(group, mentionedPeople="me")],
    "rooms": [each.id for each in api.rooms.list(sortBy="lastactivity")],
    "hook": [hook.resource, hook.event, hook.status],
    "group history": refusal,
}
print(json.dumps(told), flush=True)
