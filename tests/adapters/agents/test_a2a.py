"""A2A against scripts: cards, the rarer corners of the protocol, and servers that break it."""

from contextlib import aclosing, asynccontextmanager
from dataclasses import replace

import anyio
import pytest

from postgate.adapters.agents.a2a import A2A
from postgate.domain.agent import AgentFailed, AgentInterrupted, AgentLost, Attachment
from postgate.domain.errors import Misconfigured, Unreachable
from postgate.testing import RecordingReply, make_request, run_agent
from tests.simulators.scripted_agent import CUT, HANG, ScriptedAgent, broken_off, eventually


def card(url, **interface):
    offered = {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0", **interface}
    return {"name": "Bo", "supportedInterfaces": [offered], "capabilities": {"streaming": True}}


def status(state, text=None):
    message = {"messageId": text, "role": "ROLE_AGENT", "parts": [{"text": text}]}
    return {"state": f"TASK_STATE_{state}", **({"message": message} if text else {})}


def fetched(state, text=None, answer=None):
    artifacts = [{"artifactId": "a", "parts": [{"text": answer}]}] if answer else []
    task = {"id": "t", "contextId": "c", "status": status(state, text), "artifacts": artifacts}
    return {"result": task}


def task(*arguments, **options):
    return {"result": {"task": fetched(*arguments, **options)["result"]}}


def update(state, text=None):
    return {"result": {"statusUpdate": {"taskId": "t", "status": status(state, text)}}}


def artifact(part, name="a", append=False):
    content = {"artifactId": name, "parts": [{"text": part} if isinstance(part, str) else part]}
    return {"result": {"artifactUpdate": {"taskId": "t", "artifact": content, "append": append}}}


def error(code, message="No."):
    return {"error": {"code": code, "message": message}}


STARTED, DONE = task("WORKING"), update("COMPLETED")


@asynccontextmanager
async def scripted(*replies, **settings):
    async with ScriptedAgent(*replies) as server:
        server.card = card(server.url)
        async with aclosing(
            A2A(A2A.Settings(kind="a2a", base_url=server.url, **settings))
        ) as agent:
            yield agent, server


def methods(server):
    return [body["method"] for body in server.bodies]


async def test_a_card_cannot_send_the_key_to_another_server():
    async with ScriptedAgent() as other, scripted(api_key="s3cret-key") as (agent, server):
        server.card = card(other.url)
        with pytest.raises(Misconfigured, match="set `endpoint`"):
            await run_agent(agent, "hi")
    assert other.headers == []


async def test_the_operator_can_name_another_server():
    async with (
        ScriptedAgent([task("COMPLETED", answer="Hi.")]) as other,
        scripted(api_key="s3cret-key", endpoint=other.url) as (agent, server),
    ):
        server.card = card(server.url, tenant="acme")
        assert (await run_agent(agent, "hi")).answer == "Hi."
    assert other.headers[0]["authorization"] == "Bearer s3cret-key"
    assert other.bodies[0]["params"]["tenant"] == "acme"


@pytest.mark.parametrize(
    ("interface", "cause"),
    [
        ({"protocolBinding": "GRPC"}, "no JSONRPC"),
        ({"protocolVersion": "0.3"}, "A2A 1.x"),
        ({"tenant": 7}, "not valid"),
    ],
)
async def test_a_card_that_cannot_be_used_says_why(interface, cause):
    async with scripted() as (agent, server):
        server.card = card(server.url, **interface)
        with pytest.raises(Misconfigured, match=cause):
            await agent.check()


@pytest.mark.parametrize(
    ("events", "answer"),
    [
        ([artifact("One"), update("WORKING", "Busy"), artifact(".", append=True), DONE], "One."),
        ([artifact("A"), artifact("B", "b"), artifact("a", append=True), DONE], "Aa\n\nB"),
        ([artifact("Long draft"), artifact("Short"), DONE], "Short"),
        ([artifact("Same."), update("COMPLETED", "Same.")], "Same."),
        ([artifact("Report."), update("COMPLETED", "Enjoy.")], "Report.\n\nEnjoy."),
        ([update("WORKING", "Busy"), update("WORKING", "It is 4."), DONE], "It is 4."),
        ([artifact({"data": {"n": 1}}), DONE], '```json\n{\n  "n": 1\n}\n```'),
        ([artifact({"url": "file:///a.png", "filename": "a"}), DONE], "a: file:///a.png"),
    ],
)
async def test_the_answer_is_one_message_with_nothing_lost_or_repeated(events, answer):
    async with scripted([STARTED, *events]) as (agent, _):
        assert (await run_agent(agent, "hi")).texts == [answer]


async def test_only_the_last_version_of_a_file_is_attached():
    draft, final = ({"raw": raw, "filename": "a.png"} for raw in ("AA==", "AQ=="))
    events = [artifact(draft), artifact("Here.", "b"), artifact(final), DONE]
    async with scripted([STARTED, *events]) as (agent, _):
        reply = await run_agent(agent, "hi")
    assert (reply.texts, reply.files) == (["Here."], [Attachment("a.png", "image/png", b"\1")])


@pytest.mark.parametrize(
    ("reply", "failure", "cause"),
    [
        ([STARTED, artifact({"raw": "?"}), DONE], AgentFailed, "not valid base64"),
        ([], AgentInterrupted, "neither a task nor a message"),
        ([CUT], AgentInterrupted, "broke"),
        (["{oops"], AgentInterrupted, "not a JSON object"),
        (503, Unreachable, "503"),
        (error(-32005, "Bad s3cret-key"), AgentFailed, r"Bad \*\*\*$"),
        ([task("DREAMING")], AgentFailed, "not A2A 1.x"),
        ([STARTED, update("CANCELED")], AgentFailed, "ended as canceled"),
        ([STARTED, artifact("x" * 600), artifact("x" * 600, "b")], AgentFailed, "max_output_chars"),
    ],
)
async def test_a_failure_names_its_cause_and_sends_nothing_more(reply, failure, cause):
    async with scripted(reply, api_key="s3cret-key", max_output_chars=1000) as (agent, server):
        with pytest.raises(failure, match=cause):
            await run_agent(agent, "hi")
    assert methods(server) == ["SendStreamingMessage"]


@pytest.mark.parametrize("ending", [[], [CUT], ["{oops"]])
@pytest.mark.parametrize(
    "subscription",
    [error(-32004), [task("WORKING", answer="Hel"), artifact("l", append=True), DONE]],
    ids=["refused", "repeats a chunk"],
)
async def test_a_stream_that_ends_early_is_finished_by_the_task_id(ending, subscription):
    replies = [STARTED, artifact("He"), *ending], fetched("WORKING"), subscription
    async with scripted(*replies, fetched("COMPLETED", answer="Hello")) as (agent, server):
        assert (await run_agent(agent, "hi")).texts == ["Hello"]
    assert methods(server) == ["SendStreamingMessage", "GetTask", "SubscribeToTask", "GetTask"]


@pytest.mark.parametrize(
    ("reply", "failure"),
    [(502, Unreachable), (error(-32603), Unreachable), (error(-32001), AgentLost)],
)
async def test_a_task_that_cannot_be_fetched_is_waited_for_unless_it_is_gone(reply, failure):
    recording = RecordingReply()
    async with scripted([STARTED], reply) as (agent, _):
        with pytest.raises(failure):
            await agent.run(make_request("hi"), recording)
    assert recording.checkpoints


ASKS, STILL_ASKS = task("INPUT_REQUIRED", "Where?"), fetched("INPUT_REQUIRED", "Where?")


async def test_an_answer_that_was_turned_away_is_sent_by_the_next_run():
    replies = [ASKS], STILL_ASKS, 503, STILL_ASKS, [update("COMPLETED", "Ok.")]
    request, reply = make_request("hi"), RecordingReply(answers=["Oslo"])
    async with scripted(*replies) as (agent, server):
        with pytest.raises(Unreachable):
            await agent.run(request, reply)
        await agent.run(replace(request, checkpoint=reply.checkpoints[-1]), reply)
    assert (reply.texts, len(reply.prompts)) == (["Ok."], 1)
    assert server.bodies[-1]["params"]["message"]["taskId"] == "t"


async def test_an_answer_that_may_have_arrived_is_not_sent_again():
    replies = [ASKS], STILL_ASKS, [], *[STILL_ASKS] * 10
    async with scripted(*replies, silence_s=1) as (agent, server):
        with pytest.raises(AgentInterrupted, match="no sign"):
            await run_agent(agent, "hi", answers=["Oslo"])
    assert methods(server).count("SendStreamingMessage") == 2


@pytest.mark.parametrize("stop", [True, False])
async def test_a_task_that_is_named_just_after_the_run_is_cancelled_is_not_orphaned(stop):
    named, reply = anyio.Event(), RecordingReply()
    async with (
        scripted([named, STARTED, HANG], fetched("CANCELED")) as (agent, server),
        broken_off(agent, make_request("hi"), reply, stop=stop),
    ):
        await eventually(lambda: server.bodies)
        named.set()
    assert ("CancelTask" in methods(server)) == stop
    assert reply.checkpoints


@pytest.mark.parametrize("first", [[HANG], [STARTED, HANG]])
async def test_stop_does_not_wait_long_for_a_server_that_hangs(first, monkeypatch):
    monkeypatch.setattr("postgate.adapters.agents.a2a.turn.GRACE_S", 0.1)
    async with scripted(first, [HANG]) as (agent, server):
        with anyio.move_on_after(30) as patience:
            async with broken_off(agent, make_request("hi"), RecordingReply(), stop=True):
                await eventually(lambda: server.bodies)
    assert not patience.cancel_called
