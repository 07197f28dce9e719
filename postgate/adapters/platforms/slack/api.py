"""Calling the Web API, and what its replies prove."""

from typing import Any, Literal, TypeVar

import httpx
import msgspec
from msgspec import Struct

from postgate.adapters.http import Http
from postgate.adapters.platforms.shared import calls
from postgate.adapters.platforms.shared.calls import Failed
from postgate.adapters.platforms.slack.settings import SlackSettings
from postgate.adapters.platforms.slack.token import BotToken
from postgate.domain.outcomes import NotSent, Refused, Throttled, Unknown

T = TypeVar("T")

_CREDENTIALS = {
    "account_inactive",
    "invalid_auth",
    "not_allowed_token_type",
    "not_authed",
    "token_expired",
    "token_revoked",
}
_THROTTLED = {"ratelimited", "rate_limited", "message_limit_exceeded"}
_PERHAPS_DONE = {
    "fatal_error",
    "file_update_failed",
    "internal_error",
    "service_unavailable",
    "update_failed",
}
_NOT_NOW = {
    "external_channel_migrating",
    "org_login_required",
    "request_timeout",  # the request arrived cut short
    "team_added_to_org",
}
_REASONS: dict[str, Literal["markup", "gone", "frozen"]] = {
    "invalid_blocks": "markup",
    "invalid_blocks_format": "markup",
    "msg_blocks_too_long": "markup",
    "file_deleted": "gone",
    "message_not_found": "gone",
    "cant_delete_file": "frozen",
    "cant_delete_message": "frozen",
    "cant_update_message": "frozen",
    "edit_window_closed": "frozen",
}


class Reply(Struct):
    ok: bool
    error: str = ""
    needed: str = ""


class Api:
    def __init__(self, settings: SlackSettings) -> None:
        self.http = Http()
        self.token = BotToken(settings)
        self.scopes: frozenset[str] | None = None  # as of the last auth.test, if Slack said
        self._base = f"{str(settings.api_base).rstrip('/')}/api/"

    async def call(
        self,
        method: str,
        shape: type[T],
        /,
        *,
        token: str = "",
        timeout_s: float = calls.CALL_TIMEOUT_S,
        **params: Any,
    ) -> T:
        """Raises Failed. Every method takes a form, but only some take JSON."""
        token = token or await self.token.get()
        response, body = await calls.request(
            self.http,
            "POST",
            self._base + method,
            timeout_s=timeout_s,
            form={name: _encoded(value) for name, value in params.items() if value != ""},
            headers={"authorization": f"Bearer {token}"},
        )
        reply = calls.parse(body, Reply)
        if reply is None or not reply.ok:
            raise self._failure(method, response, reply, token)
        if method == "auth.test" and (scopes := response.headers.get("x-oauth-scopes")):
            self.scopes = frozenset(scopes.replace(" ", "").split(","))
        if (result := calls.parse(body, shape)) is None:
            raise Failed(Unknown(f"the reply to {method} could not be read"))
        return result

    def _failure(
        self, method: str, response: httpx.Response, reply: Reply | None, token: str
    ) -> Failed:
        # Only posting is limited by channel. The other methods' budgets are the workspace's.
        scope: Literal["chat", "account"] = "chat" if method == "chat.postMessage" else "account"
        status = response.status_code
        if reply is None:
            return Failed(calls.classify(response, None, scope=scope), status)
        code = reply.error
        needs = f" (the app needs the scope {reply.needed})" if reply.needed else ""
        detail = calls.redact(f"{method}: {code}{needs}", token)
        if code in _CREDENTIALS:
            self.token.discard()
            return Failed(NotSent(detail), 401, code)
        if status != 200:
            return Failed(calls.classify(response, detail, scope=scope), status, code)
        outcome: calls.Failure
        if code in _THROTTLED:
            outcome = Throttled(calls.retry_after(response) or calls.UNSTATED_WAIT_S, scope)
        elif code in _PERHAPS_DONE or not code:
            outcome = Unknown(detail)
        elif code in _NOT_NOW:
            outcome = NotSent(detail)
        else:
            outcome = Refused(detail, _REASONS.get(code, "permanent"))
        return Failed(outcome, status, code)


def _encoded(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
