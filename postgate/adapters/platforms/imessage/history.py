"""Looking for a lost create in a chat's history, by its content."""

from postgate.adapters.platforms.imessage.api import PAGE, Api
from postgate.adapters.platforms.imessage.rows import Row
from postgate.adapters.platforms.shared.calls import Failed
from postgate.adapters.platforms.shared.plain import PLAIN
from postgate.adapters.platforms.shared.readback import CLOCK_SKEW_S, Seen, sift, unseen
from postgate.adapters.platforms.shared.webhooks import readable
from postgate.domain.content import Content, File
from postgate.domain.outcomes import Looked
from postgate.domain.platform import Search


def file_name(file: File) -> str:
    """The server makes it part of a path and of a script."""
    safe = "".join(each if each.isalnum() or each in " .()-" else "_" for each in file.name)
    return safe.lstrip(". ") or "file"


async def find(api: Api, search: Search) -> Looked:
    after, offset = int((search.began_at - CLOCK_SKEW_S) * 1000), int(search.cursor or 0)
    try:
        page = await api.rows(chatGuid=search.to.chat, after=after, offset=offset)
    except Failed as failed:
        return unseen(search, failed)
    history = [
        Seen(row.guid, (row.date_created or 0) / 1000, _shows(row, search.content), False)
        for row in readable(page, Row)
    ]
    return sift(search, history, str(offset + PAGE) if len(page) == PAGE else "")


def _shows(row: Row, content: Content) -> bool:
    if not row.is_from_me or row.error:
        return False
    if file := content.file:
        wanted = (file_name(file), file.size)
        return any((each.transfer_name, each.total_bytes) == wanted for each in row.attachments)
    return _words(row.text or "") == _words(PLAIN.render(content))


def _words(text: str) -> list[str]:
    """The server trims a text, and drops the character that stands for an attachment."""
    return text.replace("\N{OBJECT REPLACEMENT CHARACTER}", "").split()
