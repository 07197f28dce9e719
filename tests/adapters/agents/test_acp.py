import json
import signal
import sys
from contextlib import aclosing

import anyio
import psutil
import pytest
from pydantic import ValidationError

from postgate.adapters.agents.acp import ACP, connection, process, session
from postgate.domain.agent import AgentFailed, AgentInterrupted, Attachment
from postgate.domain.errors import Misconfigured
from postgate.testing import RecordingReply, Step, make_request, run_agent
from tests.simulators.acp_peer import acp_peer
from tests.simulators.scripted_agent import Undecided, broken_off, eventually


def gateway(peer, **settings):
    return aclosing(ACP(ACP.Settings(**{**peer.settings, **settings})))


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def living(peer):
    return [pid for pid in peer.seen("started") + peer.seen("spawned") if alive(pid)]


@pytest.fixture
async def peer():
    async with acp_peer() as peer:
        yield peer
        assert not living(peer)


@pytest.fixture
async def agent(peer):
    async with gateway(peer, env={"MODEL_KEY": "sk-very-secret"}) as agent:
        yield agent


async def test_the_answer_is_the_agents_messages_without_its_thoughts(agent):
    assert (await run_agent(agent, "héllo 🌍")).texts == ["You said: héllo 🌍"]
    assert (await run_agent(agent, "paragraphs")).texts == ["One.\n\nTwo."]


async def test_a_steps_arguments_stay_out_of_its_name(agent):
    reply = await run_agent(agent, "steps")
    assert reply.steps == [Step("search", "search: private words")]
    assert reply.texts == ["Found it."]


@pytest.mark.parametrize(
    ("decision", "option"),
    [("once", "allow"), ("always", "allow"), ("deny", "reject"), ("expired", "reject")],
)
async def test_a_decision_holds_for_one_request_at_the_agent(agent, peer, decision, option):
    reply = await run_agent(agent, "approval", approvals=[decision])
    assert [prompt[:2] for prompt in reply.prompts] == [("deploy", '{"to": "staging"}')]
    assert peer.seen("outcome") == [f"id-{option}_once"]


async def test_an_approval_is_not_widened_when_the_agent_offers_only_always(agent, peer):
    await run_agent(agent, "forever", approvals=["once"])
    assert peer.seen("outcome") == ["cancelled"]


async def test_waiting_for_a_person_is_not_silence(peer):
    class Slow(RecordingReply):
        async def approve(self, *_, **__):
            await anyio.sleep(2.5)
            return "once"

    async with gateway(peer, silence_s=2) as agent:
        await agent.run(make_request("approval"), reply := Slow())
    assert reply.answer == "Deployed."


async def test_a_prompt_that_the_agent_gave_up_on_does_not_hold_the_turn(agent, peer):
    reply = Undecided()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(agent.run, make_request("impatient"), reply)
        await eventually(lambda: reply.prompts)
        peer.release()
    assert reply.answer.endswith("Finished.")


@pytest.mark.parametrize(
    ("word", "answers", "expected"),
    [
        ("question", ["Oslo"], "Sunny in Oslo."),
        ("form", ["small", "2", "No"], '{"size": "s", "count": 2, "gift": false}'),
        ("form", ["Small", "lots"], "decline"),
        ("form", [], "cancel"),
    ],
)
async def test_a_form_is_asked_field_by_field(agent, word, answers, expected):
    assert (await run_agent(agent, word, answers=answers)).answer == expected


async def test_the_agent_cannot_read_files_through_the_gateway(agent):
    assert (await run_agent(agent, "read")).answer == "-32601"


@pytest.mark.parametrize("reloading", ["load", "forget"])
async def test_attachments_go_as_far_as_the_agent_accepts_them(reloading):
    files = [Attachment("a.png", "image/png", b"png"), Attachment("a b.txt", "text/plain", b"hi")]
    async with acp_peer(reloading) as peer, gateway(peer) as agent:
        await run_agent(agent, "look", attachments=files)
        [[_, image, text]] = peer.seen("blocks")
    assert image == {"type": "image", "mimeType": "image/png", "data": "cG5n"}
    if reloading == "load":
        assert text["resource"]["text"] == "hi"
    else:
        assert "a b.txt" in text["text"]


async def test_a_conversation_keeps_its_process_and_hears_instructions_when_they_change(
    agent, peer
):
    state = {}
    for instructions in ("Be brief.", "Be brief.", "Be kind."):
        reply = await run_agent(agent, "hi", instructions=instructions, session=state)
        state = reply.session
    first, second, third = peer.seen("run")
    assert ("Be brief." in first, second, "Be kind." in third) == (True, "hi", True)
    assert len(peer.seen("started")) == 1


@pytest.mark.parametrize("reloading", ["load", "load-late", "resume"])
async def test_replicas_take_turns_in_one_session_and_no_old_answer_shows(reloading):
    async with acp_peer(reloading) as peer, gateway(peer) as one, gateway(peer) as other:
        reply = await run_agent(one, "first")
        reply = await run_agent(other, "second", session=reply.session, history=["first", "ok"])
        assert (reply.texts, peer.seen("run")[-1]) == (["You said: second"], "second")
        reply = await run_agent(one, "recall", session=reply.session)
        assert reply.texts == ["first, second, recall"]


@pytest.mark.parametrize("reloading", ["load", "resume", "forget"])
async def test_a_lost_session_is_replaced_by_the_history(reloading):
    lost = {"id": "lost", "mark": "1", "instructions": ""}
    async with acp_peer(reloading) as peer, gateway(peer) as agent:
        reply = await run_agent(agent, "again", session=lost, history=["I am Ada", "Hello Ada"])
        assert "user: I am Ada\n\nassistant: Hello Ada" in peer.seen("run")[0]
    assert reply.texts == ["You said: again"]
    assert reply.session["id"] != "lost"


async def test_what_is_said_between_turns_reaches_no_turn(agent, peer):
    peer.release()
    first = await run_agent(agent, "afterthought")
    await peer.until("outcome")
    second = await run_agent(agent, "hi", session=first.session)
    assert (first.texts, second.texts, second.prompts) == (["Done."], ["You said: hi"], [])
    assert peer.seen("outcome") == ["cancelled"]


async def test_stop_cancels_the_prompt_and_keeps_the_process(agent, peer):
    async with broken_off(agent, make_request("slow"), reply := RecordingReply(), stop=True):
        await eventually(lambda: reply.texts)
    assert peer.cancellations == 1
    assert (await run_agent(agent, "recall", session=reply.session)).texts == ["slow, recall"]
    assert len(peer.seen("started")) == 1


async def test_stop_answers_an_open_permission_request_as_cancelled(agent, peer):
    async with broken_off(agent, make_request("approval"), reply := Undecided(), stop=True):
        await eventually(lambda: reply.prompts)
    assert (peer.cancellations, peer.seen("outcome")) == (1, ["cancelled"])


async def test_an_agent_that_ignores_stop_is_killed(agent, peer, monkeypatch):
    monkeypatch.setattr(session, "CANCEL_WAIT_S", 0.1)
    async with broken_off(agent, make_request("deaf"), RecordingReply(), stop=True):
        await peer.until("waiting")
    assert not living(peer)


async def test_a_silent_agent_is_ended(peer):
    async with gateway(peer, silence_s=0.3) as agent:
        with pytest.raises(AgentInterrupted, match=r"said nothing for 0\.3 s"):
            await run_agent(agent, "slow")
        assert not living(peer)


@pytest.mark.parametrize(
    ("message", "failure", "cause"),
    [
        ("fail", AgentFailed, "the agent broke"),
        ("stop refusal No.", AgentFailed, "refusal"),
        ("stop max_tokens", AgentFailed, "max_tokens"),
        ("stop cancelled", AgentInterrupted, "by itself"),
        ("die", AgentInterrupted, r"status 3: out of memory with \*\*\*$"),
        ('raw 1 {"jsonrpc": ', AgentInterrupted, "not JSON"),
        ('raw 1 {"id": 99, "result": {}}', AgentInterrupted, "broke the protocol"),
        ("raw 1000 noise", AgentFailed, "not JSON-RPC"),
        ('raw 2000 {"method": "chatter"}', AgentFailed, "flooded"),
        ("long 2000000", AgentFailed, "a line of over"),
        ("nag", AgentFailed, "too many things"),
    ],
)
async def test_a_fault_ends_only_its_own_turn(agent, peer, monkeypatch, message, failure, cause):
    monkeypatch.setattr(connection, "MAX_MESSAGES", 1000)
    monkeypatch.setattr(process, "MAX_LINE_BYTES", 1_000_000)
    bystander, reply = RecordingReply(), Undecided()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(agent.run, make_request("slow", conversation="another"), bystander)
        with pytest.raises(failure, match=cause):
            await agent.run(make_request(message), reply)
        peer.release()
    assert bystander.texts == ["Started. Finished."]
    assert (await run_agent(agent, "hi", session=reply.session)).texts == ["You said: hi"]


async def test_a_banner_a_noisy_log_and_a_long_line_are_no_faults(agent):
    state = {}
    for message, answer in [
        ("raw 3 Welcome!", "Done."),
        ("chatter", "Done."),
        ("long 1000000", "x" * 1_000_000),
        ("stop max_tokens Half", "Half\n\n[Cut off: the agent reached its limit for one turn.]"),
    ]:
        reply = await run_agent(agent, message, session=state)
        assert reply.texts == [answer]
        state = reply.session


async def test_the_gateways_secrets_stay_out_of_the_environment(agent, monkeypatch):
    monkeypatch.setenv("POSTGATE_CHANNELS__TG__TOKEN", "123:abc")
    monkeypatch.setenv("PGPASSWORD", "hunter2")
    seen = json.loads((await run_agent(agent, "environment")).answer)
    assert seen.pop("MODEL_KEY") == "sk-very-secret"
    assert "PATH" in seen
    assert set(seen) <= {*process.INHERITED, "__CF_USER_TEXT_ENCODING"}


async def test_processes_are_bounded_and_the_longest_idle_one_makes_room(peer):
    class Counting(RecordingReply):
        def write(self, text):
            counts.append(len(living(peer)))

    counts = []
    async with gateway(peer, concurrency=2) as agent:
        for name in "abc":
            await run_agent(agent, "hi", conversation=name)
        assert living(peer) == peer.seen("started")[1:]
        async with anyio.create_task_group() as tasks:
            for name in "defg":
                tasks.start_soon(agent.run, make_request("hi", conversation=name), Counting())
    assert (peer.runs, max(counts)) == (7, 2)


async def test_an_idle_process_ends_with_all_it_started_and_its_session_carries_on(peer):
    async with gateway(peer, idle_s=0.05) as agent:
        reply = await run_agent(agent, "spawn echo")
        await eventually(lambda: not living(peer))
        reply = await run_agent(agent, "recall", session=reply.session)
    assert reply.texts == ["spawn echo, recall"]


async def test_a_process_that_died_while_idle_is_replaced(agent, peer):
    reply = await run_agent(agent, "first")
    child = psutil.Process(*peer.seen("started"))
    warden = child.ppid()
    child.kill()
    await eventually(lambda: not psutil.pid_exists(warden))
    assert (await run_agent(agent, "recall", session=reply.session)).texts == ["first, recall"]


async def test_no_process_survives_a_kill_9_of_the_gateway(peer):
    program = f"""
import anyio
from postgate.adapters.agents.acp import ACP
from postgate.testing import run_agent
anyio.run(run_agent, ACP(ACP.Settings(**{peer.settings!r})), "spawn deaf")
"""
    async with await anyio.open_process([sys.executable, "-c", program]) as killed:
        try:
            await peer.until("waiting")
            assert len(living(peer)) == 2
        finally:
            killed.send_signal(signal.SIGKILL)
    await eventually(lambda: not living(peer))


async def test_check_names_the_agent_and_starts_no_work(agent, peer):
    assert await agent.check() == "sdk-agent 1.0 over ACP"
    assert (peer.runs, living(peer)) == (0, [])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"command": "no-such-agent acp"}, "command not found, or not executable: no-such-agent"),
        ({"cwd": "no-such-folder"}, "cwd is not a folder"),
        ({"command": "sh -c 'echo log in first >&2; exit 2'"}, "status 2: log in first"),
        ({"command": "sleep 60", "start_timeout_s": 0.2}, "did not start in 0.2 s"),
        ({"command": "cat"}, "refused initialize"),
    ],
)
async def test_an_agent_that_cannot_start_says_why(peer, settings, cause):
    async with gateway(peer, concurrency=1, **settings) as agent:
        with pytest.raises(Misconfigured, match=cause):
            await agent.check()
        with pytest.raises(AgentFailed, match=cause):
            await run_agent(agent, "hi")


@pytest.mark.parametrize("command", ["", [], "agent 'unclosed"])
def test_a_command_that_is_none_is_refused(command):
    with pytest.raises(ValidationError, match="command"):
        ACP.Settings(kind="acp", command=command, cwd=".")
