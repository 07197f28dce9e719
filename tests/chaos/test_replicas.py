"""Single faults that only real processes can have."""

import asyncio

import anyio
import httpx

from tests.chaos.cluster import replicas
from tests.commands import Commands
from tests.simulators.model import Wait
from tests.stage import until

KILLER = """
import os, pathlib, signal

async def agent(turn):
    if turn.text != "deploy":
        return "Still here."
    turn.step("deploy")
    with pathlib.Path({effects!r}).open("a") as effects:
        effects.write("deployed ")
    os.kill(os.getpid(), signal.SIGKILL)
"""


def epoch_of(stage, replica):
    query = "SELECT epoch FROM postgate.processes WHERE name LIKE %s"
    return next((row.epoch for row in stage.sql(query, f"%:{replica.running.process.pid}")), None)


async def test_a_frozen_replica_is_replaced_within_ten_seconds_and_wakes_harmless(stage, tmp_path):
    settings, go_on = stage.settings(), anyio.Event()
    stage.model.next("A first try. " * 10, Wait(go_on), "The late end.")
    stage.model.next("The whole answer.")
    async with replicas(tmp_path / "first", settings, 1) as [zombie]:
        stage.telegram.say(101, "go")
        preview = await stage.sees(101, "A first try.")
        async with replicas(tmp_path / "second", settings, 1):
            old = epoch_of(stage, zombie)
            async with zombie.frozen():
                [(frozen_at,)] = stage.sql("SELECT clock_timestamp()")
                go_on.set()  # the end of its answer waits in its socket
                stage.telegram.say(102, "Anyone?")
                await stage.shows(101, "The whole answer.")
                await stage.shows(102, "Anyone?")
                await stage.settled()
                events = stage.sql("SELECT * FROM postgate.events ORDER BY at")
            await until(lambda: epoch_of(stage, zombie) not in (None, old))
        # Alone again, it shows that it has worked off whatever it woke up with.
        stage.telegram.say(103, "Back?")
        await stage.shows(103, "Back?")

    since = [each for each in events if each.at > frozen_at]
    for work in ("RunStarted", "MessageReceived"):  # its turn, and its channel
        taken_at = next(each.at for each in since if each.type == work)
        assert (taken_at - frozen_at).total_seconds() < 10
    before = {(each.chat_id, each.seq) for each in events}
    chats = {each.chat_id for each in since if each.type in ("RunStarted", "MessageReceived")}
    rows = stage.sql("SELECT * FROM postgate.events WHERE chat_id = ANY(%s)", list(chats))
    assert [each for each in rows if (each.chat_id, each.seq) not in before] == []
    assert stage.telegram.ever_shown(101) == [preview]
    assert not any("late end" in version.text for version in preview.versions)
    assert stage.model.count == 4


async def test_a_first_message_that_reaches_two_replicas_at_once_is_answered_once(stage, tmp_path):
    hook = {"webhook_url": f"{stage.telegram.url}/unused", "webhook_secret": "shared-secret"}
    proof = {"x-telegram-bot-api-secret-token": hook["webhook_secret"]}
    chats = range(101, 121)
    updates = [stage.telegram.say(chat, f"I am {chat}").update for chat in chats]
    await stage.telegram.updates.get({"offset": stage.telegram.updates.next_id})  # by hand only
    async with (
        replicas(tmp_path, stage.settings(channel=hook), 2) as both,
        httpx.AsyncClient(trust_env=False, headers=proof, timeout=30) as client,
    ):

        async def deliver_to_both(update):
            posts = (client.post(f"{each.url}/hooks/tg", json=update) for each in both)
            assert [reply.status_code for reply in await asyncio.gather(*posts)] == [200, 200]

        await until(lambda: all("Channel tg: @" in each.running.err for each in both))
        for _ in range(2):
            for update in updates:
                await deliver_to_both(update)
            await stage.settled()
            stage.pass_time(6 * 60)

    assert [stage.telegram.texts(chat) for chat in chats] == [[f"I am {chat}"] for chat in chats]
    assert len({turn.chat_id for turn in stage.turns()}) == len(chats)
    assert len(stage.turns()) == stage.model.count == len(chats)


async def test_a_tool_that_kills_the_gateway_is_reported_once_and_not_run_again(stage, tmp_path):
    postgate, effects = Commands(tmp_path), tmp_path / "effects"
    (tmp_path / "killer.py").write_text(KILLER.format(effects=str(effects)))
    postgate.configure(stage.settings(agent={"kind": "python", "target": "killer:agent"}))
    stage.telegram.say(101, "deploy")
    async with postgate.started("run") as gateway:
        assert await gateway.exit_code(60) == -9

    for life in (1, 2):
        async with postgate.started("run") as gateway:
            stage.telegram.say(101, "hello")
            await until(lambda n=life: stage.telegram.texts(101).count("Still here.") == n, 60)
            gateway.process.terminate()
            assert await gateway.exit_code() == 0

    notice, *answers = (text for text in stage.telegram.texts(101) if not text.startswith("⚙"))
    assert "interrupted and may have taken effect" in notice
    assert answers == ["Still here."] * 2
    assert effects.read_text() == "deployed "
    ran = await postgate("audit", "delivered", stage.turns()[0].id)
    assert (ran.code, ran.out.split(":")[0]) == (1, "failed")
