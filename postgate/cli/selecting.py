"""The options that choose posts or turns, for the audit and the verbs alike."""

from typing import TYPE_CHECKING, Annotated

from postgate.cli.options import option

if TYPE_CHECKING:
    from postgate.projections.filters import Filter


Many = list[str] | None
State = Annotated[
    Many,
    option("state", "STATE", "pending, waiting, in_doubt, delivered, failed, expired, cancelled."),
]
Kind = Annotated[
    Many,
    option(
        "kind", "KIND", "answer, commentary, fragment, progress, prompt, notice, file, message."
    ),
]
Outcome = Annotated[
    Many, option("outcome", "OUTCOME", "Of turns: running, answered, silent, stopped, failed.")
]
Channel = Annotated[str | None, option("channel", "NAME", "Only this channel.")]
Chat = Annotated[str | None, option("chat", "ID", "Only this chat.")]
Sender = Annotated[str | None, option("sender", "ID", "Only this sender's turns.")]
Since = Annotated[str | None, option("since", "TIME", "Such as 2h, yesterday or 2025-03-01.")]
Until = Annotated[str | None, option("until", "TIME", "Only what began before this time.")]
Words = Annotated[str | None, option("text", "TEXT", "In the answer or in the question.")]


def filter_of(
    channel: str | None,
    chat: str | None,
    sender: str | None,
    since: str | None,
    until: str | None,
    text: str | None = None,
    state: Many = None,
    kind: Many = None,
    outcome: Many = None,
) -> "Filter":
    from postgate.projections.filters import Filter, parse_time

    return Filter(
        states=_split(state),
        kinds=_split(kind),
        outcomes=_split(outcome),
        channel=channel,
        chat=chat,
        sender=sender,
        since=None if since is None else parse_time(since),
        until=None if until is None else parse_time(until),
        text=text or None,
    )


def _split(given: Many) -> tuple[str, ...]:
    """An option may be repeated, or list its values with commas."""
    return tuple(value.strip().lower() for each in given or () for value in each.split(","))
