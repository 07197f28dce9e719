"""Webhooks that are proved by a bearer token, signed with one of a platform's published keys."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import anyio
import jwt
from msgspec import Struct

from postgate.adapters.http import Http
from postgate.adapters.platforms.shared import calls
from postgate.domain.errors import Unreachable
from postgate.domain.platform import Finding, Webhook, WebhookReply

CLOCK_SKEW_S = 300
REFRESH_S = 3600
# Anybody can name an unknown key, so that alone must not cause a request every time.
COOL_DOWN_S = 10
# Keys outlast an outage of their address, but a withdrawn one must stop working some time.
TRUSTED_S = 24 * 3600

NO_KEYS = WebhookReply(503, b"the platform's signing keys could not be fetched")


class Proof(NamedTuple):
    claims: dict[str, Any]
    key: dict[str, Any]  # as it is published


class _KeySet(Struct):
    keys: list[dict[str, Any]]


class Verifier:
    def __init__(self, http: Http, keys_url: str, issuers: Sequence[str], audience: str) -> None:
        self._http = http
        self._keys_url = keys_url
        self._issuers = issuers
        self._audience = audience
        self._keys: dict[str, tuple[jwt.PyJWK, dict[str, Any]]] = {}
        self._lock = anyio.Lock()
        self._fetched_at = self._tried_at = -math.inf
        self._failure = ""

    async def verify(self, request: Webhook) -> Proof | None:
        """None if the token proves nothing. Raises Unreachable if there is no telling."""
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not token.isascii():
            return None
        with suppress(jwt.PyJWTError, RecursionError):
            if found := await self._key(jwt.get_unverified_header(token).get("kid", "")):
                claims = jwt.decode(
                    token,
                    found[0],
                    algorithms=["RS256"],
                    audience=self._audience,
                    issuer=self._issuers,
                    leeway=CLOCK_SKEW_S,
                    options={"require": ["exp"]},
                )
                return Proof(claims, found[1])
        return None

    async def diagnose(self) -> Finding:
        await self._fetch()
        if self._failure:
            return Finding("problem", f"no webhook can be verified: {self._failure}")
        return Finding("ok", f"webhooks must be signed for the audience {self._audience}")

    async def _key(self, key_id: str) -> tuple[jwt.PyJWK, dict[str, Any]] | None:
        age_s = time.time() - self._fetched_at
        usable = key_id in self._keys and age_s < TRUSTED_S
        if not usable or (age_s > REFRESH_S and not self._lock.locked()):
            async with self._lock:
                if time.time() - self._tried_at >= COOL_DOWN_S:
                    await self._fetch()
            if self._failure and not usable:
                raise Unreachable(self._failure)
        return self._keys.get(key_id)

    async def _fetch(self) -> None:
        try:
            self._keys = await self._published()
            self._fetched_at, self._failure = time.time(), ""
        except (calls.Failed, Unreachable) as error:
            self._failure = f"keys_url gave no signing keys: {error}"
        self._tried_at = time.time()

    async def _published(self) -> dict[str, tuple[jwt.PyJWK, dict[str, Any]]]:
        response, body = await calls.request(self._http, "GET", self._keys_url, timeout_s=5)
        published = calls.parse(body, _KeySet) if response.is_success else None
        keys = {}
        for key in published.keys if published else ():
            with suppress(jwt.PyJWTError, KeyError, TypeError, ValueError):
                keys[key["kid"]] = jwt.PyJWK(key, "RS256"), key
        if not keys:
            raise Unreachable(f"HTTP {response.status_code}")
        return keys
