from functools import partial

import anyio
import pytest

from postgate.domain import phrases, reports
from postgate.domain.commands import MENU
from postgate.domain.outcomes import Throttled
from tests.simulators.model import Tool, Wait
from tests.simulators.telegram import ADA, BASIC_GROUP, BO, CY
from tests.stage import until


async def test_stop_cancels_the_model_and_marks_the_partial_answer(stage):
    await stage.start(agent={"concurrency": 1})
    stage.model.next("Once upon a time " * 6, Wait(anyio.Event()))
    stage.telegram.say(101, "a story")
    await stage.sees(101, "Once upon")

    stage.telegram.say(101, f"/STOP@{stage.telegram.username}")

    await stage.shows(101, ("Once upon a time " * 6).strip() + "\n\n(stopped)", "Stopped.")
    await until(lambda: stage.model.calls[0].disconnected)
    assert (stage.turns()[0].outcome, stage.turns()[0].delivered) == ("stopped", False)


async def test_stop_cancels_a_message_that_is_waiting_for_a_slot(stage):
    await stage.start(agent={"concurrency": 1})
    go_on = anyio.Event()
    stage.model.next(Wait(go_on), "for Bo")
    stage.telegram.say(102, "takes the slot")
    await until(lambda: stage.model.count)
    stage.telegram.say(101, "waits")
    stage.telegram.say(103, "waits too")
    stage.telegram.say(101, "/stop")
    await stage.shows(101, "Cancelled 1 waiting message.")
    go_on.set()
    await stage.shows(103, "waits too")
    assert stage.model.count == 2


async def test_nothing_of_a_stopped_turn_follows_the_confirmation(stage):
    async def stubborn(turn):
        turn.step("first")
        await stage.sees(101, "first")
        for n in range(5):
            turn.step(f"tool{n}")
        stage.telegram.say(101, "/stop")
        with anyio.CancelScope(shield=True):
            await stage.sees(101, "Stopped.")
            await turn.post("An answer anyway.")
        return "And another."

    await stage.start_with(stubborn, channel={"pacing": True})
    stage.telegram.say(101, "go")
    await stage.sees(101, "Stopped.")
    await anyio.sleep(1.5)
    assert stage.telegram.calls_to(chat=101)[-1].text == "Stopped."


async def test_stop_reaches_a_turn_on_another_replica(stage):
    first = await stage.start()
    stage.model.next(Tool("slow"), Wait(anyio.Event()))
    stage.telegram.say(101, "go")
    await stage.sees(101, "slow")
    await stage.start()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(first.shut_down, 60)  # it stops polling, and keeps its turn
        await until(lambda: stage.gateways[1].inboxes["tg"].hearing)
        stage.telegram.say(101, "/stop")
        await until(lambda: stage.model.calls[0].disconnected)
    await stage.shows(101, "⚙ slow", "Stopped.")


async def test_new_forgets_the_history_once_however_often_it_is_redelivered(stage):
    await stage.start()
    stage.telegram.say(101, "before")
    await stage.delivered()
    command = stage.telegram.say(101, "/new")
    stage.telegram.say(101, "after")
    await stage.delivered(2)
    await stage.stop()
    stage.pass_time(1200)
    await stage.start()
    stage.telegram.redeliver(command)
    stage.telegram.say(101, "last")

    await stage.shows(101, "before", phrases.NEW_CONVERSATION, "after", "last")
    assert [m["content"] for m in stage.model.calls[-1].body["messages"]] == [
        "after",
        "after",
        "last",
    ]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("/help", "/stop: Stop"),
        ("/whoami", "Your id: 101\nRole: user"),
        ("/status", "Idle"),
        ("/stop", phrases.NOTHING_TO_STOP),
        ("/retry", phrases.NOTHING_TO_RETRY),
        ("/approve", "No request is waiting"),
        ("/weather today", "/weather today"),
    ],
)
async def test_commands_answer_and_an_unknown_one_goes_to_the_agent(stage, command, words):
    await stage.start()
    stage.telegram.say(101, command)
    await stage.sees(101, words)
    assert stage.model.count == command.startswith("/weather")
    await until(lambda: len(stage.telegram.commands) == len(MENU))


async def test_status_does_not_wait_for_the_turn(stage):
    await stage.start()
    stage.model.next(Wait(anyio.Event()))
    stage.telegram.say(101, "slow")
    await until(lambda: stage.model.count)
    stage.telegram.say(101, "waits")
    stage.telegram.say(101, "/status")
    assert "Messages waiting: 1" in (await stage.sees(101, "Working")).text


async def test_queue_mode_answers_each_message_by_itself(stage):
    await stage.start(channel={"busy": "queue"})
    for text in ("one", "two", "three"):
        stage.telegram.say(101, text)
    await stage.shows(101, "one", "two", "three")


async def test_interrupt_mode_starts_over_with_nothing_dropped(stage):
    await stage.start(channel={"busy": "interrupt"})
    stage.model.next(Wait(anyio.Event()))
    stage.model.next("Both.")
    stage.telegram.say(101, "first")
    await until(lambda: stage.model.count)
    stage.telegram.say(101, "second")
    await stage.shows(101, "Both.")
    assert [m["content"] for m in stage.model.calls[-1].body["messages"]] == [
        "first",
        "(stopped)",
        "second",
    ]


class Deleter:
    """An agent that asks before each thing that it is told to do."""

    def __init__(self):
        self.done = []

    async def __call__(self, turn):
        async with anyio.create_task_group() as tasks:
            for action in turn.text.split(","):
                tasks.start_soon(self.ask, turn, action)
        return "Finished."

    async def ask(self, turn, action):
        if await turn.approve(action, "**all** of them"):
            self.done.append(action)


async def test_an_approval_runs_the_action_once_and_rewrites_its_prompt(stage):
    await stage.start_with(agent := Deleter())
    stage.telegram.say(101, "delete")
    prompt = await stage.sees(101, "Approval needed: delete")
    assert "**all** of them" in prompt.text
    presses = [stage.telegram.press(prompt, "Allow once") for _ in range(2)]

    await stage.sees(101, "Finished.")
    await until(lambda: all(stage.telegram.toasts[press] for press in presses))
    assert agent.done == ["delete"]
    assert prompt.text.endswith("Allowed once")
    assert not prompt.buttons
    assert stage.telegram.toasts[presses[1]] == phrases.ALREADY_DECIDED


async def test_allowing_for_the_conversation_lasts_until_new(stage):
    await stage.start_with(agent := Deleter())
    stage.telegram.say(101, "delete")
    stage.telegram.press(await stage.sees(101, "Approval"), "Allow for this conversation")
    await stage.delivered()
    stage.telegram.say(101, "delete")
    await stage.delivered(2)
    assert (agent.done, len(stage.posts("prompt"))) == (["delete"] * 2, 1)

    stage.telegram.say(101, "/new")
    stage.telegram.say(101, "delete")
    await until(lambda: len(stage.posts("prompt")) == 2)
    stage.telegram.say(101, "/deny")
    await stage.delivered(3)
    assert agent.done == ["delete"] * 2


async def test_only_the_person_who_asked_may_decide(stage):
    await stage.start_with(agent := Deleter(), channel={"allow": [ADA.id, BO.id]})
    stage.telegram.say(BASIC_GROUP, f"@{stage.telegram.username} delete", sender=ADA)
    prompt = await stage.sees(BASIC_GROUP, "Approval")
    presses = [stage.telegram.press(prompt, "Allow once", sender=who) for who in (CY, BO)]
    await until(lambda: all(stage.telegram.toasts[press] for press in presses))
    assert [stage.telegram.toasts[p] for p in presses] == [phrases.NOT_ALLOWED, phrases.NOT_YOURS]
    assert agent.done == []

    stage.telegram.press(prompt, "Allow once", sender=ADA)

    await stage.sees(BASIC_GROUP, "Allowed once by Ada")


async def test_where_approvers_are_named_approvals_are_theirs(stage):
    await stage.start_with(agent := Deleter(), channel={"approvers": [BO.id]})
    stage.telegram.say(BASIC_GROUP, f"@{stage.telegram.username} delete", sender=ADA)
    await stage.sees(BASIC_GROUP, "Approval")
    stage.telegram.say(BASIC_GROUP, "/approve", sender=ADA)
    await stage.sees(BASIC_GROUP, phrases.NOT_YOURS)
    stage.telegram.say(BASIC_GROUP, "/approve", sender=BO)
    await stage.delivered()
    assert len(agent.done) == 1


async def test_a_decision_is_bound_to_its_request(stage):
    await stage.start_with(agent := Deleter())
    stage.telegram.say(101, "delete drafts,list drafts")
    listing = await stage.sees(101, "list drafts")
    stage.telegram.say(101, "/approve")
    await stage.sees(101, "Say which request")
    for _ in range(2):
        stage.telegram.press(listing, "Allow once")
    await until(lambda: all(stage.telegram.toasts.values()))

    assert agent.done == ["list drafts"]
    assert (await stage.sees(101, "delete drafts")).buttons


async def test_a_press_after_the_expiry_runs_nothing(stage):
    await stage.start_with(agent := Deleter(), agent={"prompt_timeout_s": 60})
    stage.telegram.say(101, "delete")
    prompt = await stage.sees(101, "Approval")
    await stage.in_state("delivered", "prompt")  # a later commit would let the run see the expiry
    await anyio.sleep(0.1)
    stage.pass_time(61)
    await anyio.sleep(0.3)

    press = stage.telegram.press(prompt, "Allow once")

    assert "expired" in await until(lambda: stage.telegram.toasts[press])
    await stage.sees(101, "Expired without a decision")
    await stage.delivered()
    assert agent.done == []


async def test_a_late_approve_never_approves_the_next_request(stage):
    done = []

    async def agent(turn):
        await turn.approve("harmless", timeout_s=0.3)
        done.append(await turn.approve("dangerous"))
        return "Finished."

    await stage.start_with(agent)
    stage.telegram.say(101, "go")
    await stage.sees(101, "dangerous")
    stage.telegram.say(101, "/approve")
    hint = await stage.sees(101, "An earlier request expired")
    assert done == []
    stage.telegram.say(101, hint.formatting[0][1])
    await stage.delivered()
    assert done == [True]


async def test_waiting_for_a_person_does_not_count_against_the_agent(stage):
    await stage.start_with(agent := Deleter(), agent={"timeout_s": 0.5})
    stage.telegram.say(101, "delete")
    prompt = await stage.sees(101, "Approval")
    await anyio.sleep(0.7)
    stage.telegram.press(prompt, "Allow once")
    await stage.delivered()
    assert agent.done == ["delete"]


async def test_a_prompt_that_cannot_survive_a_restart_says_that_it_lapsed(stage):
    await stage.start_with(agent := Deleter(), lease_s=1)
    stage.telegram.say(101, "delete")
    prompt = await stage.sees(101, "Approval")
    await stage.in_state("delivered", "prompt")
    await stage.crash()
    await stage.start_with(agent, lease_s=1)
    await until(lambda: "Lapsed" in prompt.text)
    assert (prompt.buttons, agent.done) == ({}, [])


@pytest.mark.parametrize(("reply", "answer"), [(None, "Green"), ("1", "Red"), ("teal", "teal")])
async def test_a_question_takes_a_button_a_number_or_free_text(stage, reply, answer):
    async def agent(turn):
        return f"You chose {await turn.ask('Which colour?', ['Red', 'Green'])}."

    await stage.start_with(agent)
    stage.telegram.say(101, "paint")
    prompt = await stage.sees(101, "Which colour?")
    if reply:
        stage.telegram.say(101, reply)
    else:
        stage.telegram.press(prompt, "Green")
    await stage.shows(101, f"Which colour?\n\n✅ Answered: {answer}", f"You chose {answer}.")


@pytest.mark.parametrize("pressed", [True, False])
async def test_a_choice_that_is_a_number_is_not_taken_for_a_place_in_the_list(stage, pressed):
    async def agent(turn):
        return f"Scaled to {await turn.ask('How many?', ['2', '4', '8'])}."

    await stage.start_with(agent)
    stage.telegram.say(101, "scale")
    prompt = await stage.sees(101, "How many?")
    if pressed:
        stage.telegram.press(prompt, "4")
    else:
        stage.telegram.say(101, "2")
    assert (await stage.sees(101, "Scaled")).text == f"Scaled to {4 if pressed else 2}."


async def test_a_repeated_approve_never_approves_a_request_that_is_not_shown_yet(stage):
    done = []

    async def agent(turn):
        for action in ("harmless", "dangerous"):
            if await turn.approve(action):
                done.append(action)
        return "Finished."

    await stage.start_with(agent)
    stage.telegram.say(101, "go")
    await stage.in_state("delivered", "prompt")
    gateway = stage.gateways[0]
    wait = partial(reports.note_wait, result=Throttled(600))
    await gateway.log.change(gateway.channels["tg"].ref("101"), wait)
    stage.telegram.say(101, "/approve")
    await until(lambda: len(stage.posts("prompt")) == 2)

    stage.telegram.say(101, "/approve")  # since nothing seemed to happen

    await until(lambda: not stage.telegram.updates)
    stage.pass_time(600)
    prompt = await stage.sees(101, "dangerous")
    assert (done, bool(prompt.buttons)) == (["harmless"], True)
    stage.telegram.say(101, "/approve")
    await stage.sees(101, "Finished.")
    assert done == ["harmless", "dangerous"]
