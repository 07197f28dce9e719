"""Against a real llama.cpp server. Run with `pytest -m slow_peer -k llama`."""

from contextlib import aclosing

import anyio
import pytest

from postgate.adapters.agents.openai import OpenAI
from postgate.domain.agent import AgentFailed
from postgate.domain.errors import Misconfigured
from postgate.testing import RecordingReply, make_request, run_agent
from tests.simulators.llama import API_KEY, CONTEXT_TOKENS, MODEL, llama_server

pytestmark = [pytest.mark.slow_peer, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def base_url():
    with llama_server() as url:
        yield url


@pytest.fixture(params=["chat", "responses"])
def connect(request, base_url):
    def connect(tokens=40, **options):
        limit = "max_tokens" if request.param == "chat" else "max_output_tokens"
        settings = {
            "kind": "openai",
            "api": request.param,
            "base_url": base_url,
            "api_key": API_KEY,
            "model": MODEL,
            "extra_body": {"temperature": 0, limit: tokens},
        }
        return aclosing(OpenAI(OpenAI.Settings(**{**settings, **options})))

    return connect


async def test_the_model_answers(connect):
    async with connect() as agent:
        reply = await run_agent(agent, "What is the capital of France?", instructions="Be brief.")
    assert "Paris" in reply.answer


async def test_the_model_reads_the_history(connect):
    history = ["My cat is called Biscuit.", "What a nice name."]
    async with connect() as agent:
        reply = await run_agent(agent, "What is my cat called?", history=history)
    assert "Biscuit" in reply.answer


async def test_an_answer_that_was_cut_off_says_so(connect):
    async with connect(tokens=5) as agent:
        assert "[Cut off: " in (await run_agent(agent, "Tell me a long story.")).answer


async def test_a_prompt_past_the_context_fails_with_the_cause(connect):
    async with connect() as agent:
        with pytest.raises(AgentFailed, match="context size"):
            await run_agent(agent, "word " * 2 * CONTEXT_TOKENS)


async def test_the_server_goes_on_after_a_stop(connect):
    reply = RecordingReply()
    async with connect(tokens=30) as agent:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(agent.run, make_request("Tell me a long story."), reply)
            while not reply.answer:
                await anyio.sleep(0.01)
            tasks.cancel_scope.cancel()
        assert "Paris" in (await run_agent(agent, "What is the capital of France?")).answer


async def test_check_accepts_any_name_as_the_server_does(connect, base_url):
    async with connect() as agent, connect(model="other") as other:
        assert await agent.check() == f"{MODEL} at {base_url}"
        assert f"lists {MODEL}" in await other.check()
        assert (await run_agent(other, "Hi")).answer


async def test_check_finds_a_wrong_key(connect):
    async with connect(api_key="the-wrong-key") as agent:
        with pytest.raises(Misconfigured, match="api_key"):
            await agent.check()
