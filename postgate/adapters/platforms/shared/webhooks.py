"""Checking a webhook's proof, and reading the batch that it carries."""

import hmac
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import anyio
import msgspec

from postgate.domain.platform import Inbox, WebhookReply

T = TypeVar("T")

FORGED = WebhookReply(401, b"the signature is wrong")
MALFORMED = WebhookReply(400, b"the body is not what this platform sends")


async def wait_for_webhooks(inbox: Inbox) -> None:
    """All that is left of `listen`: silence says nothing about whether webhooks would come."""
    inbox.heard(math.inf)
    await anyio.sleep_forever()


def matches(given: str, expected: str) -> bool:
    """In constant time, whatever characters were given."""
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def readable(items: Iterable[Any], shape: type[T]) -> Iterator[T]:
    """The items that have this shape. One that has not must not block the others."""
    for item in items:
        with suppress(msgspec.ValidationError, UnicodeError):
            yield msgspec.convert(item, shape)
