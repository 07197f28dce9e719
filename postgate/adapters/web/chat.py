"""What the web chat's page calls."""

import secrets
from contextlib import aclosing
from typing import Annotated
from urllib.parse import quote

import msgspec
from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from postgate.adapters.bodies import media_type_of
from postgate.adapters.local_chats import LocalChat, local_channels
from postgate.adapters.web.chat_view import views
from postgate.adapters.web.site import json_response, read_json, site_of, stream_body
from postgate.domain import access
from postgate.domain.content import File
from postgate.domain.inbound import FileRef, Sender
from postgate.gateway.attachments import MAX_FILES
from postgate.store.files import Files
from postgate.tasks import background

MAX_TEXT_CHARS = 100_000
MAX_NAME_CHARS = 200
# A browser runs nothing in these. Any other file is a download.
INLINE_TYPES = {
    *("image/png", "image/jpeg", "image/gif", "image/webp"),
    *("audio/mpeg", "audio/mp4", "audio/ogg", "audio/wav", "audio/webm"),
}

Id = Annotated[str, Meta(pattern=r"\A[!-~]{1,64}\Z")]


class Saying(Struct, forbid_unknown_fields=True):
    id: Id
    text: Annotated[str, Meta(max_length=MAX_TEXT_CHARS)] = ""
    files: Annotated[tuple[Id, ...], Meta(max_length=MAX_FILES)] = ()


class Pressing(Struct, forbid_unknown_fields=True):
    id: Id
    data: Id


async def list_channels(request: Request) -> Response:
    site = site_of(request)
    channels = local_channels(site.gateway, site.auth.require(request).tenant)
    return json_response(
        [
            {"name": name, "agent": each.settings.agent, "max_file_mb": each.settings.max_file_mb}
            for name, each in channels.items()
        ]
    )


async def say(request: Request) -> Response:
    chat, sender = _enter(request)
    saying = await read_json(request, Saying)
    if not (saying.text.strip() or saying.files):
        raise HTTPException(400, "The message is empty.")
    if not access.listed_role(sender, chat.channel.settings):  # the inbox would drop it unseen
        raise HTTPException(403, f"The channel's `allow` does not list {sender.id}.")
    files = [await _stored(request, chat, id) for id in saying.files]
    refs = [
        FileRef(f.id, f.name, f.media_type, f.size, voice=f.media_type.startswith("audio/"))
        for f in files
    ]
    await chat.say(saying.id, sender, saying.text, refs)
    return Response(status_code=204)


async def press(request: Request) -> Response:
    chat, sender = _enter(request)
    pressing = await read_json(request, Pressing)
    await chat.press(pressing.id, sender, pressing.data)
    return Response(status_code=204)


async def earlier(request: Request) -> Response:
    chat, _ = _enter(request)
    before = request.query_params.get("before", "")
    if not (before.isdecimal() and len(before) < 16):
        raise HTTPException(400, "`before` must be an entry's position.")
    newest, _ = await chat.now()
    return json_response(await _page(chat, int(before), newest))


async def live(socket: WebSocket) -> None:
    """The latest page, then every change."""
    chat, _ = _enter(socket)
    await socket.accept()

    async def send(frame: object) -> None:
        await socket.send_text(msgspec.json.encode(frame).decode())

    async def relay() -> None:
        newest, busy = await chat.now()
        await send({**await _page(chat, newest + 1, newest), "busy": busy})
        async with aclosing(chat.updates(newest, busy)) as updates:
            async for entries, busy in updates:
                await send({"entries": await views(entries, chat.channel.means), "busy": busy})

    async with background() as tasks:
        tasks.start_soon(relay)
        while (await socket.receive())["type"] != "websocket.disconnect":
            pass


async def upload(request: Request) -> Response:
    chat, _ = _enter(request)
    name = request.query_params.get("name", "")[-MAX_NAME_CHARS:] or "file"
    id = f"f_{secrets.token_hex(12)}"
    claimed = File(id, name, request.headers.get("content-type", "")[:MAX_NAME_CHARS].lower(), 0)
    limit = chat.channel.settings.max_file_mb * 2**20
    newest, _ = await chat.now()
    file = File(id, name, media_type_of(claimed), 0)
    body = stream_body(request, limit)
    return json_response(
        await _files(request).save(file, chat.ref.id, newest + 1, body, limit), 201
    )


async def download(request: Request) -> Response:
    chat, _ = _enter(request)
    file = await _stored(request, chat, request.path_params["file"])
    inline = file.media_type in INLINE_TYPES
    disposition = "inline" if inline else "attachment"
    return StreamingResponse(
        _files(request).chunks(file),
        media_type=file.media_type if inline else "application/octet-stream",
        headers={
            "Content-Length": str(file.size),
            "Content-Disposition": f"{disposition}; filename*=UTF-8''{quote(file.name, safe='')}",
            "Content-Security-Policy": "default-src 'none'; sandbox",
        },
    )


def _enter(connection: HTTPConnection) -> tuple[LocalChat, Sender]:
    """Another tenant's channel looks like no channel at all."""
    site, path = site_of(connection), connection.path_params
    principal = site.auth.require(connection)
    if not (channel := local_channels(site.gateway, principal.tenant).get(path["channel"])):
        raise HTTPException(404, "There is no web channel of this name.")
    if not (path["chat"].isprintable() and len(path["chat"]) <= MAX_NAME_CHARS):
        raise HTTPException(400, f"A chat's name is one line of up to {MAX_NAME_CHARS} characters.")
    sender = Sender(principal.name.replace(" ", "-"), principal.name)
    return LocalChat(site.gateway, channel, path["chat"]), sender


async def _page(chat: LocalChat, before: int, upto: int) -> dict[str, object]:
    page = await chat.page(before, upto)
    return {"entries": await views(page.entries, chat.channel.means), "earlier": page.earlier}


def _files(request: Request) -> Files:
    return Files(site_of(request).gateway.log.database)


async def _stored(request: Request, chat: LocalChat, id: str) -> File:
    if found := id.isprintable() and await _files(request).find(id, chat.ref.id):
        return found[0]
    raise HTTPException(404, "This chat has no such file.")


_CHAT = "/chats/{channel}/{chat}"
routes = [
    Route("/chats", list_channels),
    Route(f"{_CHAT}/messages", say, methods=["POST"]),
    Route(f"{_CHAT}/presses", press, methods=["POST"]),
    Route(f"{_CHAT}/entries", earlier),
    Route(f"{_CHAT}/files", upload, methods=["POST"]),
    Route(f"{_CHAT}/files/{{file}}", download),
    WebSocketRoute(f"{_CHAT}/live", live),
]
