"""Long-polling an event queue, and reading history when the queue is new."""

import json
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from postgate.adapters.platforms.shared.calls import Failed
from postgate.adapters.platforms.shared.webhooks import readable
from postgate.adapters.platforms.zulip.api import Api, ChatMessage, Numbered, Queue
from postgate.adapters.platforms.zulip.reading import Event, Reader
from postgate.domain.errors import Unreachable
from postgate.domain.inbound import Inbound
from postgate.domain.platform import Inbox

# Time to store what a poll brought.
SLACK_S = 60


class _Events(Struct):
    events: list[Any]


class Listener:
    def __init__(self, api: Api, silence_s: float) -> None:
        self._api = api
        self._silence_s = silence_s
        self._caught_up = False
        # It outlives a broken connection, with the reactions and echoes that history lacks.
        self.queue: Queue | None = None

    async def listen(self, reader: Reader, inbox: Inbox) -> None:
        if not self.queue:
            form = {"event_types": json.dumps(["message", "reaction"]), "apply_markdown": "false"}
            self.queue = await self._api.call("POST", "/register", Queue, form=form)
            self._caught_up = False
        if not self._caught_up:
            await self._catch_up(reader, inbox)
            self._caught_up = True
        wait = False  # the first poll returns at once, to show that receiving works
        while True:
            try:
                await self._poll(self.queue, reader, inbox, wait=wait)
            except Failed as failed:
                if failed.code != "BAD_EVENT_QUEUE_ID":
                    raise
                self.queue = None
                raise Unreachable("Zulip has dropped the event queue") from None
            wait = True

    async def _catch_up(self, reader: Reader, inbox: Inbox) -> None:
        if inbox.cursor is None:
            await inbox.store([], str(_last_id((await self._api.page("newest")).messages, 0)))
            return
        after = int(inbox.cursor)
        while True:
            page = await self._api.page(after)
            messages = readable(page.messages, ChatMessage)
            items = [item for each in messages for item in await reader.message(each)]
            after = _last_id(page.messages, after)
            await inbox.store(items, str(after))
            inbox.heard(self._silence_s + SLACK_S)
            if page.found_newest or not page.messages:
                return

    async def _poll(self, queue: Queue, reader: Reader, inbox: Inbox, *, wait: bool) -> None:
        """Asking for what follows an event is what acknowledges it."""
        position = {"queue_id": queue.queue_id, "last_event_id": queue.last_event_id}
        reply = await self._api.call(
            "GET",
            "/events",
            _Events,
            params=position | {"dont_block": json.dumps(not wait)},
            timeout_s=self._silence_s,
        )
        inbox.heard(self._silence_s + SLACK_S)
        events = list(readable(reply.events, Event))
        items: list[Inbound] = [item for event in events for item in await reader.event(event)]
        if items:
            ids = [event.message.id for event in events if event.message]
            await inbox.store(items, str(max([int(inbox.cursor or 0), *ids])))
        queue.last_event_id = _last_id(reply.events, queue.last_event_id)


def _last_id(items: Sequence[Any], otherwise: int) -> int:
    return max((each.id for each in readable(items, Numbered)), default=otherwise)
