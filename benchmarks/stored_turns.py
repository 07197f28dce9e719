"""A database with any number of stored turns: a few real chats, copied in SQL with their events."""

from hashlib import blake2b

import psycopg

from postgate.domain.chat import chat_ref
from postgate.store import tables
from tests.simulators.model import Http, Tool
from tests.stage import open_stage

CHATS, TURNS_PER_CHAT = 20, 20
FIRST_CHAT = 770_000_000  # long enough to occur nowhere else in an event
DAYS = 30
BATCH_CHATS = 1000
ANSWER = "The quick brown fox jumps over the lazy dog, and then sits down in the warm sun. " * 4
# Each with its tenant. `quiet` has only the oldest chats, which is the worst case for a list.
BUSY = [*[("tg", "default")] * 6, *[("support", "default")] * 3, ("shop", "acme")]
QUIET = ("quiet", "small")

_COPIED = ("chats", "events", "contents", "keys", "turn_states", "post_states")
_WITH_IDS = {"subject", "data", "id", "post_id", "turn_id", "sender"}


async def fill(database_url, turns):
    """Spread evenly over DAYS, and rounded up to whole chats."""
    await _converse(database_url)
    async with await psycopg.AsyncConnection.connect(database_url, autocommit=True) as connection:
        run = connection.execute
        await run("SET synchronous_commit = off")
        seeds = await run("SELECT id FROM postgate.chats WHERE account <> '' ORDER BY chat")
        seeds = [id for (id,) in await seeds.fetchall()]
        for name in _COPIED:
            await run(_template(name))
            await run(f"CREATE INDEX ON {name}_seed (seed); ANALYZE {name}_seed")
        await run(
            "CREATE TEMP TABLE copies (seed uuid, id uuid, account text, chat text, channel text, "
            "tenant text, tag text, ago interval)"
        )
        count = -(-turns // TURNS_PER_CHAT) - CHATS
        for start in range(0, count, BATCH_CHATS):
            await run("TRUNCATE copies")
            async with connection.cursor().copy("COPY copies FROM STDIN") as copy:
                for number in range(start, min(start + BATCH_CHATS, count)):
                    await copy.write_row((seeds[number % CHATS], *_copy(number, count)))
            await run("ANALYZE copies")
            for name in _COPIED:
                await run(_insert(name))
        await run("VACUUM ANALYZE")


async def _converse(database_url):
    """One turn in five takes a tool step, one in 400 fails, and one chat blocks the bot."""
    chats = range(FIRST_CHAT, FIRST_CHAT + CHATS)
    async with open_stage(database_url) as stage:
        await stage.start()
        for turn in range(TURNS_PER_CHAT):
            if turn == TURNS_PER_CHAT - 2:
                stage.telegram.block(chats[0])
            for chat in chats:
                steps = [Tool("search")] if turn % 5 == 0 else []
                fails = (turn, chat) == (1, chats[1])
                stage.model.next(*([Http(400, "no such model")] if fails else [*steps, ANSWER]))
                stage.telegram.say(chat, f"Question {turn}: what does the fox do?")
            await stage.settled()
        await stage.stop()


def _copy(number, count):
    channel, tenant = QUIET if number < 5 else BUSY[number // CHATS % len(BUSY)]
    ref = chat_ref(f"telegram:{channel}", str(number + 1), channel, tenant)
    tag = blake2b(ref.id.encode(), digest_size=4).hexdigest()
    return (*ref, tag, f"{DAYS * 86400 * (count - number) / count:.6f} seconds")


def _template(name):
    """The real rows, with <tag> for the first half of each id and <chat> for the sender."""
    columns = [
        rf"regexp_replace(regexp_replace({c.name}::text, '\m([tp]_)[0-9a-f]{{8}}', '\1<tag>', 'g'),"
        rf" '\m{FIRST_CHAT // 100}\d\d\M', '<chat>', 'g') AS {c.name}"
        if c.name in _WITH_IDS
        else c.name
        for c in getattr(tables, name).c
    ]
    seed = "id" if name == "chats" else "chat_id"
    return (
        f"CREATE TEMP TABLE {name}_seed AS SELECT {seed} AS seed, {', '.join(columns)} "
        f"FROM postgate.{name}"
    )


def _insert(name):
    table = getattr(tables, name)
    names, values = zip(*((c.name, _value(c)) for c in table.c), strict=True)
    return (
        f"INSERT INTO postgate.{name} ({', '.join(names)}) SELECT {', '.join(values)} "
        f"FROM (SELECT * FROM copies ORDER BY ago DESC) c, "
        f"LATERAL (SELECT * FROM {name}_seed s WHERE s.seed = c.seed OFFSET 0) s"
    )


def _value(column):
    name = column.name
    if name == "chat_id" or (name == "id" and column.table is tables.chats):
        return "c.id"
    if name in ("account", "chat", "channel", "tenant"):
        return f"c.{name}"
    if column.type is tables.Time:
        return f"s.{name} - c.ago"
    if name not in _WITH_IDS:
        return f"s.{name}"
    own = f"replace(replace(s.{name}, '<tag>', c.tag), '<chat>', c.chat)"
    if name != "data":
        return own
    asked_at = "(s.data::jsonb #>> '{messages,0,at}')::numeric - extract(epoch FROM c.ago)"
    return (
        f"CASE s.type WHEN 'TurnStarted' THEN jsonb_set({own}::jsonb, '{{messages,0,at}}', "
        f"to_jsonb({asked_at})) ELSE {own}::jsonb END"
    )
