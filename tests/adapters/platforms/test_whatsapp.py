"""What is particular to WhatsApp."""

import pytest

from postgate.adapters.platforms.whatsapp.events import label
from postgate.domain.content import Button, Content
from postgate.domain.errors import PostgateError, Unreachable
from postgate.domain.inbound import FileRef, Receipt, Sender
from postgate.domain.markdown import parse
from postgate.domain.outcomes import Refused
from postgate.domain.platform import Destination
from postgate.testing.conformance import Attachment, open_stage
from postgate.testing.conformance.stage import new_key
from tests.adapters.platforms.hooked_stage import findings, heard, told_by
from tests.harnesses.whatsapp import WhatsAppHarness
from tests.simulators.meta.whatsapp import NUMBER_ID

ADA = WhatsAppHarness.sender


@pytest.fixture
async def stage():
    async with open_stage(WhatsAppHarness) as stage:
        yield stage


@pytest.fixture
def sim(stage):
    return stage.harness.sim


async def test_markdown_becomes_whatsapps_markup_and_links_get_no_preview(stage, sim):
    source = "**b** *i* ~~s~~ `c` [docs](https://example.com/a_b)\n\n```py\nx = 1\n```"
    await stage.post(await stage.open(stage.chat()), parse(source))
    body = "*b* _i_ ~s~ `c` docs (https://example.com/a_b)\n\n```x = 1```"
    assert sim.posted[ADA][0].request["text"] == {"body": body, "preview_url": False}


async def test_a_person_who_hides_their_number_is_answered_by_user_id(stage, sim):
    sim.say("US.13491208655302741918", "hello")
    message = await stage.hears("hello")
    assert message.sender == Sender("US.13491208655302741918", "Ada")
    await stage.post(Destination(message.chat), Content("hi"))
    assert [each.text for each in sim.posted[message.chat]] == ["hi"]
    assert (await stage.gets(Receipt, bool, "the receipt")).chat == message.chat


async def test_a_receipt_names_the_chat_as_it_was_addressed(stage):
    await stage.open(stage.chat())
    await stage.post(Destination(f"+{ADA}"), Content("hi"))
    assert (await stage.gets(Receipt, bool, "the receipt")).chat == f"+{ADA}"


async def test_statuses_become_receipts_unless_another_program_sent_the_message(stage, sim):
    await stage.post(await stage.open(stage.chat()), Content("hi"))
    [posted] = sim.posted[ADA]
    for status in ("read", "played", "delivered"):
        sim.report(ADA, posted, status)
    posted.request["biz_opaque_callback_data"] = "campaign:7:x"
    sim.report(ADA, posted, "failed")
    assert [each.status for each in (await heard(stage))[1:]] == ["sent", "read", "delivered"]


async def test_a_send_outside_the_window_is_accepted_and_then_fails(stage):
    posted = await stage.post(Destination(ADA), Content("out of the blue"))
    [receipt] = await heard(stage)
    assert (receipt.message_id, receipt.status) == (posted, "failed")
    assert "24 hours" in receipt.detail


async def test_reactions_edits_groups_and_other_numbers_reach_no_agent(stage, sim):
    sim.write(ADA, "reaction", {"message_id": "wamid.1", "emoji": "👍"})
    sim.write(ADA, "edit", {"original_message_id": "wamid.1", "message": {}})
    sim.write(ADA, "text", {"body": "all of you"}, group_id="Y2FwaV9ncm91cA")
    sim.change("999", messages=[{"from": ADA, "id": "w", "type": "text", "text": {"body": "x"}}])
    assert await heard(stage) == []


async def test_captions_and_places_are_text_and_the_rest_is_unreadable(stage, sim):
    sim.share(ADA, "a.png", "image/png", b"png", caption="what is this?")
    sim.write(ADA, "location", {"latitude": 51.5, "longitude": 0, "name": "Greenwich"})
    sim.write(ADA, "unsupported", {"type": "poll_creation"})
    photo, place, poll = await heard(stage)
    assert (photo.text, photo.files[0].name) == ("what is this?", "image.png")
    assert place.text == "Location: 51.5, 0.0\nGreenwich"
    assert poll.unreadable


async def test_any_text_file_is_sent_and_an_archive_is_refused_with_the_reason(stage):
    to = await stage.open(stage.chat())
    await stage.post(to, Attachment("table.csv", "text/csv", b"a,b"))
    assert (await stage.harness.shown(stage.chat()))[0].file.name == "table.csv"
    refused = await stage.create(to, Attachment("a.zip", "application/zip", b"PK"), new_key())
    assert isinstance(refused, Refused)
    assert "application/zip" in refused.detail


async def test_an_expired_file_is_not_asked_for_again(stage):
    with pytest.raises(PostgateError, match="does not exist") as failure:
        await anext(stage.adapter.download(FileRef("404", "a.png", "image/png")))
    assert not isinstance(failure.value, Unreachable)


async def test_the_doctor_names_a_blocked_number_and_a_missing_callback(stage, sim):
    issue = {"error_description": "The account is banned.", "possible_solution": "Appeal."}
    sim.number["health_status"] = {"can_send_message": "BLOCKED", "entities": [{"errors": [issue]}]}
    del sim.number["webhook_configuration"]
    blocked, deaf = await findings(stage, "problem")
    assert "banned. Appeal." in blocked
    assert "no callback URL" in deaf


async def test_pywa_reads_the_simulator_and_sends_what_the_adapter_sends(stage, sim):
    to = await stage.open(stage.chat())
    question = Content("May I?", buttons=(Button("Allow", "a:1"), Button("Deny", "d:2")))
    await stage.create(to, question, "k1")
    sim.press(ADA, "Deny")
    sim.share(ADA, "a.png", "image/png", b"png")
    greeting, mark = (await heard(stage))[0].text, label("k1", ADA)
    told = await told_by(
        "pywa==4.5.0", stage, number_id=NUMBER_ID, message_id=to.context, label=mark
    )
    assert told["heard"] == [[ADA, greeting], ["sent", mark], ["Deny", "d:2"], [ADA, "image/png"]]
    ours, theirs, document = sim.posted[ADA]
    assert (theirs.id, theirs.request) == (told["sent"], ours.request)
    assert (document.file, told["too_long"]) == (("a.pdf", "application/pdf", b"%PDF"), 100)
