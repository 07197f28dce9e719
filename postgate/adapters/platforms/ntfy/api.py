"""ntfy's HTTP API: its events, and what its errors prove."""

import httpx
from msgspec import Struct

from postgate.adapters.platforms.shared.bearer import Complaint
from postgate.adapters.platforms.shared.calls import Failed, Failure, parse
from postgate.adapters.platforms.shared.selfhosted import ServerApi, segment
from postgate.domain.outcomes import Throttled

NAME = "ntfy"
# Our sequence ids are this and the create's key. Nothing else tells our messages from others.
OURS = "postgate-"

DAILY_QUOTAS = ("42905", "42908")
QUOTA_WAIT_S = 3600
INVALID_PRIORITY = "40007"


class Attachment(Struct):
    name: str
    url: str
    type: str = "application/octet-stream"
    size: int | None = None
    expires: int = 0  # only a file that the server holds has this


class Event(Struct):
    id: str
    time: int
    event: str
    topic: str
    sequence_id: str = ""
    title: str = ""
    message: str = ""
    encoding: str = ""
    attachment: Attachment | None = None


class _Error(Struct):
    code: int
    error: str


class Api(ServerApi):
    def complaint(self, body: bytes) -> Complaint | None:
        error = parse(body, _Error)
        return Complaint(str(error.code), error.error) if error else None

    def refine(self, method: str, response: httpx.Response, failed: Failed) -> Failure:
        return Throttled(QUOTA_WAIT_S, "account") if failed.code in DAILY_QUOTAS else failed.outcome

    async def cached(self, topic: str, since: int | str) -> list[Event]:
        body = await self.send("GET", f"/{segment(topic)}/json", params={"poll": 1, "since": since})
        return [event for line in body.splitlines() if (event := parse(line, Event))]

    async def may_publish(self, topic: str, *, anonymously: bool) -> bool:
        """Publishes nothing: the server checks access first, and then refuses the priority."""
        headers = {} if anonymously else self.credentials
        try:
            await self.send("POST", f"/{topic}", params={"priority": "none"}, headers=headers)
        except Failed as failed:
            if failed.status in (401, 403):
                return False
            if failed.code != INVALID_PRIORITY:
                raise
        return True
