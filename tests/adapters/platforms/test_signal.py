"""What is particular to Signal."""

from pathlib import Path

import pytest

from postgate.adapters.platforms.signal import Signal, daemon
from postgate.domain.content import Content, Span
from postgate.domain.errors import Misconfigured
from postgate.domain.inbound import Press, Receipt
from postgate.domain.outcomes import Refused, Throttled, Unknown
from postgate.testing.conformance import Chat
from postgate.testing.conformance.stage import new_key, open_stage
from tests.harnesses.signal import SignalHarness
from tests.simulators import hooked
from tests.simulators.sdk_clients import sdk_client
from tests.simulators.signal import ACCOUNT, ADA, RpcError, SignalSimulator, undelivered


@pytest.fixture
async def stage():
    async with open_stage(SignalHarness) as stage:
        yield stage


@pytest.fixture
def sim(stage):
    return stage.harness.sim


async def test_styles_are_counted_in_utf16_and_move_with_a_spelled_out_link(stage, sim):
    spans = (Span("link", 2, 6, "https://example.com"), Span("bold", 7, 11))
    await stage.post(await stage.open(Chat(1)), Content("😀 docs here", spans))
    [posted] = sim.posted[ADA]
    assert posted.text == "😀 docs (https://example.com) here"
    assert posted.request["textStyle"] == ["30:4:BOLD"]


async def test_an_answer_in_a_group_quotes_the_question(stage, sim):
    to = await stage.open(Chat(1, "group"))
    question = stage.inbox.messages[0].id
    await stage.post(to._replace(reply_to=question), Content("yes"))
    request = sim.posted["G1+/=="][0].request
    assert f"{request['quoteAuthor']}:{request['quoteTimestamp']}" == question


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (undelivered("NETWORK_FAILURE"), Unknown),
        (undelivered("RATE_LIMIT_FAILURE", "NETWORK_FAILURE"), Unknown),
        (undelivered("RATE_LIMIT_FAILURE", "UNREGISTERED_FAILURE"), Throttled),
        (undelivered("IDENTITY_FAILURE"), Refused),
        (RpcError(-32603, "Failed to send message: data:text/plain;base64,cHJpdmF0ZQ"), Unknown),
    ],
)
async def test_a_failed_send_is_judged_by_what_befell_its_recipients(stage, sim, error, outcome):
    sim.errors.append(error)
    result = await stage.create(await stage.open(Chat(1)), Content("hi"), new_key())
    assert isinstance(result, outcome)
    assert "cHJpdmF0ZQ" not in repr(result)


async def test_receipts_name_the_message_as_its_create_did(stage, sim):
    id = await stage.post(await stage.open(Chat(1)), Content("hi"))
    sim.envelope(ADA, receiptMessage={"isDelivery": False, "isRead": True, "timestamps": [int(id)]})
    receipt = await stage.gets(Receipt, bool, "the receipt")
    assert receipt == Receipt(chat=ADA, message_id=id, status="read")


async def test_only_a_reaction_added_to_the_bots_message_is_a_press_in_any_skin_tone(stage, sim):
    sim.react(ADA, "👎", 1, isRemove=True)
    sim.react(ADA, "👎", 1, targetAuthorNumber=None)
    sim.react(ADA, "👍🏽", 1)
    assert (await stage.gets(Press, bool, "the press")).data == "👍"


async def test_edits_updates_and_broken_envelopes_are_not_messages(stage, sim):
    edit = {"targetSentTimestamp": 1, "dataMessage": {"timestamp": 2, "message": "edited"}}
    sim.envelope(ADA, editMessage=edit)
    sim.say(ADA, None, "group", isExpirationUpdate=True)
    sim.emit({"account": ACCOUNT, "exception": {"type": "UntrustedIdentityException"}})
    sim.emit([])
    await stage.open(Chat(1))
    assert len(stage.inbox.items) == 1


async def test_view_once_media_is_not_kept(stage, sim):
    sim.say(ADA, "look", viewOnce=True, attachments=[{"id": "a", "contentType": "image/png"}])
    message = await stage.hears("look")
    assert (message.files, "view-once" in message.unreadable) == ((), True)


async def test_quoting_the_bot_addresses_it_and_other_mentions_are_spelled_out(stage, sim):
    quote, bo = {"authorNumber": ACCOUNT, "text": "42"}, {"number": "+15550100002", "start": 5}
    sim.say(ADA, "tell \ufffc", "group", quote=quote, mentions=[bo])
    message = await stage.hears("tell")
    assert (message.text, message.addressed) == ("tell @+15550100002", True)


async def test_what_waited_on_signals_server_arrives_with_the_next_listener(stage, sim):
    await stage.stop()
    await stage.until(lambda: not any(s.request.transport for s in sim.streams), "the hang-up")
    sim.say(ADA, "meanwhile")
    await stage.start()
    await stage.hears("meanwhile")


async def test_a_silent_stream_is_replaced(stage, monkeypatch):
    monkeypatch.setattr(daemon, "SILENCE_S", 0.3)
    await stage.stop()
    await stage.start()
    stage.harness.go_silent()
    await stage.until(lambda: any("timed out" in each for each in stage.told), "the timeout")

    async def gets_through():
        await stage.harness.say(Chat(1), "anybody there?")
        return await stage.soon(lambda: stage.inbox.messages)

    await stage.until(gets_through, "a message on a new stream")


async def test_a_daemon_for_one_account_or_another_host_is_explained(stage, sim):
    sim.single_account = True
    with pytest.raises(Misconfigured, match="without -a"):
        await stage.replica()
    sim.hosts = set()
    with pytest.raises(Misconfigured, match="--http"):
        await stage.replica()


async def test_the_doctor_names_changed_safety_numbers_and_phone_numbers_in_allow(stage, sim):
    sim.identities = [{"trustLevel": "UNTRUSTED"}, {"trustLevel": "TRUSTED_UNVERIFIED"}]
    findings = await stage.build(allow=["+15550100001"]).diagnose(None)
    assert [finding.level for finding in findings] == ["ok", "warning", "problem"]


def test_a_number_that_yaml_read_as_an_integer_keeps_its_plus():
    assert Signal.Settings(platform="signal", account=15550100000).account == ACCOUNT


async def test_a_client_for_the_real_daemon_works_with_the_simulator():
    script = Path(hooked.__file__).with_name("hooked_clients") / "with_pysignalclijsonrpc.py"
    async with SignalSimulator() as sim:
        sim.groups.add("G==")
        arguments = (sim.url, ACCOUNT, "+15550100001", "G==")
        async with sdk_client("pysignalclijsonrpc==25.9.0", script, *arguments) as told:
            version, ids, error = await told()
    assert version == "0.14.6"
    assert ids == [sim.posted[chat][0].id for chat in arguments[2:]]
    assert "account does not exist" in error
