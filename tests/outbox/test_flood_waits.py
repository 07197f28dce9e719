"""A flood wait is a stored time. The tests move the database's clock rather than wait."""

import anyio
import pytest

from tests.simulators.model import Pause, Tool, Wait
from tests.simulators.telegram import SUPERGROUP, Flood
from tests.stage import until


def prose(length):
    return " ".join(f"w{n}" for n in range(length))[: length - 1].strip().ljust(length, ".")


async def wait_out(stage, chat, seconds):
    """Check that nothing goes to the chat until just before the end, and then end the wait."""
    stage.pass_time(seconds - 2.5)
    stage.telegram.say(202, "elsewhere")
    await stage.shows(202, "elsewhere")
    assert stage.telegram.calls_in_flood == []
    stage.telegram.flood(chat, 0)
    stage.pass_time(2.5)


@pytest.mark.parametrize(("length", "seconds"), [(4070, 37), (3000, 240), (4070, 30 * 3600)])
async def test_a_group_answer_whose_closing_edit_meets_a_wait_shows_once(stage, length, seconds):
    await stage.start()
    answer, go_on = prose(length), anyio.Event()
    stage.model.next(answer[:2000], Wait(go_on), answer[2000:])
    stage.telegram.say(SUPERGROUP, f"@{stage.telegram.username} tell me")
    await stage.sees(SUPERGROUP, answer[:1990])
    stage.telegram.fail(Flood(seconds), "editMessageText")
    go_on.set()

    waiting = await stage.in_state("waiting")
    assert waiting.reason == "flood control"
    assert not stage.turns()[0].delivered
    await wait_out(stage, SUPERGROUP, seconds)

    await stage.shows(SUPERGROUP, answer)
    await stage.delivered(2)
    assert len(stage.telegram.ever_shown(SUPERGROUP)) == 1
    assert (
        [call.text for call in stage.model.calls].count("elsewhere") == stage.model.count - 1 == 1
    )


@pytest.mark.parametrize("seconds", [3, 40, 240])
async def test_a_private_answer_whose_closing_edit_meets_a_wait_shows_once(stage, seconds):
    await stage.start()
    answer, go_on = prose(3000), anyio.Event()
    stage.model.next(answer[:1500], Wait(go_on), answer[1500:])
    stage.telegram.say(101, "tell me")
    preview = await stage.sees(101, answer[:1490])
    stage.telegram.fail(Flood(seconds), "editMessageText")
    go_on.set()

    await until(lambda: ("edit", "throttled") in stage.attempts())
    if seconds > 3:  # the shortest runs out by itself
        await wait_out(stage, 101, seconds)

    await stage.shows(101, answer)
    assert stage.telegram.ever_shown(101) == [preview]
    assert stage.telegram.calls_in_flood == []


@pytest.mark.parametrize("method", ["sendMessage", "editMessageText"])
@pytest.mark.parametrize("seconds", [212, 3 * 3600])
async def test_an_answer_whose_preview_meets_a_wait_shows_once(stage, method, seconds):
    await stage.start()
    answer, go_on = prose(1304), anyio.Event()
    stage.model.next(answer[:300], Pause(0.5), answer[300:600], Wait(go_on), answer[600:])
    stage.telegram.fail(Flood(seconds), method)
    stage.telegram.say(101, "tell me")
    await stage.in_state("waiting")
    go_on.set()
    await until(lambda: stage.turns()[0].outcome)

    await wait_out(stage, 101, seconds)

    await stage.shows(101, answer)
    assert len(stage.telegram.ever_shown(101)) == 1
    assert stage.model.count == 2


async def test_a_wait_survives_a_restart(stage):
    await stage.start()
    stage.telegram.fail(Flood(600))
    stage.telegram.say(101, "still here")
    await stage.in_state("waiting")
    await stage.stop()
    await stage.start()

    await wait_out(stage, 101, 600)

    await stage.shows(101, "still here")


async def test_a_wait_that_a_typing_hint_learns_of_holds_the_answer(stage):
    await stage.start()
    go_on = anyio.Event()
    stage.model.next(Wait(go_on), "late")
    stage.telegram.fail(Flood(60), "sendChatAction")
    stage.telegram.say(101, "think")
    await until(lambda: stage.telegram.calls_to("sendChatAction"))
    go_on.set()

    await stage.in_state("waiting")
    await wait_out(stage, 101, 60)
    await stage.shows(101, "late")


async def test_no_typing_hint_goes_out_during_a_wait(stage):
    await stage.start()
    stage.telegram.fail(Flood(60))
    stage.telegram.say(101, "first")
    await stage.in_state("waiting")
    stage.model.next(Pause(0.8), "second")
    stage.telegram.say(101, "again")
    await until(lambda: len(stage.posts()) == 2)

    await wait_out(stage, 101, 60)

    await stage.shows(101, "first", "second")


async def test_a_bubble_catches_up_after_a_wait_with_no_extra_message(stage):
    await stage.start()
    more, end = anyio.Event(), anyio.Event()
    steps = [Tool(f"tool{n}") for n in range(20)]
    stage.model.next(*steps[:3], Wait(more), *steps[3:], Wait(end), "done")
    stage.telegram.say(101, "work")
    bubble = await stage.sees(101, "tool2")
    stage.telegram.fail(Flood(8), "editMessageText")
    more.set()
    await stage.in_state("waiting", "progress")

    await wait_out(stage, 101, 8)

    await until(lambda: "tool19" in bubble.text)
    end.set()
    await stage.shows(101, bubble.text, "done")
    assert len(stage.telegram.ever_shown(101)) == 2


@pytest.mark.parametrize("write", ["lost", "applied"])
async def test_a_short_429_on_a_create_is_waited_out_and_then_probed(stage, write):
    await stage.start()
    stage.telegram.fail(Flood(1, write=write))
    stage.telegram.say(101, "once")

    await stage.delivered()

    await stage.shows(101, "once")
    assert stage.telegram.peak_copies(101, "once") == 1
    assert stage.telegram.calls_in_flood == []
