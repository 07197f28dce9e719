"""The events of one run, shown in the reply and folded into the thread."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import jsonpatch
import jsonpointer
import msgspec

from postgate.adapters.agents.agui import langgraph
from postgate.adapters.agents.agui.events import Event, MessageShape, Outcome
from postgate.adapters.agents.agui.interrupts import Interrupt
from postgate.adapters.agents.agui.thread import INSTRUCTIONS_ID, Message, Thread, json_chars
from postgate.domain.agent import AgentFailed, AgentInterrupted, Json, Reply

# Pydantic AI streams an answer before validating it, and takes back one that fails.
REJECTED = "pydantic_ai_model_response_rejected"


class Run:
    def __init__(self, thread: Thread, reply: Reply, max_chars: int) -> None:
        self.finished = False
        self.interrupts: list[Interrupt] = []
        self._thread = thread
        self._reply = reply
        self._chars_left = self._max_chars = max_chars
        self._sent = {message["id"] for message in thread.messages}
        self._messages = {message["id"]: message for message in thread.messages}
        self._calls: dict[str, dict[str, Any]] = {}
        self._held = _calls_without_result(thread.messages)
        self._unreported: dict[str, None] = {}  # calls whose arguments are still arriving
        # Pieces are joined once, at the end.
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._arguments: defaultdict[str, list[str]] = defaultdict(list)
        self._shown: dict[str, None] = {}  # messages written since the last step
        self._latest: dict[str, str] = {}  # a chunk without an id continues the one before it
        self._handlers: dict[str, Callable[[Event], None]] = {
            "TEXT_MESSAGE_START": self._text,
            "TEXT_MESSAGE_CONTENT": self._text,
            "TEXT_MESSAGE_CHUNK": self._text,
            "REASONING_MESSAGE_START": self._text,
            "REASONING_MESSAGE_CONTENT": self._text,
            "REASONING_MESSAGE_CHUNK": self._text,
            "REASONING_ENCRYPTED_VALUE": self._encrypted_value,
            "TOOL_CALL_START": self._tool_call,
            "TOOL_CALL_ARGS": self._tool_call,
            "TOOL_CALL_CHUNK": self._tool_call,
            "TOOL_CALL_END": self._tool_call,
            "TOOL_CALL_RESULT": self._tool_result,
            "SUBAGENT_STARTED": self._subagent,
            "STATE_SNAPSHOT": self._state_snapshot,
            "STATE_DELTA": self._state_delta,
            "MESSAGES_SNAPSHOT": self._messages_snapshot,
            "CUSTOM": self._custom,
            "RUN_FINISHED": self._finish,
        }

    def take(self, event: Json) -> None:
        kind = event.get("type")
        if not isinstance(kind, str):
            raise AgentInterrupted("the agent sent an event without a type; is it an AG-UI server?")
        if handler := self._handlers.get(kind):
            try:
                handler(msgspec.convert(event, Event))
            except msgspec.ValidationError as error:
                raise AgentInterrupted(f"the agent sent a malformed {kind}: {error}") from None

    def _text(self, event: Event) -> None:
        reasoning = event.type.startswith("REASONING")
        role = "reasoning" if reasoning else event.role or "assistant"
        message_id = self._continued("reasoning" if reasoning else "text", event.message_id, event)
        message = self._message(message_id, role, event)
        if not (delta := self._delta(event)):
            return
        self._texts[message_id].append(delta)
        if _is_answer(message) and not reasoning:
            if message_id not in self._shown:
                delta = f"\n\n{delta}" if self._shown else delta
                self._shown[message_id] = None
            self._reply.write(delta)

    def _tool_call(self, event: Event) -> None:
        call_id = self._continued("tool", event.tool_call_id, event)
        if call_id in self._held:  # LangGraph announces a paused call again as it goes on
            return
        if call_id not in self._calls:
            if not event.tool_call_name:
                return
            self._spend(len(call_id) + len(event.tool_call_name))
            function = {"name": event.tool_call_name, "arguments": "{}"}
            call = self._calls[call_id] = {"id": call_id, "type": "function", "function": function}
            parent = self._message(event.parent_message_id or call_id, "assistant", event)
            parent["toolCalls"] = parent.get("toolCalls") or []
            parent["toolCalls"].append(call)
            self._unreported[call_id] = None
        if delta := self._delta(event):
            self._arguments[call_id].append(delta)
        # A call in chunks has no end, so it is reported as it begins.
        if event.type in ("TOOL_CALL_END", "TOOL_CALL_CHUNK") and call_id in self._unreported:
            del self._unreported[call_id]
            self._step(self._calls[call_id]["function"]["name"], "".join(self._arguments[call_id]))

    def _tool_result(self, event: Event) -> None:
        self._spend(json_chars(event.content))
        self._held.pop(event.tool_call_id or "", None)
        message = self._message(event.message_id or f"{event.tool_call_id}-result", "tool", event)
        message.update(toolCallId=event.tool_call_id, content=event.content or "")

    def _encrypted_value(self, event: Event) -> None:
        """Models want their signed reasoning back when a paused tool call goes on."""
        self._spend(len(event.encrypted_value))
        if entity := self._calls.get(event.entity_id) or self._messages.get(event.entity_id):
            entity["encryptedValue"] = event.encrypted_value

    def _subagent(self, event: Event) -> None:
        self._step(event.name or "subagent", event.description or "")

    def _state_snapshot(self, event: Event) -> None:
        if not event.subagent_run_id:
            self._thread.state = event.snapshot

    def _state_delta(self, event: Event) -> None:
        if event.subagent_run_id:
            return
        state = {} if self._thread.state is None else self._thread.state
        try:
            for operation in msgspec.convert(event.delta, list[dict[str, Any]]):
                # A few copies can make a state of any size.
                self._spend(json_chars(state if operation.get("op") == "copy" else operation))
                state = jsonpatch.apply_patch(state, [operation], in_place=True)
        except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, TypeError):
            state = None  # ours differs from the agent's, and none is better than a wrong one
        self._thread.state = state

    def _messages_snapshot(self, event: Event) -> None:
        msgspec.convert(event.messages, list[MessageShape])
        self._messages = {message["id"]: message for message in event.messages}

    def _custom(self, event: Event) -> None:
        if event.name == langgraph.INTERRUPT_EVENT:
            self._spend(json_chars(event.value))
            self.interrupts.append(langgraph.interrupt_from(event.value, event.raw_event))
        elif event.name == REJECTED and isinstance(event.value, dict):
            rejected = str(event.value.get("message_id"))
            self._texts.pop(rejected, None)
            if rejected in self._shown:
                del self._shown[rejected]
                self._reply.rewrite("\n\n".join("".join(self._texts[key]) for key in self._shown))

    def _finish(self, event: Event) -> None:
        outcome = event.outcome or Outcome()
        if outcome.type == "cancelled":
            raise AgentFailed("the agent cancelled the run")
        if outcome.type == "interrupt" and not outcome.interrupts:
            raise AgentInterrupted("the agent paused without saying what it waits for")
        if outcome.pending_tool_call_ids:
            raise AgentFailed("the agent waits for a tool that only its own front end can run")
        self._close_thread()
        self.interrupts = outcome.interrupts or self.interrupts
        calls = _calls_without_result(self._thread.messages) | self._calls
        for interrupt in self.interrupts:
            if call := calls.get(interrupt.tool_call_id or ""):
                interrupt.tool = call["function"]["name"], call["function"]["arguments"]
        self.finished = True

    def _close_thread(self) -> None:
        streamed = {key: "".join(pieces) for key, pieces in self._texts.items()}
        for message_id, text in streamed.items():
            message = self._messages.get(message_id)
            # A snapshot has the last word, unless it was taken halfway through the message.
            if message and text.startswith(str(message.get("content") or "")):
                message["content"] = text
        for call_id, pieces in self._arguments.items():
            self._calls[call_id]["function"]["arguments"] = "".join(pieces) or "{}"
        self._thread.messages = [m for m in self._messages.values() if _belongs_in_thread(m)]
        # A graph node that calls no model has its answer in the snapshot alone.
        for last in self._thread.messages[-1:]:
            content = last.get("content")
            unseen = last["id"] not in self._sent and content not in streamed.values()
            if unseen and _is_answer(last) and content and isinstance(content, str):
                self._reply.rewrite(content)

    def _message(self, message_id: str, role: str, event: Event) -> Message:
        message = self._messages.get(message_id)
        if message is None:
            self._spend(len(message_id))
            message = self._messages[message_id] = {"id": message_id, "role": role}
            if role != "assistant":
                message["content"] = ""
            if event.subagent_run_id:
                message["subagentRunId"] = event.subagent_run_id
        return message

    def _continued(self, kind: str, given: str | None, event: Event) -> str:
        if given and not event.type.endswith(("_START", "_CHUNK")):
            return given
        lane = f"{kind} {event.subagent_run_id}"
        if given:
            self._latest[lane] = given
        elif lane not in self._latest:
            raise AgentInterrupted(f"the agent sent a {event.type} without an id")
        return self._latest[lane]

    def _delta(self, event: Event) -> str:
        delta = msgspec.convert(event.delta or "", str)
        self._spend(len(delta))
        return delta

    def _step(self, name: str, detail: str) -> None:
        self._reply.step(name, detail)
        self._shown.clear()

    def _spend(self, chars: int) -> None:
        """What is kept here without being shown would escape the limit on the reply."""
        self._chars_left -= chars
        if self._chars_left < 0:
            raise AgentFailed(
                f"the agent sent over {self._max_chars} characters (max_output_chars)"
            )


def _is_answer(message: Message) -> bool:
    return message["role"] == "assistant" and not message.get("subagentRunId")


def _belongs_in_thread(message: Message) -> bool:
    if message.get("subagentRunId") or message["id"] == INSTRUCTIONS_ID:
        return False
    if message["role"] == "assistant":
        return bool(message.get("content") or message.get("toolCalls"))
    return bool(message["role"] != "activity")


def _calls_without_result(messages: list[Message]) -> dict[str, dict[str, Any]]:
    """Only since the person last wrote, as some models number their calls afresh each turn."""
    calls: dict[str, dict[str, Any]] = {}
    for message in messages:
        if message["role"] == "user":
            calls.clear()
        calls.update((call["id"], call) for call in message.get("toolCalls") or ())
        calls.pop(message.get("toolCallId") or "", None)
    return calls
