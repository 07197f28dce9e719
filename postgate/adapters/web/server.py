"""The HTTP server, inside the gateway's own event loop."""

import errno
import logging
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import anyio
import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.routing import BaseRoute

from postgate.adapters.rpc import websocket as rpc
from postgate.adapters.web import api, chat, health, hooks, metrics, pages, posts, session
from postgate.adapters.web.auth import Auth, http_token
from postgate.adapters.web.guard import EVERY_ADDRESS, Guard, refusal
from postgate.adapters.web.site import MAX_BODY_BYTES, Site
from postgate.domain.errors import Misconfigured
from postgate.gateway.gateway import Gateway
from postgate.masking import masker
from postgate.settings import HttpSettings, Settings
from postgate.tasks import background

log = logging.getLogger(__name__)

# Everything that is served, in the order in which it is matched.
ROUTES: list[BaseRoute] = [
    *hooks.routes,
    *health.routes,
    *metrics.routes,
    *session.routes,
    *rpc.routes,
    *posts.routes,
    *api.routes,
    *chat.routes,
    *pages.routes,
]

LAST_REQUESTS_S = 1
KEEP_ALIVE_S = 75  # longer than a load balancer's 60, so that it is never ours that closes first


@asynccontextmanager
async def serve_http(
    settings: Settings, gateway: Gateway, *, required: bool = True
) -> AsyncIterator[Site]:
    """Listens before it yields. If it cannot, and is not `required`, `site.url` is empty."""
    token = http_token(settings)
    auth = Auth(settings, token)
    try:
        listener = _bind(settings.http)
    except Misconfigured as error:
        if required:
            raise
        log.warning("%s Going on without HTTP.", error)
        listener = None
    if listener is None:
        yield Site(settings, gateway, auth, token, url="")
        return
    with listener:
        site = Site(settings, gateway, auth, token, _url(settings.http, listener))
        gateway.observers.append(site.tally.count)
        server = _Server(site)
        async with background() as tasks:
            tasks.start_soon(server.serve_to_the_end, listener)
            try:
                yield site
            finally:
                site.closing.set()
                server.should_exit = True


class _Server(uvicorn.Server):
    def __init__(self, site: Site) -> None:
        mask = masker([site.token.get_secret_value(), *site.settings.secrets()])
        app = Starlette(
            routes=ROUTES,
            middleware=[Middleware(Guard, site.settings.http, mask)],
            exception_handlers={HTTPException: refusal},
        )
        app.state.site = site
        config = uvicorn.Config(
            app,
            http="httptools",
            ws="websockets-sansio",
            ws_max_size=MAX_BODY_BYTES,
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_S,
            timeout_graceful_shutdown=LAST_REQUESTS_S,
        )
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they belong to whoever runs the gateway

    async def serve_to_the_end(self, listener: socket.socket) -> None:
        with anyio.CancelScope(shield=True):
            await self.serve([listener])


def _bind(http: HttpSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in http.host else socket.AF_INET
    try:
        try:
            listener = socket.create_server((http.host, http.port), family=family)
        except OSError as error:
            if error.errno != errno.EADDRINUSE or "port" in http.model_fields_set:
                raise
            listener = socket.create_server((http.host, 0), family=family)
            log.info("Port %d is taken, so HTTP is on %d.", http.port, listener.getsockname()[1])
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise Misconfigured(
            f"HTTP cannot listen on {http.host}, port {http.port}: {cause}. "
            "Check http.host and http.port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


def _url(http: HttpSettings, listener: socket.socket) -> str:
    host = http.host
    if host in EVERY_ADDRESS:
        host = "::1" if ":" in host else "127.0.0.1"
    return f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
