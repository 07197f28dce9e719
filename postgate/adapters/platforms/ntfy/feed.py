"""A topic's events. None of them names a sender, so the topic stands for whoever may write."""

from collections.abc import AsyncIterator, Sequence

from postgate.adapters.platforms.ntfy.api import OURS, Api, Event
from postgate.adapters.platforms.shared.selfhosted import segment
from postgate.domain.inbound import FileRef, Inbound, Message, Receipt, Sender
from postgate.domain.text import storable


class Feed:
    def __init__(self, api: Api, topics: Sequence[str]) -> None:
        self._api = api
        self._topics = topics

    async def missed(self, since: float) -> AsyncIterator[Sequence[Event]]:
        # One by one: the server merges several topics by a sort that does not keep their order.
        for topic in self._topics:
            yield await self._api.cached(topic, int(since))

    def time_of(self, event: Event) -> float:
        return event.time

    async def read(self, event: Event) -> Sequence[Inbound]:
        if event.event != "message":
            return []
        if (id := event.sequence_id or event.id).startswith(OURS):
            key = id.removeprefix(OURS)
            return [Receipt(chat=event.topic, message_id=id, status="sent", key=key)]
        lines, files = [event.title, event.message], []
        if file := event.attachment:
            if event.message == f"You received a file: {file.name}":
                lines.pop()
            if file.expires:
                files.append(FileRef(segment(event.id), storable(file.name), file.type, file.size))
            else:  # any address that the publisher chose, so it is never fetched
                lines.append(file.url)
        message = Message(
            chat=event.topic,
            id=id,  # an update shares its original's id, and so is not heard again
            sender=Sender(event.topic),
            text="" if event.encoding else storable("\n".join(filter(None, lines))),
            unreadable="I can read only text and files." if event.encoding else "",
            files=tuple(files),
        )
        return [message]
