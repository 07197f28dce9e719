"""What is particular to Teams."""

import json
from pathlib import Path

import pytest

from postgate.domain.content import Button, Content
from postgate.domain.inbound import Message, Quote
from postgate.domain.outcomes import NotSent, Refused, Unknown
from postgate.domain.platform import Destination
from postgate.testing.conformance import Attachment, Chat, Reply, open_stage
from postgate.testing.conformance.proxy import Fault
from postgate.testing.conformance.stage import new_key
from tests.harnesses._hooked import as_webhook
from tests.harnesses.teams import TeamsHarness
from tests.simulators import teams
from tests.simulators.sdk_clients import sdk_client

DIRECT = "a:1chat1"
SDK = " ".join(f"microsoft-teams-{part}==2.1.1" for part in ("apps", "api", "cards", "common"))
HELLO = Content("hello")


@pytest.fixture
async def stage():
    async with open_stage(TeamsHarness) as stage:
        stage.sim = stage.harness.sim
        yield stage


async def receive(stage, **fields):
    delivery = stage.sim.signed(stage.sim.activity(DIRECT, **{"text": "hi"} | fields))
    return (await stage.adapter.receive(as_webhook(delivery), stage.inbox)).status


async def downloaded(stage):
    [file] = (await stage.gets(Message, lambda message: message.files, "the file")).files
    return file, b"".join([chunk async for chunk in stage.adapter.download(file)])


async def test_an_answer_goes_to_the_signed_service_url_and_a_cold_post_to_api_base(stage):
    to = await stage.open(Chat(1))
    await stage.post(to, HELLO)
    await stage.post(Destination(to.chat), HELLO)
    writes = filter(stage.harness.is_write, stage.harness.proxy.requests)
    assert [request.path.split("/")[1] for request in writes] == ["emea", "teams"]


async def test_a_service_url_that_was_not_signed_is_never_stored(stage):
    assert await receive(stage, serviceUrl=f"{stage.sim.url}/emea/") == 403
    assert stage.inbox.items == []


async def test_a_key_that_is_not_endorsed_for_teams_proves_nothing(stage):
    stage.sim.signer.published["endorsements"] = ["webchat"]
    assert await receive(stage) == 403


async def test_without_the_keys_a_webhook_is_put_off_and_the_doctor_says_why(stage):
    stage.adapter = stage.build(keys_url=f"{stage.harness.url}/missing")
    assert await receive(stage) == 503
    [finding] = await stage.adapter.diagnose(None)
    assert finding.level == "problem"
    assert "keys_url" in finding.text


async def test_a_document_is_fetched_without_the_token_and_its_address_is_not_stored(stage):
    stage.sim.share(DIRECT, "plan.pdf", "application/pdf", b"%PDF")
    file, data = await downloaded(stage)
    assert (file.name, file.media_type, data) == ("plan.pdf", "application/pdf", b"%PDF")
    assert "download.aspx" not in file.ref
    assert stage.sim.fetched_with == [None]


async def test_a_picture_away_from_the_platform_is_not_fetched(stage):
    async with teams.TeamsSimulator() as elsewhere:
        picture = {"contentType": "image/*", "contentUrl": f"{elsewhere.url}/a.png"}
        await receive(stage, text="", attachments=[picture])
    [message] = stage.inbox.messages
    assert (message.files, bool(message.unreadable)) == ((), True)


async def test_a_picture_away_from_the_signed_service_url_is_fetched_without_the_token(stage):
    stage.sim.files["p"] = b"PNG"
    address = f"{stage.harness.url}/personal/download.aspx?tempauth=p"
    stage.sim.public_url = stage.sim.url  # the service URL: another origin than the picture's
    await receive(stage, attachments=[{"contentType": "image/*", "contentUrl": address}])
    assert (await downloaded(stage))[1] == b"PNG"
    assert stage.sim.fetched_with == [None]


async def test_a_document_cannot_be_sent(stage):
    document = Attachment("a.pdf", "application/pdf", b"%PDF")
    assert isinstance(await stage.create(await stage.open(Chat(1)), document, new_key()), Refused)


async def test_mentions_quotes_commands_and_other_bots_are_read(stage):
    quoted = {
        "messageId": "1",
        "senderId": teams.BOT["id"],
        "senderName": "Helper",
        "preview": "42",
    }
    entities = [{"type": "quotedReply", "quotedReply": quoted}, {"type": "mention"}]
    await receive(stage, text='<quoted messageId="1"/> ask <at>Bo</at>', entities=entities)
    await receive(stage, text="!stop", **{"from": {"id": "28:another"}})
    reply, command = stage.inbox.messages
    assert (reply.text, reply.quote) == ("ask @Bo", Quote("42", "Helper", ours=True))
    assert (command.text, command.sender.is_bot) == ("/stop", True)


async def test_edits_reactions_and_the_bots_own_activities_are_not_messages(stage):
    for kind in ("messageUpdate", "messageReaction", "conversationUpdate"):
        assert await receive(stage, type=kind) == 200
    assert await receive(stage, **{"from": teams.BOT}) == 200
    assert stage.inbox.items == []


async def test_a_revoked_token_costs_one_attempt(stage):
    to = await stage.open(Chat(1))
    await stage.post(to, HELLO)
    stage.sim.tokens.clear()
    assert isinstance(await stage.create(to, HELLO, new_key()), NotSent)
    await stage.post(to, HELLO)


@pytest.mark.parametrize(
    ("status", "body", "outcome"),
    [
        (412, {"error": {"code": "PreconditionFailed"}}, NotSent),
        (403, {"errorCode": 209, "message": '{"subCode": "MessageWritesBlocked"}'}, Refused),
        (413, {"error": {"code": "MessageSizeTooBig"}}, Refused),
        (502, {"error": {"code": "ServiceError"}}, Unknown),
        (202, {}, Unknown),
    ],
)
async def test_each_reply_gets_its_class(stage, status, body, outcome):
    to = await stage.open(Chat(1))
    stage.harness.proxy.inject(Fault(False, Reply.json(status, body)), when=stage.harness.is_write)
    assert isinstance(await stage.create(to, HELLO, new_key()), outcome)


async def test_the_doctor_tells_whether_the_app_is_installed_in_a_chat(stage):
    assert (await stage.adapter.diagnose(DIRECT))[-1].level == "problem"
    await stage.open(Chat(1))
    assert (await stage.adapter.diagnose(DIRECT))[-1].level == "ok"


async def test_microsofts_sdk_agrees_with_the_simulator_and_the_adapter(stage):
    chat, sim = Chat(1, "thread"), stage.sim
    to = await stage.open(chat)
    prompt = Content("May I?", buttons=(Button("Allow", "a"),))
    sent = [sim.versions[await stage.post(to, content)][0] for content in (HELLO, prompt)]
    _, headers, body, _ = stage.harness.last_said[chat]
    proof = headers["authorization"].split()[1]
    script = Path(teams.__file__).with_name("teams_sdk.py")
    arguments = sim.url, teams.APP_ID, sim.tokens[-1], proof, body, json.dumps(sent)
    async with sdk_client(SDK, script, *arguments) as told:
        assert await told() == {
            "audience": teams.APP_ID,
            "mentioned": True,
            "format": "xml",
            "actions": ["Allow"],
        }
    await stage.shows(chat, "hello", "May I?", "final")
