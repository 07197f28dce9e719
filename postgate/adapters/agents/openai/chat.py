"""One turn over Chat Completions."""

from typing import Any

from postgate.adapters.agents.openai.answer import CUT_OFF, Answer, failure, payload, read_to_end
from postgate.adapters.agents.openai.messages import as_messages, session_key
from postgate.adapters.agents.openai.settings import OpenAISettings
from postgate.adapters.agents.openai.words import WORDS, merge_words
from postgate.adapters.agents.remote import Remote
from postgate.adapters.agents.sse import Event
from postgate.domain.agent import AgentFailed, Reply, Request


async def run_chat(
    remote: Remote, settings: OpenAISettings, request: Request, reply: Reply
) -> None:
    history = () if settings.sessions else request.history
    messages = as_messages([*history, *request.messages], _with_images)
    if request.instructions:
        messages.insert(0, {"role": "system", "content": request.instructions})
    body = {**settings.extra_body, "model": settings.model, "messages": messages, "stream": True}
    headers = {}
    if settings.sessions:
        # OpenClaw reads the field and Hermes the headers. Its long-term memory outlives /new.
        body["user"] = headers["x-hermes-session-id"] = session_key(request.conversation)
        headers["x-hermes-session-key"] = session_key(request.channel, request.chat, request.thread)
    completion = _Completion(remote, Answer(reply))
    options = {"json": body, "headers": headers}
    async with remote.stream("POST", "/chat/completions", merge=merge_words, **options) as events:
        await read_to_end(events, completion.take)
    completion.finish()


def _with_images(text: str, images: list[str]) -> list[dict[str, Any]]:
    words = [{"type": "text", "text": text}] if text else []
    return [*words, *({"type": "image_url", "image_url": {"url": url}} for url in images)]


class _Completion:
    def __init__(self, remote: Remote, answer: Answer) -> None:
        self._remote = remote
        self._answer = answer
        self._finish_reason = ""
        self._done = False

    async def take(self, event: Event) -> bool:
        if event.name == WORDS and not self._done:
            self._answer.write(event.data)
        elif self._done or event.data.startswith("[DONE]"):
            self._done = True
        elif event.name == "hermes.tool.progress":
            self._take_progress(event.json())
        elif event.name not in ("ping", "keepalive"):
            chunk = payload(self._remote, event)
            choices = chunk.get("choices")
            for choice in choices if isinstance(choices, list) else ():
                if isinstance(choice, dict) and not choice.get("index"):
                    self._take_choice(choice, chunk)
        return self._done or bool(self._finish_reason)

    def finish(self) -> None:
        if self._finish_reason in ("tool_calls", "function_call"):
            raise AgentFailed("the model asked its caller to run a tool, and postgate runs none")
        if why := CUT_OFF.get(self._finish_reason):
            self._answer.cut_off(why)
        self._answer.end_message()

    def _take_progress(self, progress: dict[str, Any]) -> None:
        if progress.get("status", "running") == "running":
            self._answer.step(str(progress.get("tool") or "tool"), str(progress.get("label") or ""))

    def _take_choice(self, choice: dict[str, Any], chunk: dict[str, Any]) -> None:
        reason = choice.get("finish_reason")
        if reason == "error":
            raise failure(self._remote, choice.get("error") or chunk.get("hermes") or "no cause")
        # A server that ignores stream=true sends the whole message at once.
        whole = "delta" not in choice and "message" in choice
        said = choice.get("message" if whole else "delta")
        if isinstance(said, dict):
            self._write(said.get("content") or said.get("refusal"))
        if reason or whole:
            self._finish_reason = str(reason or "stop")

    def _write(self, content: Any) -> None:
        if isinstance(content, str):
            self._answer.write(content)
        elif isinstance(content, list):
            for part in content:
                match part:
                    case {"type": "text", "text": str(text)}:
                        self._answer.write(text)
