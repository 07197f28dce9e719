"""Finding the agent by its card, and calling it."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, NamedTuple, TypeVar

import httpx
import msgspec

from postgate.adapters.agents.a2a.wire import Card, Task, Update
from postgate.adapters.agents.remote import (
    CHECK_TIMEOUT_S,
    Remote,
    RemoteSettings,
    WebAddress,
    checking,
)
from postgate.domain.agent import AgentFailed, Json

T = TypeVar("T")

CARD_PATH = "/.well-known/agent-card.json"
CARD_LIFE_S = 300.0
TASK_NOT_FOUND, TASK_NOT_CANCELABLE = -32001, -32002
VERSION = {"a2a-version": "1.0"}
STREAMING = {**VERSION, "accept": "text/event-stream"}


class A2ASettings(RemoteSettings):
    """`base_url` is where the card is found: the agent's address, or the card's own."""

    # For calls, in place of the address in the card.
    endpoint: WebAddress | None = None


class Endpoint(NamedTuple):
    name: str
    url: str
    tenant: str
    streaming: bool


class CallFailed(AgentFailed):
    """A JSON-RPC error."""

    def __init__(self, message: str, code: object) -> None:
        super().__init__(message)
        self.code = code


class Client:
    def __init__(self, settings: A2ASettings) -> None:
        self._settings = settings
        self._remote = Remote(settings)
        self._endpoint: Endpoint | None = None
        self._fresh_until = 0.0
        self.cause = self._remote.cause

    async def discover(self) -> Endpoint:
        """Raises Misconfigured or Unreachable, since reading a card starts no work."""
        path = "" if self._remote.address.endswith(".json") else CARD_PATH
        with checking():
            found = await self._remote.call("GET", path, headers=VERSION, timeout_s=CHECK_TIMEOUT_S)
            try:
                self._endpoint = self._choose(msgspec.convert(found, Card))
            except (msgspec.ValidationError, httpx.InvalidURL) as error:
                raise AgentFailed(
                    f"the agent card is not valid: {self.cause(str(error))}"
                ) from None
        self._fresh_until = time.monotonic() + CARD_LIFE_S
        return self._endpoint

    async def endpoint(self) -> Endpoint:
        if self._endpoint and time.monotonic() < self._fresh_until:
            return self._endpoint
        return await self.discover()

    async def send(self, message: Json) -> AsyncGenerator[Update]:
        streaming = (await self.endpoint()).streaming
        # Without returnImmediately, the task's id would come only with its result.
        configuration = {"historyLength": 0, "returnImmediately": True}
        params = {"message": message, "configuration": configuration}
        method = "SendStreamingMessage" if streaming else "SendMessage"
        async with aclosing(self._stream(method, params)) as updates:
            async for update in updates:
                yield update

    def subscribe(self, task_id: str) -> AsyncGenerator[Update]:
        return self._stream("SubscribeToTask", {"id": task_id})

    async def get(self, task_id: str) -> Task:
        return await self._call("GetTask", {"id": task_id, "historyLength": 1})

    async def cancel(self, task_id: str) -> None:
        try:
            await self._call("CancelTask", {"id": task_id})
        except CallFailed as error:
            if error.code not in (TASK_NOT_FOUND, TASK_NOT_CANCELABLE):
                raise

    async def aclose(self) -> None:
        await self._remote.aclose()

    def _choose(self, card: Card) -> Endpoint:
        offered = [
            interface
            for interface in card.supported_interfaces
            if interface.protocol_binding == "JSONRPC"
            and interface.protocol_version.partition(".")[0] in ("1", "")
        ]
        if not offered:
            raise AgentFailed("the agent card offers no JSONRPC interface of A2A 1.x")
        for interface in offered:
            # A card must not be able to send the key, or people's messages, somewhere else.
            if self._settings.endpoint or _origin(interface.url) == _origin(self._remote.address):
                url = self._settings.endpoint or str(httpx.URL(interface.url))
                streaming = bool(card.capabilities.streaming)
                return Endpoint(self.cause(card.name), url, interface.tenant, streaming)
        elsewhere = self.cause(offered[0].url.partition("?")[0])
        raise AgentFailed(
            f"the agent card points to {elsewhere}, away from base_url; "
            "set `endpoint` to the address that postgate should call"
        )

    async def _call(self, method: str, params: Json) -> Task:
        url, body = await self._request(method, params)
        answer = await self._remote.call("POST", url, json=body, headers=VERSION)
        return self._result(method, answer, Task)

    async def _stream(self, method: str, params: Json) -> AsyncGenerator[Update]:
        url, body = await self._request(method, params)
        headers = VERSION if method == "SendMessage" else STREAMING
        async with self._remote.stream("POST", url, json=body, headers=headers) as events:
            async for event in events:
                yield self._result(method, event.json(), Update)

    async def _request(self, method: str, params: Json) -> tuple[str, Json]:
        endpoint = await self.endpoint()
        if endpoint.tenant:
            params = {**params, "tenant": endpoint.tenant}
        return endpoint.url, {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}

    def _result(self, method: str, answer: dict[str, Any], kind: type[T]) -> T:
        if error := answer.get("error"):
            code = error.get("code") if isinstance(error, dict) else None
            raise CallFailed(f"{method} failed: {self.cause(error)}", code)
        try:
            return msgspec.convert(answer.get("result"), kind)
        except msgspec.ValidationError as error:
            cause = self.cause(str(error))
            raise AgentFailed(f"the answer to {method} is not A2A 1.x: {cause}") from None


def _origin(address: str) -> tuple[str, str, int | None]:
    url = httpx.URL(address)
    return url.scheme, url.host, url.port
