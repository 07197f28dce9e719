"""Receiving signed and encrypted events over HTTP."""

import hashlib
import time

import msgspec
from cryptography.hazmat.primitives import padding
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from msgspec import Struct
from pydantic import SecretStr

from postgate.adapters.platforms.feishu.events import Envelope, Events, Header
from postgate.adapters.platforms.shared.calls import parse
from postgate.adapters.platforms.shared.webhooks import FORGED, matches
from postgate.domain.platform import Inbox, Webhook, WebhookReply

# Feishu's last redelivery comes a little over seven hours after the event.
MAX_AGE_S = 8 * 3600


class _Encrypted(Struct):
    encrypt: bytes  # base64


async def receive(
    request: Webhook, key: SecretStr, token: SecretStr, events: Events, inbox: Inbox
) -> WebhookReply:
    """Every failure gets the same reply, which so tells nothing of a ciphertext's padding."""
    secret = key.get_secret_value().encode()
    payload = _decrypt(request.body, secret)
    envelope = parse(payload, Envelope) or Envelope()
    if not matches(envelope.header.token or envelope.token, token.get_secret_value()):
        return FORGED
    if envelope.type == "url_verification":  # which Feishu does not sign
        return _json({"challenge": envelope.challenge})
    if not (_is_signed(request, secret) and _is_recent(envelope.header)):
        return FORGED
    await events.store(payload, inbox)
    return _json({})


def _is_signed(request: Webhook, secret: bytes) -> bool:
    timestamp = request.headers.get("x-lark-request-timestamp", "")
    nonce = request.headers.get("x-lark-request-nonce", "")
    signed = (timestamp + nonce).encode(errors="replace") + secret + request.body
    return matches(request.headers.get("x-lark-signature", ""), hashlib.sha256(signed).hexdigest())


def _is_recent(header: Header) -> bool:
    """By the encrypted time, which is in milliseconds, or for a press in microseconds."""
    seconds = header.create_time[:10]
    return seconds.isdecimal() and time.time() - int(seconds) <= MAX_AGE_S


def _decrypt(body: bytes, secret: bytes) -> bytes:
    """Empty unless it is AES-256-CBC under this key, after its 16-byte IV."""
    data = (parse(body, _Encrypted) or _Encrypted(b"")).encrypt
    try:
        cipher = Cipher(algorithms.AES(hashlib.sha256(secret).digest()), modes.CBC(data[:16]))
        decryptor, unpadder = cipher.decryptor(), padding.PKCS7(128).unpadder()
        padded = decryptor.update(data[16:]) + decryptor.finalize()
        return unpadder.update(padded) + unpadder.finalize()
    except ValueError:
        return b""


def _json(value: dict[str, str]) -> WebhookReply:
    return WebhookReply(200, msgspec.json.encode(value), "application/json")
