"""What a paused run waits for, put to the person as approvals and questions."""

import math
from datetime import UTC, datetime
from typing import Any

import msgspec

from postgate.domain.agent import AgentFailed, Json, Reply

TRIES = 3  # for an answer of the right kind
YES_NO = {"Yes": True, "No": False}


class Interrupt(msgspec.Struct, rename="camel"):
    id: str
    reason: str = ""
    message: str | None = None
    tool_call_id: str | None = None
    response_schema: dict[str, Any] | None = None
    expires_at: str | None = None
    metadata: dict[str, Any] | None = None
    tool: tuple[str, str] | None = None  # our own addition: the call's name and arguments

    @property
    def seconds_left(self) -> float:
        try:
            deadline = datetime.fromisoformat(self.expires_at or "")
        except ValueError:
            return math.inf
        deadline = deadline if deadline.tzinfo else deadline.replace(tzinfo=UTC)
        return (deadline - datetime.now(UTC)).total_seconds()


class Schema(msgspec.Struct):
    """As much of JSON Schema as can be asked for in a chat."""

    type: str | list[str] | None = None
    title: str = ""
    description: str = ""
    enum: list[Any] = []
    properties: dict[str, "Schema"] = {}
    required: list[str] = []


class Unanswered(Exception):
    pass


class Interview:
    """Asks about one interrupt. Keys are stable, so a restart brings up the same prompts."""

    def __init__(self, interrupt: Interrupt, reply: Reply, key: str, timeout_s: float) -> None:
        self._interrupt = interrupt
        self._reply = reply
        self._key = key
        self._timeout_s = timeout_s

    async def payload(self) -> Any:
        interrupt = self._interrupt
        try:
            schema = msgspec.convert(interrupt.response_schema or {}, Schema)
        except msgspec.ValidationError as error:
            raise AgentFailed(f"cannot ask for the interrupt's responseSchema: {error}") from None
        question = interrupt.message or schema.description or "The agent needs an answer to go on."
        if not interrupt.response_schema:
            if interrupt.reason == "tool_call":
                return {"approved": await self._approved(question)}
            if interrupt.reason == "confirmation":
                return await self._approved(question)
        if schema.type == "boolean":
            return await self._approved(question)
        if not schema.properties:
            return await self._value(question, schema, "")
        return await self._form(question, schema)

    async def approve(self, action: str, detail: str, key: str = "") -> bool:
        decision = await self._reply.approve(
            action, detail, key=f"{self._key}/{key}", timeout_s=self._wait_s()
        )
        if decision == "expired":
            raise Unanswered
        return decision != "deny"

    async def _approved(self, question: str) -> bool:
        # A tool's name is what "always" covers. The message may quote its arguments.
        return await self.approve(*self._interrupt.tool or (question, ""))

    async def _form(self, question: str, schema: Schema) -> Json:
        fields = schema.properties
        is_approval = "approved" in fields and fields["approved"].type == "boolean"
        names = [name for name in schema.required if not (is_approval and name == "approved")]
        form: dict[str, Any] = {}
        if is_approval:
            form["approved"] = await self._approved(question)
        for name in names if names or is_approval else fields:
            field = fields.get(name, Schema())
            label = field.description or field.title or name
            form[name] = await self._value(f"{question}\n\n{label}", field, name)
        return form

    async def _value(self, question: str, schema: Schema, name: str) -> Any:
        options = YES_NO if schema.type == "boolean" else {str(v): v for v in schema.enum}
        for attempt in range(TRIES):
            answer = await self._reply.ask(
                f"That answer does not fit. {question}" if attempt else question,
                tuple(options),
                key=f"{self._key}/{name}/{attempt}",
                timeout_s=self._wait_s(),
            )
            if answer is None:
                raise Unanswered
            try:
                return _parse(answer, schema, options)
            except (KeyError, msgspec.DecodeError):
                continue
        raise Unanswered

    def _wait_s(self) -> float:
        if (seconds_left := self._interrupt.seconds_left) <= 0:
            raise Unanswered
        return min(seconds_left, self._timeout_s)


def _parse(answer: str, schema: Schema, options: Json) -> Any:
    if answer in options:
        return options[answer]
    if options:
        return {label.casefold(): v for label, v in options.items()}[answer.strip().casefold()]
    kinds = {"integer": int, "number": int | float, "array": list, "object": dict}
    kind = kinds.get(schema.type) if isinstance(schema.type, str) else None
    return msgspec.json.decode(answer, type=kind) if kind else answer
