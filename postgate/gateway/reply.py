"""The agent's side of a run: buffering its output, and committing it while the run is current."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import anyio

from postgate.domain import composing, posting, prompts
from postgate.domain import events as e
from postgate.domain.agent import AgentFailed, Approval, Attachment, Json
from postgate.domain.chat import Chat, ChatRef
from postgate.domain.draft import Draft
from postgate.domain.post import Post
from postgate.domain.prompts import Ask
from postgate.domain.text import storable
from postgate.domain.turn import Prompt, Turn
from postgate.gateway.agents import Seat
from postgate.gateway.attachments import Attachments, Unusable
from postgate.outbox.channel import Channel
from postgate.store.log import Log
from postgate.store.slots import Change

T = TypeVar("T")

# An answer that is complete by then goes out whole, in one call.
FIRST_PREVIEW_S = 0.15
SHORT_PREVIEW_S = 0.8
UNSHOWN_SPACING = 5  # previews are this much rarer while the chat has not shown the last one
MAX_FILES = 100  # in one run
APPROVALS: dict[e.Decision | None, Approval] = {"once": "once", "always": "always", "deny": "deny"}


class TurnReply:
    """Implements `Reply`. Cancelling `scope` ends the agent's work."""

    def __init__(
        self,
        log: Log,
        ref: ChatRef,
        turn: Turn,
        channel: Channel,
        seat: Seat,
        attachments: Attachments,
        on_output: Callable[["TurnReply"], None],
    ) -> None:
        self.turn = turn
        self.draft = Draft()
        self.scope = anyio.CancelScope(deadline=anyio.current_time() + seat.settings.timeout_s)
        self.handing_over = False
        self.superseded = False  # the turn has ended, or another run has it
        self.flooded = False
        self.asking = 0
        self._log, self._ref, self._channel, self._seat = log, ref, channel, seat
        self._attachments, self._on_output = attachments, on_output
        self._run = turn.runs
        self._over = False
        self._attached = 0
        self._dirty_at: float | None = None
        self._flushed_at, self._spacing_s = -math.inf, 0.0
        self._flushing: Change[Any] | None = None
        self._time_left_s = 0.0
        self._moved: anyio.Event | None = None

    @property
    def stopped(self) -> bool:
        resumable = self.handing_over or self.superseded
        return self._over or (self.scope.cancel_called and not resumable)

    def write(self, text: str) -> None:
        if not self.flooded:
            self.draft.write(text[: self._seat.settings.max_output_chars + 1 - self.draft.size])
            self._grown()

    def rewrite(self, text: str) -> None:
        self.draft.rewrite(text)
        self._grown()

    def step(self, name: str, detail: str = "") -> None:
        if not self.flooded:
            self._seat.used_tools = True
            self.draft.step(name, detail)
            self._grown()

    def stay_silent(self) -> None:
        self.draft.silent = True

    async def post(self, text: str) -> None:
        self.draft.post(text)
        self._grown()
        await self.commit(lambda chat: None).result()

    async def attach(self, file: Attachment | Path) -> None:
        self._attached += 1
        if self._attached > MAX_FILES:
            raise AgentFailed(f"it attached more than {MAX_FILES} files")
        folder, turn = self._seat.settings.files_folder, self.turn
        try:
            kept = await self._attachments.keep(self._channel, self._ref, turn, file, folder)
        except Unusable as error:
            await self.tell(str(error))
        else:
            self.draft.close()
            await self.commit(lambda chat: composing.attach(chat, turn.id, kept)).result()

    async def approve(
        self, action: str, detail: str = "", *, key: str = "", timeout_s: float | None = None
    ) -> Approval:
        prompt = await self._ask(Ask("approval", action, detail, (), key, timeout_s or math.inf))
        return APPROVALS.get(prompt.decision, "expired") if prompt else "always"

    async def ask(
        self,
        question: str,
        choices: Sequence[str] = (),
        *,
        key: str = "",
        timeout_s: float | None = None,
    ) -> str | None:
        options = tuple(map(storable, choices))
        prompt = await self._ask(Ask("question", question, "", options, key, timeout_s or math.inf))
        return prompt.answer if prompt and prompt.decision == "answered" else None

    async def checkpoint(self, state: Json) -> None:
        event, body = e.CheckpointSaved(self.turn.id), e.Body(data=dict(state))
        await self.commit(lambda chat: chat.record(event, body)).result()

    async def remember(self, session: Json) -> None:
        thread, agent, data = self.turn.thread, self._seat.name, dict(session)

        def decide(chat: Chat) -> None:
            if chat.conversation(thread).sessions.get(agent) != data:
                chat.record(e.SessionRemembered(thread, agent), e.Body(data=data))

        await self.commit(decide).result()

    # What follows is for the runner.

    async def tell(self, text: str) -> None:
        turn = self.turn
        await self.commit(lambda chat: posting.tell(chat, turn.thread, text, turn=turn.id)).result()

    def commit(
        self, decide: Callable[[Chat], T], *, preview: bool = False, bulk: bool = False
    ) -> Change[T | None]:
        """Commit the output so far and then `decide`, unless this run has been superseded."""
        means, id = self._channel.means, self.turn.id
        pieces = self.draft.take(preview=preview and means.streams)

        def if_current(chat: Chat) -> T | None:
            if chat.head.thread(self.turn.thread).turn != id or not chat.turn(id).is_run(self._run):
                return None
            composing.compose(chat, id, pieces, means)
            return decide(chat)

        return self._log.submit(self._ref, if_current, bulk=bulk)

    @property
    def unflushed(self) -> bool:
        return self._dirty_at is not None and not self.superseded

    def flush_if_due(self, now: float) -> bool:
        """Returns whether it did."""
        if self._dirty_at is None or self.superseded:
            return False
        if now < self._flushed_at + self._spacing_s or (self._flushing and not self._flushing.done):
            return False
        opens_after_s = FIRST_PREVIEW_S if self.draft.opens_well else SHORT_PREVIEW_S
        preview = now >= self._dirty_at + opens_after_s or self.draft.previewed
        if not (preview or self.draft.has_pieces):
            return False
        self._flushing = self.commit(lambda chat: None, preview=preview, bulk=True)
        self._flushed_at = now
        if preview or not self.draft.has_text:
            self._dirty_at = None
        return True

    def watch(self, chat: Chat) -> None:
        if chat.head.thread(self.turn.thread).turn != self.turn.id:
            self._over = self.superseded = True
        else:
            self.turn = chat.turn(self.turn.id)
            self.superseded = not self.turn.is_run(self._run)
            answer = chat.subjects.get(self.turn.current("answer") or "")
            unshown = isinstance(answer, Post) and answer.unsettled
            interval_s = self._channel.means.abilities.preview_interval_s
            self._spacing_s = interval_s * (UNSHOWN_SPACING if unshown else 1)
        if self.superseded:
            self.scope.cancel()
        if self._moved:
            self._moved.set()
            self._moved = None

    def _grown(self) -> None:
        if self.draft.size > self._seat.settings.max_output_chars:
            self.flooded = True
            self.scope.cancel()
        elif self._dirty_at is None:
            self._dirty_at = anyio.current_time()
            self._on_output(self)

    async def _ask(self, ask: Ask) -> Prompt | None:
        timeout_s = min(ask.timeout_s, self._seat.settings.prompt_timeout_s)
        ask = ask._replace(
            title=storable(ask.title), detail=storable(ask.detail), timeout_s=timeout_s
        )
        id, means = self.turn.id, self._channel.means
        self.draft.close()
        opened = await self.commit(
            lambda chat: [prompts.open_prompt(chat, id, ask, means)]
        ).result()
        if opened is None:
            self.scope.cancel()
            await anyio.sleep_forever()
        if not opened or (prompt := opened[0]) is None:
            return None
        self._pause_deadline(+1)
        try:
            return await self._decided(prompt)
        except anyio.get_cancelled_exc_class():
            if not self.scope.cancel_called:  # the agent itself has stopped waiting
                self.commit(lambda chat: prompts.lapse(chat, id, prompt.post))
            raise
        finally:
            self._pause_deadline(-1)

    async def _decided(self, prompt: Prompt) -> Prompt:
        id, clock = self.turn.id, self._log.database.clock
        while (prompt := self.turn.prompt(prompt.post) or prompt).decision is None:
            self._moved = moved = self._moved or anyio.Event()
            with anyio.move_on_after(max(0.01, prompt.expires_at - clock.now())) as waiting:
                await moved.wait()
            if waiting.cancelled_caught:
                await self.commit(lambda chat: prompts.expire_due(chat, id)).result()
        return prompt

    def _pause_deadline(self, change: int) -> None:
        """The time that a person takes to decide is not the agent's."""
        now = anyio.current_time()
        if not self.asking:
            self._time_left_s, self.scope.deadline = self.scope.deadline - now, math.inf
        self.asking += change
        if not self.asking:
            self.scope.deadline = now + self._time_left_s
