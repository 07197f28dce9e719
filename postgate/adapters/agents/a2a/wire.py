"""The protocol's objects, as far as they are read. Its JSON leaves out every default."""

import json
from typing import Any, Literal

import msgspec

State = Literal[
    "TASK_STATE_UNSPECIFIED",
    "TASK_STATE_SUBMITTED",
    "TASK_STATE_WORKING",
    "TASK_STATE_INPUT_REQUIRED",
    "TASK_STATE_AUTH_REQUIRED",
    "TASK_STATE_COMPLETED",
    "TASK_STATE_FAILED",
    "TASK_STATE_CANCELED",
    "TASK_STATE_REJECTED",
]
WAITING = ("TASK_STATE_INPUT_REQUIRED", "TASK_STATE_AUTH_REQUIRED")
ENDED = ("TASK_STATE_COMPLETED", "TASK_STATE_FAILED", "TASK_STATE_CANCELED", "TASK_STATE_REJECTED")


class Wire(msgspec.Struct, rename="camel", omit_defaults=True):
    pass


class Part(Wire):
    text: str | None = None
    raw: str | None = None
    url: str | None = None
    data: Any = None
    filename: str = ""
    media_type: str = ""

    @property
    def markdown(self) -> str:
        if self.text is not None:
            return self.text
        if self.data is not None:
            return f"\n\n```json\n{json.dumps(self.data, indent=2, ensure_ascii=False)}\n```\n\n"
        name = self.filename or self.media_type or "file"
        return f"\n\n{name}: {self.url}\n\n" if self.url else ""


class Message(Wire):
    message_id: str = ""
    context_id: str = ""
    role: str = ""
    parts: list[Part] = []

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, (part.markdown.strip("\n") for part in self.parts)))


class Artifact(Wire):
    artifact_id: str = ""
    parts: list[Part] = []

    @property
    def text(self) -> str:
        """Streamed chunks are stored as parts, so nothing goes between them."""
        return "".join(part.markdown for part in self.parts)


class Status(Wire):
    state: State = "TASK_STATE_UNSPECIFIED"
    message: Message | None = None
    timestamp: str | None = None

    @property
    def text(self) -> str:
        return self.message.text if self.message else ""


class Task(Wire):
    id: str
    status: Status
    context_id: str = ""
    artifacts: list[Artifact] = []
    history: list[Message] = []


class StatusUpdate(Wire):
    task_id: str
    status: Status
    context_id: str = ""


class ArtifactUpdate(Wire):
    task_id: str
    artifact: Artifact
    context_id: str = ""
    append: bool = False


class Update(Wire):
    """Holds one of these."""

    task: Task | None = None
    message: Message | None = None
    status_update: StatusUpdate | None = None
    artifact_update: ArtifactUpdate | None = None


class Interface(Wire):
    url: str
    protocol_binding: str = ""
    protocol_version: str = ""
    tenant: str = ""


class Capabilities(Wire):
    streaming: bool | None = False


class Card(Wire):
    name: str
    supported_interfaces: list[Interface] = []
    capabilities: Capabilities = msgspec.field(default_factory=Capabilities)
