"""A log line for each turn that ends, each call that fails, and what becomes of each answer."""

import logging

from postgate.domain.chat import ChatRef
from postgate.domain.post import Post
from postgate.gateway.facts import Attempted, Ended, Fact, Reached

log = logging.getLogger(__name__)

TROUBLE = {"failed": "failed", "expired": "expired", "in_doubt": "is in doubt"}


def write(ref: ChatRef, at: float, fact: Fact) -> None:
    match fact:
        case Reached(post, state) if state in TROUBLE and post.kind != "progress":
            reason = post.reason or "the platform's reply was lost"
            log.warning("The %s %s: %s", post.kind, TROUBLE[state], reason, extra=_about(ref, post))
        case _ if not log.isEnabledFor(logging.INFO):
            pass
        case Ended(turn, how):
            extra = {"turn": turn.id, "channel": ref.channel, "agent": turn.agent}
            log.info("Turn %s after %.1f s.", how.outcome, at - turn.started_at, extra=extra)
        case Reached(post, "delivered") if post.kind in ("answer", "message"):
            log.info("The %s was delivered.", post.kind, extra=_about(ref, post))
        case Attempted(post, attempt) if fact.outcome in ("not_sent", "refused", "unknown"):
            told = (attempt.number, attempt.action, fact.outcome, fact.detail)
            log.info("Attempt %d (%s) ended %s: %s", *told, extra=_about(ref, post))


def _about(ref: ChatRef, post: Post) -> dict[str, str]:
    return ({"turn": post.turn} if post.turn else {}) | {"post": post.id, "channel": ref.channel}
