"""JSON for Postgres."""

import json
import re
from typing import TypeVar

import msgspec

from postgate.domain.text import storable

T = TypeVar("T")

# An escaped NUL, as opposed to an escaped backslash that is followed by "u0000".
_NUL = re.compile(r"(?<!\\)((?:\\\\)*)\\u0000")
_encoder = msgspec.json.Encoder()


def encode(value: object) -> str:
    """Whatever text it holds, jsonb accepts the result."""
    try:
        text = _encoder.encode(value).decode()
    except UnicodeEncodeError:
        text = storable(json.dumps(msgspec.to_builtins(value), ensure_ascii=False))
    return _NUL.sub("\\1\N{REPLACEMENT CHARACTER}", text) if "\\u0000" in text else text


def as_stored(value: T) -> T:
    """As it would be read back."""
    return msgspec.json.decode(encode(value), type=type(value))
