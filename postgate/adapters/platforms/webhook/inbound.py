"""What the other system may send."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from postgate.domain.inbound import FileRef, Inbound, Message, Press, Receipt, Sender
from postgate.domain.text import storable

MAX_ID_CHARS = 200

Id = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f]+\Z", max_length=MAX_ID_CHARS)]
Label = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f]{0,255}\Z")]


class _Strict(Struct, forbid_unknown_fields=True):
    """A misspelt `direct` must not turn a group into a private chat."""


class _Sender(_Strict):
    id: Id
    name: Label = ""
    is_bot: bool = False


class _File(_Strict):
    ref: Id
    name: Label
    media_type: Label = "application/octet-stream"
    size: Annotated[int, Meta(ge=0, lt=2**63 - 1)] | None = None
    voice: bool = False


class _Said(_Strict):
    chat: Id
    sender: _Sender
    text: str = ""
    id: Id | None = None
    thread: Label = ""
    direct: bool = True
    addressed: bool = True
    files: Annotated[list[_File], Meta(max_length=20)] = []


class _Pressed(_Strict):
    chat: Id
    sender: _Sender
    message_id: Id
    button: Id
    thread: Label = ""


class _Reported(_Strict):
    chat: Id
    message_id: Id
    status: Literal["sent", "delivered", "read", "failed"]
    detail: Label = ""


class _MessageEvent(Struct, tag="message"):
    data: _Said


class _PressEvent(Struct, tag="press"):
    data: _Pressed


class _ReceiptEvent(Struct, tag="receipt"):
    data: _Reported


# No type is also one that postgate sends, so its own requests cannot be played back to it.
_DECODER = msgspec.json.Decoder[_MessageEvent | _PressEvent | _ReceiptEvent](
    _MessageEvent | _PressEvent | _ReceiptEvent
)


def read(body: bytes, request_id: str) -> Inbound:
    """Raises ValueError, which names the field."""
    if len(request_id) > MAX_ID_CHARS:
        raise ValueError(f"webhook-id is longer than {MAX_ID_CHARS} characters")
    try:
        data = _DECODER.decode(body).data
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    if isinstance(data, _Reported):
        # A message's id is its create's key.
        return Receipt(**msgspec.structs.asdict(data), key=data.message_id)
    sender = Sender(**msgspec.structs.asdict(data.sender))
    if isinstance(data, _Pressed):
        return Press(
            chat=data.chat,
            thread=data.thread,
            id=request_id,
            sender=sender,
            message_id=data.message_id,
            data=data.button,
        )
    return Message(
        chat=data.chat,
        thread=data.thread,
        id=data.id or request_id,
        sender=sender,
        text=storable(data.text),
        direct=data.direct,
        addressed=data.direct or data.addressed,
        files=tuple(FileRef(**msgspec.structs.asdict(file)) for file in data.files),
    )
