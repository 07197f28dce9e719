"""Calling the Webex API, and what its errors prove."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx
from msgspec import Struct

from postgate.adapters.http import Http
from postgate.adapters.platforms.shared import calls
from postgate.adapters.platforms.shared.bearer import BearerApi, Complaint, read
from postgate.adapters.platforms.shared.calls import Failed, Failure
from postgate.adapters.platforms.webex.settings import WebexSettings
from postgate.domain.outcomes import Refused, Throttled

PAGE_SIZE = 100  # the most that a list of mentions takes
Query = Mapping[str, str | int]


class Bot(Struct, rename="camel"):
    id: str
    type: str
    display_name: str = ""
    nick_name: str = ""
    emails: tuple[str, ...] = ()


class Posted(Struct, rename="camel"):
    id: str
    room_id: str
    person_id: str
    created: datetime
    room_type: str = "group"
    person_email: str = ""
    parent_id: str = ""
    text: str = ""
    markdown: str = ""
    files: tuple[str, ...] = ()
    mentioned_people: tuple[str, ...] = ()
    is_voice_clip: bool = False


class Page(NamedTuple):
    items: list[Any]
    following: Query | None
    response: httpx.Response


class _Items(Struct):
    items: list[Any]


class _Error(Struct):
    message: str


class Api(BearerApi):
    def __init__(self, http: Http, settings: WebexSettings) -> None:
        super().__init__(http, settings.token)
        self._base = f"{str(settings.api_base).rstrip('/')}/v1"

    def url(self, resource: str, name: str = "") -> str:
        return f"{self._base}/{resource}/{quote(name, safe='')}".rstrip("/")

    async def page(self, resource: str, query: Query) -> Page:
        """A page may be short, or empty, and still have a following one."""
        params = {"max": PAGE_SIZE, **query}
        response, body = await self.send("GET", self.url(resource), params=params)
        # Only the link's query is used, so that the token stays with `api_base`.
        link = response.links.get("next")
        following = dict(httpx.URL(link["url"]).params) if link else None
        return Page(read(body, _Items).items, following, response)

    @staticmethod
    def complaint(body: bytes) -> Complaint | None:
        error = calls.parse(body, _Error)
        return Complaint("", error.message) if error else None

    def refine(self, method: str, response: httpx.Response, failed: Failed) -> Failure:
        if failed.status == 429:
            return Throttled(failed.wait_s, "account")
        if failed.status == 423:  # locked for a while, such as during a scan for malware
            return Throttled(calls.retry_after(response) or calls.UNSTATED_WAIT_S)
        if failed.for_good and method in ("PUT", "DELETE"):
            if failed.status in (404, 410):
                return Refused(str(failed), "gone")
            if failed.status == 400:  # the eleventh edit
                return Refused(str(failed), "frozen")
        return failed.outcome
