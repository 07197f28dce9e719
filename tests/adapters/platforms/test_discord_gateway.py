"""Receiving from Discord: sessions, backfill, reading and interactions."""

import anyio
import pytest

from postgate.domain.commands import MENU
from postgate.domain.content import Button, Content
from postgate.domain.errors import Misconfigured, Unreachable
from postgate.domain.inbound import Message, Press, Quote
from postgate.domain.outcomes import Accepted
from postgate.testing.conformance import Chat, open_stage
from tests.harnesses.discord import DiscordHarness
from tests.simulators.discord import BO, BOT, ApiError
from tests.simulators.discord.gateway import Connection
from tests.simulators.discord.world import BOT_ROLE, timestamp

DIRECT, GROUP, THREAD = Chat(1), Chat(1, "group"), Chat(1, "thread")
PACKAGE = "postgate.adapters.platforms.discord"


class Unproxied(DiscordHarness):
    """The Gateway sees the adapter's own close codes, and keeps its real heartbeat."""

    async def start(self):
        await self.serve()
        self.url = self.sim.url


@pytest.fixture
async def stage():
    async with open_stage(Unproxied) as stage:
        yield stage


@pytest.fixture
def sim(stage):
    return stage.harness.sim


def said_in(stage, chat):
    messages = stage.inbox.messages
    return [m.text for m in messages if m.chat == chat and not m.text.startswith("hello")]


async def lose_session(stage):
    await stage.stop()
    stage.harness.sim.gateway.sessions.clear()


def history_calls(sim):
    return [call.ids[0] for call in sim.calls if call.query.get("after")]


async def test_another_process_resumes_the_session_and_still_knows_a_thread(stage, sim):
    to = await stage.open(THREAD)
    await stage.stop()
    await stage.harness.say(THREAD, "meanwhile")
    await stage.start()
    message = await stage.hears("meanwhile")
    assert (message.chat, message.thread) == (to.chat, to.thread)
    assert (sim.gateway.identifies, len(stage.inbox.items), history_calls(sim)) == (1, 2, [])


@pytest.mark.parametrize(
    ("mishap", "identifies"),
    [
        (lambda gateway: gateway.send(7), 1),
        (lambda gateway: gateway.send(9, True), 1),
        (lambda gateway: gateway.close(4000), 1),
        (lambda gateway: gateway.cut(), 1),
        (lambda gateway: gateway.send(9, False), 2),
        (lambda gateway: gateway.close(4009), 2),
    ],
    ids=["reconnect", "resumable", "closed", "cut", "invalidated", "timed out"],
)
async def test_a_new_session_begins_only_when_the_old_one_is_over(stage, sim, mishap, identifies):
    await stage.open(GROUP)
    mishap(sim.gateway)
    sim.gateway.go_deaf()
    await stage.harness.say(GROUP, "meanwhile")
    await stage.hears("meanwhile")
    assert sim.gateway.identifies == identifies


async def test_a_dead_resume_address_is_given_up_for_the_usual_one(stage, sim):
    await stage.open(GROUP)
    await stage.stop()
    stage.inbox.cursor = stage.inbox.cursor.replace("/resume", "/retired")
    await stage.start()
    assert (sim.gateway.identifies, sim.gateway.resumes) == (1, 1)


async def test_a_deaf_socket_and_a_hung_reconnect_heal_unaided(stage, sim, monkeypatch):
    await stage.open(DIRECT)
    await stage.stop()
    monkeypatch.setattr("postgate.adapters.platforms.shared.sockets.HANDSHAKE_TIMEOUT_S", 1)
    sim.gateway.heartbeat_ms = 300
    await stage.start()
    sim.gateway.go_deaf()
    sim.gateway.hanging_connects = 1
    to = await stage.harness.say(DIRECT, "anyone?")
    await stage.until(lambda: not sim.gateway.hanging_connects, "the first reconnect")
    heard = stage.inbox.times_heard
    await stage.until(lambda: "could not be opened" in str(stage.told), "it to be given up")
    assert stage.inbox.times_heard == heard
    await stage.hears("anyone?")
    assert "stopped answering heartbeats" in str(stage.told)
    assert (said_in(stage, to.chat), sim.gateway.identifies) == (["anyone?"], 1)


async def test_a_socket_is_kept_while_events_hold_up_its_heartbeats(stage, sim, monkeypatch):
    await stage.stop()
    sim.gateway.heartbeat_ms = 2000
    held, send = [], Connection.send
    monkeypatch.setattr(
        Connection,
        "send",
        lambda to, op, *rest: held.append(to) if op == 11 else send(to, op, *rest),
    )
    await stage.start()
    with anyio.fail_after(30):
        while len(held) < 2:
            sim.gateway.dispatch("TYPING_START", {})
            await anyio.sleep(0.05)
    assert held[0] is held[1]


async def test_what_no_session_delivered_is_read_from_history_in_order(stage, sim):
    places = [await stage.open(chat) for chat in (DIRECT, GROUP, THREAD)]
    quiet = sim.channel()
    await lose_session(stage)
    missed = [f"missed {n}" for n in range(230)]
    for chat in (DIRECT, GROUP, THREAD):
        for text in missed:
            await stage.harness.say(chat, text)
    await stage.start()
    for chat in (DIRECT, GROUP, THREAD):
        await stage.harness.say(chat, "live")
    await stage.until(lambda: len(stage.inbox.messages) == 3 * 232, "every message")
    assert [said_in(stage, to.chat) for to in places] == [[*missed, "live"]] * 3
    assert {m.thread for m in stage.inbox.messages if m.chat == places[2].chat} == {
        places[2].thread
    }
    assert quiet not in history_calls(sim)


async def test_a_failing_history_blocks_nothing_and_stays_owed_across_processes(stage, sim):
    to = await stage.open(GROUP)
    await lose_session(stage)
    sim.say(to.chat, "missed")

    async def fail_history(call):
        if "after" in call.query:
            raise ApiError(500, 0, "500: Internal Server Error")

    sim.before_call = fail_history
    await stage.start()
    await stage.open(GROUP)
    await lose_session(stage)
    assert said_in(stage, to.chat) == []
    sim.before_call = None
    await stage.start()
    await stage.hears("missed")


async def test_what_was_said_before_the_bot_joined_is_left_alone(stage, sim):
    to = await stage.open(GROUP)
    await lose_session(stage)
    sim.say(to.chat, "before")
    await anyio.sleep(0.01)
    sim.world.joined_at = timestamp()
    await anyio.sleep(0.01)
    sim.say(to.chat, "after")
    await stage.start()
    await stage.hears("after")
    assert said_in(stage, to.chat) == ["after"]


async def test_the_last_session_starts_are_never_spent(stage, sim):
    await stage.open(GROUP)
    await stage.stop()
    sim.gateway.starts_left = 20
    await stage.start()  # resuming is free
    await lose_session(stage)
    with pytest.raises(Unreachable, match="would reset the bot token") as raised:
        await stage.adapter.listen(stage.inbox)
    assert (raised.value.wait_s, sim.gateway.starts_left) == (3600, 20)


async def test_a_failing_session_slows_down_once_half_of_the_budget_is_gone(stage, sim):
    await lose_session(stage)
    sim.gateway.starts_left, sim.gateway.refused_identifies = 30, 1000
    adapter, waits = await stage.replica(), []
    for _ in range(3):
        with pytest.raises(Unreachable) as raised:
            await adapter.listen(stage.inbox)
        waits.append(raised.value.wait_s)
    assert (sim.gateway.starts_left, waits[0], waits[2] > 300) == (29, 5, True)


@pytest.mark.parametrize(("code", "cause"), [(4004, "token"), (4014, "Message Content intent")])
async def test_a_fatal_close_names_its_cause(stage, sim, code, cause):
    await stage.stop()
    stage.inbox.heard = lambda within_s: sim.gateway.close(code)
    with pytest.raises(Misconfigured, match=cause):
        await stage.adapter.listen(stage.inbox)


async def test_without_the_content_intent_mentions_work_and_a_quiet_reply_is_explained(stage, sim):
    await stage.open(GROUP)
    await stage.stop()
    sim.world.content_intent = False
    await stage.start()
    to = await stage.open(GROUP)
    sim.say(to.chat, "among ourselves")
    reply = sim.say(to.chat, "and then?", reply_to=await stage.post(to, Content("Once")))
    message = await stage.gets(Message, lambda message: message.id == reply, "the reply")
    assert ("mentions me" in message.unreadable, said_in(stage, to.chat)) == (True, [""])

    await stage.stop()
    sim.world.content_intent = True
    await stage.start()
    sim.say(to.chat, "now readable")
    assert not (await stage.hears("now readable")).addressed


async def test_mentions_replies_forwards_and_webhooks_are_read(stage, sim):
    to = await stage.open(GROUP)
    sim.say(to.chat, f"<@&{BOT_ROLE}> ask <@{BO['id']}>")
    sim.say(to.chat, "why?", reply_to=await stage.post(to, Content("2*3_4")))
    sim.say(to.chat, "", message_snapshots=[{"message": {"content": "passed on"}}])
    sim.say(to.chat, f"<@{BOT['id']}> build failed", by=BO, webhook_id="5")
    await stage.hears("build failed")
    _, by_role, reply, forward, hook = stage.inbox.messages
    assert (by_role.text, by_role.addressed, by_role.sender.name) == ("ask @Bo", True, "Ada")
    assert (reply.quote, reply.addressed) == (Quote("2*3_4", "Postbot", ours=True), True)
    assert (forward.quote, forward.addressed) == (Quote("passed on"), False)
    assert hook.sender.is_bot


async def test_notices_edits_and_unreadable_events_are_passed_over(stage, sim):
    to = await stage.open(DIRECT)
    pin = sim.say(to.chat, "pinned", type=6)
    edited = sim.world.channels[to.chat].messages[pin] | {"type": 0}
    sim.gateway.dispatch_message("MESSAGE_UPDATE", edited)
    for name in ("MESSAGE_CREATE", "INTERACTION_CREATE", "GUILD_CREATE", "THREAD_CREATE"):
        sim.gateway.dispatch(name, {"id": ["not", "an", "id"]})
    sim.say(to.chat, "odd \ud83d\x00")
    await stage.hears("odd")
    assert (said_in(stage, to.chat), sim.gateway.resumes) == (["odd \ufffd\ufffd"], 0)


async def prompt(stage, chat=THREAD):
    to = await stage.open(chat)
    message_id = await stage.post(to, Content("Sure?", buttons=(Button("Yes", "y"),)))
    return lambda: stage.harness.sim.press(to.thread or to.chat, message_id, "Yes")


async def test_a_press_is_confirmed_after_its_commit_and_then_answered_in_private(stage, sim):
    press, store, early = await prompt(stage), stage.inbox.store, []

    async def slow_store(items, cursor=None):
        await anyio.sleep(0.05)
        early.extend(each for each in sim.interactions.values() if each.answered)
        await store(items, cursor)

    stage.inbox.store = slow_store
    pressed = press()
    await stage.until(lambda: pressed.answered, "the confirmation")
    item = await stage.gets(Press, bool, "the press")
    assert await stage.adapter.acknowledge(item, "Approved") == Accepted()
    assert (early, pressed.notes) == ([], ["Approved"])


async def test_a_press_can_be_answered_while_it_is_being_stored(stage):
    press, outcomes = await prompt(stage), []

    async def answering_store(items, cursor=None):
        for item in items:
            if isinstance(item, Press):
                outcomes.append(await stage.adapter.acknowledge(item, "Not yours"))

    stage.inbox.store = answering_store
    pressed = press()
    await stage.until(lambda: outcomes, "the answer")
    assert (outcomes[0], pressed.notes) == (Accepted(), ["Not yours"])


async def test_a_press_overtakes_a_message_that_is_stuck(stage, sim, monkeypatch):
    monkeypatch.setattr(f"{PACKAGE}.intake.PATIENCE_S", 0.05)
    press, released = await prompt(stage), anyio.Event()

    async def stall_roles(call):
        if call.route.endswith("/roles"):
            await released.wait()

    sim.before_call = stall_roles
    await stage.harness.say(THREAD, f"<@&{BOT_ROLE}> stuck")
    pressed = press()
    await stage.until(lambda: pressed.answered, "the confirmation")
    assert "stuck" not in str(stage.inbox.messages)
    released.set()
    await stage.hears("stuck")


async def test_a_burst_shares_commits_and_every_press_is_confirmed(stage, sim):
    press, store, commits = await prompt(stage), stage.inbox.store, []

    async def slow_store(items, cursor=None):
        commits.append(cursor)
        await anyio.sleep(0.02)
        await store(items, cursor)

    stage.inbox.store = slow_store
    presses = []
    for n in range(500):
        to = await stage.harness.say(GROUP, str(n))
        presses += [press()] if n % 25 == 0 else []
    await stage.hears("499")
    await stage.until(lambda: all(each.answered for each in presses), "every confirmation")
    assert said_in(stage, to.chat) == [str(n) for n in range(500)]
    assert len(commits) < 100


async def test_a_slash_command_follows_the_message_before_it(stage, sim):
    to = await stage.open(THREAD)
    await stage.adapter.list_commands(MENU)
    await stage.harness.say(THREAD, "work")
    command = sim.command(to.thread, "stop", "now")
    await stage.until(lambda: command.answered, "the confirmation")
    message = stage.inbox.messages[-1]
    assert (said_in(stage, to.chat), command.notes) == (["work", "/stop now"], ["/stop now"])
    assert (message.thread, message.addressed, message.direct) == (to.thread, True, False)
    await stage.post(to._replace(reply_to=message.id), Content("Stopped"))
