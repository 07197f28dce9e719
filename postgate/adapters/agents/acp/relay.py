"""What an agent says and asks during a prompt, passed to the reply."""

import json
from typing import Any

from postgate.adapters.agents.acp.connection import DISMISSALS, PERMISSION
from postgate.adapters.agents.acp.content import file_in
from postgate.adapters.agents.acp.forms import fill_form
from postgate.domain.agent import Json, Reply

CALL_FIELDS = ("title", "rawInput")


class Relay:
    def __init__(self, session_id: str, reply: Reply) -> None:
        self._session_id = session_id
        self._reply = reply
        self.has_written = False
        self._message_id: Any = None
        self._calls: dict[str, Json] = {}  # a permission request may name its call by id alone

    async def told(self, params: Json) -> None:
        update = params.get("update")
        if params.get("sessionId") != self._session_id or not isinstance(update, dict):
            return
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": dict(content)}:
                if file := file_in(content):
                    self._message_id = None
                    await self._reply.attach(file)
                else:
                    self._write(content, update.get("messageId"))
            case {"sessionUpdate": "tool_call", "toolCallId": str(call_id)}:
                self._note(call_id, update)
                self._message_id = None
                # Titles hold commands and paths, so they are no name to show to everyone.
                name = update.get("name") or update.get("kind") or "other"
                self._reply.step("tool" if name == "other" else str(name), _title(update))
            case {"sessionUpdate": "tool_call_update", "toolCallId": str(call_id)}:
                self._note(call_id, update)

    async def asked(self, method: str, params: Json) -> Json:
        if params.get("sessionId") != self._session_id:
            return DISMISSALS[method]
        self._message_id = None
        if method != PERMISSION:
            return await fill_form(params, self._reply)
        match params:
            case {"toolCall": {"toolCallId": str(call_id)} as call, "options": list(options)}:
                return await self._permit(self._note(call_id, call), options)
        return DISMISSALS[PERMISSION]

    async def _permit(self, call: Json, options: list[Any]) -> Json:
        arguments = call.get("rawInput")
        detail = json.dumps(arguments, ensure_ascii=False) if arguments else ""
        decision = await self._reply.approve(_title(call) or detail or "an unnamed tool", detail)
        # Postgate remembers "always" itself, for one conversation. The agent's own "always" may
        # hold for everyone and for good, so it is never chosen.
        kind = "allow_once" if decision in ("once", "always") else "reject_once"
        for option in options:
            if isinstance(option, dict) and option.get("kind") == kind:
                return {"outcome": {"outcome": "selected", "optionId": option.get("optionId")}}
        return DISMISSALS[PERMISSION]

    def _write(self, content: Json, message_id: Any) -> None:
        match content:
            case {"type": "text", "text": str(text)}:
                pass
            case {"type": "resource_link", "uri": str(text)} | {"resource": {"text": str(text)}}:
                text = f"\n{text}\n"
            case _:
                text = "\n[The agent sent something that cannot be shown here]\n"
        if message_id and self._message_id not in (None, message_id):
            self._reply.write("\n\n")
        self._message_id = message_id
        self.has_written = True
        self._reply.write(text)

    def _note(self, call_id: str, update: Json) -> Json:
        news = {field: update[field] for field in CALL_FIELDS if update.get(field)}
        self._calls[call_id] = {**self._calls.get(call_id, {}), **news}
        return self._calls[call_id]


def _title(call: Json) -> str:
    return str(call.get("title") or "")
