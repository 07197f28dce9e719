import random
import time

import pytest

from postgate.domain.content import PLACEHOLDER, Content
from postgate.domain.outcomes import Accepted, Unknown
from postgate.domain.platform import Destination, Search, Sighting
from tests.simulators.telegram import (
    ADA,
    BASIC_GROUP,
    BO,
    SUPERGROUP,
    Drop,
    Flood,
    ServerError,
    TelegramSimulator,
)
from tests.simulators.telegram.fixtures import connected

ANSWER = Content("The answer")
PROBE = "stopMessageLiveLocation"


class LostSend:
    """Plays the outbox: keeps the sightings and the cursor, and sends the fence."""

    def __init__(self, sim, telegram):
        self.sim, self.telegram = sim, telegram
        self.sightings, self.cursor = [], ""

    def sight(self, message, earlier=False):
        self.sightings.append(Sighting(str(message.chat.id), str(message.id), earlier))

    async def send(self, write, chat=ADA.id, thread="", content=ANSWER, asked=True):
        self.to, self.content = Destination(str(chat), str(thread)), content
        if asked:
            self.sight(self.sim.say(chat, "A question", thread=thread), earlier=True)
        self.began_at = time.time()
        self.sim.fail(Drop(write=write))
        assert isinstance(await self.telegram.create(self.to, content, "k"), Unknown)

    async def fence(self):
        return (await self.telegram.create(self.to, PLACEHOLDER, "k")).message_id

    async def find(self, fence=""):
        search = Search(
            to=self.to,
            key="k",
            content=self.content,
            began_at=self.began_at,
            sightings=self.sightings,
            fence=fence,
            cursor=self.cursor,
        )
        looked = await self.telegram.find(search)
        self.cursor = looked.cursor
        return looked

    def ids_showing(self, content):
        visible = self.sim.visible(self.to.chat)
        return tuple(str(message.id) for message in visible if message.text == content.text)


@pytest.fixture
async def sim():
    async with TelegramSimulator() as sim:
        yield sim


@pytest.fixture
async def lost(sim):
    async with connected(sim) as telegram:
        yield LostSend(sim, telegram)


def probed(sim):
    return [call.params["message_id"] for call in sim.calls_to(PROBE)]


@pytest.mark.parametrize("place", [ADA.id, BASIC_GROUP, SUPERGROUP, "topic"])
async def test_a_send_that_landed_is_found_at_the_cost_of_one_silent_reply(sim, lost, place):
    where = (SUPERGROUP, sim.create_topic(SUPERGROUP)) if place == "topic" else (place,)
    await lost.send("applied", *where)
    looked = await lost.find()
    copy, throwaway = sim.visible(*where)
    assert (looked.extent, looked.copies) == ("done", (str(copy.id),))
    assert (looked.litter, throwaway.silent) == ((str(throwaway.id),), True)


async def test_a_send_that_did_not_land_is_absent_up_to_the_fence(sim, lost):
    await lost.send("lost")
    first = await lost.find()
    fenced = await lost.find(await lost.fence())
    for looked in first, fenced, await lost.find():
        assert (looked.extent, looked.copies, looked.litter) == ("done", (), ())
    assert sim.texts(ADA.id) == [PLACEHOLDER.text]


@pytest.mark.parametrize("lands", ["before the fence", "after the fence"])
async def test_a_late_send_is_found_under_an_id_that_was_probed_before(sim, lost, lands):
    await lost.send("late")
    assert (await lost.find()).copies == ()
    if lands == "before the fence":
        sim.land_late()
    fenced = await lost.find(await lost.fence())
    sim.land_late()
    swept = await lost.find()
    assert fenced.copies + swept.copies == lost.ids_showing(ANSWER) != ()
    assert bool(fenced.copies) == (lands == "before the fence")


async def test_an_id_given_out_just_after_its_probe_is_probed_again(sim, lost):
    def land_behind_the_probe(call):
        if call.params["message_id"] == 3:
            sim.land_late()
            sim.say(ADA.id, "well?")

    await lost.send("late")
    sim.fail(Drop(), PROBE, when=land_behind_the_probe)
    assert (await lost.find()).copies == ()
    assert (await lost.find()).copies == ("2",)


async def test_text_is_recognised_after_telegram_has_tidied_it(lost):
    await lost.send("applied", content=Content("\n a\tb\r\nc\u2028 @someone \n"))
    assert (await lost.find()).copies == ("2",)


async def test_other_messages_of_the_bot_are_read_once_and_left_alone(sim, lost):
    topic, other_topic = sim.create_topic(SUPERGROUP), sim.create_topic(SUPERGROUP)
    await lost.send("lost", SUPERGROUP, topic)
    sim.skip_ids(SUPERGROUP, 2)
    sim.script_sends(SUPERGROUP, "…", thread=topic)
    sim.script_sends(SUPERGROUP, ANSWER.text, thread=other_topic)
    sim.script_sends(SUPERGROUP, ANSWER.text, thread=topic).date -= 600
    sim.say(SUPERGROUP, ANSWER.text, thread=topic)
    looked = await lost.find()
    assert (looked.extent, looked.copies) == ("done", ())
    assert looked.litter == lost.ids_showing(PLACEHOLDER)
    assert len(looked.litter) == 3
    again = await lost.find()
    assert (again.copies, again.litter, len(sim.visible(SUPERGROUP))) == ((), (), 3)


async def test_only_sightings_in_the_same_id_sequence_count(sim, lost):
    sim.skip_ids(SUPERGROUP, 500)
    lost.sight(sim.say(SUPERGROUP, "elsewhere"), earlier=True)
    sim.skip_ids(BO.id, 99)
    lost.sight(sim.say(BASIC_GROUP, "floor"), earlier=True)
    lost.sight(sim.say(BO.id, "meanwhile"))
    lost.sight(sim.script_sends(ADA.id, ANSWER.text))
    await lost.send("applied", asked=False)
    assert (await lost.find()).copies == ("103",)
    assert min(probed(sim)) == 103


async def test_a_long_gap_is_searched_in_bounded_stretches(sim, lost):
    sim.privacy = True
    await lost.send("late", SUPERGROUP)
    for _ in range(450):
        sim.say(SUPERGROUP, "chatter")
    sim.land_late()
    fence = await lost.fence()
    stretches = []
    for _ in range(3):
        sim.calls.clear()
        stretches.append(await lost.find(fence))
        assert len(probed(sim)) <= 200
    assert [each.extent for each in stretches] == ["partial", "partial", "done"]
    assert stretches[-1].copies == lost.ids_showing(ANSWER)


async def test_a_talkative_script_is_read_a_few_messages_at_a_time(sim, lost):
    await lost.send("lost")
    for n in range(7):
        sim.script_sends(ADA.id, f"report {n}")
    first, second = await lost.find(), await lost.find()
    assert (first.extent, len(first.litter), first.wait_s) == ("partial", 5, 5)
    assert (second.extent, len(second.litter)) == ("done", 2)


async def test_a_flood_wait_stops_the_search_at_once(sim, lost):
    await lost.send("applied")
    sim.fail(Flood(37), PROBE, nth=2)
    looked = await lost.find()
    assert (looked.extent, looked.wait_s, looked.copies) == ("partial", 37, ("2",))
    assert sim.calls_in_flood == []


@pytest.mark.parametrize("asked", [True, False])
async def test_a_throwaway_whose_reply_is_lost_is_found_as_litter(sim, lost, asked):
    sim.chat(ADA.id)
    await lost.send("applied", asked=asked)
    sim.fail(Drop(write="applied"))
    assert (await lost.find()).extent == "partial"
    looked = await lost.find()
    assert (looked.extent, looked.copies) == ("done", lost.ids_showing(ANSWER))
    assert looked.litter == lost.ids_showing(PLACEHOLDER)


async def test_an_unrecognised_reply_proves_nothing(sim, lost):
    await lost.send("applied")
    sim.unknown_probe_errors = True
    assert (await lost.find()).extent == "blind"


async def test_a_fence_that_the_probe_cannot_see_proves_nothing(sim, lost):
    await lost.send("lost")
    fence = await lost.fence()
    sim.delete(sim.visible(ADA.id)[0])
    assert (await lost.find(fence)).extent == "blind"


async def test_a_gap_of_thousands_is_not_searched(sim, lost):
    await lost.send("lost")
    sim.skip_ids(ADA.id, 5_000)
    assert (await lost.find(await lost.fence())).extent == "blind"
    assert len(probed(sim)) == 1


@pytest.mark.parametrize("write", ["applied", "lost"])
async def test_with_no_floor_the_search_looks_back_from_a_throwaway(sim, lost, write):
    sim.skip_ids(SUPERGROUP, 50_000)
    await lost.send(write, SUPERGROUP, asked=False)
    sim.skip_ids(SUPERGROUP, 40)
    looked = await lost.find()
    assert (looked.extent, looked.copies) == ("done", lost.ids_showing(ANSWER))
    assert looked.litter == lost.ids_showing(PLACEHOLDER)


async def test_with_no_floor_an_old_send_is_settled_only_by_an_older_message(sim, lost):
    sim.skip_ids(SUPERGROUP, 50_000)
    older = sim.script_sends(SUPERGROUP, ANSWER.text)
    older.date -= 7200
    await lost.send("lost", SUPERGROUP, asked=False)
    lost.began_at -= 3600
    looked = await lost.find()
    assert (looked.extent, looked.copies) == ("done", ())
    sim.delete(older)
    lost.cursor = ""
    assert (await lost.find()).extent == "blind"


@pytest.mark.parametrize("seed", range(40))
async def test_through_random_faults_one_answer_remains_and_nothing_else_is_touched(seed):
    dice = random.Random(seed)
    async with TelegramSimulator(id_gaps=2, seed=seed) as sim, connected(sim) as telegram:
        lost, chat = LostSend(sim, telegram), dice.choice([ADA.id, SUPERGROUP])
        await lost.send(dice.choice(["lost", "applied", "late"]), chat)
        others, kept = [], []

        async def search(fence=""):
            if dice.random() < 0.4:
                sim.land_late()
            others.extend([sim.script_sends(chat, "report"), sim.say(chat, "well?")])
            faults = {Drop(): 0.05, Drop(write="applied"): 0.1, ServerError(500): 0.05}
            sim.fail_randomly(faults, seed=dice.random(), methods=(PROBE, "sendMessage"))
            for _ in range(200):
                looked = await lost.find(fence)
                kept.extend(looked.copies)
                for each in looked.litter:
                    assert await telegram.delete(lost.to, each, "k") == Accepted()
                if looked.extent != "partial":
                    break
            assert looked.extent == "done"
            sim.heal()

        await search()
        if not kept:
            fence = await lost.fence()
            await search(fence)
            if kept:
                await telegram.delete(lost.to, fence, "k")
            else:
                await telegram.edit(lost.to, fence, ANSWER, "k")
                kept.append(fence)
        sim.land_late()
        await search()
        for surplus in kept[1:]:
            await telegram.delete(lost.to, surplus, "k")
        assert sim.texts(chat) == [ANSWER.text]
        assert not any(message.deleted for message in others)
