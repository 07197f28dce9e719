"""Around every request: the Host check, security headers, and errors without a traceback."""

import ipaddress
import logging
from collections.abc import Callable
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketDisconnect

from postgate.adapters.web.site import json_response
from postgate.domain.errors import Unreachable
from postgate.outbox.breaker import explain
from postgate.settings import HttpSettings
from postgate.tasks import first_error

log = logging.getLogger(__name__)

# Platforms and load balancers call these by names that postgate cannot know.
ANY_HOST = ("/hooks/", "/healthz", "/readyz")
EVERY_ADDRESS = ("0.0.0.0", "::")
POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; media-src 'self'; "
    b"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
# A route that sets one of these itself keeps its own.
HEADERS = {
    b"content-security-policy": POLICY,
    b"cross-origin-opener-policy": b"same-origin",
    b"cross-origin-resource-policy": b"same-origin",
    b"referrer-policy": b"same-origin",
    b"x-content-type-options": b"nosniff",
    b"cache-control": b"no-store",
}


async def refusal(connection: HTTPConnection, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    response = json_response({"error": error.detail}, error.status_code)
    response.headers.update(error.headers or {})
    if error.status_code == 405:  # Starlette names the methods of only one of a path's routes
        routes = (each for each in connection.app.routes if isinstance(each, Route))
        here = (each for each in routes if each.matches(connection.scope)[0] != Match.NONE)
        if methods := {method for each in here for method in each.methods or ()}:
            response.headers["allow"] = ", ".join(sorted(methods))
    return response


class Guard:
    def __init__(self, app: ASGIApp, http: HttpSettings, mask: Callable[[str], str]) -> None:
        self._app, self._mask = app, mask
        self._every_address = http.host in EVERY_ADDRESS
        self._names = {"localhost", http.host.lower(), *map(_without_port, http.allowed_hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        begun = False

        async def send_secured(message: Message) -> None:
            nonlocal begun
            begun = True
            if message["type"] == "http.response.start":
                message["headers"] = own = list(message.get("headers", ()))
                names = {name for name, _ in own}
                own += (header for header in HEADERS.items() if header[0] not in names)
            await send(message)

        try:
            if scope["path"].startswith(ANY_HOST) or self._is_ours(Headers(scope=scope)):
                return await self._app(scope, receive, send_secured)
            status, text = 421, "To use this host name, add it to http.allowed_hosts."
        except Exception as raised:
            error = first_error(raised)
            if isinstance(error, ClientDisconnect | WebSocketDisconnect):
                return None
            if isinstance(error, Unreachable):
                status, text = 503, self._mask(str(error))
            else:
                assert isinstance(error, Exception)
                log.error("A request for %r failed: %s", scope["path"], self._mask(explain(error)))
                status, text = 500, "The request failed. The gateway's log says why."
        if not begun:
            await json_response({"error": text}, status)(scope, receive, send_secured)
        return None

    def _is_ours(self, headers: Headers) -> bool:
        """Any other name may be a stranger's, pointed at this machine."""
        host = _without_port(headers.get("host", ""))
        if host in self._names:
            return True
        with suppress(ValueError):
            return ipaddress.ip_address(host).is_loopback or self._every_address
        return False


def _without_port(host: str) -> str:
    host = host.lower()
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
