"""Running a connection's requests, each in a task of its own."""

import logging
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping
from typing import Any, NamedTuple

import anyio
import msgspec

from postgate.adapters.rpc import wire
from postgate.adapters.rpc.outlet import Outlet
from postgate.adapters.rpc.wire import Code, Json, RpcError
from postgate.domain.errors import PostgateError
from postgate.tasks import first_error

log = logging.getLogger(__name__)

MAX_IN_FLIGHT = 1024  # past this, only control calls are taken
MAX_UNANSWERED = 4096  # past this the client is not reading, so neither do we


class Method(NamedTuple):
    params: type
    call: Callable[[Any], Awaitable[Json]]
    control: bool = False
    failure: Code = Code.FAILED  # for a database or a program that lets it down


class Dispatcher:
    def __init__(
        self, methods: Mapping[str, Method], outlet: Outlet, mask: Callable[[str], str]
    ) -> None:
        self._methods, self._outlet, self._mask = methods, outlet, mask
        self._unanswered = anyio.Semaphore(MAX_UNANSWERED)
        self._in_flight = 0

    async def run(self, lines: AsyncIterable[bytes]) -> None:
        """Returns when the input has ended and every request has its reply."""
        async with anyio.create_task_group() as tasks:
            async for line in lines:
                if line.strip():
                    await self._unanswered.acquire()
                    tasks.start_soon(self._answer, line)

    async def _answer(self, line: bytes) -> None:
        self._in_flight += 1
        try:
            if reply := await self._reply_to(line):
                await self._outlet.send(reply)
        finally:
            self._in_flight -= 1
            self._unanswered.release()

    async def _reply_to(self, line: bytes) -> bytes | None:
        try:
            request = wire.decode(line)
        except RpcError as error:
            return wire.error_frame(None, error)
        id, name = request.get("id"), request.get("method")
        if not name or not isinstance(name, str):
            return wire.error_frame(id, RpcError(Code.BAD_REQUEST, "A request needs a method."))
        try:
            reply = wire.frame(id=id, result=await self._call(name, request.get("params")))
        except RpcError as error:
            reply = wire.error_frame(id, error)
        return reply if "id" in request else None

    async def _call(self, name: str, given: object) -> Json:
        """Awaits nothing before the handler, so handlers begin in the order of their requests."""
        if not isinstance(given, dict | None):
            raise RpcError(Code.BAD_PARAMS, "params must be an object.")
        if (method := self._methods.get(name)) is None:
            raise RpcError(Code.NO_SUCH_METHOD, f"There is no method {name[:80]!r} here.")
        if self._in_flight > MAX_IN_FLIGHT and not method.control:
            raise RpcError(Code.FAILED, f"More than {MAX_IN_FLIGHT} requests are in flight.")
        present = {key: value for key, value in (given or {}).items() if value is not None}
        try:
            params: object = msgspec.convert(present, method.params, strict=False)
        except msgspec.ValidationError as error:
            raise RpcError(Code.BAD_PARAMS, f"The params are not valid: {error}") from None
        try:
            return await method.call(params)
        except Exception as raised:
            cause = first_error(raised)
        if isinstance(cause, RpcError):
            raise cause
        if isinstance(cause, PostgateError):
            raise RpcError(method.failure, self._mask(str(cause)))
        log.error("%s failed.", name, exc_info=cause)
        raise RpcError(Code.FAILED, f"{name} failed. The gateway's log says why.")
