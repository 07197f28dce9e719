"""Uses the Zulip simulator through Zulip's SDK, and prints what the SDK made of it."""

import io
import json
import sys

import zulip

given = json.loads(sys.argv[1])
client = zulip.Client(given["email"], given["api_key"], site=given["url"], retry_on_errors=False)
channel = {"type": "stream", "to": int(given["channel"]), "topic": "plans"}

queue = client.register(["message"])
position = {"queue_id": queue["queue_id"], "last_event_id": queue["last_event_id"]}
marked = {"content": "draft", "queue_id": queue["queue_id"], "local_id": "key"}
kept = client.send_message(channel | marked)["id"]
[echo] = client.get_events(**position)["events"]
client.update_message({"message_id": kept, "content": "final"})
client.delete_message(slip := client.send_message(channel | {"content": "slip"})["id"])
client.send_message({"type": "direct", "to": [int(given["person"])], "content": "for you"})
file = io.BytesIO(b"notes")
file.name = "a.txt"
client.deregister(queue["queue_id"])
narrow = [{"operator": "sender", "operand": client.get_profile()["user_id"]}]
wish = {"anchor": "newest", "num_before": 9, "num_after": 0, "apply_markdown": False}
history = client.get_messages(wish | {"narrow": narrow})["messages"]
told = {
    "echo": [echo["local_message_id"], echo["message"]["id"] == kept],
    "history": [[each["type"], each["content"]] for each in history],
    "deleted": client.get_raw_message(slip)["msg"],
    "upload": client.upload_file(file)["url"].rpartition("/")[2],
    "typing": client.set_typing_status({"op": "start", "to": [int(given["person"])]})["result"],
    "subscribed": [each["stream_id"] for each in client.get_subscriptions()["subscriptions"]],
    "old queue": client.get_events(**position)["code"],
}
print(json.dumps(told))
