"""Filling a database, and looking at all that it holds."""

from postgate.domain.events import Body, SessionRemembered
from postgate.projections.rebuild import rebuild
from postgate.store.tables import metadata
from tests.stage import until


def stored(stage):
    """Every row of every table, as text."""
    rows = (f"SELECT t::text FROM {name} t" for name in metadata.tables)
    return str(stage.sql(" UNION ALL ".join(rows)))


def projections(stage):
    tables = ("post_states", "turn_states", "outbox")
    heads = stage.sql("SELECT id, head, not_before FROM postgate.chats WHERE chat <> '' ORDER BY 1")
    return [heads, *(stage.sql(f"SELECT * FROM postgate.{name} ORDER BY 1") for name in tables)]


async def rebuilds_identically(stage, log):
    before = projections(stage)
    await rebuild(log, "a test")
    assert projections(stage) == before


async def exchange(stage, chat, question, *script, **details):
    earlier = {turn.id for turn in stage.turns()}
    stage.model.next(*script)
    message = stage.telegram.say(chat, question, **details)
    await until(lambda: any(turn.delivered and turn.id not in earlier for turn in stage.turns()))
    return message


async def remember(stage, chat, session):
    """As an agent that keeps a session does."""
    gateway, event = stage.gateways[-1], SessionRemembered("", "main")
    ref = gateway.channels["tg"].ref(str(chat))
    await gateway.log.change(ref, lambda c: c.record(event, Body(data=session)))
