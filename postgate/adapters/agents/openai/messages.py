"""A conversation in the form that models read."""

import base64
import hashlib
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any

from postgate.domain.agent import Attachment, Said

IMAGE_TYPES = ("image/png", "image/jpeg", "image/webp", "image/gif")

Message = dict[str, Any]
WithImages = Callable[[str, list[str]], list[dict[str, Any]]]


def as_messages(entries: Iterable[Said], with_images: WithImages) -> list[Message]:
    """Roles alternate and the person speaks first: some chat templates refuse anything else."""
    messages: list[Message] = []
    for role, run in groupby(entries, lambda said: said.role):
        if role == "assistant" and not messages:
            messages.append({"role": "user", "content": "[The conversation so far]"})
        texts, images = [], []
        for said in run:
            texts.append(said.prompt)
            for file in said.attachments:
                if role == "user" and file.media_type in IMAGE_TYPES:
                    images.append(_data_url(file))
                else:
                    texts.append(f"[Attached, but not readable here: {file.name}]")
        text = "\n\n".join(filter(None, texts))
        messages.append({"role": role, "content": with_images(text, images) if images else text})
    return messages


def session_key(*parts: str) -> str:
    """Safe in a header and in a file name, whatever the ids hold."""
    return "postgate-" + hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _data_url(file: Attachment) -> str:
    return f"data:{file.media_type};base64,{base64.b64encode(file.data).decode()}"
