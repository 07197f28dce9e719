"""Calling the Bot API, and what its replies prove."""

import json
from collections.abc import AsyncGenerator
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from postgate.adapters import bodies
from postgate.adapters.http import Http
from postgate.adapters.jsons import loads
from postgate.adapters.platforms.shared.calls import Failed, redact, request, retry_after
from postgate.adapters.platforms.shared.downloads import Downloads
from postgate.adapters.platforms.telegram.settings import TelegramSettings
from postgate.domain.errors import Misconfigured, PostgateError, Unreachable
from postgate.domain.outcomes import Accepted, NotSent, Outcome, Refused, Throttled, Unknown
from postgate.domain.platform import Upload

Json = dict[str, Any]

# For calls that are safe to abandon.
QUICK_TIMEOUT_S = 15.0
# When its own retries run out, the server reports any failure as a wait of at most this long.
DISGUISED_WAIT_S = 8

_REASONS: dict[str, Literal["gone", "frozen"]] = {
    "message to edit not found": "gone",
    "message to delete not found": "gone",
    "message_id_invalid": "gone",
    "message can't be edited": "frozen",
    "message_edit_time_expired": "frozen",
    "message can't be deleted": "frozen",
}


class Failure(NamedTuple):
    """A call that brought no result.

    unsent: no byte left.  lost: no reply came.  foreign: the reply was not the Bot API's.
    """

    kind: Literal["unsent", "lost", "foreign", "error"]
    detail: str
    status: int = 0
    wait_s: float = 0.0

    @property
    def is_refusal(self) -> bool:
        return self.kind == "error" and self.status < 500 and self.status != 429

    def says(self, words: str) -> bool:
        return self.kind == "error" and words in self.detail.lower()

    def outcome(self) -> Outcome:
        # A revoked token is about the account, not the message, and an operator can mend it.
        if self.kind == "unsent" or (self.is_refusal and self.status == 401):
            return NotSent(self.detail)
        if self.kind == "error" and self.status == 429:
            return Throttled(self.wait_s)
        if not self.is_refusal:
            return Unknown(self.detail, self.wait_s)
        if self.says("message is not modified"):
            return Accepted()
        if self.status == 400 and self.says("entit"):
            # Telegram's own words would quote a link from the message.
            return Refused("Telegram refused the formatting", "markup")
        reasons = (why for words, why in _REASONS.items() if self.says(words))
        return Refused(self.detail, next(reasons, "permanent"))

    def outcome_of_create(self) -> Outcome:
        if self.status == 429 and self.wait_s <= DISGUISED_WAIT_S:
            return Unknown(self.detail, self.wait_s)
        if self.says("sent message was immediately deleted"):
            return Refused("the message was posted and at once deleted in the chat")
        return self.outcome()

    def error(self, method: str) -> PostgateError:
        if self.is_refusal and self.status in (401, 404):
            return Misconfigured(f"Telegram does not accept the bot token ({self.detail})")
        if self.is_refusal:
            return Misconfigured(f"Telegram refused {method}: {self.detail}")
        if self.kind == "foreign" and self.status < 500 and self.status not in (408, 429):
            return Misconfigured(f"api_base is not a Telegram Bot API server: {self.detail}")
        return Unreachable(f"Telegram is unreachable: {self.detail}", self.wait_s)


class BotApi:
    def __init__(self, settings: TelegramSettings) -> None:
        token = settings.token.get_secret_value()
        server = str(settings.api_base).rstrip("/")
        self._base = f"{server}/bot{token}/"
        self._files = f"{server}/file/bot{token}/"
        self._secret = token.partition(":")[2]
        self._send_timeout_s = settings.send_timeout_s
        self._http = Http()
        self._downloads = Downloads(settings.api_base)

    async def call(self, method: str, params: Json, timeout_s: float | None = None) -> Any:
        """The call's result, or a Failure."""
        return await self._post(method, timeout_s or self._send_timeout_s, json=params)

    async def upload(self, method: str, params: Json, field: str, upload: Upload) -> Any:
        fields = {name: v if isinstance(v, str) else json.dumps(v) for name, v in params.items()}
        body = bodies.multipart(fields, field, upload)
        return await self._post(method, self._send_timeout_s, body=body)

    def download(self, file_path: str) -> AsyncGenerator[bytes, None]:
        return self._downloads.stream(self._files + quote(file_path))

    async def _post(self, method: str, timeout_s: float, **payload: Any) -> Any:
        try:
            response, body = await request(
                self._http, "POST", self._base + method, timeout_s=timeout_s, **payload
            )
        except Failed as failed:
            return Failure("unsent" if isinstance(failed.outcome, NotSent) else "lost", str(failed))
        status = response.status_code
        try:
            reply = loads(body)
            return reply["result"] if reply["ok"] else self._failure(reply)
        except (ValueError, LookupError, TypeError, AttributeError):
            detail = f"HTTP {status} without a Bot API reply"
            return Failure("foreign", detail, status, retry_after(response))

    async def quick(self, method: str, params: Json) -> Any:
        return await self.call(method, params, min(QUICK_TIMEOUT_S, self._send_timeout_s))

    async def require(self, method: str, params: Json) -> Any:
        """The call's result, or an error for the operator."""
        result = await self.call(method, params, QUICK_TIMEOUT_S)
        if isinstance(result, Failure):
            raise result.error(method)
        return result

    def _failure(self, reply: Json) -> Failure:
        status = int(reply["error_code"])
        # A proxy's error may quote the path, and with it the token.
        detail = redact(reply.get("description", ""), self._secret)
        hints = reply.get("parameters", {})
        if "migrate_to_chat_id" in hints:
            detail += f"; its id is now {hints['migrate_to_chat_id']}"
        wait_s = float(hints.get("retry_after", 1 if status == 429 else 0))
        return Failure("error", detail or f"error {status}", status, wait_s)

    async def aclose(self) -> None:
        await self._http.aclose()
        await self._downloads.aclose()
