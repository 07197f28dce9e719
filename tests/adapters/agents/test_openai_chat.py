import json
from contextlib import aclosing
from itertools import pairwise

import anyio
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionChunk
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from pydantic import TypeAdapter, ValidationError

from postgate.adapters.agents.openai import OpenAI
from postgate.adapters.agents.openai.answer import Answer
from postgate.domain.agent import AgentFailed, AgentInterrupted, Attachment, Said
from postgate.domain.errors import Misconfigured, Unreachable
from postgate.domain.inbound import Sender
from postgate.testing import RecordingReply, make_request, run_agent
from tests.simulators.model import (
    Drop,
    End,
    Finish,
    Http,
    Model,
    Pause,
    Raw,
    Tool,
    Wait,
    chunk,
    error_body,
    frame,
)

DONE = Raw("data: [DONE]\n\n")
ADA = Sender("ada", "Ada")


@pytest.fixture
async def model():
    async with Model() as model:
        yield model


def configure(**options):
    defaults = {"kind": "openai", "base_url": "http://127.0.0.1:1/v1", "model": "tiny"}
    return OpenAI.Settings(**{**defaults, **options})


def connect(model, /, **options):
    return aclosing(OpenAI(configure(**{"base_url": model.base_url, **options})))


async def answer_to(model, *actions, **options):
    model.next(*actions)
    async with connect(model, **options) as agent:
        return await run_agent(agent, "Hi")


async def test_the_official_client_accepts_the_simulators_frames(model):
    model.next("Hel", Pause(0), "lo", Finish("length"))
    messages = [{"role": "user", "content": "Hi"}]
    async with openai.AsyncOpenAI(base_url=model.base_url, api_key="x", max_retries=0) as client:
        stream = await client.chat.completions.create(model="tiny", messages=messages, stream=True)
        chunks = [ChatCompletionChunk.model_validate(c.to_dict()) async for c in stream]
        assert [m.id async for m in client.models.list()] == ["tiny"]
        model.next(Http(429))
        with pytest.raises(openai.RateLimitError):
            await client.chat.completions.create(model="tiny", messages=messages, stream=True)
    assert [c.choices[0].delta.content for c in chunks] == ["Hel", "lo", None]
    assert chunks[-1].choices[0].finish_reason == "length"


def whole(**message):
    return Http(200, {"object": "chat.completion", "choices": [{"index": 0, "message": message}]})


DIALECTS = {
    "comments": [Raw(": OPENROUTER PROCESSING\n\n"), "Hello"],
    "pings": [Raw("event: ping\ndata: 12:00\n\n"), "Hello"],
    "no [DONE]": ["Hello", Raw(chunk({}, "stop")), End()],
    "no [DONE], left open": ["Hello", Raw(chunk({}, "stop")), Pause(600)],
    "left open after [DONE]": ["Hello", DONE, Pause(600)],
    "broken after the finish": ["Hello", Raw(chunk({}, "stop")), Drop()],
    "no finish_reason": [Raw(frame({"choices": [{"delta": {"content": "Hello"}}]})), DONE, End()],
    "usage": ["Hello", Raw(frame({"choices": [], "usage": {}, "error": None}))],
    "empty deltas": [Raw(chunk({}, "") + chunk(None) + chunk({"content": None})), "Hello"],
    "reasoning": [Raw(chunk({"reasoning": "Hm", "content": ""})), "Hello"],
    "reasoning_content": [Raw(chunk({"reasoning_content": "Hm"})), "Hello"],
    "think tags": ["\n<th", "ink>Hm</", "think>\n\nHel", "lo"],
    "refusal": [Raw(chunk({"content": None, "refusal": "Hello"}))],
    "parts": [Raw(chunk({"content": [{"type": "thinking"}, {"type": "text", "text": "Hello"}]}))],
    "second choice": ["Hello", Raw(frame({"choices": [{"index": 1, "delta": {"content": "x"}}]}))],
    "plain JSON": [whole(content="<think>Hm</think>Hello", reasoning_content="Hm")],
}


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_every_dialect_gives_the_same_answer(model, dialect):
    assert (await answer_to(model, *DIALECTS[dialect])).texts == ["Hello"]


BOOM = {"message": "boom", "code": 500}
FAILED = [{"delta": {}, "finish_reason": "error"}]
ERRORS = {
    "beside choices": frame({"error": BOOM, "choices": FAILED}),
    "from Hermes": frame({"hermes": {"failed": True, "error": "boom"}, "choices": FAILED}),
    "alone": frame({"error": BOOM}),
    "as text": frame({"error": "boom"}),
    "flat": frame({"object": "error", **BOOM}),
    "in an error field": f"error: {json.dumps(BOOM)}\n\n",
    "in an error event": "event: error\ndata: boom\n\n",
    "after the finish": chunk({}, "stop") + frame({"error": BOOM}),
}


@pytest.mark.parametrize("ending", [DONE, End()])
@pytest.mark.parametrize("form", ERRORS)
async def test_an_error_under_http_200_is_no_answer(model, form, ending):
    with pytest.raises(AgentInterrupted, match=r"error: boom$"):
        await answer_to(model, "Hel", Raw(ERRORS[form]), ending)


async def test_an_unframed_error_that_asking_again_would_not_mend_fails(model):
    with pytest.raises(AgentFailed, match="context is too long"):
        await answer_to(model, Raw(json.dumps(error_body("context is too long"), indent=2)), End())


@pytest.mark.parametrize(
    "ending",
    [[End()], [Drop()], [Raw(chunk({}, "")), End()], [Raw('data: {"cho'), End()], [Pause(600)]],
)
async def test_a_truncated_stream_is_an_interruption(model, ending):
    with pytest.raises(AgentInterrupted):
        await answer_to(model, "Hel", *ending, silence_s=0.2)


@pytest.mark.parametrize(("reason", "why"), [("length", "length"), ("content_filter", "filter")])
async def test_an_answer_that_was_cut_off_says_so(model, reason, why):
    reply = await answer_to(model, "Once upon", Finish(reason))
    assert reply.answer.startswith("Once upon\n\n[Cut off: ")
    assert why in reply.answer


async def test_a_model_that_only_reasoned_until_its_limit_has_failed(model):
    with pytest.raises(AgentFailed, match="length limit"):
        await answer_to(model, "<think>Hm", Finish("length"))


async def test_a_call_for_a_tool_that_nobody_will_run_is_no_answer(model):
    with pytest.raises(AgentFailed, match="run a tool"):
        await answer_to(model, "Let me look.", Finish("tool_calls"))


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("<think>a < b</think>\n\nYes", "Yes"),
        (" <think>a</think><think></think> Yes", "Yes"),
        ("The opening tag was in the prompt.\n</think>\n\nYes", "Yes"),
        ("<think>never closed", ""),
        ("<thin", "<thin"),
        ("<b>Yes</b>", "<b>Yes</b>"),
        ("End it with `</think>`.", "End it with `</think>`."),
        ("So:\n```\n<think>\na\n</think>\n```", "So:\n```\n<think>\na\n</think>\n```"),
    ],
)
@settings(derandomize=True, max_examples=40, deadline=None)
@given(cuts=st.sets(st.integers(0, 50), max_size=30))
def test_reasoning_is_left_out_wherever_the_deltas_split(written, shown, cuts):
    reply = RecordingReply()
    answer = Answer(reply)
    edges = [0, *sorted(cuts), None]
    for start, end in pairwise(edges):
        answer.write(written[start:end])
    answer.end_message()
    assert reply.answer == shown


async def test_an_emoji_split_between_deltas_arrives_whole(model):
    assert (await answer_to(model, "\ud83d", "\ude00")).answer == "😀"


async def test_hermes_tool_progress_shows_as_one_step_a_call(model):
    reply = await answer_to(model, "Looking.", Tool("terminal", "ls"), "<think>Hm</think>Done.")
    assert reply.steps == [("terminal", "ls")]
    assert reply.texts == ["Looking.", "Done."]


async def test_the_request_alternates_roles_and_carries_images_and_options(model):
    history = [Said("Welcome"), Said("a", ADA), Said("b"), Said("c"), Said("d", ADA)]
    files = [Attachment("a.png", "image/png", b"png"), Attachment("b.zip", "application/zip", b"")]
    async with connect(model, extra_body={"temperature": 0}, headers={"X-Team": "t"}) as agent:
        await run_agent(agent, "e", history=history, attachments=files, instructions="Be brief")
    [call] = model.calls
    TypeAdapter(CompletionCreateParamsStreaming).validate_python(call.body)
    assert (call.body["temperature"], call.headers["x-team"]) == (0, "t")
    assert [(m["role"], m["content"]) for m in call.body["messages"]] == [
        ("system", "Be brief"),
        ("user", "[The conversation so far]"),
        ("assistant", "Welcome"),
        ("user", "a"),
        ("assistant", "b\n\nc"),
        (
            "user",
            [
                {"type": "text", "text": "d\n\ne\n\n[Attached, but not readable here: b.zip]"},
                {"type": "image_url", "image_url": {"url": "data:image/png;base64,cG5n"}},
            ],
        ),
    ]


async def test_with_sessions_each_conversation_has_its_key_and_sends_no_history(model):
    async with connect(model, sessions=True) as agent:
        for conversation in ("é\n1", "é\n1", "2"):
            await run_agent(agent, "Hi", conversation=conversation, history=["a", "b"])
    first, second, other = (call.headers["x-hermes-session-id"] for call in model.calls)
    assert first == second == model.calls[0].body["user"] != other
    assert model.calls[0].body["messages"] == [{"role": "user", "content": "Hi"}]


@pytest.mark.parametrize(
    ("options", "rerun"),
    [
        ({}, "until_tools"),
        ({"model": "hermes-3-llama"}, "until_tools"),
        ({"model": "hermes-agent"}, "never"),
        ({"model": "OpenClaw/default"}, "never"),
        ({"sessions": True}, "never"),
        ({"api": "responses", "extra_body": {"tools": [{"type": "mcp"}]}}, "never"),
    ],
)
def test_only_a_bare_model_is_asked_again(options, rerun):
    assert OpenAI(configure(**options)).rerun == rerun


async def test_text_streams_and_a_stop_closes_the_connection(model):
    model.next("Hel", Wait(anyio.Event()))
    reply = RecordingReply()
    async with connect(model) as agent, anyio.create_task_group() as tasks:
        tasks.start_soon(agent.run, make_request("Hi"), reply)
        while not reply.answer:
            await anyio.sleep(0.01)
        tasks.cancel_scope.cancel()
        with anyio.fail_after(10, shield=True):
            await model.calls[0].ended.wait()
    assert model.calls[0].disconnected


async def test_a_server_that_is_down_is_unreachable_until_it_returns(model):
    await model.stop()
    async with connect(model) as agent:
        with pytest.raises(Unreachable, match="cannot connect"):
            await run_agent(agent, "Hi")
        await model.start()
        assert (await run_agent(agent, "Hi")).answer == "Hi"
    assert not model.calls[0].disconnected


@pytest.mark.parametrize(
    ("models", "owner", "remark"),
    [
        (["tiny"], "vllm", ""),
        (["tiny:latest"], "library", ""),
        (["big.gguf"], "llamacpp", " (the server may accept this name, but lists big.gguf)"),
        (None, "", " (the server lists no models, so the name is unchecked)"),
    ],
)
async def test_check_describes_the_model_without_calling_it(model, models, owner, remark):
    model.models, model.owner = models, owner
    async with connect(model) as agent:
        assert await agent.check() == f"tiny at {model.base_url}{remark}"
    assert model.count == 0


async def test_check_lists_the_models_when_the_name_is_surely_wrong(model):
    model.owner = "vllm"
    async with connect(model, model="tini") as agent:
        with pytest.raises(Misconfigured, match="no model tini; it has tiny"):
            await agent.check()


@pytest.mark.parametrize("public_list", [False, True])
async def test_check_names_a_wrong_key_without_showing_it(model, public_list):
    model.api_key, model.public_list = "the-right-key", public_list
    async with connect(model, api_key="the-wrong-key") as agent:
        with pytest.raises(Misconfigured, match=r"provided: \*\*\* \(check api_key\)"):
            await agent.check()


async def test_an_address_without_v1_gets_a_hint(model):
    async with connect(model, base_url=model.base_url.removesuffix("v1")) as agent:
        with pytest.raises(Misconfigured, match=f"use {model.base_url}$"):
            await agent.check()
        with pytest.raises(AgentFailed, match="ends in /v1"):
            await run_agent(agent, "Hi")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"extra_body": {"stream": False}}, "must not set stream"),
        ({"background": True}, "needs"),
        ({"base_url": "http://127.0.0.1/v1/chat/completions"}, "must end before"),
    ],
)
def test_settings_that_contradict_each_other_are_refused(options, cause):
    with pytest.raises(ValidationError, match=cause):
        configure(**options)
