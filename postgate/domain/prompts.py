"""Approvals and questions: posts that wait for one decision by someone who may make it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from postgate.domain import events as e
from postgate.domain import phrases, posting
from postgate.domain.access import Person
from postgate.domain.chat import Chat
from postgate.domain.composing import next_post
from postgate.domain.content import Button
from postgate.domain.ids import digest
from postgate.domain.markdown import escape
from postgate.domain.means import Means
from postgate.domain.turn import Prompt, Turn

APPROVALS: dict[e.Decision, tuple[str, str]] = {
    "once": ("Allow once", "👍"),
    "always": ("Allow for this conversation", "♾"),
    "deny": ("Deny", "👎"),
}
MAX_BUTTONS = 9


class Ask(NamedTuple):
    kind: Literal["approval", "question"]
    title: str
    detail: str
    choices: tuple[str, ...]
    key: str
    timeout_s: float


class Verdict(NamedTuple):
    applied: bool
    text: str  # for the person who responded


def code_of(post: str) -> str:
    """Short enough to type after /approve."""
    return post[2:6]


def open_prompt(chat: Chat, turn_id: str, ask: Ask, means: Means) -> Prompt | None:
    """None means that the action is already allowed in this conversation."""
    turn = chat.turn(turn_id)
    # The words are part of the key, so a decision can never carry over to another request.
    key = digest(ask.key, ask.kind, ask.title, ask.detail) if ask.key else ""
    for prompt in turn.prompts:
        if key and prompt.key == key and prompt.decision != "lapsed":
            return prompt
    action = digest(turn.agent, ask.title) if ask.kind == "approval" else ""
    if action in chat.conversation(turn.thread).allowed:
        return None
    post = next_post(chat, turn, "prompt")
    event = e.PromptOpened(turn_id, post, key, ask.kind, chat.now + ask.timeout_s, action)
    chat.record(event, e.Body(ask.detail, ask.title, data=list(ask.choices)))
    prompt = chat.turn(turn_id).prompts[-1]
    buttons = buttons_of(prompt)
    legend = _legend(prompt, buttons, means)
    shown = buttons if means.abilities.choices == "buttons" else ()
    posting.revise(chat, post, f"{_heading(prompt)}\n\n{legend}".strip(), buttons=shown)
    return prompt


def buttons_of(prompt: Prompt) -> tuple[Button, ...]:
    if prompt.kind == "approval":
        return tuple(
            Button(label, f"{prompt.post}:{choice}", emoji)
            for choice, (label, emoji) in APPROVALS.items()
        )
    return tuple(
        Button(choice[:60], f"{prompt.post}:{number}", f"{number}\N{COMBINING ENCLOSING KEYCAP}")
        for number, choice in enumerate(prompt.choices[:MAX_BUTTONS], 1)
    )


def _heading(prompt: Prompt) -> str:
    if prompt.kind == "question":
        return prompt.title
    # Shown literally and whole: markup must not hide any of what is being allowed.
    fence = "`" * 3
    while fence in prompt.detail:
        fence *= 2
    detail = f"\n{fence}\n{prompt.detail}\n{fence}" if prompt.detail.strip() else ""
    return f"**Approval needed:** {escape(' '.join(prompt.title.split()))}{detail}"


def _legend(prompt: Prompt, buttons: Sequence[Button], means: Means) -> str:
    style = means.abilities.choices
    if prompt.kind == "question":
        listed = style != "buttons" or tuple(each.label for each in buttons) != prompt.choices
        lines = [f"{n}. {escape(choice)}" for n, choice in enumerate(prompt.choices, 1) if listed]
        return "\n".join((*lines, "", phrases.HOW_TO_ANSWER if prompt.choices else ""))
    if style == "buttons":
        return ""
    code = code_of(prompt.post)
    commands = (f"/approve {code}", f"/approve {code} always", f"/deny {code}")
    return "\n".join(
        f"{button.label}: `{command}`" + (f" or {button.emoji}" if style == "reactions" else "")
        for button, command in zip(buttons, commands, strict=True)
    )


def may_decide(turn: Turn, prompt: Prompt, person: Person, means: Means) -> bool:
    """Whoever asked, unless the channel names approvers: approvals are then theirs alone."""
    if person.is_bot:
        return False
    if prompt.kind == "question":
        return person.id in turn.senders
    if person.role != "user":
        return True
    return person.id in turn.senders and not means.settings.approvers


def decide(
    chat: Chat, post: str, response: str, person: Person, means: Means, *, pressed: bool = False
) -> Verdict:
    """`response` is a key of APPROVALS, or for a question a choice's number or free text."""
    shown = chat.find_post(post)
    turn = chat.turn(shown.turn) if shown and shown.turn else None
    if turn is None or (prompt := turn.prompt(post)) is None:
        return Verdict(False, phrases.NO_SUCH_PROMPT)
    if not may_decide(turn, prompt, person, means):
        return Verdict(False, phrases.NOT_YOURS)
    expire_due(chat, turn.id)
    if (decision := (chat.turn(turn.id).prompt(post) or prompt).decision) is not None:
        return Verdict(False, phrases.ALREADY_CLOSED.get(decision, phrases.ALREADY_DECIDED))
    if prompt.kind == "question":
        numbered = {str(n): choice for n, choice in enumerate(prompt.choices, 1)}
        if not pressed:  # of 2, 4 and 8, whoever writes "2" does not mean the second
            numbered |= {choice: choice for choice in prompt.choices}
        _close(chat, turn, prompt, "answered", person, numbered.get(response.strip(), response))
        return Verdict(True, phrases.DECIDED["answered"])
    if (choice := next((each for each in APPROVALS if each == response), None)) is None:
        return Verdict(False, phrases.NO_SUCH_PROMPT)
    if response == "always":
        chat.record(e.ActionAllowed(turn.thread, prompt.action, person.id))
    _close(chat, turn, prompt, choice, person)
    return Verdict(True, phrases.DECIDED[response])


def decide_unnamed(chat: Chat, thread: str, response: str, person: Person, means: Means) -> Verdict:
    """A response that names no request applies only if it cannot have been meant for another."""
    turn = chat.running_turn(thread)
    if turn:
        expire_due(chat, turn.id)
    open_now = chat.turn(turn.id).open_prompts if turn else []
    approvals = [prompt for prompt in open_now if prompt.kind == "approval"]
    if turn and approvals and not may_decide(turn, approvals[0], person, means):
        return Verdict(False, phrases.NOT_YOURS)
    if thread in chat.head.lapsed:
        chat.record(e.DecisionRefused(thread, person.id))
        return Verdict(
            False, phrases.which_prompt([code_of(p.post) for p in approvals], lapsed=True)
        )
    if len(approvals) != 1:
        return Verdict(
            False, phrases.which_prompt([code_of(p.post) for p in approvals], lapsed=False)
        )
    return decide(chat, approvals[0].post, response, person, means)


def expire_due(chat: Chat, turn_id: str) -> None:
    turn = chat.turn(turn_id)
    for prompt in turn.open_prompts:
        if chat.now >= prompt.expires_at:
            _close(chat, turn, prompt, "expired")


def lapse(chat: Chat, turn_id: str, post: str) -> None:
    """Nobody is waiting for this decision any more."""
    turn = chat.turn(turn_id)
    if (prompt := turn.prompt(post)) and prompt.decision is None:
        _close(chat, turn, prompt, "lapsed")


def lapse_open(chat: Chat, turn_id: str) -> None:
    for prompt in chat.turn(turn_id).open_prompts:
        lapse(chat, turn_id, prompt.post)


def _close(
    chat: Chat,
    turn: Turn,
    prompt: Prompt,
    decision: e.Decision,
    person: Person | None = None,
    answer: str = "",
) -> None:
    by = person.id if person else ""
    chat.record(e.PromptClosed(turn.id, prompt.post, turn.thread, decision, by), e.Body(answer))
    result = phrases.DECIDED[decision]
    if person and chat.head.group:
        result += f" by {escape(person.name or person.id)}"
    if answer:
        result += f": {escape(answer[:200])}"
    posting.revise(chat, prompt.post, f"{_heading(prompt)}\n\n{result}", moot=person is None)
