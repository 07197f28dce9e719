"""One turn over the Responses API: a response, and one more after each round of approvals.

A checkpoint is one of:

- {"response": id, "steps": n}: it runs in the background, and n of its steps have been shown;
- {"response": id, "asking": True}: it has ended with requests for approval;
- {"sending": True}: decisions may have left, and there is no id to find their work by.
"""

from contextlib import suppress
from typing import Any
from urllib.parse import quote

import anyio

from postgate.adapters.agents.files import decode_file
from postgate.adapters.agents.openai.answer import CUT_OFF, Answer, failure, payload, read_to_end
from postgate.adapters.agents.openai.messages import Message, as_messages, session_key
from postgate.adapters.agents.openai.settings import OpenAISettings
from postgate.adapters.agents.remote import Refused, Remote
from postgate.adapters.agents.sse import Event
from postgate.domain.agent import AgentLost, Json, Reply, Request
from postgate.domain.errors import PostgateError, Unreachable

POLL_S = 1.0
CANCEL_TIMEOUT_S = 5.0
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled")
_UNFINISHED = ("queued", "in_progress")


class ResponsesRun:
    def __init__(
        self, remote: Remote, settings: OpenAISettings, request: Request, reply: Reply
    ) -> None:
        self._remote = remote
        self._settings = settings
        self._request = request
        self._reply = reply
        self._answer = Answer(reply)
        self._response: Json = {}  # the latest that is known of the current response
        self._steps = 0
        self._streamed = False
        self._in_commentary = False

    async def run(self) -> None:
        try:
            if self._request.checkpoint:
                await self._resume(self._request.checkpoint)
            else:
                await self._begin()
            while asked := await self._conclude():
                await self._decide(asked)
        finally:
            if self._reply.stopped and self._settings.background and self._running:
                with anyio.move_on_after(CANCEL_TIMEOUT_S, shield=True), suppress(PostgateError):
                    await cancel(self._remote, self._response.get("id"))
        if self._settings.sessions:
            await self._reply.remember({"response": self._response.get("id")})

    @property
    def _running(self) -> bool:
        return self._response.get("status") in _UNFINISHED

    async def _begin(self) -> None:
        request = self._request
        if self._settings.sessions and (previous := request.session.get("response")):
            try:
                await self._create(as_messages(request.messages, _with_images), previous)
                return
            except Refused as refusal:
                # Servers forget old responses. Our own history then starts a new chain.
                if "previous" not in str(refusal).lower():
                    raise
        await self._create(as_messages([*request.history, *request.messages], _with_images))

    async def _create(self, items: list[Message], previous: str | None = None) -> None:
        settings = self._settings
        optional = {
            "instructions": self._request.instructions,
            "previous_response_id": previous,
            "background": settings.background,
            "user": settings.sessions and session_key(self._request.conversation),
        }
        # The type is optional at OpenAI, but llama.cpp refuses an assistant's message without it.
        items = [{"type": "message", **item} for item in items]
        body = {**settings.extra_body, "model": settings.model, "input": items, "stream": True}
        body.update((name, value) for name, value in optional.items() if value)
        self._response, self._steps, self._streamed = {}, 0, False
        async with self._remote.stream("POST", "/responses", json=body) as events:
            await read_to_end(events, self._take)
        if self._running:  # it was not streamed after all
            await self._checkpoint()
            await self._poll()
        if not self._streamed:
            self._show_whole()

    async def _take(self, event: Event) -> bool:
        if event.data.startswith("[DONE]"):
            return False
        match data := payload(self._remote, event):
            case {
                "type": "response.output_text.delta" | "response.refusal.delta",
                "delta": str(text),
            } if not self._in_commentary:
                self._streamed = True
                self._answer.write(text)
            case {"type": "response.output_item.added", "item": dict(item)}:
                self._in_commentary = item.get("phase") == "commentary"
                if item.get("type") != "message":
                    await self._stream_step(item)
                elif not self._in_commentary:
                    self._separate()
            case {"type": "response.output_item.done", "item": dict(item)} if self._in_commentary:
                self._in_commentary = False
                await self._stream_step(item)
            case {"type": "response.created", "response": dict(response)}:
                self._response = {**response, "status": "in_progress"}
                await self._checkpoint()
            case {"type": str(kind), "response": dict(response)} if kind in _ENDINGS:
                self._response = {**response, "status": kind.removeprefix("response.")}
                return True
            case {"object": "response"}:
                self._response = data
                return True
        return False

    async def _stream_step(self, item: Json) -> None:
        if step := _as_step(item):
            self._answer.step(*step)
            self._steps += 1
            await self._checkpoint()

    async def _checkpoint(self) -> None:
        if self._settings.background:
            await self._reply.checkpoint(
                {"response": self._response.get("id"), "steps": self._steps}
            )

    async def _resume(self, checkpoint: Json) -> None:
        """Fetches the response whole, which works for as long as the server keeps it."""
        if "response" not in checkpoint:
            raise AgentLost("the run broke off after its approvals were sent")
        self._response = {"id": checkpoint["response"], "status": "in_progress"}
        self._steps = checkpoint.get("steps", 0)
        await self._poll()
        if not checkpoint.get("asking"):
            self._show_whole()

    async def _poll(self) -> None:
        while True:
            try:
                self._response = await self._remote.call("GET", _path(self._response.get("id")))
            except Refused as refusal:
                raise AgentLost(f"the response cannot be resumed: {refusal}") from None
            if not self._running:
                return
            await anyio.sleep(POLL_S)

    def _show_whole(self) -> None:
        """Show what follows the steps that have been shown."""
        to_skip = self._steps
        for item in _objects(self._response.get("output")):
            step = _as_step(item)
            if to_skip:
                to_skip -= bool(step)
            elif step:
                self._answer.step(*step)
            elif item.get("type") == "message":
                self._separate()
                self._answer.write(_text_of(item))

    def _separate(self) -> None:
        if self._answer.written:
            self._answer.write("\n\n")

    async def _conclude(self) -> list[Json]:
        """Act on how the response ended, and return its requests for approval."""
        match self._response.get("status"):
            case "completed":
                if self._answer.written and self._reached_limit():
                    self._answer.cut_off(CUT_OFF["max_output_tokens"])
            case "incomplete":
                details = self._response.get("incomplete_details")
                reason = details.get("reason") if isinstance(details, dict) else None
                self._answer.cut_off(CUT_OFF.get(str(reason), "the model stopped early"))
            case status:
                error = self._response.get("error") or f"the response is {status}"
                raise failure(self._remote, error, AgentLost)
        self._answer.end_message()
        output = _objects(self._response.get("output"))
        for item in output:
            if item.get("type") == "image_generation_call" and (image := item.get("result")):
                name = f"image.{item.get('output_format') or 'png'}"
                await self._reply.attach(decode_file(str(image), None, name))
        return [item for item in output if item.get("type") == "mcp_approval_request"]

    def _reached_limit(self) -> bool:
        """llama.cpp calls a response completed even when it cut it off."""
        match self._response.get("usage"), self._settings.extra_body.get("max_output_tokens"):
            case {"output_tokens": int(used)}, int(limit):
                return used >= limit
        return False

    async def _decide(self, asked: list[Json]) -> None:
        previous = self._response.get("id")
        asking = {"response": previous, "asking": True}
        await self._reply.checkpoint(asking)
        decisions = []
        for item in asked:
            action = f"{item.get('server_label')}: {item.get('name')}"
            key = str(item.get("id"))
            decision = await self._reply.approve(action, str(item.get("arguments", "")), key=key)
            decisions.append(
                {
                    "type": "mcp_approval_response",
                    "approval_request_id": key,
                    "approve": decision in ("once", "always"),
                }
            )
        await self._reply.checkpoint({"sending": True})
        try:
            await self._create(decisions, previous)
        except Unreachable:
            if not self._response:
                await self._reply.checkpoint(asking)
            raise


async def cancel(remote: Remote, response_id: object) -> None:
    try:
        await remote.call("POST", f"{_path(response_id)}/cancel")
    except Refused as refusal:
        if refusal.status not in (400, 404):  # it has ended, or is forgotten
            raise


def _path(response_id: object) -> str:
    return f"/responses/{quote(str(response_id), safe='')}"


def _with_images(text: str, images: list[str]) -> list[dict[str, Any]]:
    words = [{"type": "input_text", "text": text}] if text else []
    return [*words, *({"type": "input_image", "image_url": u, "detail": "auto"} for u in images)]


def _objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _text_of(message: Json) -> str:
    parts = _objects(message.get("content"))
    return "".join(str(part.get("text") or part.get("refusal") or "") for part in parts)


def _as_step(item: Json) -> tuple[str, str] | None:
    kind = str(item.get("type"))
    if kind.endswith("_call"):
        return str(item.get("name") or kind.removesuffix("_call")), str(item.get("arguments") or "")
    if item.get("phase") == "commentary" and (words := " ".join(_text_of(item).split())):
        return words, ""
    return None
