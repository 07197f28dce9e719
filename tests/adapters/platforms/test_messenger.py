"""What is particular to Messenger."""

import pytest

from postgate.adapters.platforms.messenger.events import label
from postgate.domain.content import Content
from postgate.domain.inbound import Message, Receipt
from postgate.domain.outcomes import Refused
from postgate.testing.conformance import open_stage
from postgate.testing.conformance.stage import new_key
from tests.adapters.platforms.hooked_stage import APPROVAL, findings, heard, told_by
from tests.harnesses.messenger import MessengerHarness
from tests.simulators.meta.messenger import PAGE_ID

ADA = MessengerHarness.sender


@pytest.fixture
async def stage():
    async with open_stage(MessengerHarness) as stage:
        yield stage


@pytest.fixture
def sim(stage):
    return stage.harness.sim


async def test_a_day_after_the_person_wrote_the_window_is_closed(stage, sim):
    to = await stage.open(stage.chat())
    sim.wrote_at[ADA] -= 24 * 3600
    outcome = await stage.create(to, Content("late"), new_key())
    assert isinstance(outcome, Refused)
    assert outcome.why == "window"


async def test_the_echo_of_a_prompt_names_it_as_its_create_did(stage):
    posted = await stage.post(await stage.open(stage.chat()), Content("May I?", buttons=APPROVAL))
    assert (await stage.gets(Receipt, bool, "the echo")).message_id == posted


async def test_deliveries_and_echoes_count_even_while_another_app_holds_the_chat(stage, sim):
    sim.event(ADA, delivery={"mids": ["m_1"], "watermark": 1})
    echo = {"is_echo": True, "mid": "m_2", "metadata": label("k2")}
    sim.event(PAGE_ID, ADA, under="standby", message=echo)
    assert await heard(stage) == [
        Receipt(chat=ADA, message_id="m_1", status="delivered"),
        Receipt(chat=ADA, message_id="m_2", status="sent", key="k2"),
    ]


async def test_staff_other_pages_held_chats_and_reactions_reach_no_agent(stage, sim):
    sim.event(PAGE_ID, ADA, message={"is_echo": True, "mid": "m_1", "text": "Bo here"})
    sim.event(ADA, "77", page="77", message={"mid": "m_2", "text": "to another Page"})
    sim.event(ADA, under="standby", message={"mid": "m_3", "text": "to Bo"})
    sim.event(ADA, reaction={"mid": "m_1", "action": "react"})
    sim.event(ADA, message_edit={"mid": "m_3", "text": "edited"})
    assert await heard(stage) == []


async def test_a_button_that_the_page_set_up_itself_is_heard_as_its_title(stage, sim):
    sim.event(ADA, postback={"mid": "m_1", "title": "Get Started", "payload": "GET_STARTED"})
    [message] = await heard(stage)
    assert isinstance(message, Message)
    assert message.text == "Get Started"


async def test_a_shared_link_is_text_and_is_never_fetched(stage, sim):
    link = {"type": "fallback", "payload": {"url": "https://example.com/"}}
    sim.write(ADA, text="https://example.com/", attachments=[link])
    sim.write(ADA, attachments=[{"type": "template", "payload": None}])
    shared, template = await heard(stage)
    assert (shared.text, shared.files) == ("https://example.com/", ())
    assert template.unreadable


async def test_the_doctor_names_a_subscription_that_only_another_app_has(stage, sim):
    sim.fields.remove("message_echoes")
    [problem] = await findings(stage, "problem")
    assert "message_echoes" in problem


async def test_metas_sdk_reads_the_simulator_and_sends_what_the_adapter_sends(stage, sim):
    await stage.create(await stage.open(stage.chat()), Content("hello"), "k1")
    told = await told_by("facebook-business==27.0.2", stage, label=label("k1"))
    assert told == {"fields": sim.fields, "stranger": [100, 2018001]}
    ours, theirs = sim.posted[ADA]
    assert theirs.request == ours.request
