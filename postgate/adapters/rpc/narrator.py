"""Telling a chat's records as the protocol's events. No I/O."""

from postgate.adapters.rpc.wire import Event, Json
from postgate.domain import events as e

STATUS = {"answered": "complete", "silent": "complete", "stopped": "interrupted", "failed": "error"}
DROPPED = "The queued messages were dropped."
REFUSED = "The message was not taken, since the tenant is over a limit."


class Narrator:
    def __init__(self) -> None:
        self.running = False
        self.requests: dict[str, Event] = {}  # the open prompts, by id
        self.replies: dict[str, str] = {}  # by message id: commands whose caller takes the reply
        self._texts: dict[str, str] = {}  # the running turn's text posts
        self._writing = ""  # the last of them
        self._asides: dict[str, str] = {}  # other posts, until the outbox shows them
        self._command: e.Record | None = None
        self._reply = ""  # the post that answers that command
        self._step: tuple[Json, float] | None = None

    @property
    def text(self) -> str:
        return self._texts.get(self._writing, "")

    def tell(self, record: e.Record) -> list[Event]:
        match event := record.event:
            case e.MessageReceived():
                self._command = record if event.use == "command" else None
                return [Event("error", {"message": REFUSED})] if event.use == "refused" else []
            case e.TurnStarted():
                self.running = True
                return [Event("message.start")]
            case e.StepTaken():
                return self._end_step(record) + self._begin_step(record, event)
            case e.PostOpened():
                self._open(record, event)
            case e.PostRevised():
                return self._revise(record, event)
            case e.AttemptStarted() if text := self._asides.pop(event.post, ""):
                return [_notice(text)]
            case e.PromptOpened():
                self.requests[event.post] = request = _request(event, record.body)
                return [*self._end_step(record), request]
            case e.PromptClosed():
                self.requests.pop(event.post, None)
                closed = {"request_id": event.post, "decision": event.decision}
                return [Event("request.closed", closed)]
            case e.DecisionRefused():
                return list(self.requests.values())  # its client thinks that it has answered
            case e.WaitingCancelled():
                return [_notice(DROPPED)]
            case e.TurnEnded():
                return self._end_step(record) + self._complete(event)
        return []

    def _open(self, record: e.Record, event: e.PostOpened) -> None:
        if event.turn and event.kind == "answer":
            self._texts[event.post] = ""
        elif self._command and self._command.at == record.at and not event.turn:
            self._reply = event.post
        elif event.kind not in ("progress", "prompt"):
            self._asides[event.post] = ""

    def _revise(self, record: e.Record, event: e.PostRevised) -> list[Event]:
        post, added, file = event.post, record.body.text, record.body.file
        if post in self._texts:
            return self._write(record, post, self._texts[post][: event.keep] + added)
        if post == self._reply:
            return self._answer_command(added)
        if post in self._asides:
            text = self._asides.pop(post)[: event.keep] + added
            if not event.blank:
                self._asides[post] = f"File: {file.name}" if file else text
        return []

    def _write(self, record: e.Record, post: str, text: str) -> list[Event]:
        before, self._texts[post] = self._texts[post], text
        if text == before or not (text or post == self._writing):
            return []
        gap = "\n\n" if self._writing not in ("", post) else ""
        self._writing = post
        if text.startswith(before):
            told = Event("message.delta", {"text": gap + text[len(before) :]})
        else:
            told = Event("message.rewrite", {"text": text})
        return [*self._end_step(record), told]

    def _answer_command(self, text: str) -> list[Event]:
        command, self._command, self._reply = self._command, None, ""
        assert command
        assert isinstance(command.event, e.MessageReceived)
        if command.event.message_id in self.replies:
            self.replies[command.event.message_id] = text
            return []
        if self.running:
            return [_notice(text)]
        # It came as a prompt, and its client waits for a turn.
        complete = Event("message.complete", {"text": text, "status": "complete"})
        return [Event("message.start"), Event("message.delta", {"text": text}), complete]

    def _begin_step(self, record: e.Record, event: e.StepTaken) -> list[Event]:
        tool = {"tool_id": f"step_{record.seq}", "name": event.name}
        self._step = (tool, record.at)
        return [Event("tool.start", tool | {"context": record.body.text})]

    def _end_step(self, record: e.Record) -> list[Event]:
        """Agents report only that a step began. It is over when something else happens."""
        if self._step is None:
            return []
        (tool, began), self._step = self._step, None
        rest = {"args": {}, "result": "", "duration_s": round(record.at - began, 3)}
        return [Event("tool.complete", tool | rest)]

    def _complete(self, event: e.TurnEnded) -> list[Event]:
        post = event.post or ""
        text = self._texts.get(post) or self._asides.pop(post, "")
        self.running, self._texts, self._writing = False, {}, ""
        return [Event("message.complete", {"text": text, "status": STATUS[event.outcome]})]


def _notice(text: str) -> Event:
    return Event("status.update", {"kind": "notice", "text": text})


def _request(event: e.PromptOpened, body: e.Body) -> Event:
    if event.kind == "question":
        question = {"request_id": event.post, "question": body.name, "choices": body.data or None}
        return Event("clarify.request", question)
    approval = {
        "request_id": event.post,
        "command": body.text,
        "description": body.name,
        "pattern_key": event.action,
        "pattern_keys": [event.action],
        "allow_permanent": False,
        "choices": ["once", "session", "deny"],
    }
    return Event("approval.request", approval)
