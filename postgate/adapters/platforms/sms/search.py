"""Looking for a lost send in Twilio's log, which keeps a message's text but not its key."""

import math
import time

from postgate.adapters.platforms.shared.calls import Failed
from postgate.adapters.platforms.sms.api import Api, seconds
from postgate.domain.outcomes import Looked
from postgate.domain.platform import Search


async def find(api: Api, number: str, search: Search, body: str) -> Looked:
    filters = {"From": number, "To": search.to.chat, "PageSize": "200"}
    try:
        page = await api.page(filters, search.cursor)
    except Failed as failed:
        if failed.for_good:
            return Looked("blind", detail=str(failed))
        return Looked("partial", cursor=search.cursor, wait_s=failed.wait_s, detail=str(failed))
    began_at: float = math.floor(search.began_at + page.at - time.time())  # on Twilio's clock
    sighted = {each.message_id: each.earlier for each in search.sightings}
    unaccounted = []
    for record in page.records:
        if sighted.get(record.sid):  # what comes below it is older, even within the same second
            began_at = max(began_at, seconds(record.date_created) + 1)
        elif record.sid not in sighted and seconds(record.date_created) >= began_at:
            unaccounted.append(record)
    if copies := [record.sid for record in reversed(unaccounted) if record.body == body]:
        return Looked("done", tuple(copies))
    if unaccounted:  # trial accounts, smart encoding and redaction all change the text
        return Looked("blind", detail="the log has a new message with another text")
    passed = any(0 < seconds(record.date_sent) < began_at for record in page.records)
    if page.following and not passed:
        return Looked("partial", cursor=page.following)
    return Looked("done")
