"""A file that travels as Base64 inside a JSON request."""

import secrets
from base64 import b64encode
from collections.abc import AsyncIterator, Callable
from typing import Any

import msgspec

from postgate.adapters.bodies import Body
from postgate.domain.platform import Upload


def json_with_file(build: Callable[[str], Any], upload: Upload) -> Body:
    """`build` puts the text that it is given where the Base64 belongs. The file is streamed."""
    stand_in = secrets.token_hex(16)
    before, _, after = msgspec.json.encode(build(stand_in)).partition(stand_in.encode())

    async def chunks() -> AsyncIterator[bytes]:
        yield before
        rest = b""
        async for chunk in upload.chunks():
            rest += chunk
            if whole := len(rest) - len(rest) % 3:
                yield b64encode(rest[:whole])
                rest = rest[whole:]
        yield b64encode(rest) + after

    encoded_size = (upload.file.size + 2) // 3 * 4
    return Body("application/json", len(before) + encoded_size + len(after), chunks)
