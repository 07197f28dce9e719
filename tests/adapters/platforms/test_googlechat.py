"""What is particular to Google Chat."""

import json
from pathlib import Path

import pytest
from pydantic import ValidationError

from postgate.domain.content import Button, Content
from postgate.domain.errors import Misconfigured
from postgate.domain.inbound import Press
from postgate.domain.outcomes import Accepted, Refused, Unknown
from postgate.domain.platform import Destination, Webhook
from postgate.testing.conformance import Chat, open_stage
from postgate.testing.conformance.proxy import DROP_REQUEST
from tests.harnesses.googlechat import GoogleChatHarness
from tests.simulators import googlechat
from tests.simulators.sdk_clients import sdk_client

HELLO = Content("hello")
PROMPT = Content("May I?", buttons=(Button("Allow", "a"),))


@pytest.fixture
async def stage():
    async with open_stage(GoogleChatHarness) as stage:
        stage.sim = stage.harness.sim
        yield stage


async def test_a_repeat_shows_nothing_new_even_if_google_has_forgotten_the_request(stage):
    to = await stage.open(Chat(1))
    first = await stage.create(to, HELLO, "Key1")
    stage.sim.request_ids.clear()
    stage.harness.proxy.inject(DROP_REQUEST, when=lambda request: request.method == "GET")
    assert isinstance(await stage.create(to, HELLO, "Key1"), Unknown)
    assert await stage.create(to, HELLO, "Key1") == first
    await stage.shows(Chat(1), "hello")


async def test_the_longest_keys_stay_apart_when_they_differ_only_in_case(stage):
    to = await stage.open(Chat(1))
    for key in ("a" * 25, "A" * 25):
        assert isinstance(await stage.create(to, HELLO, key), Accepted)
    await stage.shows(Chat(1), "hello", "hello")


async def test_with_threads_a_question_in_a_space_is_answered_under_it(stage):
    stage.adapter = stage.build(threads=True)
    assert not (await stage.open(Chat(1))).thread
    to = await stage.open(Chat(1, "group"))
    await stage.post(to, PROMPT)
    stage.sim.press(to.chat, "Allow", to.thread)
    assert to.thread
    assert (await stage.gets(Press, bool, "the press")).thread == to.thread


async def test_a_slash_command_keeps_its_name_and_a_drive_file_is_unreadable(stage):
    stage.sim.say("spaces/DM1", "", attachment=[{"source": "DRIVE_FILE", "driveDataRef": {}}])
    stage.sim.say("spaces/DM1", "/stop now", argumentText=" now", slashCommand={"commandId": "1"})
    assert (await stage.hears("now")).text == "/stop now"
    assert "Drive" in stage.inbox.messages[0].unreadable


@pytest.mark.parametrize(
    ("email", "status"), [(googlechat.CHAT, 200), ("cy@example.com", 401), (googlechat.ADD_ON, 401)]
)
async def test_with_the_endpoint_as_audience_only_chats_own_id_token_counts(stage, email, status):
    adapter = stage.build(project_number=None, endpoint_url=googlechat.ENDPOINT)
    headers = stage.sim.signer.headers(
        iss="https://accounts.google.com", aud=googlechat.ENDPOINT, email=email, email_verified=True
    )
    assert (await adapter.receive(Webhook(headers, b"{}"), stage.inbox)).status == status


async def test_an_address_that_is_no_space_is_refused_with_an_example(stage):
    outcome = await stage.create(Destination("general"), HELLO, "key")
    assert isinstance(outcome, Refused)
    assert "spaces/" in outcome.detail


async def test_a_key_file_works_and_each_bad_key_is_named(stage, tmp_path):
    path = tmp_path / "key.json"
    with pytest.raises(Misconfigured, match="key_file: cannot read"):
        await stage.build(key=None, key_file=path).identify()
    path.write_text(googlechat.key_file())
    assert (await stage.build(key=None, key_file=path).identify()).account == "helper"
    with pytest.raises(Misconfigured, match="not a Google service account"):
        await stage.build(key="{}").identify()
    broken = json.dumps(json.loads(googlechat.key_file()) | {"private_key": "cut short"})
    with pytest.raises(Misconfigured, match="not an RSA key"):
        await stage.build(key=broken).identify()


@pytest.mark.parametrize("change", [{"project_number": None}, {"add_on": True}, {"key": None}])
def test_settings_without_a_key_or_an_audience_are_refused(change):
    with pytest.raises(ValidationError):
        GoogleChatHarness.adapter.Settings(**GoogleChatHarness().settings() | change)


async def test_the_doctor_tells_whether_the_app_is_in_a_space(stage):
    assert (await stage.adapter.diagnose("spaces/DM1"))[-1].level == "problem"
    await stage.open(Chat(1))
    assert (await stage.adapter.diagnose("spaces/DM1"))[-1].level == "ok"


async def test_googles_sdk_agrees_with_the_simulator_and_the_adapter(stage):
    sim, to = stage.sim, await stage.open(Chat(1))
    said = json.loads(sim.deliveries[-1].body)["message"]
    messages = json.dumps([said, sim.versions[await stage.post(to, PROMPT)][0]])
    script = Path(googlechat.__file__).with_name("googlechat_sdk.py")
    arguments = sim.url, googlechat.key_file(), to.chat, messages
    # The proxy setting keeps any call that the SDK adds by itself on loopback.
    async with sdk_client(
        "google-apps-chat==0.10.7", script, *arguments, https_proxy=sim.url
    ) as told:
        result = await told()
    _, kept, slip = sim.posted[to.chat, ""]
    assert result == {
        "names": [kept],
        "said": said["text"],
        "syntax": "MARKUP_SYNTAX_MARKDOWN",
        "buttons": ["Allow"],
    }
    assert (sim.versions[kept][-1]["text"], sim.deleted) == ("final", {slip})
