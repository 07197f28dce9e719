"""AG-UI against scripts: the rarer corners of the protocol, and servers that break it."""

import json
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from postgate.adapters.agents.agui import AGUI
from postgate.domain.agent import AgentFailed, AgentInterrupted, Said
from postgate.testing import RecordingReply, make_request, run_agent
from postgate.testing.running import ADA
from tests.simulators.scripted_agent import CUT, HANG, ScriptedAgent

DONE = {"type": "RUN_FINISHED"}


def text(delta, message_id="m", **fields):
    return {"type": "TEXT_MESSAGE_CHUNK", "messageId": message_id, "delta": delta, **fields}


def call(name, arguments, **fields):
    chunk = {"toolCallId": name, "toolCallName": name, "delta": arguments}
    return {"type": "TOOL_CALL_CHUNK", **chunk, **fields}


def paused(**fields):
    interrupt = {"id": "i", "reason": "input_required", "message": "Well?", **fields}
    return {**DONE, "outcome": {"type": "interrupt", "interrupts": [interrupt]}}


def in_seconds(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


@asynccontextmanager
async def scripted(*replies, **settings):
    async with ScriptedAgent(*replies) as server:
        agent = AGUI(AGUI.Settings(kind="agui", base_url=server.url, **settings))
        async with aclosing(agent):
            yield agent, server


async def test_nested_agents_and_reasoning_stay_out_of_the_answer():
    nested = {"subagentRunId": "sub"}
    events = [
        {"type": "REASONING_MESSAGE_CHUNK", "messageId": "r", "delta": "Hmm."},
        {"type": "SUBAGENT_STARTED", "name": "researcher", "description": "Look", **nested},
        call("search", '{"q": 1}', **nested),
        text("The "),
        {"type": "TEXT_MESSAGE_START", "messageId": "inner", **nested},
        {"type": "TEXT_MESSAGE_CONTENT", "messageId": "inner", "delta": "Notes."},
        text(" More notes.", None, **nested),
        {"type": "INVENTED_LATER", "delta": 7},
        text("answer.", None),
        text("An echo.", "u", role="user"),
        text("And more.", "m2"),
        DONE,
    ]
    async with scripted(events) as (agent, _):
        reply = await run_agent(agent, "hi")
    assert reply.texts == ["The answer.\n\nAnd more."]
    assert reply.steps == [("researcher", "Look"), ("search", '{"q": 1}')]
    assert "otes" not in json.dumps(reply.session)


@pytest.mark.parametrize(
    ("events", "failure", "cause"),
    [
        ([text("Half")], AgentInterrupted, "ended before"),
        ([text("Half"), CUT], AgentInterrupted, "broke"),
        (["{oops"], AgentInterrupted, "not a JSON object"),
        ({"choices": []}, AgentInterrupted, "without a type"),
        ([text(7)], AgentInterrupted, "malformed TEXT_MESSAGE_CHUNK"),
        ([text("Whose?", None)], AgentInterrupted, "without an id"),
        ([{"type": "MESSAGES_SNAPSHOT", "messages": [{}]}], AgentInterrupted, "malformed"),
        ([{**DONE, "outcome": {"type": "interrupt"}}], AgentInterrupted, "paused without"),
        ([{**DONE, "outcome": {"type": "cancelled"}}], AgentFailed, "cancelled"),
        ([{**DONE, "outcome": {"pendingToolCallIds": ["c"]}}], AgentFailed, "front end"),
        ([{"type": "RUN_ERROR", "message": "bad s3cret-key"}], AgentFailed, r"bad \*\*\*$"),
        ([text("x" * 600, subagentRunId="sub")] * 2, AgentFailed, "max_output_chars"),
    ],
)
async def test_a_run_that_does_not_finish_properly_is_never_an_answer(events, failure, cause):
    async with scripted(events, api_key="s3cret-key", max_output_chars=1000) as (agent, _):
        with pytest.raises(failure, match=cause):
            await run_agent(agent, "hi")


async def test_a_silent_server_is_given_up_on():
    async with scripted([HANG], silence_s=0.1) as (agent, _):
        with pytest.raises(AgentInterrupted, match="timed out"):
            await run_agent(agent, "hi")


async def test_a_finished_run_does_not_wait_for_the_connection_to_close():
    async with scripted([text("Hi."), DONE, HANG]) as (agent, _):
        assert (await run_agent(agent, "hi")).answer == "Hi."


FORM = {
    "type": "object",
    "required": ["quarter", "year", "final"],
    "properties": {
        "quarter": {"enum": ["Q1", "Q2"]},
        "year": {"type": "integer"},
        "final": {"type": "boolean"},
        "remark": {"type": "string"},
    },
}
FILLED = {"quarter": "Q2", "year": 2027, "final": False}


@pytest.mark.parametrize(
    ("interrupt", "person", "payload"),
    [
        ({"reason": "confirmation"}, {"approvals": ["deny"]}, False),
        ({"reason": "tool_call"}, {"approvals": ["once"]}, {"approved": True}),
        ({"reason": "acme:other"}, {"answers": ["42"]}, "42"),
        ({"responseSchema": FORM}, {"answers": ["q2", "soon", "2027", "no"]}, FILLED),
    ],
)
async def test_an_answer_takes_the_shape_that_was_asked_for(interrupt, person, payload):
    async with scripted([paused(**interrupt)], [DONE]) as (agent, server):
        await run_agent(agent, "hi", **person)
    first, second = server.bodies
    assert second["resume"] == [{"interruptId": "i", "status": "resolved", "payload": payload}]
    assert second["threadId"] == first["threadId"]
    assert second["runId"] != first["runId"]


async def test_an_unanswered_interrupt_is_cancelled():
    async with scripted([paused(expiresAt=in_seconds(300))], [DONE]) as (agent, server):
        reply = await run_agent(agent, "hi")
    assert 0 < reply.prompts[0].timeout_s <= 300
    assert server.bodies[1]["resume"] == [{"interruptId": "i", "status": "cancelled"}]


async def test_an_expired_interrupt_is_neither_asked_nor_resumed():
    async with scripted([paused(expiresAt=in_seconds(-1))]) as (agent, server):
        reply = await run_agent(agent, "hi", answers=["late"])
    assert (reply.silent, reply.prompts, len(server.bodies)) == (True, [], 1)


async def test_an_interrupt_id_that_comes_again_is_asked_again():
    async with scripted([paused()], [paused()], [DONE]) as (agent, server):
        await run_agent(agent, "hi", answers=["one", "two"])
    assert [body["resume"][0]["payload"] for body in server.bodies[1:]] == ["one", "two"]


async def test_the_rerun_setting_lets_a_broken_resume_be_sent_again():
    async with scripted([paused()], [CUT], [text("Ok."), DONE], rerun=True) as (agent, server):
        request, reply = make_request("hi"), RecordingReply(answers=["go"])
        with pytest.raises(AgentInterrupted):
            await agent.run(request, reply)
        await agent.run(replace(request, checkpoint=reply.checkpoints[-1]), reply)
    assert reply.answer == "Ok."
    assert server.bodies[1]["resume"] == server.bodies[2]["resume"]


async def test_several_langgraph_interrupts_are_not_resumed():
    value = json.dumps({"message": "Sure?", "responseSchema": {"type": "boolean"}})
    event = {"type": "CUSTOM", "name": "on_interrupt", "value": value}
    async with scripted([event, event, DONE]) as (agent, _):
        with pytest.raises(AgentFailed, match="several"):
            await run_agent(agent, "hi", approvals=["deny", "deny"])


def snapshot(state):
    return {"type": "STATE_SNAPSHOT", "snapshot": state}


def patch(*operations):
    return {"type": "STATE_DELTA", "delta": operations}


@pytest.mark.parametrize(
    ("events", "state"),
    [
        ([snapshot({"a": [1]}), patch({"op": "add", "path": "/a/-", "value": 2})], {"a": [1, 2]}),
        ([snapshot({"a": 1}), patch({"op": "remove", "path": "/b/c"})], {}),
        ([snapshot({"a": 1}), patch({"op": "explode"})], {}),
        ([snapshot({"a": "x" * 100_000})], {}),
        ([snapshot({"a": float("nan"), "b": "\ud83d"})], {"a": None, "b": "\ufffd"}),
    ],
)
async def test_the_next_turn_gets_the_state_if_it_is_known_and_small(events, state):
    async with scripted([*events, DONE], [DONE]) as (agent, server):
        first = await run_agent(agent, "hi")
        await run_agent(agent, "again", session=first.session)
    assert server.bodies[1]["state"] == state


async def test_a_state_that_keeps_doubling_ends_the_turn():
    copies = [{"op": "copy", "from": "/a", "path": "/a/-"}] * 25
    async with scripted([snapshot({"a": [1]}), patch(*copies)]) as (agent, _):
        with pytest.raises(AgentFailed, match="max_output_chars"):
            await run_agent(agent, "hi")


async def test_what_is_remembered_stays_small_and_never_splits_a_tool_call_from_its_result():
    def turn(number):
        result = {"toolCallId": f"t{number}", "content": "x" * (5000 if number == 29 else 100)}
        answer = text(f"Answer {number}", f"m{number}")
        return [call(f"t{number}", "{}"), {"type": "TOOL_CALL_RESULT", **result}, answer, DONE]

    session = {}
    async with scripted(*map(turn, range(31)), history_chars=2000) as (agent, server):
        for number in range(31):
            session = (await run_agent(agent, f"Question {number}", session=session)).session
            assert len(json.dumps(session)) < 2200
    sent = server.bodies[-1]["messages"]
    assert [m["content"] for m in sent[-3:]] == ["Question 29", "Answer 29", "Question 30"]
    assert [m["role"] for m in sent[:4]] == ["user", "assistant", "tool", "assistant"]


async def test_what_the_chat_saw_between_turns_reaches_the_agent():
    async with scripted([text("Hello."), DONE], [DONE]) as (agent, server):
        first = await run_agent(agent, "hi", history=["old", "Older."])
        history = ["old", "Older.", Said("hi", ADA), Said("Hello."), Said("A reminder.")]
        await run_agent(agent, "thanks", session=first.session, history=history)
    one, two = server.bodies
    said = ["old", "Older.", "hi", "Hello.", "A reminder.", "thanks"]
    assert [message["content"] for message in two["messages"]] == said
    assert (two["threadId"], two["messages"][:3]) == (one["threadId"], one["messages"])
