"""Calling the Chat API as the app, and what its errors prove."""

import time
from functools import cached_property

import httpx
import jwt
from msgspec import Struct

from postgate.adapters.http import Http
from postgate.adapters.platforms.googlechat.settings import GoogleChatSettings
from postgate.adapters.platforms.shared.bearer import BearerApi, Complaint, grant
from postgate.adapters.platforms.shared.calls import Failed, Failure, parse
from postgate.adapters.platforms.shared.tokens import AccessToken
from postgate.domain.errors import Misconfigured
from postgate.domain.outcomes import NotSent, Refused

SCOPE = "https://www.googleapis.com/auth/chat.bot"
# Google wants this audience, whichever address the request goes to.
_TOKEN_AUDIENCE = "https://oauth2.googleapis.com/token"


class ServiceAccount(Struct):
    client_email: str
    private_key: str
    project_id: str


class _Error(Struct):
    status: str
    message: str = ""


class _Reply(Struct):
    error: _Error


class Api(BearerApi):
    def __init__(self, http: Http, settings: GoogleChatSettings) -> None:
        super().__init__(http, AccessToken(self._issue))
        self._settings = settings
        self.base = f"{str(settings.api_base).rstrip('/')}/v1"

    @cached_property
    def account(self) -> ServiceAccount:
        key, path = self._settings.key, self._settings.key_file
        try:
            text = path.read_bytes() if path else key and key.get_secret_value()
        except OSError as error:
            raise Misconfigured(f"key_file: cannot read {path}: {error.strerror}") from None
        if (account := parse(text or "", ServiceAccount)) is None:
            raise Misconfigured("the key is not a Google service account's JSON key")
        return account

    async def _issue(self) -> tuple[str, float]:
        now = int(time.time())
        claims = {
            "iss": self.account.client_email,
            "scope": SCOPE,
            "aud": _TOKEN_AUDIENCE,
            "iat": now,
            "exp": now + 3600,
        }
        try:
            assertion = jwt.encode(claims, jwt.Key.load(self.account.private_key, "RS256"), "RS256")
        except (jwt.PyJWTError, ValueError, TypeError):
            raise Misconfigured("the service account's private_key is not an RSA key") from None
        form = {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": assertion}
        return await grant(self._http, str(self._settings.token_url), form, assertion)

    @staticmethod
    def complaint(body: bytes) -> Complaint | None:
        reply = parse(body, _Reply)
        return Complaint(reply.error.status, reply.error.message) if reply else None

    def refine(self, method: str, response: httpx.Response, failed: Failed) -> Failure:
        if failed.code == "ABORTED":  # it collided with another write
            return NotSent(str(failed))
        if method in ("PATCH", "DELETE"):
            if failed.code == "NOT_FOUND":
                return Refused(str(failed), "gone")
            # Chat says this of a message that does not exist, too.
            if failed.code == "PERMISSION_DENIED":
                return Refused(str(failed), "frozen")
        return failed.outcome
