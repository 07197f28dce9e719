"""What is particular to QQ."""

import json
from pathlib import Path

import pytest

from postgate.adapters.platforms.qq import QQ, events, webhook
from postgate.domain.content import Content, Span
from postgate.domain.layout import CUT_MARK
from postgate.domain.outcomes import Accepted, NotSent, Refused
from postgate.domain.platform import Destination, Webhook
from postgate.testing.conformance import Chat, Reply, proxy
from postgate.testing.conformance.stage import new_key, open_stage
from tests.harnesses._hooked import as_webhook
from tests.harnesses.qq import QQHarness
from tests.simulators import hooked
from tests.simulators.qq import APP_ID, SECRET, QQSimulator
from tests.simulators.sdk_clients import sdk_client, until

GROUP = Chat(1, "group")


@pytest.fixture
async def kit():
    async with open_stage(QQHarness) as kit:
        yield kit


@pytest.fixture
def sim(kit):
    return kit.harness.sim


@pytest.fixture
async def qq(stage):
    """A harness whose `tell` goes to a gateway."""
    async with QQHarness(hook_url="") as harness:
        gateway = await stage.start(channels={"qq": harness.settings()})

        async def tell(chat, text):
            await harness.say(chat, text)
            request = as_webhook(harness.last_said[chat])
            await gateway.channels["qq"].platform.receive(request, gateway.inboxes["qq"])

        harness.tell = tell
        yield harness


def address_check(**fields):
    return Webhook({}, json.dumps({"op": 13, "d": fields}).encode())


async def test_the_address_check_is_answered_as_in_qqs_own_example(kit):
    request = address_check(plain_token="Arq0D5A61EgUu4OxUvOp", event_ts="1725442341")
    reply = await kit.build(secret="DG5g3B4j9X2KOErG").receive(request, kit.inbox)
    assert json.loads(reply.body)["signature"].startswith("87befc99c42c651b3aac0278e71ada33")


@pytest.mark.parametrize("fields", [("1", '{"op":0}'), ('1{"op":0}', "a"), (1, None)])
async def test_the_address_check_signs_nothing_that_could_be_an_event(kit, fields):
    request = address_check(event_ts=fields[0], plain_token=fields[1])
    assert (await kit.adapter.receive(request, kit.inbox)).status == 400


async def test_a_closed_window_a_spent_quota_and_no_message_all_end_the_same_way(kit, sim):
    direct, group = await kit.open(Chat(1)), await kit.open(GROUP)
    sim.ahead_s = 301
    for _ in range(QQ.abilities.reply_quota):
        await kit.post(direct, Content("again"))
    for to in (direct, group, Destination(direct.chat)):
        outcome = await kit.create(to, Content("more"), new_key())
        assert (type(outcome), outcome.why) == (Refused, "window")


async def test_an_answer_uses_its_questions_quota_unless_that_is_much_older(kit, sim):
    first = await kit.open(GROUP)
    for ahead_s, wanted in ((10, 0), (400, -1)):
        sim.ahead_s = ahead_s
        to = await kit.open(GROUP)
        await kit.post(to._replace(reply_to=first.context), Content("yes"))
        sent = sim.posted[kit.harness.place(GROUP)][-1].request
        assert sent["msg_id"] == [*sim.questions][wanted]


async def test_a_token_that_qq_has_dropped_is_replaced(kit, sim):
    to = await kit.open(Chat(1))
    sim.tokens.clear()
    assert isinstance(await kit.create(to, Content("hi"), new_key()), NotSent)
    await kit.post(to, Content("hi"))


async def test_a_message_held_for_review_is_not_sent_again(kit):
    held = Reply.json(202, {"code": 304024, "message": "reply message is waiting for audit now"})
    kit.harness.proxy.inject(proxy.Fault(forward=False, reply=held), when=kit.harness.is_write)
    assert isinstance(await kit.create(await kit.open(Chat(1)), Content("hi"), "key"), Accepted)


async def test_a_refused_link_is_explained(kit):
    outcome = await kit.create(await kit.open(Chat(1)), Content("https://a.test/"), new_key())
    assert "registered" in outcome.detail


async def test_a_tag_that_is_split_between_styles_mentions_nobody(kit):
    await kit.post(await kit.open(GROUP), Content("<@ada>", (Span("bold", 0, 1),)))
    assert await kit.harness.pinged(GROUP) == []


def test_transcripts_faces_and_addresses_without_a_scheme_are_read():
    attachments = [
        {"content_type": "voice", "url": "files.qq.com/v", "asr_refer_text": "spoken"},
        {"content_type": "image/png", "url": "//files.qq.com/i"},
    ]
    said = {"id": "1", "author": {"user_openid": "A"}, "timestamp": "2026-01-01T08:00:00+08:00"}
    said |= {"content": '<faceType=1,faceId="14",ext="e30=">', "attachments": attachments}
    message = events.read(webhook.Payload(0, "C2C_MESSAGE_CREATE", said))
    assert message.text == "[emoji]\nspoken"
    assert [file.ref for file in message.files] == ["https://files.qq.com/i"]


async def test_the_doctor_names_qq_numbers_in_allow(kit):
    assert (await kit.build(allow=[12345678]).diagnose(None))[-1].level == "problem"


async def test_a_lost_answer_shows_once_though_the_person_has_written_since(stage, qq):
    stage.model.next("Booked.")
    qq.fail_next("lose_reply")
    outage = proxy.Fault(forward=False, reply=Reply(502))
    qq.proxy.inject(outage, when=qq.is_write, times=1000)
    await qq.tell(Chat(1), "book")
    await until(lambda: qq.sim.posted[qq.sender])
    await qq.tell(Chat(1), "/status")
    qq.heal()

    await stage.delivered()
    assert (await qq.texts(Chat(1))).count("Booked.") == 1


async def test_a_long_answer_is_cut_to_fit_the_quota(stage, qq):
    stage.model.next("word " * 3000)
    await qq.tell(Chat(1), "go")
    await stage.delivered()
    assert [text.endswith(CUT_MARK) for text in await qq.texts(Chat(1))] == [False, False, True]


async def test_a_late_answer_in_a_group_is_expired_in_the_audit(stage, qq):
    qq.sim.ahead_s = -301
    outage = proxy.Fault(forward=False, reply=Reply(502))
    qq.proxy.inject(outage, when=qq.is_write, times=1000)
    await qq.tell(GROUP, "go")
    qq.sim.ahead_s = 0
    qq.heal()
    assert "reply window" in (await stage.in_state("expired")).reason


async def test_a_client_for_the_real_service_works_with_the_simulator():
    script = Path(hooked.__file__).with_name("hooked_clients") / "with_nonebot_qq.py"
    async with QQSimulator() as sim:
        said = [sim.say("ADA", "hello", "GROUP"), sim.say("ADA", "hello")]
        given = {"url": sim.url, "app_id": APP_ID, "secret": SECRET}
        given["webhooks"] = [(each.headers, each.body.decode()) for each in said]
        requirement = "nonebot-adapter-qq==1.7.3 httpx==0.28.1"
        async with sdk_client(requirement, script, json.dumps(given)) as told:
            assert await told() == {
                "name": "Robot",
                "heard": ["GroupAtMessageCreateEvent", "C2CMessageCreateEvent"],
                "repeated": 40054005,
            }
    assert [len(sim.posted[chat]) for chat in ("GROUP", "ADA")] == [1, 1]
