"""Chat commands. They are applied at intake, so none of them waits for an agent."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from postgate.domain import access, phrases, posting, prompts, turns
from postgate.domain import events as e
from postgate.domain.access import Person
from postgate.domain.chat import Chat
from postgate.domain.inbound import Message
from postgate.domain.markdown import escape
from postgate.domain.means import Means
from postgate.domain.turn import Turn

MENU = {
    "stop": "Stop the current answer",
    "new": "Start a new conversation",
    "retry": "Run the last question again",
    "status": "What the agent is doing",
    "agent": "Show or choose the agent",
    "approve": "Allow what the agent asked for",
    "deny": "Refuse what the agent asked for",
    "whoami": "Your id and role",
    "help": "List these commands",
}
CONTROL = {"stop", "approve", "deny"}  # no rate limit holds these back
ABOUT_LAST_TURN = {"retry", "status"}


class Command(NamedTuple):
    name: str
    words: list[str]


class Order(NamedTuple):
    words: list[str]
    message: Message
    person: Person
    means: Means
    agents: tuple[str, ...]
    last_turn: str | None

    @property
    def thread(self) -> str:
        return self.message.thread

    @property
    def own_only(self) -> bool:
        return not access.may_stop_others(self.person, self.message, self.means.settings)


def parse(text: str) -> Command | None:
    """None for anything else, an unknown command included: that goes to the agent."""
    if not text.lstrip().startswith("/"):
        return None
    first, *words = text.split()
    name = first[1:].partition("@")[0].lower()
    return Command(name, words) if name in MENU else None


def apply(chat: Chat, name: str, order: Order) -> None:
    if text := _HANDLERS[name](chat, order):
        posting.tell(chat, order.thread, text)


def agent_for(
    chat: Chat, message: Message, means: Means, agents: tuple[str, ...]
) -> tuple[str, int | None]:
    """The agent that a message goes to, and the route whose instructions it gets."""
    settings = means.settings
    route = access.route_of(message, settings)
    routed = (settings.routes[route].agent if route is not None else None) or settings.agent or ""
    chosen = chat.conversation(message.thread).agent
    return (chosen, None) if chosen and chosen != routed and chosen in agents else (routed, route)


def halt(chat: Chat, thread: str, means: Means, by: str, *, own_only: bool = False) -> str:
    """Stop the running turn, cancel what waits behind it, and say what that came to."""
    whose = by if own_only else None
    waiting = sum(whose in (None, each.sender) for each in chat.head.thread(thread).waiting)
    if waiting:
        chat.record(e.WaitingCancelled(thread, by, whose))
    turn, stopped = chat.running_turn(thread), False
    if turn and (stopped := whose in (None, *turn.senders)):
        turns.stop(chat, turn.id, means, by)
    return phrases.halted(stopped=stopped, cancelled=waiting)


def _stop(chat: Chat, order: Order) -> str:
    if halted := halt(chat, order.thread, order.means, order.person.id, own_only=order.own_only):
        return halted
    return phrases.NOT_YOUR_TURN if order.thread in chat.head.threads else phrases.NOTHING_TO_STOP


def _new(chat: Chat, order: Order) -> str:
    if order.own_only and _others_are_waiting(chat, order):
        return phrases.NOT_YOUR_TURN
    halted = halt(chat, order.thread, order.means, order.person.id)
    chat.record(e.ConversationBegun(order.thread, order.person.id))
    unsent = phrases.WORDS_NOT_SENT if order.words else ""
    return " ".join(filter(None, (halted, phrases.NEW_CONVERSATION, unsent)))


def _others_are_waiting(chat: Chat, order: Order) -> bool:
    turn, me = chat.running_turn(order.thread), order.person.id
    waiting = chat.head.thread(order.thread).waiting
    return bool(turn and me not in turn.senders) or any(each.sender != me for each in waiting)


def _last_turn(chat: Chat, order: Order) -> Turn | None:
    """Retention may have removed it since it was looked up."""
    return chat.find_turn(order.last_turn) if order.last_turn else None


def _retry(chat: Chat, order: Order) -> str:
    if order.thread in chat.head.threads:
        return phrases.STILL_WORKING
    last = _last_turn(chat, order)
    if last is None or last.position < chat.conversation(order.thread).since:
        return phrases.NOTHING_TO_RETRY
    if order.person.id not in last.senders and order.person.role != "admin":
        return phrases.NOT_YOUR_QUESTION
    again = tuple(replace(message, at=chat.now, hold_s=0.0) for message in last.messages)
    chat.record(e.RetryAsked(order.thread, again, order.person.id))
    return ""


def _status(chat: Chat, order: Order) -> str:
    agent, _ = agent_for(chat, order.message, order.means, order.agents)
    lines = [f"Agent: {escape(agent)}"]
    if turn := chat.running_turn(order.thread):
        doing = "Working" if turn.owner else "Waiting for the agent"
        doing = "Waiting for a decision" if turn.open_prompts else doing
        lines.append(f"{doing}, {chat.now - turn.started_at:.0f} s since it began (`{turn.id}`)")
    elif (last := _last_turn(chat, order)) and last.ended:
        lines.append(f"Idle. Last turn: {last.ended.outcome} (`{last.id}`)")
    else:
        lines.append("Idle")
    if waiting := len(chat.head.thread(order.thread).waiting):
        lines.append(f"Messages waiting: {waiting}")
    return "\n".join(lines)


def _agent(chat: Chat, order: Order) -> str:
    current, _ = agent_for(chat, order.message, order.means, order.agents)
    if not access.may_choose_agent(order.person, order.means.settings):
        return f"Agent: {escape(current)}. Only an admin can choose another."
    wanted = " ".join(order.words).lower()
    if chosen := next((name for name in order.agents if name.lower() == wanted), None):
        chat.record(e.AgentChosen(order.thread, chosen, order.person.id))
        return f"From now on this conversation goes to {escape(chosen)}."
    names = escape(", ".join(order.agents))
    return f"Agent: {escape(current)}. Choose with `/agent NAME` from: {names}"


def _respond(chat: Chat, order: Order, response: str) -> str:
    words = [word.lower() for word in order.words]
    if response == "once" and {"always", "session"} & set(words):
        response = "always"
    codes = [word for word in words if word not in ("always", "session", "once")]
    turn = chat.running_turn(order.thread)
    if not codes:
        # Behind a flood wait, a person who sees no effect sends it again.
        if turn and not all(chat.post(each.post).may_be_visible for each in turn.open_prompts):
            return phrases.NOT_SHOWN_YET
        verdict = prompts.decide_unnamed(chat, order.thread, response, order.person, order.means)
        return "" if verdict.applied else verdict.text
    asked = [each for each in turn.prompts if each.kind == "approval"] if turn else []
    named = [each for each in asked if prompts.code_of(each.post) == codes[0]]
    if len(named) != 1:
        return phrases.NO_SUCH_PROMPT
    verdict = prompts.decide(chat, named[0].post, response, order.person, order.means)
    return "" if verdict.applied else verdict.text


def _whoami(chat: Chat, order: Order) -> str:
    where = f"Chat: {chat.ref.chat}" + (f", thread {order.thread}" if order.thread else "")
    return escape(f"Your id: {order.person.id}\nRole: {order.person.role}\n{where}")


_HANDLERS: dict[str, Callable[[Chat, Order], str]] = {
    "stop": _stop,
    "new": _new,
    "retry": _retry,
    "status": _status,
    "agent": _agent,
    "approve": lambda chat, order: _respond(chat, order, "once"),
    "deny": lambda chat, order: _respond(chat, order, "deny"),
    "whoami": _whoami,
    "help": lambda chat, order: "\n".join(f"/{name}: {text}" for name, text in MENU.items()),
}
