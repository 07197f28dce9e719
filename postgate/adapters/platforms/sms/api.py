"""Calling Twilio's REST API, and what its replies prove."""

import base64
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl

import httpx
from msgspec import Struct, field

from postgate.adapters.http import Http
from postgate.adapters.platforms.shared import calls
from postgate.adapters.platforms.shared.calls import Failed
from postgate.adapters.platforms.shared.webhooks import readable
from postgate.adapters.platforms.sms.settings import SMSSettings
from postgate.domain.outcomes import Throttled

T = TypeVar("T")

_QUEUE_FULL = 21611


class Record(Struct):
    """A message in Twilio's log."""

    sid: str
    direction: str
    status: str
    to: str
    date_created: str
    date_sent: str | None = None
    sender: str | None = field(name="from", default=None)
    body: str | None = None
    num_media: str | None = None
    error_code: int | None = None


class Page(NamedTuple):
    records: list[Record]  # the latest to be sent first
    following: str  # the next page's query, if there is one
    at: float  # Twilio's clock, rounded down


class _Listing(Struct):
    messages: list[Any]
    next_page_uri: str | None = None


class _Error(Struct):
    message: str
    code: int | None = None


def seconds(date: str | None) -> float:
    """Unix time, or 0 if there is no date."""
    parsed = parsedate_tz(date)
    return mktime_tz(parsed) if parsed else 0


class Api:
    def __init__(self, settings: SMSSettings) -> None:
        token = settings.auth_token.get_secret_value()
        login = base64.b64encode(f"{settings.account_sid}:{token}".encode()).decode()
        self.credentials = {"authorization": f"Basic {login}"}
        root = str(settings.api_base).rstrip("/")
        self.account_url = f"{root}/2010-04-01/Accounts/{settings.account_sid}"
        self._http = Http(self.credentials)
        self._secrets = (token, login)

    async def get(self, path: str, shape: type[T], **params: str) -> T:
        return (await self._call("GET", path, shape, params=params))[0]

    async def post(self, path: str, shape: type[T], **form: str) -> T:
        return (await self._call("POST", path, shape, form=form))[0]

    async def page(self, filters: Mapping[str, str], following: str = "") -> Page:
        params = {**dict(parse_qsl(following)), **filters}
        listing, response = await self._call("GET", "/Messages", _Listing, params=params)
        return Page(
            list(readable(listing.messages, Record)),
            (listing.next_page_uri or "").partition("?")[2],
            seconds(response.headers.get("date")) or time.time(),
        )

    async def _call(
        self, method: str, path: str, shape: type[T], **options: Any
    ) -> tuple[T, httpx.Response]:
        url = f"{self.account_url}{path}.json"
        response, body = await calls.request(self._http, method, url, **options)
        if response.is_success and (result := calls.parse(body, shape)) is not None:
            return result, response
        error = calls.parse(body, _Error)
        if error and error.code == _QUEUE_FULL:
            raise Failed(Throttled(60, "account"), response.status_code)
        said = (
            calls.redact(f"error {error.code}: {error.message}", *self._secrets) if error else None
        )
        raise Failed(calls.classify(response, said, scope="account"), response.status_code)

    async def aclose(self) -> None:
        await self._http.aclose()
