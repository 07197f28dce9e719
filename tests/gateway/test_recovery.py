"""Crashes, shutdowns and replicas, with the gateways in this process."""

import anyio
import pytest

from postgate.domain import phrases
from tests.simulators.model import Drop, Pause, Tool, Wait
from tests.simulators.telegram import Hang
from tests.stage import until


async def test_a_bare_model_is_asked_again_into_the_same_message(stage):
    await stage.start(lease_s=1)
    stage.model.next("A first try. " * 10, Wait(anyio.Event()))
    stage.model.next("The whole answer.")
    stage.telegram.say(101, "go")
    preview = await stage.sees(101, "A first try.")

    await stage.crash()
    await stage.start(lease_s=1)

    await stage.shows(101, "The whole answer.")
    assert stage.telegram.ever_shown(101) == [preview]


async def test_a_preview_that_a_crash_left_in_doubt_becomes_the_answer(stage):
    await stage.start(lease_s=1)
    stage.telegram.fail(Hang(write="applied"))
    stage.model.next("A first try. " * 10, Wait(anyio.Event()))
    stage.model.next("The whole answer.")
    stage.telegram.say(101, "go")
    preview = await stage.sees(101, "A first try.")

    await stage.crash_at_once()
    await stage.start(lease_s=1)

    await stage.delivered()
    await stage.shows(101, "The whole answer.")
    assert stage.telegram.visible(101) == [preview]


async def test_work_with_side_effects_is_reported_and_repeated_only_on_request(stage):
    await stage.start(lease_s=1)
    stage.model.next(Tool("send_invoice"), Wait(anyio.Event()))
    stage.telegram.say(101, "bill them")
    await stage.sees(101, "send_invoice")

    await stage.crash()
    await stage.start(lease_s=1)

    await stage.sees(101, "may have taken effect")
    assert (len(stage.telegram.texts(101)), stage.model.count) == (2, 1)
    stage.telegram.say(101, "/retry")
    await stage.delivered()
    assert [m["content"] for m in stage.model.calls[-1].body["messages"]] == ["bill them"]


async def test_an_endpoint_that_has_ever_reported_a_step_is_not_asked_again(stage):
    await stage.start()
    stage.model.next(Tool("search"), "Found.")
    stage.telegram.say(102, "find")
    await stage.delivered()
    await stage.stop()
    await stage.start()
    stage.model.next(Drop())

    stage.telegram.say(101, "a missing step proves nothing")

    await stage.sees(101, "may have taken effect")
    assert stage.model.count == 2


async def test_a_turn_that_keeps_killing_its_process_is_set_aside(stage):
    stage.model.script = [Wait(anyio.Event())]
    stage.telegram.say(101, "poison")
    for runs in range(1, 5):
        await stage.start(lease_s=1)
        await until(lambda runs=runs: stage.model.count == runs)
        await stage.crash()

    await stage.start(lease_s=1)

    await stage.sees(101, "Sorry")
    assert stage.model.count == 4
    assert "set aside" in stage.turns()[0].cause


async def test_a_turn_waits_for_a_model_that_is_down_and_says_so_meanwhile(stage):
    await stage.start(agent={"rerun": False})
    await stage.model.stop()
    stage.telegram.say(101, "first")
    await until(lambda: stage.posts("notice"))
    stage.telegram.say(101, "second")
    stage.pass_time(3600)
    await stage.shows(101, phrases.UNREACHABLE)

    await stage.model.start()

    await stage.shows(101, "first", "second")


async def test_a_moment_without_the_model_goes_unnoticed(stage):
    await stage.start()
    await stage.model.stop()
    stage.telegram.say(101, "hello")
    await until(lambda: stage.posts("notice"))
    await stage.model.start()
    await stage.delivered()
    await stage.settled()
    assert [message.text for message in stage.telegram.ever_shown(101)] == ["hello"]


@pytest.mark.parametrize(
    ("limit", "actions", "words"),
    [
        ({"timeout_s": 0.3}, [Pause(30)], "too long"),
        ({"max_output_chars": 500}, ["x" * 400] * 10, "Sorry"),
    ],
)
async def test_an_agent_that_hangs_or_floods_ends_only_its_own_turn(stage, limit, actions, words):
    await stage.start(agent=limit)
    stage.model.next(*actions)
    stage.telegram.say(101, "go")
    await stage.sees(101, words)
    stage.telegram.say(101, "next")
    await stage.delivered()
    assert len(stage.telegram.texts(101)) == 2


async def test_shutdown_lets_a_turn_finish_within_the_grace_period(stage):
    await stage.start()
    stage.model.next(Pause(0.5), "Just in time.")
    stage.telegram.say(101, "go")
    await until(lambda: stage.model.count)

    await stage.stop()

    assert stage.telegram.texts(101) == ["Just in time."]
    assert stage.turns()[0].delivered
    assert not stage.sql("TABLE postgate.processes")


async def test_a_turn_that_carries_on_after_a_shutdown_gets_no_notice(stage):
    await stage.start()
    stage.model.next(Wait(anyio.Event()))
    stage.telegram.say(101, "go on")
    await until(lambda: stage.model.count)
    await stage.stop(grace_s=0.1)
    await stage.start()
    await stage.delivered()
    assert [message.text for message in stage.telegram.ever_shown(101)] == ["go on"]


async def test_a_turn_that_cannot_carry_on_is_reported_before_the_process_ends(stage):
    await stage.start(agent={"rerun": False})
    stage.model.next(Wait(anyio.Event()))
    stage.telegram.say(101, "go")
    await until(lambda: stage.model.count)

    await stage.stop(grace_s=0.1)

    [notice] = stage.telegram.texts(101)
    assert "may have taken effect" in notice
    await stage.start(agent={"rerun": False})
    stage.telegram.say(101, "next")
    await stage.shows(101, notice, "next")


async def test_shutdown_sees_a_call_in_flight_to_its_end(stage):
    await stage.start(channel={"send_timeout_s": 1})
    stage.telegram.fail(Hang(write="applied"))
    stage.telegram.say(101, "slow send")
    await until(lambda: stage.telegram.calls_to("sendMessage"))
    await stage.stop(grace_s=0)
    assert all(outcome for _, outcome in stage.attempts())


async def test_intake_and_sending_can_be_separate_processes(stage):
    await stage.start(worker=False)
    await stage.start(intake=False)
    await stage.start(intake=False)
    stage.model.script = ["word " * 30, Pause(0.3), "more ", Pause(0.2), "end"]
    for chat in range(200, 220):
        stage.telegram.say(chat, "go")
    await stage.delivered(20)
    for chat in range(200, 220):
        assert [m.text for m in stage.telegram.ever_shown(chat)] == ["word " * 30 + "more end"]


async def test_one_replica_polls_and_another_takes_over_when_it_dies(stage):
    first = await stage.start(lease_s=1)
    second = await stage.start(lease_s=1)
    stage.model.next(Wait(anyio.Event()))
    stage.telegram.say(101, "first")
    await until(lambda: stage.model.count)
    assert [each.inboxes["tg"].hearing for each in (first, second)] == [True, False]

    await stage.crash(first)
    stage.telegram.say(101, "second")

    await stage.shows(101, "first", "second")


async def test_a_turn_may_outlast_many_leases(stage):
    await stage.start(lease_s=1)
    await stage.start(lease_s=1)
    stage.model.next(Pause(3), "slow")
    stage.telegram.say(101, "first")
    await anyio.sleep(1.5)
    stage.telegram.say(101, "second")
    await stage.shows(101, "slow", "second")
    assert stage.model.count == 2


async def test_a_turn_that_ends_just_before_it_is_rescued_is_left_alone(stage):
    gateway = await stage.start()
    stage.telegram.say(101, "quick")
    await stage.delivered()

    gateway.membership.on_orphan(gateway.channels["tg"].ref("101"), gateway.log.epoch)

    stage.telegram.say(101, "next")
    await stage.shows(101, "quick", "next")
    assert [turn.runs for turn in stage.turns()] == [1, 1]


async def test_a_receive_loop_that_ends_is_started_again_and_is_not_ready_meanwhile(stage):
    gateway = await stage.start()
    platform = gateway.channels["tg"].platform
    listen, broken = platform.listen, True

    async def ending_early(inbox):
        if not broken:
            await listen(inbox)

    platform.listen = ending_early
    await stage.telegram.go_down()
    await stage.telegram.come_back()
    await until(lambda: "receive loop ended" in str(gateway.problems()))
    stage.telegram.say(101, "there?")
    broken = False

    await stage.shows(101, "there?")
    await until(lambda: not gateway.problems())


async def test_a_channel_that_fails_stops_no_other(stage):
    settings = stage.settings()["channels"]
    settings["bad"] = settings["tg"] | {"token": "999:wrong-token-of-the-right-shape-0000000"}
    gateway = await stage.start(channels=settings, ready=False)
    stage.telegram.say(101, "fine")
    await stage.shows(101, "fine")
    [problem] = gateway.problems()
    assert problem.startswith("channel bad:")


async def test_turns_for_an_agent_that_has_been_renamed_are_not_stranded(stage):
    await stage.start()
    stage.model.next(Wait(anyio.Event()))
    stage.telegram.say(101, "hello")
    await until(lambda: stage.model.count)
    await stage.stop(grace_s=0)
    await stage.start(agents={"renamed": stage.settings()["agents"]["main"]})
    await stage.shows(101, "hello")
