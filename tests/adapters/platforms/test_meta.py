"""What WhatsApp and Messenger have in common."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from postgate.adapters.platforms.messenger import Messenger
from postgate.adapters.platforms.meta.markup import escape
from postgate.adapters.platforms.whatsapp import WhatsApp
from postgate.domain.content import Content, Span
from postgate.domain.errors import Misconfigured
from postgate.domain.inbound import Press
from postgate.domain.outcomes import NotSent, Refused, Throttled, Unknown
from postgate.domain.platform import Webhook
from postgate.testing.conformance import open_stage
from postgate.testing.conformance.checks.files import DOCUMENT
from postgate.testing.conformance.proxy import DROP_REPLY
from postgate.testing.conformance.stage import new_key
from tests.adapters.platforms.hooked_stage import APPROVAL, choices, outcome_of, post_whole
from tests.harnesses.messenger import MessengerHarness
from tests.harnesses.whatsapp import WhatsAppHarness
from tests.simulators.meta.graph import VERIFY_TOKEN
from tests.simulators.meta.whatsapp import visible


@pytest.fixture(params=[WhatsAppHarness, MessengerHarness], ids=["whatsapp", "messenger"])
async def stage(request):
    async with open_stage(request.param) as stage:
        yield stage


async def test_the_callback_address_is_confirmed_with_the_verify_token(stage):
    query = f"hub.mode=subscribe&hub.challenge=1158201444&hub.verify_token={VERIFY_TOKEN}"
    reply = await stage.adapter.receive(Webhook({}, b"", "GET", query), stage.inbox)
    assert reply == (200, b"1158201444", "text/plain")


async def test_a_wrong_app_secret_shows_at_the_start(stage):
    with pytest.raises(Misconfigured, match="appsecret_proof"):
        await stage.build(app_secret="another").identify()


@pytest.mark.parametrize("setting", ["token", "app_secret", "verify_token"])
@pytest.mark.parametrize("value", ["", "pasted\n"])
def test_an_empty_or_broken_credential_is_refused(setting, value):
    with pytest.raises(ValidationError, match=setting):
        WhatsApp.Settings(**WhatsAppHarness().settings() | {setting: value})


async def test_each_error_code_gets_its_class(stage):
    for code, subcode, kind, fields in [
        (190, 463, NotSent, {}),
        (10, None, NotSent, {}),
        (131057, None, NotSent, {}),
        (200, 1545041, Refused, {"why": "permanent"}),
        (131048, None, Refused, {"why": "permanent"}),
        (131047, None, Refused, {"why": "window"}),
        (10, 2018278, Refused, {"why": "window"}),
        (1, 1357046, Unknown, {}),
        (131000, None, Unknown, {}),
        (130429, None, Throttled, {"scope": "account"}),
        (4, None, Throttled, {"scope": "account"}),
        (131056, None, Throttled, {"scope": "chat"}),
    ]:
        outcome = await outcome_of(stage, stage.harness.error(code, "No", subcode))
        assert type(outcome) is kind, code
        assert {name: getattr(outcome, name) for name in fields} == fields, code


async def test_an_upload_whose_reply_is_lost_is_not_a_doubt(stage):
    to = await stage.open(stage.chat())
    stage.harness.proxy.inject(DROP_REPLY)
    assert isinstance(await stage.create(to, DOCUMENT, new_key()), NotSent)
    await stage.shows(stage.chat())


@pytest.mark.parametrize("buttons", [APPROVAL, choices(9, "A choice with a very long name")])
async def test_a_long_prompt_shows_every_word_and_label_and_can_be_pressed(stage, buttons):
    shown = await post_whole(stage, Content("word " * 700, buttons=buttons))
    assert sum(each.text.count("word") for each in shown) == 700
    assert all(button.label in shown[-1].text for button in buttons)
    assert len(shown[-1].buttons) == len(buttons)
    stage.harness.sim.press(stage.harness.sender, shown[-1].buttons[1])
    assert (await stage.gets(Press, bool, "the press")).data == buttons[1].data


async def test_one_unreadable_entry_blocks_no_other(stage):
    sim = stage.harness.sim
    url, sim.hook_url = sim.hook_url, ""
    said = sim.say(stage.harness.sender, "half a pair: \ud83d")
    sim.hook_url = url
    sim.notify(7, {"id": [], "changes": [None]}, *json.loads(said.body)["entry"])
    assert (await stage.hears("half")).text == "half a pair: \N{REPLACEMENT CHARACTER}"


def test_web_addresses_and_names_with_underscores_are_left_alone():
    text = "see https://example.com/_a_/~b~/*c* for snake_case_name and 2 * 3"
    assert escape(text) == text


@settings(derandomize=True, max_examples=300)
@given(st.text("*_~`> a.\n", max_size=12))
def test_escaped_text_shows_as_it_was_written(text):
    assert visible(escape(text)).replace("\N{ZERO WIDTH SPACE}", "") == text


@pytest.mark.parametrize("adapter", [WhatsApp, Messenger])
def test_a_link_never_measures_less_as_its_label_grows(adapter):
    url = "https://example.com/a"
    heads = [Content(url[:n], (Span("link", 0, n, url),)) for n in range(1, len(url) + 1)]
    sizes = [adapter.abilities.text.measure(head) for head in heads]
    assert sizes == sorted(sizes)
