from contextlib import aclosing, asynccontextmanager

import anyio
import openai
import pytest

from postgate.adapters.agents.openai import OpenAI, responses
from postgate.domain.agent import AgentFailed, AgentInterrupted, Attachment
from postgate.domain.errors import Unreachable
from postgate.testing import RecordingReply, make_request, run_agent
from tests.simulators.model import Drop, Http, Wait
from tests.simulators.responses import Ending, ResponsesModel, mcp, message

REASONING = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}]}
DELETE = mcp("approval_request", "delete", '{"path": "a"}')


@pytest.fixture
async def model(monkeypatch):
    monkeypatch.setattr(responses, "POLL_S", 0.01)
    async with ResponsesModel() as model:
        yield model


@asynccontextmanager
async def connect(model, **options):
    settings = OpenAI.Settings(
        kind="openai", api="responses", base_url=model.base_url, model="tiny", **options
    )
    async with aclosing(OpenAI(settings)) as agent:
        yield agent


async def test_the_official_client_reads_the_simulator(model):
    messages = [{"role": "user", "content": "Hello"}]
    async with openai.AsyncOpenAI(base_url=model.base_url, api_key="x", max_retries=0) as client:
        stream = await client.responses.create(model="tiny", input=messages, stream=True)
        events = [event async for event in stream]
        stored = await client.responses.retrieve(events[0].response.id)
    assert stored.output_text == events[-1].response.output_text == "Hello"


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("streams", [True, False])
async def test_commentary_and_tools_are_progress_and_the_rest_is_the_answer(
    model, streams, background
):
    model.streams = streams
    commentary = message("Looking\nit up.", "commentary")
    model.next(REASONING, commentary, mcp("call", "read"), message("One.", "final_answer"), "Two.")
    async with connect(model, background=background) as agent:
        reply = await run_agent(agent, "Hi")
    assert reply.steps == [("Looking it up.", ""), ("read", "{}")]
    assert reply.texts == ["One.\n\nTwo."]
    assert bool(reply.checkpoints) == background


async def test_the_request_carries_instructions_history_and_images(model):
    image = Attachment("a.png", "image/png", b"png")
    async with connect(model) as agent:
        await run_agent(agent, "c", history=["a", "b"], attachments=[image], instructions="Brief")
    body = model.calls[0].body
    assert body["instructions"] == "Brief"
    assert [item["role"] for item in body["input"]] == ["user", "assistant", "user"]
    assert {item["type"] for item in body["input"]} == {"message"}
    assert body["input"][2]["content"][1]["image_url"] == "data:image/png;base64,cG5n"


async def test_each_approval_is_asked_for_and_answered_in_one_more_response(model):
    model.next(DELETE, mcp("approval_request", "move"), mcp("approval_request", "copy"))
    model.next(mcp("call", "delete"), "Deleted.")
    async with connect(model) as agent:
        reply = await run_agent(agent, "Hi", approvals=["once", "deny"])
    assert reply.prompts[0][:2] == ("files: delete", '{"path": "a"}')
    assert [item["approve"] for item in model.calls[1].body["input"]] == [True, False, False]
    assert reply.texts == ["Deleted."]


async def test_approvals_that_were_turned_away_are_sent_by_the_next_run(model):
    for actions in (["May I?", DELETE], [Http(503)], ["Deleted."]):
        model.next(*actions)
    reply = RecordingReply(approvals=["once"])
    async with connect(model) as agent:
        with pytest.raises(Unreachable):
            await agent.run(make_request("Hi"), reply)
        await agent.run(make_request("Hi", checkpoint=reply.checkpoints[-1]), reply)
    assert (len(reply.prompts), reply.texts) == (1, ["May I?", "Deleted."])


async def test_approvals_that_may_have_arrived_are_never_sent_again(model):
    model.next(DELETE)
    model.next(Drop())
    reply = RecordingReply(approvals=["once"])
    async with connect(model) as agent:
        with pytest.raises(AgentInterrupted):
            await agent.run(make_request("Hi"), reply)
        with pytest.raises(AgentInterrupted, match="approvals were sent"):
            await run_agent(agent, "Hi", checkpoint=reply.checkpoints[-1])
    assert model.count == 2


async def test_a_background_response_is_resumed_by_id_without_repeating_steps(model):
    go_on = anyio.Event()
    model.next("Early.", mcp("call", "read"), "One.", Drop(), Wait(go_on), "Two.")
    broken = RecordingReply()
    async with connect(model, background=True) as agent:
        with pytest.raises(AgentInterrupted):
            await agent.run(make_request("Hi"), broken)

    async def finish_later():
        await anyio.sleep(0.05)
        go_on.set()

    async with connect(model, background=True) as agent, anyio.create_task_group() as tasks:
        tasks.start_soon(finish_later)
        resumed = await run_agent(agent, "Hi", checkpoint=broken.checkpoints[-1])
    assert (broken.steps, resumed.steps) == ([("read", "{}")], [])
    assert resumed.texts == ["One.\n\nTwo."]
    assert model.count == 1


async def test_a_response_that_the_server_forgot_is_not_started_again(model):
    async with connect(model, background=True) as agent:
        with pytest.raises(AgentInterrupted, match="cannot be resumed"):
            await run_agent(agent, "Hi", checkpoint={"response": "resp_gone", "steps": 0})
    assert model.count == 0


@pytest.mark.parametrize(("stopped", "status"), [(True, "cancelled"), (False, "in_progress")])
async def test_a_stop_cancels_background_work_and_a_shutdown_leaves_it(model, stopped, status):
    model.next("Hel", Wait(anyio.Event()))
    reply = RecordingReply()
    async with connect(model, background=True) as agent, anyio.create_task_group() as tasks:
        tasks.start_soon(agent.run, make_request("Hi"), reply)
        while not reply.answer:
            await anyio.sleep(0.01)
        reply.stopped = stopped
        tasks.cancel_scope.cancel()
    assert model.responses["resp_1"]["status"] == status


async def test_an_incomplete_response_says_so(model):
    model.next("Once", Ending("incomplete", {"incomplete_details": {"reason": "content_filter"}}))
    async with connect(model) as agent:
        assert "Once\n\n[Cut off: the provider's" in (await run_agent(agent, "Hi")).answer


@pytest.mark.parametrize(("limit", "marked"), [(3, True), (4, False)])
async def test_a_completed_response_that_used_up_its_tokens_is_marked(model, limit, marked):
    said = {"object": "response", "status": "completed", "output": [message("Once")]}
    model.next(Http(200, {**said, "usage": {"output_tokens": 3}}))
    async with connect(model, extra_body={"max_output_tokens": limit}) as agent:
        assert ("[Cut off: " in (await run_agent(agent, "Hi")).answer) == marked


@pytest.mark.parametrize("background", [False, True])
async def test_a_failed_response_gives_its_cause(model, background):
    model.next("Once", Ending("failed", {"error": {"code": "server_error", "message": "boom"}}))
    async with connect(model, background=background) as agent:
        with pytest.raises(AgentInterrupted, match="boom"):
            await run_agent(agent, "Hi")


async def test_a_prompt_that_is_refused_is_not_worth_asking_again(model):
    model.next(Ending("failed", {"error": {"code": "invalid_prompt", "message": "no"}}))
    async with connect(model) as agent:
        with pytest.raises(AgentFailed):
            await run_agent(agent, "Hi")


async def test_sessions_chain_responses_and_fall_back_on_history(model):
    async with connect(model, sessions=True) as agent:
        first = await run_agent(agent, "a")
        second = await run_agent(agent, "b", history=["a", "a"], session=first.session)
        model.responses.clear()
        third = await run_agent(agent, "c", history=["a", "a"], session=second.session)
    sent = [(c.body.get("previous_response_id"), len(c.body["input"])) for c in model.calls]
    assert sent == [(None, 1), ("resp_1", 1), (None, 3)]
    assert third.answer == "c"
