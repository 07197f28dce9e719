"""A JSON API that takes a bearer token, and the OAuth 2.0 request that issues one."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import httpx
from msgspec import Struct
from pydantic import SecretStr

from postgate.adapters.http import Http
from postgate.adapters.platforms.shared import calls
from postgate.adapters.platforms.shared.calls import Failed
from postgate.adapters.platforms.shared.tokens import AccessToken
from postgate.domain.outcomes import Unknown

T = TypeVar("T")


class Complaint(NamedTuple):
    """An error in the platform's own words."""

    code: str
    message: str


class _Grant(Struct):
    access_token: str = ""
    expires_in: float = 3600
    error: str = ""
    error_description: str = ""


async def grant(
    http: Http, url: str, form: Mapping[str, str], secret: SecretStr | str
) -> tuple[str, float]:
    """What AccessToken wants of `issue`. `secret` is the part of the form to keep out of errors."""
    response, body = await calls.request(http, "POST", url, form=form)
    reply = calls.parse(body, _Grant) or _Grant()
    if response.is_success and reply.access_token:
        return reply.access_token, reply.expires_in
    said = calls.redact(f"{reply.error}: {reply.error_description}", secret)
    raise Failed(calls.classify(response, said if reply.error else None), response.status_code)


class BearerApi:
    """Every method raises Failed. Subclasses read their platform's errors."""

    complaint: Callable[[bytes], Complaint | None]

    def __init__(self, http: Http, token: AccessToken | SecretStr) -> None:
        self._http = http
        self._token = token

    async def credentials(self) -> dict[str, str]:
        return {"authorization": f"Bearer {await self._current_token()}"}

    async def send(self, method: str, url: str, **options: Any) -> tuple[httpx.Response, bytes]:
        token = await self._current_token()
        headers = {"authorization": f"Bearer {token}"}
        response, body = await calls.request(self._http, method, url, headers=headers, **options)
        if response.is_success:
            return response, body
        if response.status_code == 401 and isinstance(self._token, AccessToken):
            self._token.discard(token)
        complaint = self.complaint(body)
        said = calls.redact(" ".join(complaint).strip(), token) if complaint else None
        code = complaint.code if complaint else ""
        failed = Failed(calls.classify(response, said), response.status_code, code)
        raise Failed(self.refine(method, response, failed), failed.status, code)

    async def call(self, method: str, url: str, shape: type[T], **options: Any) -> T:
        return read((await self.send(method, url, **options))[1], shape)

    def refine(self, method: str, response: httpx.Response, failed: Failed) -> calls.Failure:
        """Where the platform's error proves something other than its status does."""
        return failed.outcome

    async def _current_token(self) -> str:
        if isinstance(self._token, SecretStr):
            return self._token.get_secret_value()
        return await self._token.get()


def read(body: bytes, shape: type[T]) -> T:
    if (result := calls.parse(body, shape)) is None:
        raise Failed(Unknown("the platform's reply could not be read"))
    return result
