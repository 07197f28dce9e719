"""The long connection's frames: one protobuf message, `pbbp2.Frame`, of numbers and bytes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

CONTROL, DATA = 0, 1
_SEQ_ID, _LOG_ID, _SERVICE, _METHOD, _HEADER, _PAYLOAD = 1, 2, 3, 4, 5, 8
_NUMBER, _BYTES = 0, 2
MAX_UNFINISHED = 64

Field = tuple[int, int | bytes]


@dataclass
class Frame:
    headers: dict[str, str]
    payload: bytes = b""
    others: dict[int, int | bytes] = field(default_factory=dict)  # returned as they came

    @classmethod
    def ping(cls, service: int) -> "Frame":
        others: dict[int, int | bytes] = {_SEQ_ID: 0, _LOG_ID: 0, _SERVICE: service}
        return cls({"type": "ping"}, b"", {**others, _METHOD: CONTROL})

    @classmethod
    def decode(cls, data: bytes) -> "Frame":
        """Raises ValueError."""
        frame = cls({})
        for number, value in _read(data):
            if number == _HEADER and isinstance(value, bytes):
                texts = {n: text.decode() for n, text in _read(value) if isinstance(text, bytes)}
                frame.headers[texts.get(1, "")] = texts.get(2, "")
            elif number == _PAYLOAD and isinstance(value, bytes):
                frame.payload = value
            else:
                frame.others[number] = value
        return frame

    def encode(self) -> bytes:
        headers = (
            (_HEADER, _write([(1, key.encode()), (2, value.encode())]))
            for key, value in self.headers.items()
        )
        return _write([*self.others.items(), *headers, (_PAYLOAD, self.payload)])

    @property
    def is_data(self) -> bool:
        return self.others.get(_METHOD) == DATA


class Reassembly:
    """A long event comes as several frames, in any order."""

    def __init__(self) -> None:
        self._pieces: dict[str, dict[int, bytes]] = {}

    def add(self, frame: Frame) -> bytes | None:
        """The whole payload, once this frame completes it. Raises ValueError."""
        count = int(frame.headers.get("sum", 1))
        if count <= 1:
            return frame.payload
        event = frame.headers.get("message_id", "")
        pieces = self._pieces.setdefault(event, {})
        pieces[int(frame.headers.get("seq", 0))] = frame.payload
        if len(pieces) >= count:
            return b"".join(piece for _, piece in sorted(self._pieces.pop(event).items()))
        if len(self._pieces) > MAX_UNFINISHED:
            del self._pieces[next(iter(self._pieces))]  # unacknowledged, so it comes again
        return None


def _read(data: bytes) -> Iterator[Field]:
    at = 0
    while at < len(data):
        tag, at = _read_number(data, at)
        value, at = _read_number(data, at)
        if tag & 7 == _NUMBER:
            yield tag >> 3, value
        elif tag & 7 == _BYTES and at + value <= len(data):
            yield tag >> 3, data[at : at + value]
            at += value
        else:
            raise ValueError("not a frame")


def _read_number(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise ValueError("not a frame")


def _write(fields: Iterable[Field]) -> bytes:
    return b"".join(
        _number(number << 3 | _NUMBER) + _number(value)
        if isinstance(value, int)
        else _number(number << 3 | _BYTES) + _number(len(value)) + value
        for number, value in fields
    )


def _number(value: int) -> bytes:
    low_first = bytearray()
    while value >= 0x80:
        low_first.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*low_first, value])
