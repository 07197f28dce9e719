"""A whole gateway on platforms that cannot edit, ration edits, close windows or report later."""

from dataclasses import replace
from itertools import permutations

import anyio
import pytest

from postgate.domain.moves import WINDOW_CLOSED
from tests.adapters.platforms import gateway_stage
from tests.adapters.platforms.gateway_stage import CHAT, eventually
from tests.harnesses.whatsapp import WhatsAppHarness
from tests.harnesses.xmpp import XMPPWithCorrectionsHarness
from tests.simulators.model import Tool, Wait
from tests.stage import Stage, until

ADA = WhatsAppHarness.sender

platforms = gateway_stage.platforms


async def previews(platforms, name, words):
    async def is_shown():
        return any(words in text for text in await platforms.read(name))

    await eventually(is_shown, True)


async def test_without_edits_a_typing_hint_is_followed_by_one_answer(stage, platforms):
    whatsapp = await platforms.start("whatsapp")
    go_on = anyio.Event()
    stage.model.next(Tool("search"), "Step one, step", Wait(go_on), " two, done.")
    await whatsapp.say(CHAT, "how?")
    await until(lambda: any(b"typing_indicator" in each.body for each in whatsapp.proxy.requests))
    assert await whatsapp.ever_shown(CHAT) == []

    go_on.set()
    await stage.delivered()
    await platforms.shows("whatsapp", "Step one, step two, done.")
    assert stage.attempts() == [("create", "accepted")]


@pytest.mark.parametrize(
    ("reply", "decided", "answer"),
    [("/approve", "Allowed once", "Deleted."), ("/deny", "Denied", "Kept.")],
)
async def test_without_buttons_an_approval_works_by_reply(stage, platforms, reply, decided, answer):
    async def careful(turn):
        return "Deleted." if await turn.approve("delete") else "Kept."

    Stage.script = careful
    sms = await platforms.start("sms", agent={"kind": "python", "target": "tests.stage:scripted"})
    await sms.say(CHAT, "tidy up")
    await stage.in_state("delivered", "prompt")
    await sms.say(CHAT, reply)
    await stage.delivered()
    prompt, confirmation, last = await platforms.read("sms")
    assert prompt.startswith("Approval needed: delete")
    assert reply in prompt
    assert confirmation.endswith(decided)
    assert last == answer


async def test_previews_leave_the_final_text_an_edit(stage, platforms):
    webex = await platforms.start("webex")
    channel = platforms.gateway.channels["webex"]
    eager = replace(channel.means.abilities, preview_interval_s=0.05)
    channel.means, budget = replace(channel.means, abilities=eager), eager.edit_budget
    gates = [anyio.Event() for _ in range(budget + 3)]
    stage.model.next(*(step for n, gate in enumerate(gates) for step in (f"w{n} ", Wait(gate))))
    await webex.say(CHAT, "count")
    for number, gate in enumerate(gates):
        with anyio.move_on_after(1 if number > budget // 2 else 60):  # previews stop at some point
            while not any(f"w{number}" in text for text in await webex.texts(CHAT)):
                await anyio.sleep(0.1)
        gate.set()

    await stage.delivered()
    await platforms.shows("webex", " ".join(f"w{n}" for n in range(len(gates))))
    [message] = await webex.ever_shown(CHAT)
    assert budget // 2 <= len(message.versions) - 1 <= budget
    assert {outcome for _, outcome in stage.attempts()} == {"accepted"}


@pytest.mark.parametrize(
    ("name", "kind", "removable"),
    [("zulip", None, True), ("xmpp", XMPPWithCorrectionsHarness, False)],
    ids=["zulip", "xmpp"],
)
async def test_past_the_edit_window_the_final_text_is_a_new_message(
    stage, platforms, name, kind, removable
):
    harness = await platforms.start(name, kind)
    go_on = anyio.Event()
    stage.model.next("Step one, step", Wait(go_on), " two, done.")
    await harness.say(CHAT, "how?")
    await previews(platforms, name, "Step one")
    await until(lambda: stage.attempts() == [("create", "accepted")])
    [preview] = await platforms.read(name)
    await platforms.pass_time(platforms.gateway.channels[name].platform.abilities.edit_window_s + 1)
    go_on.set()

    await stage.delivered()
    await platforms.shows(name, *([] if removable else [preview]), "Step one, step two, done.")
    assert "edit" not in {action for action, _ in stage.attempts()}
    audited = await platforms.audit(stage.turns()[0].id)
    assert bool(audited.post.irremovable) != removable


@pytest.mark.parametrize("name", ["whatsapp", "messenger", "qq"])
async def test_a_closed_reply_window_is_named_and_not_tried(stage, platforms, name):
    harness = await platforms.start(name, agent={"timeout_s": 10**6}, deadline_s=10**6)
    go_on = anyio.Event()
    stage.model.next(Wait(go_on), "Too late.")
    await harness.say(CHAT, "take your time")
    await until(lambda: stage.model.calls)
    await platforms.pass_time(
        platforms.gateway.channels[name].platform.abilities.reply_window_s + 1
    )
    go_on.set()

    await stage.in_state("expired")
    await stage.settled()
    audited = await platforms.audit(stage.turns()[0].id)
    assert (audited.delivered, audited.summary) == (False, f"expired: {WINDOW_CLOSED}")
    assert stage.attempts() == []

    stage.model.next("In time.")
    await harness.say(CHAT, "hello?")
    await platforms.shows(name, "In time.")


@pytest.mark.parametrize(("channel", "count"), [({}, 2), ({"max_messages": 1}, 1)])
async def test_a_long_answer_stops_visibly_at_max_messages(stage, platforms, channel, count):
    sms = await platforms.start("sms", **channel)
    stage.model.next("word " * 2000)
    await sms.say(CHAT, "go on")
    await stage.delivered()
    cut = [text.endswith("[cut short]") for text in await platforms.read("sms")]
    assert cut == [False] * (count - 1) + [True]


async def test_receipts_count_in_any_order_and_a_failure_changes_the_verdict(stage, platforms):
    whatsapp = await platforms.start("whatsapp")
    good = permutations(["sent", "delivered", "read"])
    bad = permutations(["sent", "delivered", "failed"])
    for number, statuses in enumerate([*good, *bad]):
        stage.model.next(f"Answer {number}.")
        await whatsapp.say(CHAT, f"question {number}")
        await until(lambda n=number: any(turn.delivered for turn in stage.turns()[n:]))
        for status in statuses * 2:
            errors = [{"code": 131026, "message": "Message undeliverable"}]
            more = {"errors": errors} if status == "failed" else {}
            whatsapp.sim.report(ADA, whatsapp.sim.posted[ADA][-1], status, **more)
        await whatsapp.sim.settled()

        audited = await platforms.audit(stage.turns()[number].id)
        if "failed" in statuses:
            assert (audited.delivered, audited.state) == (False, "failed"), statuses
            assert "undeliverable" in audited.reason
        else:
            assert (audited.delivered, audited.post.receipt) == (True, "read"), statuses
    await stage.settled()
    assert await platforms.read("whatsapp") == [f"Answer {number}." for number in range(12)]
