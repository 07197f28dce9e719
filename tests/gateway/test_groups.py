"""What the members of a group can do to each other's turns."""

import anyio
import pytest

from postgate.domain import phrases
from tests.simulators.model import Wait
from tests.simulators.telegram import ADA, BASIC_GROUP, BO, CY
from tests.stage import until

WITH_ADMIN = {"admins": [CY.id]}


def address(stage, sender, text):
    return stage.telegram.say(BASIC_GROUP, f"@{stage.telegram.username} {text}", sender=sender)


async def working_for_ada(stage, **channel):
    await stage.start(channel=channel)
    go_on = anyio.Event()
    stage.model.next(Wait(go_on), "For Ada.")
    address(stage, ADA, "a report")
    await until(lambda: stage.model.count)
    return go_on


@pytest.mark.parametrize(("channel", "who"), [({}, BO), (WITH_ADMIN, ADA), (WITH_ADMIN, CY)])
async def test_a_turn_is_stopped_by_its_asker_an_admin_or_anyone_among_equals(stage, channel, who):
    await working_for_ada(stage, **channel)
    address(stage, who, "/stop")
    await stage.shows(BASIC_GROUP, "Stopped.")


@pytest.mark.parametrize("command", ["/stop", "/new"])
async def test_where_there_are_roles_a_user_cannot_end_anothers_turn(stage, command):
    go_on = await working_for_ada(stage, **WITH_ADMIN)
    address(stage, BO, command)
    refusal = await stage.sees(BASIC_GROUP, "")
    go_on.set()
    await stage.shows(BASIC_GROUP, refusal.text, "For Ada.")
    assert refusal.text == phrases.NOT_YOUR_TURN


@pytest.mark.parametrize(
    ("who", "texts"),
    [
        (BO, ["Cancelled 1 waiting message.", "For Ada.", "Ada: and a chart"]),
        (ADA, ["Stopped. Cancelled 1 waiting message.", "Bo: a joke"]),
    ],
)
async def test_a_users_stop_spares_what_others_are_waiting_for(stage, who, texts):
    go_on = await working_for_ada(stage, **WITH_ADMIN)
    address(stage, BO, "a joke")
    address(stage, ADA, "and a chart")
    address(stage, who, "/stop")
    await stage.sees(BASIC_GROUP, "Cancelled")
    go_on.set()
    await stage.shows(BASIC_GROUP, *texts)


async def test_a_message_interrupts_only_a_turn_that_its_sender_could_stop(stage):
    go_on = await working_for_ada(stage, busy="interrupt", **WITH_ADMIN)
    address(stage, BO, "a joke")
    await until(lambda: not stage.telegram.updates)
    go_on.set()
    await stage.shows(BASIC_GROUP, "For Ada.", "Bo: a joke")


async def test_a_split_paste_is_whole_although_only_its_first_piece_names_the_bot(stage):
    address(stage, ADA, "a" * 4050)
    stage.telegram.say(BASIC_GROUP, "to the others", sender=BO)
    for text in ("b" * 4090, "the end", "lunch, anyone?"):
        stage.telegram.say(BASIC_GROUP, text, sender=ADA)
    stage.model.next("Read it all.")

    await stage.start()

    await stage.shows(BASIC_GROUP, "Read it all.")
    said = stage.model.calls[0].text.replace("Ada: ", "")
    assert said.split("\n\n") == ["a" * 4050, "b" * 4090, "the end"]
