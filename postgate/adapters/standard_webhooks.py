"""Symmetric signatures as in the Standard Webhooks specification."""

import base64
import hmac
import re
import time
from collections.abc import Iterable, Mapping
from typing import Annotated

from pydantic import AfterValidator, SecretStr

TOLERANCE_S = 300
MIN_KEY_BYTES = 24

_TIMESTAMP = re.compile(r"[0-9]{1,12}")


class Unverified(Exception):
    """Its message may be shown to whoever sent the request."""


def _key(secret: SecretStr) -> bytes:
    encoded = secret.get_secret_value().removeprefix("whsec_").rstrip("=")
    return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)


def _is_a_key(secret: SecretStr) -> SecretStr:
    try:
        size = len(_key(secret))
    except ValueError:
        size = 0
    if size < MIN_KEY_BYTES:
        raise ValueError(
            f"it must be whsec_ and at least {MIN_KEY_BYTES} random bytes in base64; "
            "`openssl rand -base64 32` makes them"
        )
    return secret


SigningSecret = Annotated[SecretStr, AfterValidator(_is_a_key)]


def sign(secrets: Iterable[SecretStr], id: str, body: bytes) -> dict[str, str]:
    """The headers of one attempt. `id` has no dot, and stays the same on every retry."""
    timestamp = str(int(time.time()))
    signatures = " ".join(_signature(secret, id, timestamp, body) for secret in secrets)
    return {"webhook-id": id, "webhook-timestamp": timestamp, "webhook-signature": signatures}


def verify(secrets: Iterable[SecretStr], headers: Mapping[str, str], body: bytes) -> str:
    """The request's id, if any of the secrets signed it just now. Headers are in lower case."""
    id, timestamp, given = (headers.get(f"webhook-{x}") for x in ("id", "timestamp", "signature"))
    if not (id and timestamp and given):
        raise Unverified("webhook-id, webhook-timestamp and webhook-signature are required")
    if not _TIMESTAMP.fullmatch(timestamp) or abs(time.time() - int(timestamp)) > TOLERANCE_S:
        raise Unverified(f"webhook-timestamp must be a Unix time within {TOLERANCE_S} s of now")
    if not id.isascii():
        raise Unverified("webhook-id must be ASCII")
    expected = [_signature(secret, id, timestamp, body) for secret in secrets]
    offered = filter(str.isascii, given.split())
    if not any(hmac.compare_digest(each, right) for each in offered for right in expected):
        raise Unverified("the signature is wrong")
    return id


def _signature(secret: SecretStr, id: str, timestamp: str, body: bytes) -> str:
    digest = hmac.digest(_key(secret), f"{id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"
