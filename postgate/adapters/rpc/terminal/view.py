"""What the terminal shows: finished blocks for the scrollback, and a live area under them."""

import time
from collections import Counter

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.text import Text

from postgate.adapters.rpc.terminal.rendering import finished_length, markdown, plain
from postgate.adapters.rpc.wire import Json

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
LIVE_CHARS = 6_000  # of a longer block, only the end is shown until it is finished
RECALLED_MESSAGES = 20
DECISIONS = {"once": "✓ Allowed once", "always": "✓ Allowed for this conversation"} | {
    "deny": "✗ Denied",
    "expired": "Expired without a decision",
    "lapsed": "The agent is no longer waiting for this",
}


class View:
    def __init__(self) -> None:
        self.finished: list[RenderableType] = []  # not printed yet
        self.requests: dict[str, Json] = {}  # open prompts; the first is the one on show
        self.running = False
        self._text = ""  # the turn's current message
        self._printed = 0  # how much of it is finished
        self._steps: Counter[str] = Counter()
        self._step = ""
        self._began = 0.0

    @property
    def request(self) -> Json | None:
        return next(iter(self.requests.values()), None)

    def note(self, text: str, style: str = "dim") -> None:
        self.finished.append(plain(text, style))

    def said(self, text: str) -> None:
        self.finished.append(Text.assemble(("› ", "bold cyan"), plain(text, "bold")))

    def recall(self, session: Json) -> None:
        """Show the end of a resumed session, and take up its running turn."""
        messages = [row for row in session["messages"] if row["role"] != "tool"]
        if (inflight := session.get("inflight")) is not None:
            self.apply("message.start", {})
            self._text = inflight["assistant"]
            if self._text and messages:
                messages.pop()
        if (earlier := len(messages) - RECALLED_MESSAGES) > 0:
            self.note(f"… {earlier} earlier messages")
        for row in messages[-RECALLED_MESSAGES:]:
            if row["role"] == "user":
                self.said(row["text"])
            else:
                self.finished.append(markdown(row["text"]))

    def apply(self, type: str, payload: Json) -> None:
        match type:
            case "message.start":
                self.running, self._began = True, time.monotonic()
            case "message.delta":
                self._text += payload["text"]
                self._step = ""
            case "message.rewrite":
                self._rewrite(payload["text"])
            case "message.complete":
                self._complete(payload["text"], payload["status"])
            case "tool.start":
                self._end_message()
                self._steps[payload["name"]] += 1
                self._step = f"{self._counted(payload['name'])}  {payload['context']}".strip()
            case "approval.request" | "clarify.request":
                self._end_message()
                self._open(payload)
            case "request.closed":
                self._close(payload["request_id"], payload["decision"])
            case "status.update":
                self.finished.append(markdown(payload["text"]))
            case "error":
                self.note(payload["message"], "red")

    def promote(self) -> None:
        """Move whole blocks of the growing text to the scrollback."""
        growing = self._text[self._printed :]
        if length := finished_length(growing):
            self.finished.append(markdown(growing[:length]))
            self._printed += length

    def growing(self) -> RenderableType | None:
        if not (text := self._text[self._printed :]).strip():
            return None
        return markdown(text) if len(text) <= LIVE_CHARS else plain(text[-LIVE_CHARS:])

    def status(self) -> Text | None:
        """The one line that says what is going on, or what is asked of the person."""
        if request := self.request:
            choose = "A number, or your own words" if request.get("choices") else "Your answer"
            approve = "y allow once · a allow for this conversation · n deny"
            return Text(choose if "question" in request else approve, "yellow")
        if not self.running:
            return None
        elapsed, total = time.monotonic() - self._began, self._steps.total()
        doing = self._step or ("Writing" if self._text else "Thinking")
        facts = [f"{total} steps"] * (total > 1) + [f"{elapsed:.0f} s", "Ctrl+C stops"]
        spinner = SPINNER[int(elapsed * 10) % len(SPINNER)]
        line = Text.assemble((spinner, "cyan"), plain(f" {doing}"))
        return line.append(f" · {' · '.join(facts)}", "dim")

    def _open(self, request: Json) -> None:
        if request["request_id"] not in self.requests:
            self.requests[request["request_id"]] = request
            if len(self.requests) == 1:
                self.finished.append(_panel(request))

    def _close(self, id: str, decision: str) -> None:
        on_show = self.request
        if self.requests.pop(id, None) is on_show and on_show:
            if decision in DECISIONS:
                self.note(DECISIONS[decision], "green" if decision in ("once", "always") else "dim")
            if following := self.request:
                self.finished.append(_panel(following))

    def _rewrite(self, text: str) -> None:
        if not text.startswith(self._text[: self._printed]):
            self.note("The agent has replaced the text above.")
            self._printed = 0
        self._text = text

    def _end_message(self) -> None:
        if (rest := self._text[self._printed :]).strip():
            self.finished.append(markdown(rest))
        self._text, self._printed, self._step = "", 0, ""

    def _complete(self, text: str, status: str) -> None:
        unseen = text.strip() not in self._text
        self._end_message()
        if status == "error" and unseen:
            self.note(text, "red")
        elif status == "interrupted" and not text:
            self.note("Stopped.")
        if self._steps:
            names = ", ".join(self._counted(name) for name in self._steps)
            summary = plain(f"⚙ {names} · {time.monotonic() - self._began:.1f} s", "dim")
            self.finished.append(one_line(summary))
        self.running, self._steps = False, Counter()

    def _counted(self, step: str) -> str:
        return f"{step} ×{self._steps[step]}" if self._steps[step] > 1 else step


def one_line(text: Text) -> RenderableType:
    text.no_wrap, text.overflow = True, "ellipsis"
    return Group(text)


def _panel(request: Json) -> Panel:
    """It goes to the scrollback, where no part of a long command is cut off."""
    if "question" in request:
        choices = enumerate(request["choices"] or (), 1)
        body = Group(markdown(request["question"]), *(plain(f"{n}. {c}") for n, c in choices))
        title = "Question"
    else:
        detail = [plain(request["command"], "cyan")] if request["command"] else []
        body, title = Group(plain(request["description"], "bold"), *detail), "Approval needed"
    return Panel(body, title=title, title_align="left", border_style="yellow")
