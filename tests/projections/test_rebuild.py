import anyio
import pytest

from postgate.domain import posting
from postgate.gateway import verbs
from postgate.projections import rebuild as rebuilding
from postgate.projections.rebuild import rebuild
from tests.data import projections
from tests.simulators.model import Http, Tool
from tests.simulators.telegram.faults import Flood
from tests.stage import until

EMPTY = """
TRUNCATE postgate.post_states, postgate.turn_states, postgate.outbox, postgate.agenda;
UPDATE postgate.chats SET head = '{}', not_before = NULL
"""
CORRUPT = """
UPDATE postgate.post_states SET state = 'delivered', kind = 'file', chat_id = gen_random_uuid();
UPDATE postgate.turn_states SET sender = 'nobody', id = id || 'x';
INSERT INTO postgate.outbox VALUES ('p_stray', gen_random_uuid(), 0, 0);
UPDATE postgate.agenda SET due_at = 4e9;
UPDATE postgate.chats SET head = '{"threads": 7}', not_before = now()
"""


@pytest.mark.parametrize("damage", [EMPTY, CORRUPT], ids=["emptied", "corrupted"])
async def test_damaged_projections_come_back_identical_and_work_goes_on(
    stage, log, damage, monkeypatch
):
    monkeypatch.setattr(rebuilding, "CHUNK", 2)
    monkeypatch.setattr(rebuilding, "BATCH_CHATS", 2)
    await stage.start()
    stage.telegram.fail(Flood(212), chat=3)
    for chat, script in enumerate(([Tool("search"), "Found."], [Http(400, "no")], ["Late."]), 1):
        stage.model.next(*script)
        stage.telegram.say(chat, "Hello")
        await until(lambda chat=chat: sum(bool(t.outcome) for t in stage.turns()) == chat)
    await until(lambda: [t.post_state for t in stage.turns()] == ["delivered"] * 2 + ["waiting"])
    await stage.stop()
    for verb in ("pause", "resume"):
        await verbs.operate_channel(log, None, verb, "tg", "ada", {"tg": "default"})
    before = projections(stage)
    assert all(before)

    stage.sql(damage)
    await rebuild(log, "ada")
    assert projections(stage) == before
    [event] = stage.sql("SELECT data FROM postgate.events WHERE type = 'ProjectionsRebuilt'")
    assert event.data["by"] == "ada"

    stage.telegram.flood(3, 0)
    stage.pass_time(212)
    await stage.start()
    await stage.shows(3, "Late.")


async def test_a_backlog_longer_than_the_window_is_all_kept(stage, log):
    await stage.start(worker=False)
    stage.telegram.chat(1)
    ref = stage.gateways[0].channels["tg"].ref("1")
    texts = [f"Note {number}" for number in range(300)]
    await log.change(ref, lambda chat: [posting.tell(chat, "", text) for text in texts])
    stage.sql(EMPTY)
    await rebuild(log, "ada")
    await stage.start()
    await stage.shows(1, *texts)


async def test_rebuilding_beside_a_busy_gateway_loses_and_repeats_nothing(stage, log):
    await stage.start(channel={"busy": "queue"}, agent={"kind": "demo", "delay_s": 0.002})
    rounds = 0

    async def keep_rebuilding():
        nonlocal rounds
        while sum(turn.delivered for turn in stage.turns()) < 20:
            await rebuild(log, "ada")
            rounds += 1
            await anyio.sleep(0.05)

    for _ in range(4):
        for chat in range(1, 6):
            stage.telegram.say(chat, "Hello")
    with anyio.fail_after(60):
        await keep_rebuilding()
    await stage.settled()
    assert rounds > 1
    recorded = stage.sql("SELECT chat, unnest(message_ids) FROM postgate.posts")
    shown = [(str(n), str(each.id)) for n in range(1, 6) for each in stage.telegram.visible(n)]
    assert sorted(map(tuple, recorded)) == sorted(shown)
    before = projections(stage)
    await rebuild(log, "ada")
    assert projections(stage) == before
