"""Twilio's messages and statuses as postgate's, whether they come by webhook or from its log."""

import mimetypes
from collections.abc import Iterable
from typing import Literal

from postgate.adapters.platforms.sms.settings import PHONE_NUMBER
from postgate.domain.inbound import FileRef, Message, Receipt, Sender
from postgate.domain.text import storable

FAILURES = ("failed", "undelivered", "canceled")
_STATUSES: dict[str, Literal["delivered", "read", "failed"]] = {
    "delivered": "delivered",
    "read": "read",
    **dict.fromkeys(FAILURES, "failed"),
}
# After one of these Twilio refuses to write to the person, so no agent should start on it.
_OPT_OUT = {"STOP", "STOPALL", "UNSUBSCRIBE", "CANCEL", "END", "QUIT", "REVOKE", "OPTOUT"}


def message(sid: str, sender: str, body: str, media: Iterable[tuple[str, str]]) -> Message:
    """`media` holds each attachment's sid and type."""
    files = tuple(
        FileRef(
            f"{sid}/Media/{media_sid}",
            f"attachment{number}{mimetypes.guess_extension(media_type) or ''}",
            media_type,
            voice=media_type.startswith("audio/"),
        )
        for number, (media_sid, media_type) in enumerate(media, 1)
    )
    return Message(
        chat=sender,
        id=sid,
        # Short codes and names belong to services, which may answer an answer for ever.
        sender=Sender(sender, is_bot=not PHONE_NUMBER.fullmatch(sender)),
        text="/stop" if body.strip().upper() in _OPT_OUT else storable(body),
        files=files,
    )


def receipt(sid: str, to: str, status: str, error_code: object, key: str = "") -> Receipt:
    """Every status proves that Twilio has the message, even one such as `queued`."""
    cause = f", Twilio error {error_code}" if error_code else ""
    detail = status + cause if status in FAILURES else ""
    return Receipt(
        chat=to, message_id=sid, status=_STATUSES.get(status, "sent"), key=key, detail=detail
    )
