"""What becomes of something that arrives in a chat."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from postgate.domain import access, commands, phrases, posting, prompts, turns
from postgate.domain import events as e
from postgate.domain.access import Person
from postgate.domain.chat import Chat, Key
from postgate.domain.inbound import Message, Press
from postgate.domain.means import Means
from postgate.domain.prompts import Verdict

MAX_BOT_STREAK = 3
PASTE_WAIT_S = 1.0
LIMIT_NOTICE_S = 60.0
UNREADABLE_NOTICE_S = {"direct": 60.0, "group": 24 * 3600.0}


class Circumstances(NamedTuple):
    """What the gateway knows beyond this chat."""

    agents: tuple[str, ...] = ()  # of the channel's tenant
    over_limit: str = ""  # what to tell the sender, if a limit keeps the message from the agent
    last_turn: str | None = None  # looked up for the commands that need it


def receive(
    chat: Chat, message: Message, person: Person, means: Means, known: Circumstances
) -> None:
    # Nothing is said at the end of a streak, since a notice would be one more thing to answer.
    if person.is_bot and chat.head.bot_streak >= MAX_BOT_STREAK:
        return
    thread = message.thread
    waiting = chat.head.thread(thread).waiting
    pasted = bool(waiting) and turns.continues_paste(waiting[-1], person.id, chat.now)
    if not (pasted or access.is_for_us(message, means.settings)):
        return
    if not chat.claim(Key("message", message.id)):
        return
    long = may_go_on(message, means)
    for_agent = pasted or long or person.is_bot or bool(message.files)
    command = None if for_agent else commands.parse(message.text)

    if message.unreadable:
        _record(chat, message, "refused")
        within_s = UNREADABLE_NOTICE_S["direct" if message.direct else "group"]
        posting.tell_once(chat, thread, message.unreadable[:40], message.unreadable, within_s)
    elif command and not (known.over_limit and command.name not in commands.CONTROL):
        _record(chat, message, "command")
        order = commands.Order(command.words, message, person, means, known.agents, known.last_turn)
        commands.apply(chat, command.name, order)
    elif not (command or for_agent) and (question := _question_for(chat, thread, person, means)):
        _record(chat, message, "answer")
        prompts.decide(chat, question, message.text, person, means)
    elif refusal := known.over_limit or _too_many_waiting(chat, person, means):
        _record(chat, message, "refused")
        posting.tell_once(chat, thread, f"limit {person.id}", refusal, LIMIT_NOTICE_S)
    else:
        running = chat.running_turn(thread)
        agent, route = commands.agent_for(chat, message, means, known.agents)
        _record(chat, message, "turn", agent, route, PASTE_WAIT_S if long else 0.0)
        if running and means.settings.busy == "interrupt":
            own = person.id in running.senders
            if own or access.may_stop_others(person, message, means.settings):
                turns.stop(chat, running.id, means, f"a newer message from {person.id}")


def may_go_on(message: Message, means: Means) -> bool:
    """Whether further messages may bring the rest of it."""
    return message.album or len(message.text) >= (means.abilities.paste_size or math.inf)


def press(chat: Chat, pressed: Press, person: Person, means: Means) -> Verdict | None:
    """Apply a button or reaction. None if it means nothing, or has been applied before."""
    data = _button_for_reaction(chat, pressed) or pressed.data
    post, _, response = data.partition(":")
    if not response or not chat.find_post(post) or not chat.claim(Key("press", pressed.id)):
        return None
    chat.record(e.ButtonPressed(person.id, post))
    return prompts.decide(chat, post, response, person, means, pressed=True)


def greet_stranger(chat: Chat, message: Message, code: str, within_s: float) -> None:
    text = phrases.PAIRING.format(code=code, sender=message.sender.id)
    if message.context:
        chat.lane = replace(chat.lane, context=message.context)
    posting.tell_once(chat, message.thread, "pairing", text, within_s)


def _record(
    chat: Chat,
    message: Message,
    use: e.Use,
    agent: str = "",
    route: int | None = None,
    hold_s: float = 0.0,
) -> None:
    sender = message.sender
    event = e.MessageReceived(
        message.thread,
        message.id,
        sender.id,
        use,
        agent,
        route,
        hold_s,
        message.direct,
        sender.is_bot,
    )
    chat.record(event, e.Body(message.text, sender.name, message.quote, files=message.files))
    if message.context:
        chat.lane = replace(chat.lane, context=message.context)


def _question_for(chat: Chat, thread: str, person: Person, means: Means) -> str | None:
    if turn := chat.running_turn(thread):
        for prompt in turn.open_prompts:
            live = prompt.kind == "question" and chat.now < prompt.expires_at
            if live and prompts.may_decide(turn, prompt, person, means):
                return prompt.post
    return None


def _too_many_waiting(chat: Chat, person: Person, means: Means) -> str:
    if (limit := means.settings.sender_limits.waiting_messages) is None:
        return ""
    threads = chat.head.threads.values()
    count = sum(message.sender == person.id for each in threads for message in each.waiting)
    return phrases.TOO_MANY_WAITING if count >= limit else ""


def _button_for_reaction(chat: Chat, pressed: Press) -> str | None:
    for turn in chat.running_turns():
        for prompt in turn.prompts:
            if any(part.message_id == pressed.message_id for part in chat.post(prompt.post).parts):
                buttons = prompts.buttons_of(prompt)
                return next((each.data for each in buttons if each.emoji == pressed.data), None)
    return None
