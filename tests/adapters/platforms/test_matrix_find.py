import time

import pytest

from postgate.adapters.platforms.matrix import search
from postgate.domain.content import PLACEHOLDER, Content
from postgate.domain.outcomes import Looked
from postgate.domain.platform import Destination, Search, Sighting
from postgate.testing.conformance import proxy as faults
from tests.adapters.platforms.matrix_stage import (
    key,
    open_stage,
    path_has,
)


@pytest.fixture
async def stage():
    async with open_stage() as stage:
        yield stage


def lost(room, **fields):
    usual = {"key": key(), "content": Content("answer"), "began_at": time.time(), "sightings": []}
    return Search(to=Destination(room), **usual | fields)


async def land(bot, wanted):
    return (await bot.create(wanted.to, wanted.content, wanted.key)).message_id


async def test_a_new_device_finds_what_a_repeated_key_would_duplicate(stage):
    wanted = lost(await stage.room())
    assert await stage.bot.find(wanted) == Looked("done")
    first = await land(stage.bot, wanted)
    bot = await stage.adapter(token=stage.server.log_in_again(stage.account).token)
    assert await bot.find(wanted) == Looked("done", (first,))
    second = await land(bot, wanted)
    assert await bot.find(wanted) == Looked("done", (first, second))


async def test_lookalikes_deleted_copies_and_sighted_ids_are_passed_over(stage):
    wanted = lost(room := await stage.room())
    await stage.post(room, "answer")
    await stage.ada.send(room, {"msgtype": "m.text", "body": "answer", "postgate.key": wanted.key})
    copy = await land(stage.bot, wanted)
    sighted = lost(room, key=wanted.key, sightings=[Sighting(room, copy, earlier=False)])
    assert await stage.bot.find(sighted) == Looked("done")
    await stage.ada.delete(room, copy)
    assert await stage.bot.find(wanted) == Looked("done")


async def test_only_our_unaccounted_empty_placeholders_are_litter(stage):
    room = await stage.room()
    stray, sighted, fence, filled = [await stage.post(room, PLACEHOLDER) for _ in range(4)]
    await stage.bot.edit(Destination(room), filled, Content("an answer"), key())
    await stage.ada.write(room, PLACEHOLDER.text)
    wanted = lost(room, sightings=[Sighting(room, sighted, earlier=False)], fence=fence)
    assert await stage.bot.find(wanted) == Looked("done", litter=(stray,))


async def test_a_long_search_goes_on_from_its_cursor(stage, monkeypatch):
    monkeypatch.setattr(search, "PAGE_SIZE", 2)
    wanted = lost(room := await stage.room())
    copy = await land(stage.bot, wanted)
    for _ in range(10):
        await stage.ada.write(room, "chatter")
    first = await stage.bot.find(wanted)
    assert (first.extent, first.copies) == ("partial", ())
    rest = await stage.bot.find(lost(room, key=wanted.key, cursor=first.cursor))
    assert rest == Looked("done", (copy,))


@pytest.mark.parametrize("bound", ["sighting", "clock"])
async def test_history_from_before_the_create_is_not_read(stage, monkeypatch, bound):
    monkeypatch.setattr(search, "PAGE_SIZE", 2)
    room = await stage.room()
    question = [await stage.ada.write(room, "chatter") for _ in range(6)][-1]
    wanted = {
        "sighting": lost(room, sightings=[Sighting(room, question, earlier=True)]),
        "clock": lost(room, began_at=time.time() + 3600),
    }[bound]
    assert await stage.bot.find(wanted) == Looked("done")
    assert len([r for r in stage.proxy.requests if "/messages" in r.path]) == 1


async def test_a_server_whose_clock_is_behind_hides_nothing(stage):
    wanted = lost(room := await stage.room(), began_at=time.time() + 300)
    copy = await land(stage.bot, wanted)
    await stage.post(room, "later")
    assert await stage.bot.find(wanted) == Looked("done", (copy,))


async def test_history_that_cannot_be_read_is_never_taken_for_absence(stage):
    assert (await stage.bot.find(lost(await stage.ada.create_room()))).extent == "blind"
    stage.proxy.inject(faults.FAIL_BEFORE, when=path_has("/messages"))
    assert (await stage.bot.find(lost(await stage.room()))).extent == "partial"
