"""The audit's results, laid out for people."""

from collections.abc import Sequence

import typer
from rich.text import Text

from postgate.cli.output import Cell, clock_time, counted, marked, plain, quote, say, table
from postgate.domain.markdown import parse
from postgate.projections.stats import Count, Stats
from postgate.projections.tail import Happening
from postgate.projections.timeline import PostStory, Timeline
from postgate.projections.verdict import Verdict, reason_of
from postgate.projections.views import PostInfo, TurnInfo, spoken

SHORT_ID = 8


def verdict(verdict: Verdict) -> None:
    post = verdict.post
    if verdict.delivered and post and post.settled_at:
        ids = f" as {', '.join(post.message_ids)}" if post.message_ids else ""
        shown = f"{post.kind} {post.id} in {_address(post)}{ids}, at {spoken(post.settled_at)}"
        say(marked(verdict.state), f": {shown}, after {counted(post.attempts, 'attempt')}")
    else:
        say(marked(verdict.state), verdict.summary.removeprefix(verdict.state))
    for note in verdict.notes:
        say("  ", note)


def timeline(story: Timeline) -> None:
    turn, began = story.verdict.turn, f"{story.entries[0].at.astimezone():%F}"
    if turn:
        title = f"Turn {turn.id} in {_address(turn)}, from {turn.sender} to agent {turn.agent}"
    else:
        title = f"Post {story.verdict.id} in {_address(story.posts[0].post)}"
    say(plain(f"{title}, {began}", "bold"))
    say()
    kinds = {each.post.id: each.post.kind for each in story.posts}
    for entry in story.entries:
        id = entry.subject or ""
        about = f"{kinds[id]} {id[:SHORT_ID]}" if id in kinds else ""
        summary = "opened" if entry.type == "PostOpened" else entry.summary
        say(
            plain(clock_time(entry.at), "dim"), "  ", plain(about and f"{about}  ", "cyan"), summary
        )
        if entry.text:
            quote(entry.text, 14)
    for each in story.posts:
        _post(each)
    say()
    verdict(story.verdict)


def _post(story: PostStory) -> None:
    post, reason = story.post, reason_of(story.post)
    say()
    say(plain(f"{post.kind} {post.id}  ", "cyan"), marked(post.state), reason and f": {reason}")
    shown = "".join(part.text or "" for part in story.shown)
    if story.wanted and "".join(shown.split()) != "".join(parse(story.wanted).text.split()):
        say("  Wanted:")
        quote(story.wanted)
    if not story.shown:
        say("  The chat may show it." if post.in_doubt else "  The chat shows nothing of it.")
    for part in story.shown:
        remarks = ("" if part.current else ", out of date") + part.possible_repeat * ", marked"
        say(f"  The chat shows message {part.message_id or '(id unknown)'}{remarks}:")
        quote("(a placeholder, or an edit in doubt)" if part.text is None else part.text)
    if story.to_remove:
        say(f"  Still to be removed: {', '.join(story.to_remove)}")


def listed(rows: Sequence[PostInfo | TurnInfo], *, more: bool) -> None:
    if not rows:
        typer.echo("Nothing matches.", err=True)
        return
    middle = ("kind", "state") if isinstance(rows[0], PostInfo) else ("outcome", "post")
    table(("id", "time", "chat", *middle, "text"), map(_row, rows), cut=True)
    if more:
        typer.echo("There are more. Use --limit, or a filter such as --since.", err=True)


def _row(row: PostInfo | TurnInfo) -> tuple[Cell, ...]:
    if isinstance(row, PostInfo):
        at, why, middle = row.opened_at, reason_of(row), (plain(row.kind), marked(row.state))
    else:
        at, why = row.started_at, row.cause
        middle = (marked(row.outcome or "running"), marked(row.post_state or "-"))
    text = Text.assemble(plain(why and f"({why}) ", "yellow"), plain(row.excerpt, "dim"))
    return (row.id, spoken(at), _address(row), *middle, text)


def stats(stats: Stats) -> None:
    ends = (("from", stats.since), ("until", stats.until))
    period = " ".join(f"{word} {spoken(at)}" for word, at in ends if at)
    outcomes = ", ".join(f"{count:,} {name}" for name, count in sorted(stats.outcomes.items()))
    say(plain(f"{counted(stats.turns, 'turn')} {period}", "bold"), outcomes and f": {outcomes}")
    if stats.turns:
        say(f"Answer delivered: {stats.delivered:,} of {stats.outcomes.get('answered', 0):,}")
    if took := stats.latency:
        times = f"p50 {took.p50_s:.2f} s, p95 {took.p95_s:.2f} s, p99 {took.p99_s:.2f} s"
        say(f"From message to delivery: {times}")
    if stats.counts:
        say()
        heading = ("channel", "kind", "state", "posts", "attempts", "possible repeats")
        table(heading, map(_count_row, stats.counts))


def _count_row(count: Count) -> tuple[Cell, ...]:
    numbers = (f"{each:,}" for each in (count.posts, count.attempts, count.possible_repeats))
    return (count.channel, count.kind, marked(count.state), *numbers)


def happening(happening: Happening) -> None:
    entry = happening.entry
    place = ":".join(filter(None, (happening.channel, happening.chat))) or "gateway"
    subject = entry.subject if entry.subject and entry.subject[0] != "c" else ""
    about = plain(subject and f"{subject}  ", "cyan")
    text = plain(entry.text and f"  {entry.text[:200]}", "dim")
    say(plain(clock_time(entry.at), "dim"), f"  {place}  ", about, entry.summary, text)


def _address(row: PostInfo | TurnInfo) -> str:
    return f"{row.channel}:{row.chat}" + (f" (thread {row.thread})" if row.thread else "")
