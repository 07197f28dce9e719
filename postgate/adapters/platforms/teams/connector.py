"""Calling the connector, and what its errors prove."""

from functools import partial
from urllib.parse import quote

import httpx
from msgspec import Struct

from postgate.adapters.http import Http
from postgate.adapters.platforms.shared.bearer import BearerApi, Complaint, grant
from postgate.adapters.platforms.shared.calls import Failed, Failure, parse
from postgate.adapters.platforms.shared.tokens import AccessToken
from postgate.adapters.platforms.teams.settings import TeamsSettings
from postgate.domain.outcomes import NotSent, Refused
from postgate.domain.platform import Destination

THREAD_MARK = ";messageid="


class _Error(Struct):
    code: str
    message: str = ""


class _Reply(Struct, rename="camel"):
    error: _Error | None = None
    error_code: int | None = None  # how a blocked bot is told
    message: str = ""


class Connector(BearerApi):
    def __init__(self, http: Http, settings: TeamsSettings) -> None:
        url = f"{str(settings.login_base).rstrip('/')}/{settings.tenant_id}/oauth2/v2.0/token"
        form = {
            "grant_type": "client_credentials",
            "client_id": str(settings.app_id),
            "client_secret": settings.app_secret.get_secret_value(),
            "scope": f"{settings.issuer}/.default",
        }
        self.issue = partial(grant, http, url, form, settings.app_secret)
        super().__init__(http, AccessToken(self.issue))
        self._base = str(settings.api_base).rstrip("/")

    def conversation(self, to: Destination) -> str:
        """`to.context` is a service URL that Microsoft signed: nothing else is ever put there."""
        name = f"{to.chat}{THREAD_MARK}{to.thread}" if to.thread else to.chat
        return f"{to.context or self._base}/v3/conversations/{quote(name, safe='')}"

    def activities(self, to: Destination, message_id: str = "") -> str:
        return f"{self.conversation(to)}/activities/{quote(message_id, safe='')}".rstrip("/")

    @staticmethod
    def complaint(body: bytes) -> Complaint | None:
        reply = parse(body, _Reply) or _Reply()
        if reply.error:
            return Complaint(reply.error.code, reply.error.message)
        return Complaint(str(reply.error_code or ""), reply.message) if reply.message else None

    def refine(self, method: str, response: httpx.Response, failed: Failed) -> Failure:
        if failed.status == 401:  # may come without a body
            return NotSent(str(failed))
        if not failed.for_good:
            return failed.outcome
        if failed.status == 412:  # it collided with another write to the conversation
            return NotSent(str(failed))
        if method in ("PUT", "DELETE"):
            if failed.code == "ActivityNotFoundInConversation":
                return Refused(str(failed), "gone")
            # A message that somebody deleted gives 403 ServiceError.
            if failed.code == "ServiceError" or failed.status in (400, 405):
                return Refused(str(failed), "frozen")
        return failed.outcome
