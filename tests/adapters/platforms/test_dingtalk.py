"""What is particular to DingTalk. The conformance kit covers the rest."""

import pytest

from postgate.adapters.platforms.dingtalk import stream
from postgate.domain.content import Content
from postgate.domain.errors import PostgateError
from postgate.domain.inbound import Message, Quote
from postgate.domain.means import Means
from postgate.domain.outcomes import Accepted, NotSent, Refused, Throttled, Unknown
from postgate.domain.platform import Destination
from postgate.testing.conformance import Attachment, Chat, Reply
from postgate.testing.conformance.checks.evidence import lose
from postgate.testing.conformance.checks.receiving import a_connection_that_goes_silent_is_replaced
from postgate.testing.conformance.proxy import Fault
from postgate.testing.conformance.stage import open_stage
from tests.harnesses.dingtalk import DingTalkHarness, DingTalkPlainHarness
from tests.simulators.dingtalk import ADA, TEMPLATE
from tests.simulators.dingtalk.api import CARDS, SEND
from tests.simulators.dingtalk.simulator import ROBOT

TO = Destination(f"user:{ADA}")
HI = Content("hi")
FILE = Attachment("a.pdf", "application/pdf", b"%PDF")


@pytest.fixture
async def stage():
    async with open_stage(DingTalkPlainHarness) as stage:
        yield stage


@pytest.fixture
def sim(stage):
    return stage.harness.sim


@pytest.fixture
def cards(stage):
    return stage.build(card_template=TEMPLATE)


async def heard(stage, text):
    message = await stage.hears(text)
    return Destination(message.chat, context=message.context)


async def test_only_a_template_brings_edits_buttons_and_evidence(stage, cards):
    def offered(adapter):
        means = Means.of(adapter, None)
        return means.edit, means.find, means.abilities.choices, means.abilities.key_window_s

    assert offered(stage.adapter) == (False, False, "text", 0)
    assert offered(cards) == (True, True, "buttons", 0)


@pytest.mark.parametrize(
    ("status", "body", "outcome"),
    [
        (403, {"code": "Forbidden.AccessDenied.QpsLimitForApi"}, Throttled(2, "account")),
        (400, {"code": "send.too.fast"}, Throttled(60)),
        (200, {"errcode": 130101}, Throttled(600)),
        (200, {"errcode": 15, "errmsg": "timeout"}, Unknown("15: timeout")),
        (504, {"code": "Timeout", "message": "late"}, Unknown("HTTP 504 Timeout: late")),
        (200, {}, Unknown("DingTalk reported success without the message's key")),
        (403, {"code": "Forbidden.X", "message": "no"}, Refused("HTTP 403 Forbidden.X: no")),
    ],
)
async def test_the_code_decides_the_outcome(stage, status, body, outcome):
    fault = Fault(False, Reply.json(status, body))
    stage.harness.proxy.inject(fault, when=stage.harness.is_write)
    assert await stage.create(TO, HI, "k") == outcome


async def test_failures_inside_a_200_are_failures(stage, sim, cards):
    sim.api.flow_controlled.add(ADA)
    assert isinstance(await stage.create(TO, HI, "k"), Throttled)
    sim.api.flow_controlled.clear()
    sim.api.unreachable.add(ADA)
    assert isinstance(await stage.create(TO, HI, "k"), Refused)
    assert await cards.create(TO, HI, "k") == Refused(
        "the card was not delivered: spaceId is illegal"
    )
    assert (await stage.adapter.delete(TO, "k unknown", "d")).why == "frozen"


@pytest.mark.parametrize("payload", [HI, FILE])
async def test_a_revoked_token_is_replaced_on_both_apis(stage, sim, payload):
    await stage.post(TO, payload)
    sim.api.tokens.clear()
    assert isinstance(await stage.create(TO, payload, "k"), NotSent)
    assert isinstance(await stage.create(TO, payload, "k"), Accepted)
    assert len(sim.ever_shown(ADA)) == 2


async def test_a_group_gets_messages_and_cards_and_loses_them_again(stage, cards):
    chat = Chat(1, "group")
    to = await stage.open(chat)
    posted = [await stage.post(to, HI), (await cards.create(to, HI, "k")).message_id]
    await stage.shows(chat, "hi", "hi")
    for id in posted:
        assert await cards.delete(to, id, "d") == Accepted()
    await stage.shows(chat)


async def test_lines_stay_lines_and_a_preview_never_spins(stage, sim, cards):
    await stage.post(TO, Content("one\ntwo"))
    await cards.create(TO, Content("one\ntwo", streaming=True), "k")
    assert [(each.text, each.spinning) for each in sim.ever_shown(ADA)] == [("one\ntwo", False)] * 2


async def test_looking_for_a_card_does_not_change_it(stage, cards):
    stage.adapter = cards
    search = await lose(stage, TO, HI, "lose_reply")
    [found] = (await cards.find(search)).copies
    await stage.edit(TO, found, Content("newer"))
    await cards.find(search)
    await stage.shows(Chat(1), "newer")


async def test_without_the_permission_the_session_webhook_answers_while_it_lasts(stage, sim):
    sim.api.permissions.remove(SEND)
    await stage.post(await stage.open(Chat(1)), HI)
    await sim.say(ADA, "long ago", session_s=-1)
    assert SEND in (await stage.create(await heard(stage, "long ago"), HI, "k")).detail
    assert [message.by_session for message in sim.ever_shown(ADA)] == [True]


async def test_an_expired_session_does_not_keep_an_answer_from_a_colleague(stage, sim):
    await sim.say(ADA, "long ago", session_s=-1)
    await stage.post(await heard(stage, "long ago"), HI)
    await stage.shows(Chat(1), "hi")


async def test_a_guest_cannot_pass_for_a_colleague_and_is_answered_by_session(stage, sim):
    await sim.say(ADA, "hello", senderCorpId="another")
    assert (await stage.hears("hello")).sender.id == f"$:LWCP_v1:${ADA}"
    await stage.post(await heard(stage, "hello"), HI)
    await sim.say(ADA, "long ago", senderCorpId="another", session_s=-1)
    assert (await stage.create(await heard(stage, "long ago"), HI, "k")).why == "window"
    assert [message.by_session for message in sim.ever_shown(ADA)] == [True]


async def test_addresses_on_another_host_are_not_called(stage, sim):
    async with DingTalkHarness() as other:
        hook = f"{other.url}/robot/sendBySession?session=x"
        await sim.say(ADA, "hello", senderCorpId="another", sessionWebhook=hook)
        assert isinstance(await stage.create(await heard(stage, "hello"), HI, "k"), Refused)
        sim.api.file_origin = other.url
        await sim.send_file(ADA, *FILE)
        [file] = (await stage.gets(Message, lambda message: message.files, "the file")).files
        with pytest.raises(PostgateError, match="not the platform's address"):
            await anext(stage.adapter.download(file))
        assert other.proxy.requests == []


async def test_transcripts_rich_text_quotes_and_unknown_kinds(stage, sim):
    await sim.stream.push("/v1.0/im/bot/messages/get", {"msgId": 5})
    await sim.send(ADA, msgtype="audio", content={"downloadCode": "c", "recognition": "spoken"})
    pieces = [{"text": "see "}, {"type": "picture", "downloadCode": "c"}, {"text": "this"}]
    await sim.send(ADA, msgtype="richText", content={"richText": pieces})
    await sim.send(ADA, msgtype="unknownMsgType", content={"unknownMsgType": "?"})
    replied = {"senderId": ROBOT, "msgType": "text", "content": {"text": "earlier"}}
    await sim.send(ADA, msgtype="text", text={"content": "why?", "repliedMsg": replied})
    assert (await stage.hears("why?")).quote == Quote("earlier", ours=True)
    spoken, rich, unknown, _ = stage.inbox.messages
    assert (spoken.text, spoken.files) == ("spoken", ())
    assert (rich.text, len(rich.files)) == ("see this", 1)
    assert unknown.unreadable
    await stage.until(lambda: len(sim.stream.acknowledgements) == 5, "the acknowledgements")


async def test_a_ping_is_echoed_and_a_disconnect_brings_a_new_connection_at_once(stage, sim):
    ping = await sim.stream.push("ping", {"opaque": "o-1"}, "SYSTEM")
    await stage.until(lambda: ping in sim.stream.acknowledgements, "the echo")
    assert sim.stream.acknowledgements[ping] == {"opaque": "o-1"}
    heard_before = stage.inbox.times_heard
    await sim.stream.push("disconnect", {"reason": "connection is expired"}, "SYSTEM")
    await stage.until(lambda: stage.inbox.times_heard > heard_before, "a new connection")
    await stage.open(Chat(1))
    assert not [told for told in stage.told if "Traceback" in told]


async def test_a_connection_that_answers_no_ping_is_replaced(monkeypatch):
    monkeypatch.setattr(stream, "PING_S", 0.3)
    monkeypatch.setattr("postgate.adapters.http.KEEP_ALIVE_S", 0.05)
    async with open_stage(DingTalkHarness) as stage:
        await a_connection_that_goes_silent_is_replaced.run(stage)


async def test_the_doctor_names_what_is_missing(stage, sim, cards):
    async def problems(adapter, chat=None):
        return " ".join(text for level, text in await adapter.diagnose(chat) if level == "problem")

    assert await problems(cards, TO.chat) == ""
    await stage.shows(Chat(1))
    assert "templateNotExist" in await problems(stage.build(card_template="other"), TO.chat)
    assert "robot_code" in await problems(stage.build(robot_code="other"))
    sim.api.permissions.clear()
    assert SEND in await problems(stage.adapter)
    assert CARDS in await problems(cards)
