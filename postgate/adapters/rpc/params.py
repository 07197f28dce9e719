"""What each method takes. Other keys are ignored, since Hermes's clients send many."""

from typing import Annotated, Any

from msgspec import Meta, Struct

Name = Annotated[str, Meta(max_length=200, pattern=r"\A[^\x00]*\Z")]


class Row(Struct):
    role: str = ""
    text: str = ""
    content: Any = None


class Create(Struct):
    title: Name = ""
    messages: tuple[Row, ...] = ()
    profile: Name = ""
    model: Name = ""
    source: Name = "rpc"


class Listing(Struct):
    limit: Annotated[int, Meta(ge=0, le=10_000)] = 200


class OfSession(Struct):
    session_id: Name = ""


class Branch(OfSession):
    name: Name = ""


class Resize(OfSession):
    cols: Annotated[int, Meta(ge=1, le=100_000)] = 80


class Submit(OfSession):
    text: str = ""
    truncate_before_user_ordinal: Any = None


class Approval(OfSession):
    choice: str = "deny"
    all: bool = False
    request_id: Name = ""


class Clarification(Struct):
    request_id: Name = ""
    answer: str = ""


class Slash(OfSession):
    command: str = ""


class Shell(Struct):
    command: str = ""


class Cli(Struct):
    argv: Any = []
    timeout: Annotated[float, Meta(gt=0)] = 240
