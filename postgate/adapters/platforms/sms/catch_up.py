"""Reading Twilio's log for what webhooks missed: it gives one up within seconds."""

import time

import anyio
from msgspec import Struct

from postgate.adapters.platforms.shared.calls import CALL_TIMEOUT_S, Failed
from postgate.adapters.platforms.sms import items
from postgate.adapters.platforms.sms.api import Api, Record, seconds
from postgate.adapters.platforms.sms.settings import SMSSettings
from postgate.domain.inbound import Inbound, Message
from postgate.domain.platform import Inbox

# A message shows in the log a little after its date.
OVERLAP_S = 120


class _Media(Struct):
    sid: str
    content_type: str


class _MediaList(Struct):
    media_list: list[_Media]


class CatchUp:
    """The cursor is the time, on Twilio's clock, from which the log must be read again."""

    def __init__(self, api: Api, settings: SMSSettings) -> None:
        self._api = api
        self._number = settings.number
        self._interval_s = settings.catch_up_s
        self._stored: set[str] = set()  # by the last round, which the next one overlaps

    async def run(self, inbox: Inbox) -> None:
        if (cursor := inbox.cursor) is None:  # what came before the first start is not answered
            cursor = str((await self._api.page({"To": self._number, "PageSize": "1"})).at)
            await inbox.store([], cursor)
        since = float(cursor)
        while True:
            since = await self._round(inbox, since)
            inbox.heard(self._interval_s + 4 * CALL_TIMEOUT_S)
            await anyio.sleep(self._interval_s)

    async def _round(self, inbox: Inbox, since: float) -> float:
        received, read_at = await self._log("To", since)
        sent, _ = await self._log("From", since)
        received = [each for each in received if each.direction == "inbound"]
        failed = [each for each in sent if each.status in items.FAILURES]
        news: list[Inbound] = [
            await self._message(each) for each in received if each.sid not in self._stored
        ]
        news += [items.receipt(each.sid, each.to, each.status, each.error_code) for each in failed]
        since = max(since, read_at - OVERLAP_S)
        await inbox.store(news, str(since))
        self._stored = {each.sid for each in received}
        return since

    async def _log(self, side: str, since: float) -> tuple[list[Record], float]:
        """Oldest first, and the time at which reading began."""
        date = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(since))
        filters = {side: self._number, "DateSent>": date, "PageSize": "1000"}
        page = first = await self._api.page(filters)
        records = list(first.records)
        while page.following:
            page = await self._api.page(filters, page.following)
            records += page.records
        # One that is still `receiving` has no text or media yet.
        whole = [each for each in reversed(records) if each.status != "receiving"]
        return [r for r in whole if seconds(r.date_sent or r.date_created) >= since], first.at

    async def _message(self, record: Record) -> Message:
        media = await self._media(record.sid) if record.num_media not in (None, "0") else []
        attached = ((each.sid, each.content_type) for each in media)
        return items.message(record.sid, record.sender or "", record.body or "", attached)

    async def _media(self, sid: str) -> list[_Media]:
        try:
            return (await self._api.get(f"/Messages/{sid}/Media", _MediaList)).media_list
        except Failed as failed:
            if failed.for_good:  # deleted meanwhile
                return []
            raise
