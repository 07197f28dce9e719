"""Running one turn."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from postgate.domain.agent import Agent, Approval, Attachment, Request, Said
from postgate.domain.inbound import Sender
from postgate.testing.recording import RecordingReply

ADA = Sender(id="ada", name="Ada")


def make_request(
    text: str,
    *,
    sender: Sender = ADA,
    history: Sequence[Said | str] = (),
    attachments: Sequence[Attachment] = (),
    **fields: Any,
) -> Request:
    """Strings in `history` alternate between the person and the agent, the person first.

    `fields` are those of Request, such as `instructions`, `session` and `checkpoint`.
    """
    defaults = {
        "id": str(uuid.uuid4()),
        "conversation": "conversation",
        "messages": [Said(text, sender, attachments=tuple(attachments))],
        "history": [
            Said(entry, None if index % 2 else sender) if isinstance(entry, str) else entry
            for index, entry in enumerate(history)
        ],
    }
    return Request(**{**defaults, **fields})


async def run_agent(
    agent: Agent | Callable[..., Any],
    text: str,
    *,
    approvals: Iterable[Approval] = (),
    answers: Iterable[str | None] = (),
    **request: Any,
) -> RecordingReply:
    """Run one turn of an adapter, or of a function written for the `python` kind.

    `request` goes to `make_request`. What the agent raises is raised here.
    """
    reply = RecordingReply(approvals=approvals, answers=answers)
    if callable(agent):
        from postgate.adapters.agents.python import run_function

        await run_function(agent, make_request(text, **request), reply)
    else:
        await agent.run(make_request(text, **request), reply)
    return reply
