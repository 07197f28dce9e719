import anyio
import pytest
from markdown_it import MarkdownIt

from postgate.adapters.agents.demo import Demo
from postgate.testing import RecordingReply, make_request, run_agent


def demo(delay_s=0):
    return Demo(Demo.Settings(kind="demo", delay_s=delay_s))


async def test_any_message_gets_steps_and_one_answer_that_says_what_to_try():
    reply = await run_agent(demo(), "My task belongs here")
    assert [step.name for step in reply.steps].count("search") == 3
    [answer] = reply.texts
    assert all(f"**{word}**" in answer for word in ("approve", "ask", "long", "slow"))


async def test_streaming_gives_the_same_answer():
    streamed = await run_agent(demo(0.0001), "Hi")
    assert streamed.texts == (await run_agent(demo(), "Hi")).texts


@pytest.mark.parametrize("text", ["**a** `b` [c](http://d) <e> &amp;", "# a", "1. a", "```", "---"])
async def test_the_persons_text_is_quoted_literally(text):
    tokens = MarkdownIt().parse((await run_agent(demo(), text)).answer)
    start = [token.type for token in tokens].index("blockquote_open")
    assert [(child.type, child.content) for child in tokens[start + 2].children] == [("text", text)]


@pytest.mark.parametrize(
    ("approvals", "outcome"), [(["once"], "Deleted"), (["deny"], "You said no"), ([], "Nobody")]
)
async def test_delete_asks_for_approval(approvals, outcome):
    assert (await run_agent(demo(), "Delete it!", approvals=approvals)).answer.startswith(outcome)


async def test_ask_offers_choices():
    reply = await run_agent(demo(), "ask", answers=["Tea"])
    assert "Tea" in reply.prompts[0].choices
    assert reply.answer == "Coming up: Tea"


async def test_long_outgrows_a_telegram_message_and_has_code():
    answer = (await run_agent(demo(), "long")).answer
    assert len(answer) > 4096
    assert answer.count("```") == 2


async def test_slow_says_how_to_stop_and_can_be_stopped():
    reply = RecordingReply()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(demo(0.001).run, make_request("slow"), reply)
        while ("count_sheep", "") not in reply.steps:
            await anyio.sleep(0.001)
        tasks.cancel_scope.cancel()
    assert "/stop" in reply.answer
