"""What is particular to LINE."""

import pytest

from postgate.domain.content import Content
from postgate.domain.errors import PostgateError, Unreachable
from postgate.domain.outcomes import Accepted, Refused, Unknown
from postgate.domain.platform import Destination
from postgate.testing.conformance import Reply, open_stage
from postgate.testing.conformance.stage import new_key
from tests.adapters.platforms.hooked_stage import (
    APPROVAL,
    choices,
    findings,
    heard,
    outcome_of,
    post_whole,
    told_by,
)
from tests.harnesses.line import LineHarness
from tests.simulators.line import BOT

ADA = LineHarness.sender
GROUP = "C" + "c" * 32


@pytest.fixture
async def stage():
    async with open_stage(LineHarness) as stage:
        yield stage


@pytest.fixture
def sim(stage):
    return stage.harness.sim


async def test_a_spent_quota_ends_the_post_and_the_doctor_says_so(stage, sim):
    sim.quota, key = 1, new_key()
    first = await stage.create(Destination(ADA), Content("the last one"), key)
    outcome = await stage.create(Destination(ADA), Content("one too many"), new_key())
    assert isinstance(outcome, Refused)
    assert (outcome.why, "quota" in outcome.detail) == ("window", True)
    assert await stage.create(Destination(ADA), Content("the last one"), key) == first
    assert "1 of this month's 1" in (await findings(stage, "problem"))[0]


async def test_the_doctor_names_a_webhook_that_is_off_or_missing(stage, sim):
    sim.webhook_is_on = False
    assert "Use webhook" in (await findings(stage, "problem"))[0]
    sim.hook_url = ""
    assert "no webhook URL" in (await findings(stage, "problem"))[0]


async def test_a_conflict_without_the_first_result_is_still_a_doubt(stage):
    conflict = Reply.json(409, {"message": "The retry key is already accepted"})
    assert isinstance(await outcome_of(stage, conflict), Unknown)


async def test_a_message_id_may_be_a_number(stage):
    sent = Reply.json(200, {"sentMessages": [{"id": 461230966842064897}]})
    assert await outcome_of(stage, sent) == Accepted("461230966842064897")


async def test_an_answer_in_a_group_quotes_its_question_and_not_a_later_one(stage, sim):
    sim.say(GROUP, "first", ADA, mention=True)
    later = sim.say(GROUP, "second", ADA, mention=True)
    first, _ = await heard(stage)
    await stage.post(Destination(GROUP, reply_to=first.id), Content("answer"))
    token = sim.posted[GROUP][0].request["quoteToken"].encode()
    assert (token in sim.deliveries[0].body, token in later.body) == (True, False)


async def test_in_a_group_a_command_addresses_the_bot_and_a_mention_of_all_does_not(stage, sim):
    sim.say(GROUP, "/stop", ADA)
    everybody = {"mentionees": [{"index": 0, "length": 4, "type": "all"}]}
    sim.write(GROUP, "text", ADA, text="@All lunch?", mention=everybody)
    assert [message.addressed for message in await heard(stage)] == [True, False]
    assert isinstance(await stage.adapter.typing(Destination(GROUP)), Refused)


async def test_only_a_known_persons_new_message_is_heard_in_a_batch(stage, sim):
    text = {"message": {"id": "1", "type": "text", "text": "hello"}}
    sim.notify()  # the console's Verify button
    sim.notify(
        None,
        sim.event(ADA, None, "follow"),
        sim.event(ADA, None, "messageEdited", **text),
        sim.event(ADA, None, "message", **text, mode="standby"),
        sim.event(GROUP, None, "message", **text),
        sim.event(ADA, None, "message", **text),
    )
    assert [(message.chat, message.text) for message in await heard(stage)] == [(ADA, "hello")]


async def test_stickers_and_places_are_text_and_an_outside_image_is_not_fetched(stage, sim):
    sim.write(ADA, "sticker", packageId="1", stickerId="1", keywords=["Thanks", "bow"])
    sim.write(ADA, "location", title="Office", latitude=35.68, longitude=139.73)
    outside = {"type": "external", "originalContentUrl": "https://example.com/a.jpg"}
    sim.write(ADA, "image", contentProvider=outside)
    sticker, place, image = await heard(stage)
    assert (sticker.text, place.text) == ("Sticker: Thanks, bow", "Location: 35.68, 139.73\nOffice")
    assert (image.files, bool(image.unreadable)) == ((), True)


async def test_a_video_that_is_being_prepared_is_asked_for_again_and_a_lost_one_is_not(stage, sim):
    sim.share(ADA, "a.mp4", "video/mp4", b"mp4")
    [file] = (await heard(stage))[0].files
    sim.preparing.add(file.ref)
    with pytest.raises(Unreachable, match="preparing"):
        await anext(stage.adapter.download(file))
    sim.files.clear()
    with pytest.raises(PostgateError, match="404"):
        await anext(stage.adapter.download(file))


async def test_a_long_prompt_shows_every_word_and_label(stage):
    buttons = choices(9, "選" * 50)
    shown = await post_whole(stage, Content("言葉 " * 2000, buttons=buttons))
    assert sum(each.text.count("言葉") for each in shown) == 2000
    assert all(button.label in shown[-1].text for button in buttons)
    assert len(shown[-1].buttons) == 9


async def test_lines_sdk_reads_the_simulator_and_what_the_adapter_sends(stage, sim):
    sim.say(GROUP, "hello", ADA, mention=True)
    await stage.post(Destination(GROUP, reply_to=(await heard(stage))[0].id), Content("hi"))
    await stage.post(Destination(ADA), Content("May I?", buttons=APPROVAL))
    sim.press(ADA, "Deny")
    sim.share(ADA, "a.pdf", "application/pdf", b"%PDF")
    sim.share(ADA, "a.png", "image/png", b"png")
    messages = [sim.posted[chat][0].request for chat in (GROUP, ADA)]
    told = await told_by("line-bot-sdk==3.27.0", stage, messages=messages)
    sent = sim.posted[ADA][1].id
    assert told == {
        "heard": [
            "TextMessageContent",
            "PostbackEvent",
            "FileMessageContent",
            "ImageMessageContent",
        ],
        "understood": messages,
        "account": [BOT, True],
        "spent": 2,
        "sent": sent,
        "repeated": [409, sent],
    }
