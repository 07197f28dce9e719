"""How a platform call can end. Adapters classify; they never retry.

A `detail` is stored and shown to operators, so it holds no secret and no message text.
"""

from typing import Literal

from msgspec import Struct

HANDLE = " | "


class _Outcome(Struct, frozen=True, omit_defaults=True, tag_field="is"):
    pass


class Accepted(_Outcome, frozen=True, tag="accepted"):
    """The platform has it. An edit that changed nothing counts."""

    message_id: str = ""  # set by a create


def identity_of(message_id: str) -> str:
    """After HANDLE an id may carry what only one reply tells, such as a key for deleting it."""
    return message_id.partition(HANDLE)[0]


class NotSent(_Outcome, frozen=True, tag="not_sent"):
    """The call provably had no effect, and may work later."""

    detail: str


class Throttled(_Outcome, frozen=True, tag="throttled"):
    """The call had no effect, and nothing may follow it until the wait is over."""

    wait_s: float
    scope: Literal["chat", "account"] = "chat"


class Refused(_Outcome, frozen=True, tag="refused"):
    """The call had no effect and never will.

    markup: the same words may pass without formatting.
    gone: the message to edit or delete does not exist.
    frozen: the message exists but can no longer be edited or deleted.
    window: the time in which this chat may be written to has closed.
    permanent: anything else, such as a blocked bot or a deleted topic.
    """

    detail: str
    why: Literal["markup", "gone", "frozen", "window", "permanent"] = "permanent"


class Unknown(_Outcome, frozen=True, tag="unknown"):
    """The call may have taken effect, or may still do so."""

    detail: str
    wait_s: float = 0.0  # a wait that the platform asked for all the same


class Looked(_Outcome, frozen=True, tag="looked"):
    """What a search for a lost create saw.

    done: everything up to the present, or up to the fence, has been examined.
    partial: the search stopped early and should go on from `cursor`.
    blind: the platform's replies prove nothing, so absence must not be assumed.
    """

    extent: Literal["done", "partial", "blind"]
    copies: tuple[str, ...] = ()  # ids confirmed to be that create, oldest first
    litter: tuple[str, ...] = ()  # ids confirmed to be placeholders of ours, to be deleted
    cursor: str = ""  # handed back to the next search for the same create
    wait_s: float = 0.0
    detail: str = ""


Outcome = Accepted | NotSent | Throttled | Refused | Unknown
Result = Outcome | Looked
