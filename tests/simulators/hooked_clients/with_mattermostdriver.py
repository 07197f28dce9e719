"""Uses the Mattermost simulator through mattermostdriver, and prints what it made of it."""

import asyncio
import json
import sys
from urllib.parse import urlsplit

from mattermostdriver import Driver, exceptions
from mattermostdriver.websocket import Websocket

given = json.loads(sys.argv[1])
room, port = given["room"], urlsplit(given["url"]).port
driver = Driver({"scheme": "http", "url": "127.0.0.1", "port": port, "token": given["token"]})
me = driver.login()


def post(message, **fields):
    return driver.posts.create_post({"channel_id": room, "message": message, **fields})["id"]


async def first_announcement():
    heard = asyncio.Queue()
    socket = asyncio.create_task(Websocket(driver.options, given["token"]).connect(heard.put))
    await heard.get()
    post("announced")
    frame = json.loads(await heard.get())
    socket.cancel()
    return [frame["event"], json.loads(frame["data"]["post"])["message"]]


kept = post("draft", pending_post_id="me:1")
told = {"me": me["username"], "repeated": post("draft", pending_post_id="me:1") == kept}
driver.posts.patch_post(kept, {"message": "final"})
driver.posts.delete_post(slip := post("slip"))
try:
    driver.posts.get_post(slip)
except exceptions.ResourceNotFound:
    told["deleted"] = "not found"
[file] = driver.files.upload_file(room, {"files": ("a.txt", b"notes", "text/plain")})["file_infos"]
post("", file_ids=[file["id"]], root_id=kept)
page = driver.posts.get_posts_for_channel(room, {"per_page": 2})
told |= {
    "history": [page["posts"][id]["message"] for id in page["order"]],
    "file": driver.files.get_file(file["id"]).text,
    "socket": asyncio.run(first_announcement()),
}
print(json.dumps(told))
