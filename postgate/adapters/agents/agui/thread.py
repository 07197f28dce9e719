"""The messages and state that an AG-UI client carries from run to run.

Servers that keep a thread themselves merge messages by id, so the ids have to last.
"""

import base64
import json
import logging
import uuid
from collections.abc import Sequence
from typing import Any, Self

import msgspec

from postgate.domain.agent import Attachment, Json, Request, Said
from postgate.domain.text import storable

log = logging.getLogger(__name__)

Message = dict[str, Any]

MAX_REMEMBERED_STATE_CHARS = 64_000
INSTRUCTIONS_ID = "postgate-instructions"


class Thread(msgspec.Struct):
    id: str = ""
    messages: list[Message] = []
    state: Any = None
    last_prompt: str = ""  # a digest that marks how far into the chat's history this reaches

    @classmethod
    def continued_by(cls, request: Request) -> Self:
        thread = msgspec.convert(as_json(request.session), cls)
        missed = thread._missed(request.history)
        # A turn that did not finish may still be running on its thread, or have paused it.
        if not thread.id or any(said.sender for said in missed):
            thread.id = _id(request, "thread")
        for index, said in enumerate(missed):
            thread.messages.append(_message(_id(request, f"history {index}"), said))
        for index, said in enumerate(request.messages):
            thread.messages.append(_message(_id(request, str(index)), said))
            thread.last_prompt = _digest(said.prompt)
        return thread

    def outgoing(self, request: Request) -> list[Message]:
        """With this turn's instructions and files, which are never stored."""
        with_files = {
            _id(request, str(index)): said
            for index, said in enumerate(request.messages)
            if said.attachments
        }
        messages = [
            {**message, "content": _parts(said)}
            if (said := with_files.get(message["id"]))
            else message
            for message in self.messages
        ]
        if request.instructions:
            system = {"id": INSTRUCTIONS_ID, "role": "system", "content": request.instructions}
            messages.insert(0, system)
        return messages

    def session(self, history_chars: int) -> Json:
        """What is worth keeping for the next turn."""
        state = self.state
        if isinstance(state, dict):  # LangGraph's state repeats all of the messages
            state = {key: value for key, value in state.items() if key != "messages"}
        if json_chars(state) > MAX_REMEMBERED_STATE_CHARS:
            log.warning(
                "An AG-UI state of over %d characters was not kept", MAX_REMEMBERED_STATE_CHARS
            )
            state = None
        return as_json(Thread(self.id, self._recent(history_chars), state, self.last_prompt))

    def _missed(self, history: Sequence[Said]) -> Sequence[Said]:
        """What the chat has seen since the last finished turn, such as a turn that was stopped."""
        for index in reversed(range(len(history))):
            if history[index].sender and _digest(history[index].prompt) == self.last_prompt:
                history = history[index + 1 :]
                break
        known = "\n\n".join(
            text for m in self.messages if isinstance(text := m.get("content"), str)
        )
        return [said for said in history if said.sender or said.text.strip() not in known]

    def _recent(self, budget: int) -> list[Message]:
        """Whole exchanges only, since models refuse a tool call or result without its other half.

        One that does not fit keeps just what was said in it.
        """
        kept: list[Message] = []
        exchange: list[Message] = []
        for message in reversed(self.messages):
            # A snapshot's copy of a message with files is left out, not cut down: LangGraph
            # takes a known id with other content for an edit, and runs that turn again.
            if message["role"] != "user" or not isinstance(message.get("content"), list):
                exchange.append(message)
            if message["role"] == "user":
                if json_chars(exchange) > budget:
                    exchange = _words_only(exchange)
                budget -= json_chars(exchange)
                if budget < 0:
                    break
                kept += exchange
                exchange = []
        return kept[::-1]


def as_json(value: Any) -> dict[str, Any]:
    """A copy that can be stored and sent, whatever NaNs and half characters the agent wrote."""
    text = json.dumps(value, ensure_ascii=False, default=_fields)
    copy: dict[str, Any] = json.loads(storable(text), parse_constant=lambda _: None)
    return copy


def json_chars(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False))


def _fields(value: msgspec.Struct | Json) -> Json:
    if not isinstance(value, msgspec.Struct):
        return dict(value)
    return dict(zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True))


def _words_only(messages: list[Message]) -> list[Message]:
    return [
        {"id": message["id"], "role": message["role"], "content": message["content"]}
        for message in messages
        if message["role"] in ("user", "assistant") and message.get("content")
    ]


def _digest(text: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, text))


def _id(request: Request, name: str) -> str:
    return _digest(f"{request.conversation}/{request.id}/{name}")


def _message(message_id: str, said: Said) -> Message:
    files = (f"[Attached: {attachment.name}]" for attachment in said.attachments)
    return {"id": message_id, "role": said.role, "content": "\n".join((said.prompt, *files))}


def _parts(said: Said) -> list[Json]:
    text: list[Json] = [{"type": "text", "text": said.prompt}] if said.prompt else []
    return text + [_file_part(attachment) for attachment in said.attachments]


def _file_part(attachment: Attachment) -> Json:
    kind = attachment.media_type.partition("/")[0]
    data = base64.b64encode(attachment.data).decode()
    return {
        "type": kind if kind in ("image", "audio", "video") else "document",
        "source": {"type": "data", "value": data, "mimeType": attachment.media_type},
        "metadata": {"filename": attachment.name},
    }
