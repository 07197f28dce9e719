"""The JSON API of a server that people run themselves, reached with lasting credentials."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from copy import copy
from typing import Annotated, Any, ClassVar, Self, TypeVar
from urllib.parse import quote

import httpx
from pydantic import AfterValidator, AnyHttpUrl, SecretStr

from postgate.adapters.http import Http
from postgate.adapters.platforms.shared import calls
from postgate.adapters.platforms.shared.bearer import Complaint, read
from postgate.adapters.platforms.shared.calls import Failed, Failure
from postgate.adapters.platforms.shared.downloads import Downloads

T = TypeVar("T")

MAX_REMEMBERED = 10_000


def _is_bare(url: AnyHttpUrl) -> AnyHttpUrl:
    if url.username or url.password or url.query or url.fragment:
        raise ValueError("it must be the server's address alone, without credentials or a query")
    return url


ServerAddress = Annotated[AnyHttpUrl, AfterValidator(_is_bare)]


def segment(text: str) -> str:
    """One step of a path, whatever it holds."""
    return quote(text, safe="") if text.strip(".") else "%2E" * len(text)


class ServerApi(ABC):
    """Calls raise Failed. Rate limits are the account's."""

    prefix: ClassVar[str] = ""

    def __init__(
        self,
        address: AnyHttpUrl,
        credentials: Mapping[str, str],
        *secrets: SecretStr | str | None,
        file_hosts: tuple[str, ...] = (),
    ) -> None:
        self.address = str(address).rstrip("/")
        self.credentials = credentials
        self._secrets = secrets
        self._http = Http()
        self._downloads = Downloads(address, file_hosts)
        self._remembered: dict[str, Any] = {}

    @abstractmethod
    def complaint(self, body: bytes) -> Complaint | None:
        """None unless the body is an error of this platform's."""

    def refine(self, method: str, response: httpx.Response, failed: Failed) -> Failure:
        """Where the platform's error proves something other than its status does."""
        return failed.outcome

    @asynccontextmanager
    async def afresh(self) -> AsyncIterator[Self]:
        """On new connections, for a listener: what silenced its last socket silenced those too."""
        fresh = copy(self)
        async with aclosing(Http()) as fresh._http:
            yield fresh

    async def send(self, method: str, path: str, **options: Any) -> bytes:
        options.setdefault("headers", self.credentials)
        url = self.address + self.prefix + path
        response, body = await calls.request(self._http, method, url, **options)
        if response.is_success:
            return body
        complaint = self.complaint(body)
        said = calls.redact(" ".join(complaint).strip(), *self._secrets) if complaint else None
        status, code = response.status_code, complaint.code if complaint else ""
        failed = Failed(calls.classify(response, said, scope="account"), status, code)
        raise Failed(self.refine(method, response, failed), status, code)

    async def call(self, method: str, path: str, shape: type[T], **options: Any) -> T:
        return read(await self.send(method, path, **options), shape)

    async def get(self, path: str, shape: type[T], **params: str | int) -> T:
        return await self.call("GET", path, shape, params=params)

    async def look_up(self, path: str, shape: type[T], **params: str) -> T | None:
        """A detail that a message can do without, and must not be held up by."""
        try:
            return await self.get(path, shape, **params)
        except Failed:
            return None

    async def recall(self, path: str, shape: type[T], **params: str) -> T | None:
        """`look_up`, for what does not change."""
        key = f"{path} {params}"
        found: T | None = self._remembered.get(key)
        if found is None and (found := await self.look_up(path, shape, **params)):
            if len(self._remembered) >= MAX_REMEMBERED:
                self._remembered.clear()
            self._remembered[key] = found
        return found

    def download(self, path: str) -> AsyncGenerator[bytes, None]:
        return self._downloads.stream(self.address + path, self.credentials)

    async def aclose(self) -> None:
        await self._http.aclose()
        await self._downloads.aclose()
