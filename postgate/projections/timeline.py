"""One turn or post, from the first message to the verdict."""

from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import any_, select, union_all

from postgate.domain import events as e
from postgate.domain.chat import Subject, evolve
from postgate.domain.markdown import parse
from postgate.domain.post import Post
from postgate.projections import listing, views, wording
from postgate.projections.verdict import Verdict, delivered
from postgate.projections.views import AttemptInfo, PostInfo
from postgate.store.database import Database
from postgate.store.feed import decode, select_records
from postgate.store.tables import events, turn_states

WAITS_WITHIN = 2000  # events after its start in which a turn's flood waits are looked for


class Entry(Struct, frozen=True):
    seq: int
    at: datetime
    type: str
    subject: str | None
    summary: str
    text: str = ""  # what a person or an agent wrote
    attempt: AttemptInfo | None = None
    result: str = ""  # of an attempt that has ended, in words
    until: datetime | None = None  # of a flood wait
    by: str = ""  # who decided it, if a person did


class Shown(Struct, frozen=True):
    """One message in the chat, as far as the log can tell."""

    message_id: str  # empty if an operator vouched for it
    text: str | None  # without formatting; None for a placeholder or after an unknown edit
    current: bool  # it shows the wanted content
    possible_repeat: bool


class PostStory(Struct, frozen=True):
    post: PostInfo
    wanted: str
    shown: list[Shown]
    to_remove: list[str]


class Timeline(Struct, frozen=True):
    verdict: Verdict
    entries: list[Entry]
    posts: list[PostStory]


async def timeline(database: Database, tenant: str | None, id: str) -> Timeline:
    """A post that belongs to a turn is told with the whole turn."""
    verdict = await delivered(database, tenant, id)
    turn = verdict.turn
    if not (turn or verdict.post):
        raise views.NotFound(f"{id} has no history. It is {verdict.summary}.")
    which = views.posts.c.turn_id == turn.id if turn else views.posts.c.id == id
    posts = {post.id: post for post in await listing.posts.having(database, tenant, which)}
    chat_id = turn.chat_id if turn else posts[id].chat_id
    records = await _records(database, chat_id, turn.id if turn else None, list(posts))
    attempts = await listing.attempts_of(database, tenant, list(posts))
    over = (not turn or turn.ended_at) and all(post.settled_at for post in posts.values())
    records += await _waits(database, chat_id, records[0].seq, records[-1].seq if over else None)
    records.sort(key=lambda record: record.seq)
    return Timeline(verdict, _entries(records, attempts), _stories(records, posts))


def entry_of(record: e.Record) -> Entry:
    event, body = record.event, record.body
    at = datetime.fromtimestamp(record.at, UTC)
    summary, by = wording.describe(event), getattr(event, "by", "")
    words = [] if isinstance(event, e.PostRevised) else [body.name, body.text]
    if isinstance(event, e.MessageReceived) and body.name:  # its sender's, not part of what it says
        summary, words = f"{summary} ({body.name})", [body.text]
    text = ": ".join(filter(None, (*words, *(f"[file {file.name}]" for file in body.files))))
    until = datetime.fromtimestamp(event.until, UTC) if type(event) is e.FloodWaitImposed else None
    name = type(event).__name__
    return Entry(record.seq, at, name, event.subject, summary, text, until=until, by=by)


async def _records(
    database: Database, chat_id: str, turn: str | None, posts: list[str]
) -> list[e.Record]:
    here = select_records().where(events.c.chat_id == chat_id)
    messages = select(turn_states.c.messages).where(turn_states.c.id == turn).scalar_subquery()
    asked = here.where(events.c.seq == any_(messages.cast(turn_states.c.messages.type)))
    told = here.where(events.c.subject.in_([turn, *posts] if turn else posts))
    rows = await database.rows(union_all(asked, told))
    return sorted((decode(row) for _, row in rows), key=lambda record: record.seq)


async def _waits(database: Database, chat_id: str, first: int, last: int | None) -> list[e.Record]:
    """They belong to the chat: a typing hint or another post may have met them."""
    waits = select_records().where(
        events.c.chat_id == chat_id,
        events.c.seq.between(first, min(last or first + WAITS_WITHIN, first + WAITS_WITHIN)),
        events.c.type == e.FloodWaitImposed.__name__,
    )
    return [decode(row) for _, row in await database.rows(waits)]


def _entries(records: list[e.Record], attempts: list[AttemptInfo]) -> list[Entry]:
    """An attempt is one entry, at its start."""
    known = {(attempt.post_id, attempt.number): attempt for attempt in attempts}
    ends = {
        (record.event.post, record.event.number): (record.at, record.event)
        for record in records
        if isinstance(record.event, e.AttemptEnded)
    }
    entries = []
    for record in records:
        event = record.event
        if wording.is_routine(event) or isinstance(event, e.AttemptEnded):
            continue
        entry = entry_of(record)
        if isinstance(event, e.AttemptStarted):
            key = (event.post, event.number)
            summary = _attempt_summary(record.at, event, end := ends.get(key))
            result = wording.describe_result(end[1].result) if end else ""
            entry = replace(
                entry, type="Attempt", summary=summary, attempt=known.get(key), result=result
            )
        entries.append(entry)
    return entries


def _attempt_summary(
    began_at: float, attempt: e.AttemptStarted, end: tuple[float, e.AttemptEnded] | None
) -> str:
    part = f" part {attempt.part + 1}" if attempt.part else ""
    call = f"attempt {attempt.number}, {attempt.action}{part} ({attempt.trigger})"
    if end is None:
        return f"{call}: in flight"
    at, ended = end
    retry = f"; next try at {views.spoken(ended.retry_at)}" if ended.retry_at else ""
    return (
        f"{call}, {(at - began_at) * 1000:.0f} ms: {wording.describe_result(ended.result)}{retry}"
    )


def _stories(records: list[e.Record], posts: dict[str, PostInfo]) -> list[PostStory]:
    folded: dict[str, Subject] = {}
    layouts: dict[str, list[e.PostLaidOut]] = {id: [] for id in posts}
    for record in records:
        if (id := record.event.subject) and id in posts:
            folded[id] = evolve(folded.get(id), record)
            if isinstance(record.event, e.PostLaidOut):
                layouts[id].append(record.event)
    return [
        PostStory(
            posts[id], _wanted(post), _shown(post, layouts[id]), [*post.retired, *post.litter]
        )
        for id, post in folded.items()
        if isinstance(post, Post)
    ]


def _wanted(post: Post) -> str:
    file = post.revisions[-1].file if post.revisions else None
    return f"[file {file.name}]" if file else post.text


def _shown(post: Post, layouts: list[e.PostLaidOut]) -> list[Shown]:
    texts: dict[str, str] = {}
    missing = {part.shown for part in post.parts} - {""}
    for layout in reversed(layouts):
        if missing.intersection(layout.digests):
            texts = dict(zip(layout.digests, _cut(post, layout), strict=True)) | texts
            missing -= texts.keys()
    wanted = dict(enumerate(post.digests or ()))
    return [
        Shown(part.message_id, texts.get(part.shown), wanted.get(n) == part.shown, part.marked)
        for n, part in enumerate(post.parts)
        if part.message_id is not None
    ]


def _cut(post: Post, layout: e.PostLaidOut) -> list[str]:
    """By the recorded lengths, since the platform's limits may have changed since."""
    if file := post.revisions[layout.revision - 1].file:
        return [f"[file {file.name}]"]
    source = post.text_at(layout.revision)
    text, start, parts = parse(source).text or source, 0, []
    for length in layout.lengths:
        # Only whitespace is dropped between parts, and a line of code keeps its indentation.
        gap = text[start : start + length]
        gap = gap[: len(gap) - len(gap.lstrip())]
        start += gap.rfind("\n") + 1 or len(gap)
        parts.append(text[start : start + length])
        start += length
    return parts
