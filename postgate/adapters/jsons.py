"""Reading other systems' JSON."""

import json
from typing import Any

import msgspec

_decode = msgspec.json.Decoder().decode


def loads(data: bytes | str) -> Any:
    """Raises ValueError if it is not JSON.

    msgspec is several times faster, but would refuse a whole batch over one person's lone
    surrogate or broken byte.
    """
    try:
        return _decode(data)
    except (ValueError, RecursionError, msgspec.DecodeError):
        text = data if isinstance(data, str) else data.decode("utf-8-sig", errors="replace")
    try:
        return json.loads(text, strict=False)
    except RecursionError:
        raise ValueError("JSON nested too deeply") from None
