"""A Reply that keeps what an agent does in lists."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from postgate.domain.agent import Approval, Attachment, Json
from postgate.domain.text import storable


class Step(NamedTuple):
    name: str
    detail: str = ""


class Prompt(NamedTuple):
    """An approval or a question that was put to the person."""

    text: str
    detail: str = ""
    choices: tuple[str, ...] = ()
    key: str = ""
    timeout_s: float | None = None


class RecordingReply:
    """The person gives the scripted `approvals` and `answers` in order, then stops answering."""

    def __init__(
        self, *, approvals: Iterable[Approval] = (), answers: Iterable[str | None] = ()
    ) -> None:
        self.steps: list[Step] = []
        self.prompts: list[Prompt] = []
        self.posts: list[str] = []
        self.files: list[Attachment | Path] = []
        self.checkpoints: list[Json] = []
        self.session: Json = {}
        self.silent = False
        self.stopped = False  # set this before cancelling a run, to play a person's /stop
        self._approvals = iter(approvals)
        self._answers = iter(answers)
        self._always: set[str] = set()
        self._decided: dict[str, Approval] = {}
        self._answered: dict[str, str | None] = {}
        self._written: list[list[str]] = [[]]

    @property
    def texts(self) -> list[str]:
        """The written messages. A step, a file or a prompt ends one."""
        joined = (storable("".join(pieces)) for pieces in self._written)
        return [text for text in joined if text.strip()]

    @property
    def answer(self) -> str:
        """The last written message, if any."""
        return "".join(self.texts[-1:])

    def write(self, text: str) -> None:
        self._written[-1].append(text)

    def rewrite(self, text: str) -> None:
        self._written[-1] = [text]

    def step(self, name: str, detail: str = "") -> None:
        self.steps.append(Step(name, detail))
        self._written.append([])

    def stay_silent(self) -> None:
        self.silent = True

    async def post(self, text: str) -> None:
        self.posts.append(text)

    async def attach(self, file: Attachment | Path) -> None:
        self.files.append(file)
        self._written.append([])

    async def approve(
        self, action: str, detail: str = "", *, key: str = "", timeout_s: float | None = None
    ) -> Approval:
        if key and key in self._decided:
            return self._decided[key]
        if action in self._always:
            return "always"
        self._show(Prompt(action, detail, (), key, timeout_s))
        decision = self._decided[key] = next(self._approvals, "expired")
        if decision == "always":
            self._always.add(action)
        return decision

    async def ask(
        self,
        question: str,
        choices: Sequence[str] = (),
        *,
        key: str = "",
        timeout_s: float | None = None,
    ) -> str | None:
        if not key or key not in self._answered:
            self._show(Prompt(question, "", tuple(choices), key, timeout_s))
            self._answered[key] = next(self._answers, None)
        return self._answered[key]

    async def checkpoint(self, state: Json) -> None:
        self.checkpoints.append(_as_stored(state))

    async def remember(self, session: Json) -> None:
        self.session = _as_stored(session)

    def _show(self, prompt: Prompt) -> None:
        self.prompts.append(prompt)
        self._written.append([])


def _as_stored(state: Json) -> Json:
    """A copy as the database would return it. What it could not store fails here too."""
    stored: Json = json.loads(json.dumps(dict(state), allow_nan=False))
    return stored
