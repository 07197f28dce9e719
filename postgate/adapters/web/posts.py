"""Sending over HTTP: /v1/posts."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import wraps
from typing import Annotated

import anyio
import msgspec
from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from postgate.adapters.web.site import Site, json_response, read_json, site_of
from postgate.domain.requests import BadRequest, KeyConflict, UnknownTarget
from postgate.gateway.client import NewFile
from postgate.projections.verdict import Verdict
from postgate.projections.views import NotFound
from postgate.tasks import background

MAX_POST_BYTES = 32 * 2**20  # room for 20 MB of files in base64
MAX_WAIT_S = 300

Endpoint = Callable[[Request], Awaitable[Response]]


class PostFile(Struct, forbid_unknown_fields=True):
    name: str
    data: bytes  # base64
    media_type: str = "application/octet-stream"


class NewPost(Struct, forbid_unknown_fields=True):
    to: str
    text: str = ""
    thread: str = ""
    at: Annotated[datetime, Meta(tz=True)] | None = None
    files: tuple[PostFile, ...] = ()


class Revision(Struct, forbid_unknown_fields=True):
    text: str


class Queued(Struct):
    """The 202 of a request that does not wait. One that does gets a 200 and a Verdict."""

    id: str


def _refusing(endpoint: Endpoint) -> Endpoint:
    @wraps(endpoint)
    async def answer(request: Request) -> Response:
        try:
            return await endpoint(request)
        except KeyConflict as error:
            raise HTTPException(409, str(error)) from None
        except (UnknownTarget, NotFound) as error:
            raise HTTPException(404, str(error)) from None
        except BadRequest as error:
            raise HTTPException(400, str(error)) from None

    return answer


@_refusing
async def create(request: Request) -> Response:
    site = site_of(request)
    tenant, wait_s = site.auth.require(request).tenant, _wait_s(request)
    post = await read_json(request, NewPost, MAX_POST_BYTES)
    id = await site.gateway.client.send(
        post.to,
        post.text,
        key=_key(request),
        thread=post.thread,
        at=post.at,
        files=[NewFile(file.name, file.data, file.media_type) for file in post.files],
        tenant=tenant,
    )
    return await _accepted(site, id, wait_s, tenant)


@_refusing
async def revise(request: Request) -> Response:
    site = site_of(request)
    tenant, wait_s = site.auth.require(request).tenant, _wait_s(request)
    text = (await read_json(request, Revision, MAX_POST_BYTES)).text
    id = request.path_params["id"]
    await site.gateway.client.revise(id, text, key=_key(request), tenant=tenant)
    return await _accepted(site, id, wait_s, tenant)


@_refusing
async def read(request: Request) -> Response:
    site = site_of(request)
    tenant, wait_s = site.auth.require(request).tenant, _wait_s(request)
    return json_response(await _verdict(site, request.path_params["id"], wait_s, tenant))


async def _accepted(site: Site, id: str, wait_s: float, tenant: str | None) -> Response:
    if wait_s:
        response = json_response(await _verdict(site, id, wait_s, tenant))
    else:
        response = json_response(Queued(id), 202)
    response.headers["location"] = f"/v1/posts/{id}"
    return response


async def _verdict(site: Site, id: str, wait_s: float, tenant: str | None) -> Verdict:
    """A shutdown ends the wait early, with the verdict as it stands."""

    async def until_closing(scope: anyio.CancelScope) -> None:
        await site.closing.wait()
        scope.cancel()

    if wait_s:
        async with background() as tasks:
            tasks.start_soon(until_closing, tasks.cancel_scope)
            return await site.gateway.client.verdict(id, wait_s=wait_s, tenant=tenant)
    return await site.gateway.client.verdict(id, tenant=tenant)


def _key(request: Request) -> str | None:
    """As UTF-8, so that it equals the same key given anywhere else."""
    key = request.headers.get("idempotency-key")
    return key and key.encode("latin-1").decode(errors="surrogateescape")


def _wait_s(request: Request) -> float:
    try:
        seconds = Annotated[float, Meta(ge=0, le=MAX_WAIT_S)]
        return float(msgspec.convert(request.query_params.get("wait", 0), seconds, strict=False))
    except msgspec.ValidationError:
        raise HTTPException(400, f"wait is a number of seconds from 0 to {MAX_WAIT_S}.") from None


routes = [
    Route("/v1/posts", create, methods=["POST"]),
    Route("/v1/posts/{id}", read),
    Route("/v1/posts/{id}", revise, methods=["PATCH"]),
]
