"""What is particular to Mattermost."""

import pytest

from postgate.adapters.platforms.mattermost.api import PAGE_SIZE
from postgate.domain.content import Content
from postgate.domain.outcomes import Accepted, Refused, Unknown
from postgate.testing.conformance import Chat, Reply, open_stage
from postgate.testing.conformance.checks.evidence import look, lose
from tests.adapters.platforms.hooked_stage import findings, outcome_of, told_by
from tests.harnesses.mattermost import MattermostHarness
from tests.simulators.mattermost import error

HELLO = Content("hello")


@pytest.fixture
async def stage():
    async with open_stage(MattermostHarness) as stage:
        stage.sim = stage.harness.sim
        yield stage


async def test_a_repeat_shows_nothing_twice_after_the_server_forgot_the_pending_id(stage):
    to = await stage.open(Chat(1))
    search = await lose(stage, to, HELLO, "lose_reply")
    stage.sim.pending.clear()
    assert isinstance(await stage.create(to, HELLO, search.key), Accepted)
    await stage.shows(Chat(1), "hello")


async def test_a_search_turns_pages_and_takes_nobody_elses_marker(stage):
    to = await stage.open(Chat(1))
    search = await lose(stage, to, HELLO, "lose_reply")
    [ours] = await stage.harness.notes(Chat(1), stage.sim.bot)
    for _ in range(PAGE_SIZE + 1):
        await stage.sim.say(to.chat, "hello", props=ours.fields["props"])
    assert (await look(stage, search)).copies == (ours.id,)


async def test_catching_up_turns_pages_and_leaves_what_came_before_the_first_start(stage):
    await stage.stop()
    room = stage.sim.room(direct=True)
    (await stage.sim.say(room, "long ago")).at -= 3_600_000
    texts = [f"missed {number}" for number in range(PAGE_SIZE + 30)]
    for text in texts:
        (await stage.sim.say(room, text)).at += 1000
    await stage.start()
    await stage.hears(texts[-1])
    assert [message.text for message in stage.inbox.messages] == texts


async def test_a_bot_in_no_channel_is_healthy(stage):
    assert await findings(stage, "ok") == ["@postgate is in 0 channels"]


async def test_an_incoming_webhook_does_not_speak_as_its_creator(stage):
    await stage.sim.say(stage.sim.room(direct=True), "hooked", props={"from_webhook": "true"})
    sender = (await stage.hears("hooked")).sender
    assert (sender.id, sender.is_bot) == (f"webhook:{stage.sim.ada}", True)


async def test_the_bot_is_addressed_in_its_own_threads_and_by_its_whole_name_only(stage):
    to = await stage.open(Chat(1, "group"))
    await stage.sim.say(to.chat, "Ada joined", type="system_join_channel")
    await stage.sim.say(to.chat, "@postgate-two hi")
    await stage.sim.say(to.chat, "thanks", thread=await stage.post(to, HELLO))
    await stage.hears("thanks")
    heard = [(message.text, message.addressed) for message in stage.inbox.messages[1:]]
    assert heard == [("@postgate-two hi", False), ("thanks", True)]


async def test_links_are_not_fetched_unless_previews_are_on(stage):
    to = await stage.open(Chat(1))
    await stage.post(to, HELLO)
    stage.adapter = stage.build(link_previews=True)
    await stage.adapter.identify()
    await stage.post(to, HELLO)
    notes = await stage.harness.notes(Chat(1), stage.sim.bot)
    assert [note.fields["props"].get("unsafe_links") for note in notes] == ["true", None]


@pytest.mark.parametrize(
    ("status", "id", "kind"),
    [
        (500, "api.post.deduplicate_create_post.pending", Unknown),
        (400, "api.post.create_post.can_not_post_to_deleted.error", Refused),
        (501, "api.file.attachments.disabled.app_error", Refused),
    ],
)
async def test_errors_get_their_class(stage, status, id, kind):
    assert isinstance(await outcome_of(stage, Reply.json(status, error(status, id).body)), kind)


async def test_an_administrators_limits_are_diagnosed_and_freeze_a_post(stage):
    to = await stage.open(Chat(1))
    posted = await stage.post(to, HELLO)
    stage.sim.notes[posted].at -= 61_000
    stage.sim.config |= {"MaxPostSize": "4000", "PostEditTimeLimit": "60"}
    assert (await stage.adapter.edit(to, posted, HELLO, "key")).why == "frozen"
    assert await findings(stage, "problem") == ["posts are shorter here: set max_chars to 4000"]
    assert await findings(stage, "warning") == ["posts can be edited for only 60 s"]


async def test_mattermostdriver_agrees_with_the_simulator(stage):
    assert await told_by("mattermostdriver==7.3.2", stage, room=stage.sim.room(direct=True)) == {
        "me": "postgate",
        "repeated": True,
        "deleted": "not found",
        "history": ["", "final"],
        "file": "notes",
        "socket": ["posted", "announced"],
    }
