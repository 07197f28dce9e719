"""A turn's state, as a pure function of its events."""

from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from postgate.domain import events as e
from postgate.domain.progress import Progress


class Prompt(Struct, frozen=True, kw_only=True):
    post: str  # also the prompt's id
    key: str
    kind: Literal["approval", "question"]
    expires_at: float
    action: str
    title: str
    detail: str
    choices: tuple[str, ...]
    decision: e.Decision | None = None
    answer: str = ""


class Turn(Struct, frozen=True, kw_only=True):
    id: str
    thread: str
    position: int
    messages: tuple[e.Waiting, ...]
    started_at: float

    owner: int  # 0 while nobody runs it
    runs: int = 1
    last_break: e.RunEnded | None = None
    interruptions: int = 0  # runs that broke off after their request may have left
    crashes: int = 0
    checkpoint: Any = None

    posts: tuple[e.TurnPosted, ...] = ()  # of the current run, in order
    spare: tuple[e.TurnPosted, ...] = ()  # of earlier runs, to be written over
    files: dict[str, str] = field(default_factory=dict)  # posts by file id, over all runs
    notice: str | None = None  # the post that says that the agent cannot be reached
    progress: Progress = Progress()
    used_tools: bool = False
    prompts: tuple[Prompt, ...] = ()

    ended: e.TurnEnded | None = None
    ended_at: float | None = None

    @property
    def agent(self) -> str:
        return self.messages[0].agent

    @property
    def senders(self) -> frozenset[str]:
        return frozenset(message.sender for message in self.messages)

    @property
    def open_prompts(self) -> list[Prompt]:
        return [prompt for prompt in self.prompts if prompt.decision is None]

    def prompt(self, post: str) -> Prompt | None:
        return next((prompt for prompt in self.prompts if prompt.post == post), None)

    def current(self, kind: e.PostKind) -> str | None:
        """The post that output of this kind is added to, if it is the turn's latest."""
        return self.posts[-1].post if self.posts and self.posts[-1].kind == kind else None

    def is_run(self, run: int) -> bool:
        """Whether this run still speaks for the turn."""
        return self.runs == run and self.owner != 0


def start_turn(record: e.Record, event: e.TurnStarted) -> Turn:
    return Turn(
        id=event.turn,
        thread=event.thread,
        position=record.seq,
        messages=event.messages,
        started_at=record.at,
        owner=event.owner,
    )


def evolve(turn: Turn, record: e.Record) -> Turn:
    body = record.body
    match event := record.event:
        case e.RunStarted():
            return _run_started(turn, event)
        case e.RunEnded():
            return replace(
                turn,
                owner=0,
                last_break=event,
                interruptions=turn.interruptions + (event.why not in ("unreachable", "unstarted")),
                crashes=turn.crashes + (event.why == "crashed"),
            )
        case e.CheckpointSaved():
            return replace(turn, checkpoint=body.data)
        case e.StepTaken():
            step = f"{event.name}: {body.text}" if body.text else event.name
            return replace(turn, progress=turn.progress.after(step), used_tools=True)
        case e.TurnPosted(kind="notice"):
            return replace(turn, notice=event.post)
        case e.TurnPosted():
            spare = tuple(each for each in turn.spare if each.post != event.post)
            files = {**turn.files, event.file: event.post} if event.file else turn.files
            posts = (*turn.posts, event)
            return replace(turn, posts=posts, spare=spare, files=files, progress=Progress())
        case e.PromptOpened():
            prompt = Prompt(
                post=event.post,
                key=event.key,
                kind=event.kind,
                expires_at=event.expires_at,
                action=event.action,
                title=body.name,
                detail=body.text,
                choices=tuple(body.data or ()),
            )
            return replace(turn, prompts=(*turn.prompts, prompt))
        case e.PromptClosed():
            prompts = tuple(
                replace(each, decision=event.decision, answer=body.text)
                if each.post == event.post
                else each
                for each in turn.prompts
            )
            return replace(turn, prompts=prompts)
        case e.TurnEnded():
            return replace(turn, owner=0, ended=event, ended_at=record.at)
    return turn


def _run_started(turn: Turn, event: e.RunStarted) -> Turn:
    """A resumed run carries on where the chat stands. A re-run writes over what it shows."""
    turn = replace(turn, owner=event.owner, runs=turn.runs + 1)
    if turn.checkpoint is not None:
        return turn
    reusable = tuple(each for each in turn.posts if each.kind in ("answer", "progress"))
    return replace(turn, posts=(), spare=reusable + turn.spare, progress=Progress())
