"""Fetching a file whose address came from a chat, without becoming anyone's proxy."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager

import httpx

from postgate.adapters.http import Http
from postgate.adapters.platforms.shared.calls import retry_after
from postgate.domain.errors import PostgateError, Unreachable

MAX_REDIRECTS = 5
SILENCE_S = 60.0


class Downloads:
    """Reaches the origin of `api_base`, and `hosts` over HTTPS. "*.x.com" means its subdomains."""

    def __init__(self, api_base: object, hosts: Iterable[str] = ()) -> None:
        self._base = _origin(httpx.URL(str(api_base)))
        self._hosts = frozenset(hosts)
        self._suffixes = tuple(host[1:] for host in self._hosts if host.startswith("*."))
        self._http = Http()

    def allows(self, url: str | httpx.URL) -> bool:
        """Also for any other address that a payload names, such as where to upload or reply."""
        try:
            url = httpx.URL(url)
            listed = url.host in self._hosts or url.host.endswith(self._suffixes)
        except (httpx.InvalidURL, UnicodeError):
            return False
        official = listed and url.scheme == "https" and url.port is None
        return not url.userinfo and (official or _origin(url) == self._base)

    async def stream(
        self, url: str, credentials: Mapping[str, str] | None = None
    ) -> AsyncGenerator[bytes, None]:
        """What `CanDownload.download` returns. `credentials` are headers."""
        async with self.open(url, credentials) as response:
            async for chunk in response.aiter_raw():
                yield chunk

    @asynccontextmanager
    async def open(
        self, url: str, credentials: Mapping[str, str] | None = None
    ) -> AsyncIterator[httpx.Response]:
        """The 200 at the end of the redirects, for platforms that hide errors in one."""
        address = self._checked(url)
        try:
            for _ in range(MAX_REDIRECTS + 1):
                async with self._http.stream(
                    "GET", address, headers=credentials, timeout_s=SILENCE_S
                ) as response:
                    if not response.has_redirect_location:
                        _require_file(response)
                        yield response
                        return
                following = self._checked(response.headers["location"], address)
                if _origin(following) != _origin(address):
                    credentials = None
                address = following
        except httpx.TransportError as error:
            raise Unreachable(f"the file could not be fetched: {error}") from None
        raise PostgateError(f"the file is behind more than {MAX_REDIRECTS} redirects")

    def _checked(self, url: str, relative_to: httpx.URL | None = None) -> httpx.URL:
        # The address is never quoted: its path or query may hold a token.
        try:
            address = relative_to.join(url) if relative_to else httpx.URL(url)
        except (httpx.InvalidURL, ValueError):
            raise PostgateError("the file's address is malformed") from None
        if not self.allows(address):
            host = address.netloc.decode()[:100]
            raise PostgateError(f"the file is at {host!r}, which is not the platform's address")
        return address

    async def aclose(self) -> None:
        await self._http.aclose()


def _origin(url: httpx.URL) -> tuple[str, bytes]:
    return url.scheme, url.netloc


def _require_file(response: httpx.Response) -> None:
    status = response.status_code
    if status in (408, 429) or status >= 500:
        raise Unreachable(f"the file could not be fetched: HTTP {status}", retry_after(response))
    if status != 200:
        raise PostgateError(f"the platform does not give out the file: HTTP {status}")
