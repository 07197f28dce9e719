"""Frames and error codes. They are those of Hermes 0.19's tui_gateway, so its clients work."""

from enum import IntEnum
from typing import Any, NamedTuple

import msgspec

from postgate.domain.errors import PostgateError

MAX_FRAME_BYTES = 2 * 2**20

Json = dict[str, Any]


class Code(IntEnum):
    BAD_JSON = -32700
    BAD_REQUEST = -32600
    NO_SUCH_METHOD = -32601
    BAD_PARAMS = -32602
    FAILED = -32000
    NO_SUCH_SESSION = 4001
    BAD_ARGV = 4003
    BAD_VALUE = 4004
    ID_MISSING = 4006
    NOT_STORED = 4007
    NOTHING_TO_BRANCH = 4008
    NOTHING_PENDING = 4009
    NOT_APPLICABLE = 4018
    FORBIDDEN = 4030
    TOO_MANY_SESSIONS = 4090
    RESUME_FAILED = 5000
    SHELL_TIMEOUT = 5002
    SHELL_FAILED = 5003
    APPROVAL_FAILED = 5004
    LIST_FAILED = 5006
    BRANCH_FAILED = 5008
    CLI_TIMEOUT = 5016
    CLI_FAILED = 5017
    SLASH_FAILED = 5030
    NO_AGENT = 5032


class RpcError(PostgateError):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Event(NamedTuple):
    type: str
    payload: Json | None = None


def decode(line: bytes) -> Json:
    if len(line) > MAX_FRAME_BYTES:
        raise RpcError(Code.BAD_REQUEST, f"A request may have {MAX_FRAME_BYTES} bytes at most.")
    try:
        request = msgspec.json.decode(line)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise RpcError(Code.BAD_JSON, "The request is not valid JSON.") from None
    if not isinstance(request, dict):
        raise RpcError(Code.BAD_REQUEST, "A request must be an object.")
    if not isinstance(request.get("id"), str | int | float | None):
        raise RpcError(Code.BAD_REQUEST, "An id must be a string or a number.")
    return request


def frame(**members: object) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", **members})


def error_frame(id: object, error: RpcError) -> bytes:
    return frame(id=id, error={"code": error.code, "message": str(error)})


def event_frame(event: Event, session_id: str | None = None) -> bytes:
    params = {"type": event.type, "session_id": session_id, "payload": event.payload}
    return frame(method="event", params={k: v for k, v in params.items() if v is not None})
