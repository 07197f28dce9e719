"""The `acp` kind in front of the real `hermes acp`."""

from contextlib import aclosing

import pytest

from postgate.adapters.agents.acp import ACP
from postgate.testing import RecordingReply, make_request, run_agent
from tests.simulators.real_hermes import real_hermes_acp
from tests.simulators.scripted_agent import Undecided, broken_off, eventually


def gateway(peer):
    return aclosing(ACP(ACP.Settings(**peer.settings)))


@pytest.fixture
async def peer():
    async with real_hermes_acp() as peer:
        yield peer


async def test_it_shows_steps_asks_for_approval_and_stops(peer):
    async with gateway(peer) as agent:
        reply = await run_agent(agent, "steps")
        assert reply.steps == [("execute", "terminal: echo private words")]
        assert [text.strip() for text in reply.texts] == ["Found it."]

        for decision, answer, deploys in (("deny", "Not deployed.", 0), ("once", "Deployed.", 1)):
            reply = await run_agent(agent, "approval", approvals=[decision], session=reply.session)
            assert "chmod 777" in reply.prompts[0].text
            assert (reply.answer.strip(), len(peer.seen("deploy"))) == (answer, deploys)

        request, reply = make_request("slow", session=reply.session), RecordingReply()
        async with broken_off(agent, request, reply, stop=True):
            await eventually(lambda: reply.texts)
        await peer.until("cancelled")
        assert (await run_agent(agent, "hi", session=reply.session)).texts == ["You said: hi"]


async def test_the_conversation_goes_on_after_a_stop_during_an_approval(peer):
    """Hermes answers that prompt with an error, and would queue every later one for good."""
    async with gateway(peer) as agent:
        async with broken_off(agent, make_request("approval"), reply := Undecided(), stop=True):
            await eventually(lambda: reply.prompts)
        reply = await run_agent(agent, "hi", session=reply.session)
    assert reply.answer.startswith("You said: ")
    assert peer.seen("deploy") == []


async def test_a_lost_session_is_replaced_and_the_next_gateway_reloads_the_new_one(peer):
    lost = {"id": "lost", "mark": "1", "instructions": ""}
    async with gateway(peer) as agent:
        assert await agent.check() == "hermes-agent 0.19.0 over ACP"
        first = await run_agent(agent, "first", session=lost, history=["I am Ada", "Hello"])
    assert first.texts == ["You said: first"]
    assert "I am Ada" in peer.seen("run")[0]

    async with gateway(peer) as agent:
        second = await run_agent(agent, "second", session=first.session)
    assert (second.texts, second.session["id"]) == (["You said: second"], first.session["id"])
    assert [said["content"] for said in peer.seen("messages")[-1][-2:]] == [*first.texts, "second"]
