"""A chat's entries in the form that the page draws."""

from collections.abc import Sequence
from typing import Any

import anyio
from msgspec.structs import replace

from postgate.adapters.html import to_html
from postgate.adapters.local_chats import Entry, Showing
from postgate.domain import events as e
from postgate.domain import layout
from postgate.domain.content import Content, File
from postgate.domain.means import Means

View = dict[str, Any]

INLINE_CHARS = 4_000  # rendering more than this at once would hold up other chats


async def views(entries: Sequence[Entry], means: Means) -> list[View]:
    def render() -> list[View]:
        return [_post(x, means) if isinstance(x, Showing) else _record(x) for x in entries]

    size = sum(
        len(each.source.text) for each in entries if isinstance(each, Showing) and each.source
    )
    return render() if size <= INLINE_CHARS else await anyio.to_thread.run_sync(render)


def _record(record: e.Record) -> View:
    event, body, place = record.event, record.body, {"position": record.seq, "at": record.at}
    if not isinstance(event, e.MessageReceived):
        return {"id": f"begun {record.seq}", "kind": "begun", **place}
    return {
        "id": f"said {event.message_id}",
        "kind": "command" if event.use == "command" else "said",
        **place,
        "text": body.text,
        "files": [File(f.ref, f.name, f.media_type, f.size or 0) for f in body.files],
    }


def _post(showing: Showing, means: Means) -> View:
    post = showing.post
    if not (showing.visible and showing.source):
        return {"id": post.id, "kind": "removed"}
    # A local chat has no limit on length, so a post has one part; none once it is erased.
    content = next(iter(layout.render(showing.source, showing.revision, means)), Content(""))
    if content.streaming:
        content = replace(content, text=content.text.removesuffix(layout.CURSOR))
    return {
        "id": post.id,
        "kind": post.kind,
        "position": showing.position,
        "at": showing.at,
        **({"text": content.text} if post.kind == "progress" else {"html": to_html(content)}),
        "files": [content.file] if content.file else [],
        "buttons": content.buttons,
        "state": post.state,
    }
