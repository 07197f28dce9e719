"""AG-UI against Pydantic AI's and LangGraph's own servers."""

import json
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace

import anyio
import pytest

from postgate.adapters.agents.agui import AGUI
from postgate.domain.agent import AgentFailed, AgentInterrupted, Attachment, Said
from postgate.domain.errors import Misconfigured, Unreachable
from postgate.testing import RecordingReply, make_request, run_agent
from postgate.testing.running import ADA
from tests.peers import free_port
from tests.simulators.scripted_agent import Undecided, broken_off, eventually
from tests.simulators.sdk_peers import langgraph_peer, pydantic_ai_peer

on_pydantic_ai = pytest.mark.parametrize("server", ["pydantic-ai"])
on_langgraph = pytest.mark.parametrize("server", ["langgraph", "langgraph/standard"])
on_all = pytest.mark.parametrize("server", ["pydantic-ai", "langgraph", "langgraph/standard"])
PHOTO = Attachment("cat.png", "image/png", b"pixels")


@pytest.fixture(scope="module")
async def peers():
    async with pydantic_ai_peer() as pydantic_ai, langgraph_peer("") as langgraph:
        yield {"pydantic-ai": pydantic_ai, "langgraph": langgraph}


@pytest.fixture
def peer(peers, server):
    peer = peers[server.partition("/")[0]]
    peer.reset()
    return peer


@asynccontextmanager
async def adapter(base_url, **settings):
    async with aclosing(AGUI(AGUI.Settings(kind="agui", base_url=base_url, **settings))) as agent:
        yield agent


@pytest.fixture
async def agent(peer, server):
    async with adapter(f"{peer.settings['base_url']}/{server.partition('/')[2]}") as agent:
        yield agent


def model_saw(peer):
    return [text for _, text in peer.seen("model")[-1]]


@on_all
async def test_a_check_finds_the_endpoint_and_starts_no_run(agent, peer):
    assert peer.settings["base_url"] in await agent.check()
    assert peer.runs == 0
    async with adapter(peer.settings["base_url"] + "/elsewhere") as lost:
        with pytest.raises(Misconfigured, match="404"):
            await lost.check()


@on_all
async def test_text_is_shown_while_the_run_goes_on(agent, peer):
    reply = RecordingReply()
    async with anyio.create_task_group() as group:
        group.start_soon(agent.run, make_request("slow"), reply)
        await eventually(lambda: reply.answer == "Started. ")
        peer.release()
    assert reply.texts == ["Started. Finished."]


@on_langgraph
async def test_a_graph_outlives_a_stop_but_does_not_disturb_the_next_turn(agent, peer):
    first = await run_agent(agent, "hello")
    request = make_request("slow", session=first.session)
    async with broken_off(agent, request, RecordingReply(), stop=True):
        await peer.until("waiting")
    history = ["hello", first.answer, "slow"]
    await run_agent(agent, "again", session=first.session, history=history)
    assert model_saw(peer) == [*history, "again"]
    peer.release()
    await peer.until("released")


@on_pydantic_ai
async def test_stop_cancels_the_run(agent, peer):
    reply = RecordingReply()
    async with broken_off(agent, make_request("slow"), reply, stop=True):
        await eventually(lambda: reply.answer == "Started. ")
        await peer.until("waiting")
    await peer.until("cancelled")


@on_all
async def test_a_tool_is_a_step_with_its_arguments_in_the_detail_alone(agent):
    reply = await run_agent(agent, "steps")
    assert reply.steps == [("search", '{"query": "private plans"}')]
    assert reply.texts == ["Found it."]


@on_all
async def test_a_failed_run_names_its_cause(agent):
    with pytest.raises(AgentFailed, match="the agent broke"):
        await run_agent(agent, "fail")


@on_pydantic_ai
async def test_a_lost_connection_is_an_interruption(agent, peer):
    with pytest.RaisesGroup(AgentInterrupted):
        async with broken_off(agent, make_request("slow"), RecordingReply()):
            await peer.until("waiting")
            await peer.cut_connections()
            await eventually(lambda: False)
    await peer.until("cancelled")


@on_all
@pytest.mark.parametrize(
    ("decision", "answer", "deploys"),
    [("once", "Deployed.", 1), ("always", "Deployed.", 1), ("deny", "Not deployed.", 0)],
)
async def test_a_tool_runs_only_if_approved(agent, peer, decision, answer, deploys):
    reply = await run_agent(agent, "approval", approvals=[decision])
    assert [(p.text, p.detail) for p in reply.prompts] == [("deploy", '{"target": "production"}')]
    assert [step.name for step in reply.steps] == ["deploy"]
    assert reply.texts == [answer]
    assert len(peer.seen("deploy")) == deploys


@on_all
async def test_an_approval_survives_a_restart_and_an_outage(agent, peer):
    request, before = make_request("approval"), Undecided()
    async with broken_off(agent, request, before):
        await eventually(lambda: before.prompts)

    after = RecordingReply(approvals=["once"])
    async with adapter(f"http://127.0.0.1:{free_port()}") as cut_off:
        with pytest.raises(Unreachable):
            await cut_off.run(replace(request, checkpoint=before.checkpoints[-1]), after)
    await agent.run(replace(request, checkpoint=after.checkpoints[-1]), after)

    assert after.prompts == before.prompts
    assert after.texts == ["Deployed."]
    assert (peer.runs, peer.seen("deploy")) == (1, ["production"])


@on_pydantic_ai
async def test_an_approved_tool_is_not_run_again_after_a_crash(agent, peer):
    request, reply = make_request("approval slowly"), RecordingReply(approvals=["once"])
    async with broken_off(agent, request, reply):
        await peer.until("waiting")
    with pytest.raises(AgentInterrupted):
        await agent.run(replace(request, checkpoint=reply.checkpoints[-1]), reply)
    assert peer.seen("deploy") == ["production"]
    await peer.until("cancelled")


@on_all
async def test_a_turn_stopped_at_a_prompt_does_not_block_the_next(agent, peer):
    first = await run_agent(agent, "hello")
    waiting = Undecided()
    async with broken_off(agent, make_request("approval", session=first.session), waiting):
        await eventually(lambda: waiting.prompts)
    history = ["hello", first.answer, "approval"]
    reply = await run_agent(agent, "again", session=waiting.session, history=history)
    assert reply.answer == "You said: again"
    assert model_saw(peer) == [*history, "again"]
    assert not peer.seen("deploy")


@on_all
async def test_the_model_sees_each_earlier_message_once(agent, peer):
    session, history = {}, []
    for text in ("yes", "yes", "steps", "yes"):
        reply = await run_agent(agent, text, session=session, history=history)
        session = reply.session
        history += [text, reply.answer]
    seen = model_saw(peer)
    assert (seen.count("yes"), seen.count("You said: yes"), seen.count("steps")) == (3, 2, 1)
    assert seen.count("Found it.") == 2  # the tool's result, and the answer


@on_all
async def test_a_file_is_sent_once_and_never_stored(agent, peer):
    first = await run_agent(agent, "look", attachments=[PHOTO])
    assert "cGl4ZWxz" not in json.dumps(first.session)
    history = [Said("look", ADA), Said(first.answer)]
    second = await run_agent(agent, "thanks", session=first.session, history=history)
    assert second.texts == ["You said: thanks"]
    assert peer.runs == 2


@on_pydantic_ai
async def test_instructions_and_files_reach_the_model(agent, peer):
    notes = Attachment("notes.txt", "text/plain", b"milk")
    await run_agent(agent, "look", attachments=[PHOTO, notes], instructions="Be brief.")
    *preamble, prompt = model_saw(peer)
    assert "Be brief." in " ".join(preamble)
    assert prompt == "look <image/png pixels> <text/plain milk>"


@on_pydantic_ai
async def test_each_of_several_calls_gets_its_own_decision(agent, peer):
    reply = await run_agent(agent, "both", approvals=["once", "expired"])
    assert reply.texts == ["Deployed. Not deployed."]
    assert peer.seen("deploy") == ["staging"]
    assert ["thinking", "signed"] in peer.seen("model")[-1]


@on_pydantic_ai
async def test_an_answer_that_failed_validation_is_taken_back(agent):
    assert (await run_agent(agent, "draft")).texts == ["Second try."]


@on_pydantic_ai
async def test_state_is_handed_back_in_the_next_turn(agent, peer):
    first = await run_agent(agent, "note")
    await run_agent(agent, "hello", session=first.session)
    before, after = peer.seen("input")
    assert (before["state"], after["state"]) == ({}, {"noted": True})
    assert before["threadId"] == after["threadId"]


@on_langgraph
async def test_a_graph_asks_a_question(agent):
    reply = await run_agent(agent, "question", answers=["Oslo"])
    assert [prompt.text for prompt in reply.prompts] == ["Which city?"]
    assert reply.texts == ["Sunny in Oslo."]


@on_langgraph
@pytest.mark.parametrize(
    ("decision", "texts", "deploys"),
    [("once", ["Deployed."], 1), ("deny", ["Not deployed."], 0), ("expired", [], 0)],
)
async def test_a_graph_hears_yes_only_from_a_yes(agent, peer, decision, texts, deploys):
    reply = await run_agent(agent, "confirm", approvals=[decision])
    assert (reply.texts, reply.silent) == (texts, not texts)
    assert len(peer.seen("deploy")) == deploys


@on_langgraph
async def test_a_graph_that_could_take_no_for_yes_is_not_resumed(agent, peer):
    with pytest.raises(AgentFailed, match="responseSchema"):
        await run_agent(agent, "vague", answers=["no"])
    assert not peer.seen("deploy")


@on_langgraph
async def test_an_answer_that_was_never_streamed_is_shown(agent):
    assert (await run_agent(agent, "canned")).texts == ["No model was asked."]
