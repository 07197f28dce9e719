import re
from functools import partial

import pytest

from postgate.adapters.agents.python import Python
from postgate.testing import run_agent


def example(name):
    return Python(Python.Settings(kind="python", target=f"examples.{name}:agent"))


async def test_echo_greets_the_sender():
    assert (await run_agent(example("echo"), "Hi")).answer == "Hello Ada, you wrote: Hi"


async def test_the_shopping_list_is_filled_shown_and_cleared_with_permission():
    say = partial(run_agent, example("shopping"))
    assert (await say("add green tea")).steps == [("add_item", "green tea")]
    assert (await say("add", answers=["milk"])).answer == "Added milk."
    assert (await say("add")).answer == "Added nothing."
    assert (await say("list")).answer == "**Your list**\n\n- green tea\n- milk"
    assert (await say("clear", approvals=["deny"])).answer == "Items left: 2."
    assert (await say("clear", approvals=["once"])).answer == "Items left: 0."
    assert (await say("thanks")).silent
    assert "**add**" in (await say("help")).answer


async def test_the_blocking_example_looks_only_when_allowed():
    allowed = await run_agent(example("blocking"), "Hi", approvals=["once"])
    assert re.fullmatch(r"[\d.]+ GB free of [\d.]+ GB\.", allowed.answer)
    assert (await run_agent(example("blocking"), "Hi")).texts == ["I left the disk alone."]


@pytest.mark.parametrize(("decision", "result"), [("once", "booked"), ("deny", "declined")])
async def test_a_pydantic_ai_tool_asks_before_it_acts(monkeypatch, decision, result):
    monkeypatch.delenv("MODEL", raising=False)
    reply = await run_agent(example("with_pydantic_ai"), "Dinner?", approvals=[decision])
    assert [step.name for step in reply.steps] == ["book_table"]
    assert [prompt.text for prompt in reply.prompts] == ["Book a table"]
    assert result in reply.answer


async def test_pydantic_ai_is_given_the_history(monkeypatch):
    from pydantic_ai.models.function import FunctionModel

    monkeypatch.delenv("MODEL", raising=False)
    from examples.with_pydantic_ai import agent, assistant

    async def recite(messages, info):
        for message in messages:
            yield f"{message.kind}={message.parts[0].content};"

    with assistant.override(model=FunctionModel(stream_function=recite)):
        reply = await run_agent(agent, "c", history=["a", "b"])
    assert reply.answer == "request=a;response=b;request=c;"
