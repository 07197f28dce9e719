import csv
import io
import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
import pytest

from postgate.domain import events as e
from postgate.domain import posting
from postgate.domain.chat import chat_ref
from postgate.projections import health, listing
from postgate.projections.export import export
from postgate.projections.filters import Filter, parse_time
from postgate.projections.finding import resolve
from postgate.projections.stats import stats
from postgate.projections.tail import Tail
from postgate.projections.timeline import timeline
from postgate.projections.verdict import delivered
from postgate.projections.views import BadQuery, NotFound
from tests.simulators.model import Http, Pause, Tool
from tests.simulators.telegram.faults import Flood
from tests.stage import until

NOW = datetime(2025, 3, 5, 12, tzinfo=UTC)


async def post(log, *texts, chat="1", tenant="default"):
    """In one commit, so they all have the same time."""
    ref = chat_ref(f"web:{tenant}", chat, f"{tenant}-web", tenant)
    return await log.change(ref, lambda chat: [posting.tell(chat, "", text) for text in texts])


async def everything(source, database, where, tenant=None, **options):
    return [row async for page in source.pages(database, tenant, where, **options) for row in page]


async def polled(tail):
    return [happening async for happening in tail.poll()]


@pytest.mark.parametrize(
    ("typed", "ago"),
    [
        ("2h", timedelta(hours=2)),
        ("90 mins ago", timedelta(minutes=90)),
        ("1.5d", timedelta(hours=36)),
        ("2025-03-05T13:00+02:00", timedelta(hours=1)),
        ("2025-03-05t11:00z", timedelta(hours=1)),
    ],
)
def test_times_are_read_as_people_type_them(typed, ago):
    assert parse_time(typed, NOW) == NOW - ago


def test_yesterday_begins_at_local_midnight():
    start = parse_time("Yesterday", NOW)
    assert (start.hour, start.date()) == (0, NOW.astimezone().date() - timedelta(1))


@pytest.mark.parametrize("typed", ["", "soon", "5ms", "2 months", "25:00", "9" * 30 + "d"])
def test_what_is_no_time_is_refused(typed):
    with pytest.raises(BadQuery):
        parse_time(typed, NOW)


@pytest.mark.parametrize("oldest_first", [False, True])
async def test_pages_skip_and_repeat_nothing_among_equal_times(log, database, oldest_first):
    ids = await post(log, *"abcdefg") + await post(log, *"hij")
    rows = await everything(listing.posts, database, Filter(), size=3, oldest_first=oldest_first)
    assert sorted(row.id for row in rows) == sorted(ids)
    times = [row.opened_at for row in rows]
    assert times == sorted(times, reverse=not oldest_first)


async def test_a_search_goes_on_past_pages_with_no_match(log, database, monkeypatch):
    monkeypatch.setattr(listing, "SEARCHED", 2)
    await post(log, "100% sure")
    await post(log, *["100 and sure"] * 7)
    rows = await everything(listing.posts, database, Filter(text="100% SURE"), size=1)
    assert [row.excerpt for row in rows] == ["100% sure"]


async def test_filters_find_turns_and_posts(stage, database):
    await stage.start()
    for chat, question in enumerate(("apples?", "pears?"), 1):
        stage.model.next(f"Answer {chat}")
        stage.telegram.say(chat, question)
        await stage.delivered(chat)
    second = stage.turns()[1].started_at
    for where, chats in (
        (Filter(text="APPLES"), ["1"]),
        (Filter(text="answer 2"), ["2"]),
        (Filter(sender="2", channel="tg"), ["2"]),
        (Filter(chat="1", states=("delivered",)), ["1"]),
        (Filter(since=second), ["2"]),
        (Filter(until=second - timedelta(microseconds=1)), ["1"]),
        (Filter(states=("failed", "waiting")), []),
        (Filter(chat="'; --\x00"), []),
    ):
        for source in (listing.posts, listing.turns):
            assert [row.chat for row in await everything(source, database, where)] == chats


@pytest.mark.parametrize(
    "where", [Filter(states=("failed",)), Filter(states=("failed",), chat="1")]
)
async def test_failed_turns_are_all_listed_though_the_latest_are_tried_first(
    stage, database, monkeypatch, where
):
    monkeypatch.setattr(listing, "PAGE", 1)
    await stage.start()
    for chat in range(1, 8):
        stage.telegram.block(chat)
        stage.telegram.say(chat, "Hello")
        await until(lambda n=chat: [t.post_state for t in stage.turns()] == ["failed"] * n)
    rows = await everything(listing.turns, database, where, size=2)
    assert "".join(row.chat for row in rows) == (where.chat or "7654321")


async def test_a_turn_is_found_by_a_prefix_or_by_either_message(stage, database):
    await stage.start()
    asked = stage.telegram.say(1, "Hello")
    await stage.delivered()
    [turn], [shown] = stage.turns(), stage.telegram.visible(1)
    for typed in (turn.id, turn.id[:7].upper(), turn.id[2:9], str(asked.id)):
        assert await resolve(database, None, typed) == turn.id
    assert await resolve(database, None, str(shown.id)) == turn.post_id

    command = stage.telegram.say(1, "/help")
    await stage.settled()
    with pytest.raises(NotFound, match="it was a command"):
        await resolve(database, None, str(command.id))


async def test_a_message_id_that_two_chats_share_needs_the_chat(stage, database):
    await stage.start(channel={"groups": "all"})
    groups = (-1001000000001, -1001000000002)
    [id] = {stage.telegram.say(group, "Hello").id for group in groups}
    await stage.delivered(2)
    with pytest.raises(BadQuery, match="ambiguous"):
        await resolve(database, None, str(id))
    found = await resolve(database, None, str(id), chat=str(groups[1]))
    assert (await delivered(database, None, found)).turn.chat == str(groups[1])


async def test_a_delivered_apology_is_not_a_delivered_answer(stage, database):
    await stage.start()
    stage.model.next(Http(400, "no such model"))
    stage.telegram.say(1, "Hello")
    [turn] = await until(lambda: [t for t in stage.turns() if t.post_state == "delivered"])
    verdict = await delivered(database, None, turn.id)
    assert (verdict.delivered, verdict.state) == (False, "failed")
    assert "400" in verdict.reason
    assert verdict.notes == [f"The notice that says so, {turn.post_id}, is delivered."]
    counted = await stats(database, None, Filter())
    assert (counted.outcomes, counted.delivered, counted.latency) == ({"failed": 1}, 0, None)


async def test_the_timeline_shows_each_part_as_the_chat_does(stage, database):
    await stage.start()
    code = "```\n" + "".join(f"    line({n})\n" for n in range(500)) + "```\n\n"
    stage.model.next(Tool("search"), "**Bold** start.\n\n" + code + "Some more words. " * 400)
    stage.telegram.say(1, "Hello")
    await stage.delivered()
    await stage.settled()
    story = await timeline(database, None, stage.turns()[0].post_id)
    shown = [(part.message_id, part.text) for each in story.posts for part in each.shown]
    assert len(shown) > 3
    assert shown == [(str(each.id), each.text) for each in stage.telegram.visible(1)]
    assert story.entries[0].type == "MessageReceived"
    assert "step: search" in [entry.summary for entry in story.entries]
    calls = [(each.attempt.action, each.attempt.outcome) for each in story.entries if each.attempt]
    assert calls == stage.attempts()
    assert {each.attempt.retry_at for each in story.entries if each.attempt} == {None}


async def test_the_timeline_tells_a_stale_preview_from_the_wanted_text(stage, database):
    await stage.start()
    stage.telegram.fail(Flood(37), "editMessageText")
    stage.model.next("The start", Pause(1), " and the end.")
    stage.telegram.say(1, "Hello")
    await until(lambda: [t for t in stage.turns() if t.outcome and t.post_state == "waiting"])
    [answer] = (await timeline(database, None, stage.turns()[0].id)).posts
    assert answer.wanted == "The start and the end."
    assert [(part.text, part.current) for part in answer.shown] == [("The start", False)]


async def test_no_query_crosses_tenants(log, database):
    tail = Tail(database, "bo")
    await polled(tail)
    [theirs], [ours] = await post(log, "a", tenant="ada"), await post(log, "b", tenant="bo")
    for query in (resolve, delivered, timeline):
        await query(database, "ada", theirs)
        with pytest.raises(NotFound):
            await query(database, "bo", theirs)
    assert [row.id for row in await everything(listing.posts, database, Filter(), "bo")] == [ours]
    assert {each.channel for each in await polled(tail)} == {"bo-web"}
    assert [each.channel for each in (await stats(database, "bo", Filter())).counts] == ["bo-web"]
    found = await health.health(database, "bo")
    assert [each.name for each in found.channels] == ["bo-web"]
    assert found.backlog.posts == {"pending": 1}
    [piece] = [each async for each in export(database, "bo", "posts", Filter(), "jsonl")]
    assert json.loads(piece)["id"] == ours


async def test_the_tail_shows_a_commit_that_lands_after_later_ones(log, database):
    await post(log, "before", chat="old")
    tail = Tail(database, None)
    await polled(tail)
    await post(log, "prompt", chat="quick")
    assert {each.chat for each in await polled(tail)} == {"quick"}

    def decided_long_ago(chat):
        chat.now -= 30
        chat.record(e.ButtonPressed("ada", "p_1"))

    await log.change(chat_ref("web:default", "slow", "web"), decided_long_ago)
    await post(log, "after", chat="old")
    found = [(each.chat, each.entry.seq) for each in await polled(tail)]
    assert found == [("slow", 1), ("old", 3), ("old", 4)]
    assert await polled(tail) == []


async def test_the_tail_does_not_replay_a_chat_that_was_long_quiet(stage, log, database):
    stage.pass_time(-3600)
    await post(log, "before")
    stage.pass_time(3600)
    await post(log, "so that the log learns the time", chat="other")
    tail = Tail(database, None)
    await polled(tail)
    await post(log, "after")
    assert [each.entry.seq for each in await polled(tail)] == [3, 4]


async def test_csv_cells_are_never_formulas(log, database):
    texts = ("=SUM(A1)", " @cmd", "\t+1", "a;=b", "-100123", "-1+2", 'two\n"lines"')
    await post(log, *texts)
    written = "".join([piece async for piece in export(database, None, "posts", Filter(), "csv")])
    cells = {row["excerpt"] for row in csv.DictReader(io.StringIO(written))}
    assert cells == {"'=SUM(A1)", "' @cmd", "' +1", "a;'=b", "-100123", "'-1+2", 'two "lines"'}


async def test_status_names_a_transaction_that_holds_back_vacuum(
    database, database_url, monkeypatch
):
    monkeypatch.setattr(health, "OLD_TRANSACTION", timedelta(0))
    with psycopg.connect(database_url, application_name="report") as connection:
        connection.execute("SELECT pg_current_xact_id()")
        assert (await health.health(database, None)).old_transaction.application == "report"
        assert (await health.health(database, "ada")).old_transaction is None


async def test_the_manuals_queries_run(stage):
    await stage.start()
    stage.telegram.fail(Flood(212), chat=2)
    for chat in (1, 2):
        stage.telegram.say(chat, "Hello")
    await stage.delivered()
    await until(lambda: [t for t in stage.turns() if t.outcome and t.post_state == "waiting"])
    manual = (Path(__file__).parents[2] / "docs" / "audit.md").read_text()
    queries = re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)
    assert [len(stage.sql(query)) for query in queries] == [1, 1, 1]
