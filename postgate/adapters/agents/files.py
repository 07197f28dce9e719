"""Files that agents send inside their messages."""

import base64
import mimetypes

from postgate.domain.agent import AgentFailed, Attachment
from postgate.domain.text import storable


def decode_file(encoded: str, media_type: object, name: str = "") -> Attachment:
    try:
        data = base64.b64decode(encoded, validate=True)
    except ValueError:
        raise AgentFailed("the agent sent a file that is not valid base64") from None
    kind = str(media_type or mimetypes.guess_type(name)[0] or "application/octet-stream")
    name = name or f"file{mimetypes.guess_extension(kind) or ''}"
    return Attachment(storable(name), storable(kind), data)
