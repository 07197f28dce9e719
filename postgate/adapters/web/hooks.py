"""Webhooks. The channel's adapter verifies and stores; this only carries the request to it."""

import anyio
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from postgate.adapters.local_chats import COMMIT_TIMEOUT_S
from postgate.adapters.web.site import read_body, site_of
from postgate.domain.platform import Webhook


async def hook(request: Request) -> Response:
    gateway, name = site_of(request).gateway, request.path_params["channel"]
    channel = gateway.channels.get(name)
    # isinstance with a Protocol is too slow to do for every message.
    if not (channel and (receive := getattr(channel.platform, "receive", None))):
        raise HTTPException(404, "No channel of this name takes webhooks.")
    if not gateway.stopping and (inbox := gateway.inboxes.get(name)):
        query = request.scope["query_string"].decode("latin-1")
        webhook = Webhook(request.headers, await read_body(request), request.method, query)
        with anyio.move_on_after(COMMIT_TIMEOUT_S):
            reply = await receive(webhook, inbox)
            return Response(reply.body, reply.status, media_type=reply.media_type)
    raise HTTPException(503, "It cannot be stored now. Send it again.", {"Retry-After": "1"})


routes = [Route("/hooks/{channel}", hook, methods=["GET", "POST"])]
