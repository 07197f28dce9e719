"""Proving a webhook, and answering QQ's check of its address."""

import re
from typing import Any

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import Struct
from pydantic import SecretStr

from postgate.adapters.platforms.shared.webhooks import MALFORMED
from postgate.domain.platform import Webhook, WebhookReply

ADDRESS_CHECK = 13
ACKNOWLEDGED = WebhookReply(200, b'{"op":12,"d":0}', "application/json")
_WORD = re.compile(r"[\w+/=.-]{1,256}", re.ASCII)


class Payload(Struct):
    op: int
    t: str = ""
    d: Any = None


class Signer:
    def __init__(self, secret: SecretStr) -> None:
        seed = (secret.get_secret_value().encode() * 32)[:32]
        self._key = Ed25519PrivateKey.from_private_bytes(seed)

    def signed(self, request: Webhook) -> bool:
        timestamp = request.headers.get("x-signature-timestamp", "")
        try:
            signature = bytes.fromhex(request.headers.get("x-signature-ed25519", ""))
            self._key.public_key().verify(signature, timestamp.encode() + request.body)
        except (ValueError, InvalidSignature):
            return False
        return True

    def answer(self, check: Payload) -> WebhookReply:
        """The check is unsigned, and its answer is signed with the key that proves events.

        So only plain words are signed: anybody could otherwise have an event of their own signed.
        """
        match check.d:
            case {"event_ts": str(at), "plain_token": str(token)} if _WORD.fullmatch(at + token):
                signature = self._key.sign((at + token).encode()).hex()
                body = msgspec.json.encode({"plain_token": token, "signature": signature})
                return WebhookReply(200, body, "application/json")
        return MALFORMED
