"""What every route can reach, and the few helpers that they share."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import quote

import anyio
import msgspec
from pydantic import SecretStr
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response

from postgate.adapters.telemetry.tally import Tally
from postgate.adapters.web.auth import Auth
from postgate.gateway.gateway import Gateway
from postgate.settings import Settings

T = TypeVar("T")

MAX_BODY_BYTES = 4 * 2**20
API_CALLS = 4  # at once, so that queries leave most of the connections to delivery


@dataclass(frozen=True)
class Site:
    settings: Settings
    gateway: Gateway
    auth: Auth
    token: SecretStr
    url: str  # without a closing slash; empty if the process goes on without HTTP
    closing: anyio.Event = field(default_factory=anyio.Event)  # endless responses end on this
    api_calls: anyio.Semaphore = field(default_factory=lambda: anyio.Semaphore(API_CALLS))
    tally: Tally = field(default_factory=Tally)

    @property
    def link(self) -> str:
        return self.url and sign_in_link(self.url, self.token)


def sign_in_link(url: str, token: SecretStr) -> str:
    """The token is in the fragment, which no server or proxy sees."""
    return f"{url}/#token={quote(token.get_secret_value(), safe='')}"


def site_of(connection: HTTPConnection) -> Site:
    site: Site = connection.app.state.site
    return site


def json_response(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


async def stream_body(request: Request, limit: int) -> AsyncIterator[bytes]:
    """Raises 413 as soon as the body is known to be longer than `limit`."""
    size = 0
    if int(request.headers.get("content-length", 0)) <= limit:
        async for chunk in request.stream():
            if (size := size + len(chunk)) > limit:
                break
            yield chunk
        else:
            return
    raise HTTPException(413, f"It is larger than {limit / 2**20:.3g} MB.")


async def read_body(request: Request, limit: int = MAX_BODY_BYTES) -> bytes:
    return b"".join([chunk async for chunk in stream_body(request, limit)])


async def read_json(request: Request, shape: type[T], limit: int = MAX_BODY_BYTES) -> T:
    """Raises 400, naming the field that is wrong."""
    try:
        return msgspec.json.decode(await read_body(request, limit), type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise HTTPException(400, f"The request is not valid: {error}") from None
