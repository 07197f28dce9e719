"""Who is asking: a bearer token, or the cookie that a page got in exchange for one."""

import hmac
import os
import secrets
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from pydantic import SecretStr
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from postgate.domain.errors import Misconfigured
from postgate.settings import Settings
from postgate.store.embedded.access import make_folder

COOKIE = "postgate_session"
SESSION_S = 30 * 24 * 3600
TOKEN_FILE = "http-token"


class Principal(NamedTuple):
    name: str  # recorded as the author of what it does
    tenant: str | None  # None: every tenant
    may_write: bool

    def sees(self, tenant: str) -> bool:
        return self.tenant in (None, tenant)


OPERATOR = Principal("operator", None, True)


def http_token(settings: Settings) -> SecretStr:
    """`http.token`, or the one kept under `home`, which the first caller generates."""
    if settings.http.token:
        return settings.http.token
    path = settings.home / TOKEN_FILE
    try:
        if not path.exists():
            make_folder(settings.home)
            # The file appears whole, and of two processes only one can link its own.
            with tempfile.NamedTemporaryFile("w", dir=settings.home) as draft:
                print(secrets.token_urlsafe(32), file=draft, flush=True)
                os.fsync(draft.fileno())
                with suppress(FileExistsError):
                    os.link(draft.name, path)
        token = path.read_text("ascii", "replace").strip()
    except OSError as error:
        raise Misconfigured(
            f"The HTTP token cannot be kept in {path}: {error.strerror}. Set http.token or home."
        ) from None
    if not token:
        raise Misconfigured(f"{path} is empty. Delete it to get a new HTTP token.")
    return SecretStr(token)


class Auth:
    def __init__(self, settings: Settings, token: SecretStr) -> None:
        self._public_hosts = {host.lower() for host in settings.http.allowed_hosts}
        self._grants = [
            (secret.get_secret_value().encode(), principal)
            for secret, principal in _grants(settings, token)
        ]

    def require(self, connection: HTTPConnection, *, write: bool | None = None) -> Principal:
        """Raises 401 or 403. Every method but GET and HEAD writes, unless `write` says not."""
        method = connection.scope.get("method")  # a WebSocket has none
        reads = method in ("GET", "HEAD")
        principal = self.identify(connection)
        if principal is None:
            raise HTTPException(401, "A valid token is needed.", {"WWW-Authenticate": "Bearer"})
        if not reads and ("origin" in connection.headers or not _bearer(connection)):
            self.check_origin(connection)
        if (bool(method and not reads) if write is None else write) and not principal.may_write:
            raise HTTPException(403, "This token may only read.")
        return principal

    def identify(self, connection: HTTPConnection) -> Principal | None:
        if given := _bearer(connection):
            found = (who for token, who in self._grants if hmac.compare_digest(token, given))
            return next(found, None)
        cookie = connection.cookies.get(COOKIE, "")
        expiry = cookie.partition(".")[0]
        for token, principal in self._grants:
            if hmac.compare_digest(_session(token, expiry).encode(), cookie.encode()):
                return principal if time.time() < int(expiry) else None
        return None

    def open_session(self, connection: HTTPConnection) -> str:
        """A cookie for the request's bearer token. Any replica with that token honours it."""
        if not (token := _bearer(connection)):
            raise HTTPException(401, "Send the token as a bearer token.")
        return _session(token, str(int(time.time()) + SESSION_S))

    def check_origin(self, connection: HTTPConnection) -> None:
        """SameSite alone would let in a page from another port of the same host."""
        origin = connection.headers.get("origin", "").lower().partition("://")[2]
        own = connection.headers.get("host", "").lower()
        if not origin or (origin != own and origin not in self._public_hosts):
            raise HTTPException(403, "The request does not come from postgate's own pages.")


def _grants(settings: Settings, token: SecretStr) -> Iterator[tuple[SecretStr, Principal]]:
    for name, tenant in settings.tenants.items():
        yield from ((t, Principal(f"reader of {name}", name, False)) for t in tenant.read_tokens)
        yield from ((t, Principal(f"operator of {name}", name, True)) for t in tenant.tokens)
    yield from ((t, Principal("reader", None, False)) for t in settings.http.read_tokens)
    yield token, OPERATOR


def _bearer(connection: HTTPConnection) -> bytes:
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    return token.strip().encode() if scheme.lower() == "bearer" else b""


def _session(token: bytes, expiry: str) -> str:
    return f"{expiry}.{hmac.digest(token, f'session {expiry}'.encode(), 'sha256').hex()}"
