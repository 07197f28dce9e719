"""What is particular to Webex."""

from dataclasses import replace
from pathlib import Path

import pytest

from postgate.domain.content import PLACEHOLDER, Content
from postgate.domain.errors import Misconfigured, Unreachable
from postgate.domain.inbound import Message
from postgate.domain.outcomes import Refused
from postgate.testing.conformance import Attachment, Chat, open_stage
from postgate.testing.conformance.checks.evidence import look, lose
from tests.harnesses.webex import WebexHarness
from tests.simulators import webex
from tests.simulators.sdk_clients import sdk_client

HELLO = Content("hello")
DIRECT = "direct-room-1"


@pytest.fixture
async def stage():
    async with open_stage(WebexHarness) as stage:
        stage.sim = stage.harness.sim
        yield stage


async def test_the_declared_edits_pass_and_one_more_is_frozen(stage):
    to = await stage.open(Chat(1))
    posted = await stage.post(to, HELLO)
    for number in range(stage.adapter.abilities.edit_budget):
        await stage.edit(to, posted, Content(f"edit {number}"))
    outcome = await stage.adapter.edit(to, posted, HELLO, "key")
    assert isinstance(outcome, Refused)
    assert outcome.why == "frozen"


async def test_a_search_in_a_group_says_that_it_is_blind(stage):
    search = await lose(stage, await stage.open(Chat(1, "group")), HELLO, "lose_reply")
    assert (await look(stage, search)).extent == "blind"


@pytest.mark.parametrize("lead_s", [-3600, 3600])
async def test_a_search_tells_an_old_twin_from_the_create_whatever_the_clocks_say(stage, lead_s):
    to = await stage.open(Chat(1))
    stage.sim.messages.clear()
    stage.sim.clock_lead_s = lead_s - 10
    twin = await stage.post(to, HELLO)
    stage.sim.clock_lead_s = lead_s
    search = replace(await lose(stage, to, HELLO, "lose_reply"), sightings=())
    [copy] = (await look(stage, search)).copies
    assert copy != twin


async def test_a_search_turns_pages_and_clears_a_lost_placeholder(stage):
    to = await stage.open(Chat(1))
    search = await lose(stage, to, HELLO, "lose_reply")
    await lose(stage, to, PLACEHOLDER, "lose_reply")
    for _ in range(150):
        stage.sim.add(DIRECT, text="chatter")
    assert len((await look(stage, search)).copies) == 1
    await stage.shows(Chat(1), "hello")


async def test_a_message_that_webex_has_reworded_is_not_taken_for_absent(stage):
    search = await lose(stage, await stage.open(Chat(1)), HELLO, "lose_reply")
    [*stage.sim.messages.values()][-1]["markdown"] = "<p>hello</p>"
    assert (await look(stage, search)).extent == "blind"


async def test_catching_up_turns_pages_reads_mentions_and_leaves_older_history(stage):
    await stage.stop()
    stage.sim.hooks.clear()
    stage.sim.clock_lead_s = -600
    stage.sim.say(DIRECT, "from before the first start")
    stage.sim.clock_lead_s = 1
    stage.sim.say("group-room", "in a group")
    stage.sim.add("group-room", text="not for the bot")
    texts = [f"missed {number}" for number in range(130)]
    for text in texts:
        stage.sim.say(DIRECT, text)
    await stage.start()
    heard = [(message.direct, message.text) for message in stage.inbox.messages]
    assert [text for direct, text in heard if direct] == texts
    assert [text for direct, text in heard if not direct] == ["in a group"]


async def test_a_disabled_webhook_is_diagnosed_and_switched_on_again(stage):
    await stage.stop()
    [hook] = stage.sim.hooks.values()
    hook["status"] = "inactive"
    assert (await stage.adapter.diagnose(None))[0].level == "problem"
    await stage.start()
    assert [each["status"] for each in stage.sim.hooks.values()] == ["active"]


async def test_a_file_that_is_being_scanned_is_fetched_later(stage):
    address = stage.sim.keep("a.pdf", "application/pdf", b"%PDF")
    stage.sim.scanning.add(address.rpartition("/")[2])
    stage.sim.say(DIRECT, "", files=[address])
    [file] = (await stage.gets(Message, bool, "the file")).files
    with pytest.raises(Unreachable) as scanning:
        await anext(stage.adapter.download(file))
    assert scanning.value.wait_s == 15
    stage.sim.scanning.clear()
    assert [chunk async for chunk in stage.adapter.download(file)] == [b"%PDF"]


async def test_a_whole_name_is_removed_and_another_bot_is_marked(stage):
    fields = {"mentionedPeople": [webex.BOT["id"]], "personEmail": "other@webex.bot"}
    stage.sim.notify(stage.sim.add("group-room", text="Helper Bot !stop", **fields))
    message = await stage.hears("stop")
    assert (message.text, message.sender.is_bot) == ("/stop", True)


async def test_a_persons_token_is_refused(stage, monkeypatch):
    monkeypatch.setitem(webex.BOT, "type", "person")
    with pytest.raises(Misconfigured, match="not a bot's"):
        await stage.build().identify()


async def test_ciscos_sdk_agrees_with_the_simulator(stage, tmp_path):
    stage.sim.say("group-room", "hi")
    stage.sim.say(DIRECT, "hello")
    path = tmp_path / "a.txt"
    path.write_text("notes")
    script = Path(webex.__file__).with_name("webex_sdk.py")
    arguments = stage.sim.url, webex.TOKEN, DIRECT, "group-room", path
    async with sdk_client("webexpythonsdk==2.0.6", script, *arguments) as told:
        assert await told() == {
            "me": "bot",
            "history": [None, "final", "hello"],
            "mentions": ["Helper hi"],
            "rooms": [DIRECT, "group-room"],
            "hook": ["messages", "created", "active"],
            "group history": 403,
        }
    shown = await stage.harness.shown(Chat(1))
    assert shown[-1].file == Attachment("a.txt", "text/plain", b"notes")
