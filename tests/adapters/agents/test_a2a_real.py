"""A2A against the official SDK's server, with and without streaming."""

from contextlib import aclosing
from dataclasses import replace

import anyio
import pytest

from postgate.adapters.agents.a2a import A2A
from postgate.domain.agent import AgentFailed, Attachment
from postgate.domain.errors import Unreachable
from postgate.testing import RecordingReply, make_request, run_agent
from tests.peers import free_port
from tests.simulators.scripted_agent import Undecided, broken_off, eventually
from tests.simulators.sdk_peers import a2a_peer


@pytest.fixture(scope="module")
async def process():
    async with a2a_peer() as peer:
        yield peer


@pytest.fixture
def peer(process):
    process.reset()
    return process


def adapter(base_url):
    return aclosing(A2A(A2A.Settings(kind="a2a", base_url=base_url)))


@pytest.fixture(params=["", "/polled"], ids=["streaming", "polled"])
async def agent(peer, request):
    async with adapter(peer.settings["base_url"] + request.param) as agent:
        yield agent


async def test_a_check_reads_the_card(peer):
    url = peer.settings["base_url"]
    async with adapter(url) as agent, adapter(f"{url}/polled/.well-known/agent-card.json") as other:
        assert await agent.check() == f"Helper (A2A, streaming) at {url}/rpc"
        assert await other.check() == f"Helper (A2A, polled) at {url}/polled/rpc"
    assert peer.runs == 0


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("hello there", "You said: hello there"),
        ("chat", "No task."),
        ("status", "All in the status."),
        ("steps", "Found it."),
        ("revise", "The final text.\n\nThe sources."),
    ],
)
async def test_every_way_of_answering_gives_one_message(agent, text, answer):
    assert (await run_agent(agent, text)).texts == [answer]


async def test_a_status_message_is_a_step_with_its_words_in_the_detail(peer):
    async with adapter(peer.settings["base_url"]) as agent:
        reply = await run_agent(agent, "steps")
    assert reply.steps == [("working", "Searching for private plans")]


@pytest.mark.parametrize(
    ("text", "cause"), [("fail", "the agent broke|ended as failed"), ("reject", "Not my field")]
)
async def test_a_task_that_ends_badly_fails_the_turn(agent, text, cause):
    with pytest.raises(AgentFailed, match=cause):
        await run_agent(agent, text)


async def test_a_conversation_is_one_context_that_hears_its_instructions_once(agent, peer):
    notes = Attachment("notes.txt", "text/plain", b"milk")
    first = await run_agent(agent, "chat", instructions="Be brief.")
    await run_agent(
        agent, "read", instructions="Be brief.", session=first.session, attachments=[notes]
    )
    await run_agent(agent, "afresh")
    one, two, three = peer.seen("input")
    assert one["context"] == two["context"] != three["context"]
    assert one["parts"] == ["Be brief.", "chat"]
    assert two["parts"] == ["read", ["notes.txt", "text/plain", "milk"]]


async def test_questions_are_answered_within_the_same_task(agent, peer):
    reply = await run_agent(agent, "question", answers=["what?", "Oslo"])
    assert [prompt.text for prompt in reply.prompts] == ["Which city?", "Which city?"]
    assert reply.texts == ["Sunny in Oslo."]
    assert peer.runs == 1


async def test_an_unanswered_question_ends_the_turn_in_silence(agent, peer):
    reply = await run_agent(agent, "question")
    assert (reply.silent, reply.texts, peer.seen("answer")) == (True, [], [])


async def test_a_task_that_is_authorized_elsewhere_needs_no_message(agent, peer):
    class SignsIn(RecordingReply):
        async def ask(self, *arguments, **options):
            peer.release()
            await peer.until("completed")
            return await super().ask(*arguments, **options)

    reply = SignsIn(answers=["Done"])
    await agent.run(make_request("login"), reply)
    assert [(p.text, p.choices) for p in reply.prompts] == [("Sign in to the calendar.", ("Done",))]
    assert (reply.texts, peer.seen("answer")) == (["Signed in."], [])


async def test_stop_cancels_the_task(agent, peer):
    reply = RecordingReply()
    async with broken_off(agent, make_request("slow"), reply, stop=True):
        await eventually(lambda: reply.answer == "Started. ")
        await peer.until("waiting")
    assert len(peer.seen("CancelTask")) == 1
    await peer.until("cancelled")


async def test_stop_at_a_question_cancels_the_task(agent, peer):
    reply = Undecided()
    async with broken_off(agent, make_request("question"), reply, stop=True):
        await eventually(lambda: reply.prompts)
    assert len(peer.seen("CancelTask")) == 1


@pytest.mark.parametrize("finishes", ["meanwhile", "later"])
async def test_after_a_crash_the_same_task_gives_the_whole_answer(agent, peer, finishes):
    request, before = make_request("slow"), RecordingReply()
    async with broken_off(agent, request, before):
        await eventually(lambda: before.answer)
    resumed, after = replace(request, checkpoint=before.checkpoints[-1]), RecordingReply()
    async with adapter(f"http://127.0.0.1:{free_port()}") as cut_off:
        with pytest.raises(Unreachable):
            await cut_off.run(resumed, after)

    if finishes == "meanwhile":
        peer.release()
        await peer.until("completed")
    async with anyio.create_task_group() as group:
        group.start_soon(agent.run, resumed, after)
        await eventually(lambda: after.answer)
        peer.release()
    assert after.texts == ["Started. Finished."]
    assert (peer.runs, peer.seen("CancelTask")) == (1, [])


async def test_a_broken_stream_is_picked_up_again(peer):
    reply = RecordingReply()
    async with adapter(peer.settings["base_url"]) as agent, anyio.create_task_group() as group:
        group.start_soon(agent.run, make_request("slow"), reply)
        await eventually(lambda: reply.answer)
        await peer.cut_connections()
        peer.release()
    assert (reply.texts, peer.runs) == (["Started. Finished."], 1)


async def test_a_question_survives_a_restart_without_repeating_earlier_text(agent, peer):
    request, before = make_request("outline"), Undecided()
    async with broken_off(agent, request, before):
        await eventually(lambda: before.prompts)
    after = RecordingReply(answers=["Oslo"])
    await agent.run(replace(request, checkpoint=before.checkpoints[-1]), after)
    assert after.prompts == before.prompts
    assert (before.texts, after.texts) == (["The outline. "], ["Sunny in Oslo."])
    assert peer.runs == 1


async def test_an_answer_is_not_sent_again_while_the_task_still_shows_the_question(agent, peer):
    request, reply = make_request("approval slowly"), RecordingReply(answers=["yes", "yes"])
    async with broken_off(agent, request, reply):
        await peer.until("waiting")
    async with anyio.create_task_group() as group:
        group.start_soon(agent.run, replace(request, checkpoint=reply.checkpoints[-1]), reply)
        await anyio.sleep(0.2)
        peer.release()
    assert (reply.texts, len(reply.prompts)) == (["Deployed."], 1)
    assert (peer.seen("answer"), peer.seen("deploy")) == (["yes"], ["production"])
