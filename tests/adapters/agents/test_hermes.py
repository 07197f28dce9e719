"""Tests that take `any_peer` also run against the real Hermes."""

from contextlib import aclosing
from dataclasses import replace

import anyio
import httpx
import pytest

from postgate.adapters.agents.hermes import Hermes, approvals, run
from postgate.domain.agent import AgentFailed, AgentInterrupted, Attachment
from postgate.domain.errors import Misconfigured, Unreachable
from postgate.testing import RecordingReply, make_request, run_agent
from tests.simulators.hermes import MAX_RUNS, hermes_peer
from tests.simulators.real_hermes import real_hermes_server
from tests.simulators.scripted_agent import ScriptedAgent, Undecided, broken_off, eventually


def gateway(peer, **settings):
    return aclosing(Hermes(Hermes.Settings(**{**peer.settings, **settings})))


async def turn(peer, text, **options):
    async with gateway(peer) as agent:
        return await run_agent(agent, text, **options)


async def crash(peer, text, until, reply=None):
    """Return the request that the next gateway gets."""
    request, reply = make_request(text), reply or Undecided()
    async with gateway(peer) as agent, broken_off(agent, request, reply):
        await eventually(lambda: until(reply))
    return replace(request, checkpoint=reply.checkpoints[-1])


async def resume(peer, request, **script):
    async with gateway(peer) as agent:
        await agent.run(request, reply := RecordingReply(**script))
    return reply


@pytest.fixture(autouse=True)
def _poll_quickly(monkeypatch):
    monkeypatch.setattr(run, "POLL_EVERY_S", 0.02)


@pytest.fixture(scope="module")
async def real():
    async with real_hermes_server() as peer:
        await turn(peer, "steps")  # its first run loads most of its code
        yield peer


@pytest.fixture
async def peer():
    async with hermes_peer() as peer:
        yield peer


@pytest.fixture
async def newer():
    async with hermes_peer(newer=True) as peer:
        yield peer


@pytest.fixture(params=["peer", "newer", "real"])
def any_peer(request):
    peer = request.getfixturevalue(request.param)
    peer.reset()
    return peer


async def test_an_answer_streams_and_shows_once(any_peer):
    reply = RecordingReply()
    async with gateway(any_peer) as agent, anyio.create_task_group() as tasks:
        tasks.start_soon(agent.run, make_request("slow"), reply)
        await eventually(lambda: reply.answer.startswith("Started."))
        any_peer.release()
    assert reply.texts == ["Started. Finished."]


async def test_a_steps_arguments_stay_out_of_its_name(any_peer):
    reply = await turn(any_peer, "steps")
    [(name, detail)] = reply.steps
    assert name in ("search", "terminal")
    assert "private words" in detail
    assert reply.texts == ["Found it."]


@pytest.mark.parametrize(
    ("decision", "deployed"), [("once", True), ("deny", False), ("expired", False)]
)
async def test_a_command_runs_only_if_approved(any_peer, decision, deployed):
    reply = await turn(any_peer, "approval", approvals=[decision])
    [prompt] = reply.prompts
    assert (prompt.text, prompt.detail[:9]) == ("world/other-writable permissions", "chmod 777")
    assert prompt.timeout_s < 60
    assert reply.texts == ["Deployed." if deployed else "Not deployed."]
    assert len(any_peer.seen("deploy")) == deployed


async def test_always_does_not_reach_other_conversations(any_peer):
    reply = await turn(any_peer, "twice", approvals=["always"])
    assert (len(reply.prompts), reply.answer) == (1, "Deployed.")
    reply = await turn(any_peer, "approval", approvals=["deny"], conversation="another")
    assert (len(reply.prompts), reply.answer) == (1, "Not deployed.")
    assert set(any_peer.seen("choice")) <= {"once", "deny"}


async def test_each_command_gets_its_own_decision(any_peer):
    await turn(any_peer, "twice", approvals=["deny", "once"])
    assert any_peer.seen("deploy") == ["release-1"]


async def test_a_failed_run_names_its_cause(any_peer):
    with pytest.raises(AgentFailed, match="the agent broke"):
        await turn(any_peer, "fail")


async def test_stop_stops_the_run(any_peer):
    reply = RecordingReply()
    async with (
        gateway(any_peer) as agent,
        broken_off(agent, make_request("slow"), reply, stop=True),
    ):
        await eventually(lambda: reply.texts)
    await any_peer.until("cancelled")
    with pytest.raises(AgentFailed, match="stopped"):
        await resume(any_peer, make_request("slow", checkpoint=reply.checkpoints[-1]))


async def test_stop_while_an_approval_is_open_runs_nothing(any_peer):
    request, reply = make_request("approval"), Undecided()
    async with gateway(any_peer) as agent, broken_off(agent, request, reply, stop=True):
        await eventually(lambda: reply.prompts)
    with pytest.raises(AgentFailed, match="stopped"):
        await resume(
            any_peer, replace(request, checkpoint=reply.checkpoints[-1]), approvals=["once"]
        )
    assert any_peer.seen("deploy") == []


async def test_after_a_crash_the_same_run_gives_the_answer(any_peer):
    request = await crash(any_peer, "slow", until=lambda reply: reply.texts)
    any_peer.release()
    assert (await resume(any_peer, request)).texts == ["Started. Finished."]
    assert (any_peer.runs, any_peer.cancellations) == (1, 0)


async def test_an_approval_open_at_a_crash_is_asked_again_under_its_key(any_peer):
    before = Undecided()
    request = await crash(any_peer, "approval", lambda reply: reply.prompts, before)
    after = await resume(any_peer, request, approvals=["once"])
    assert [prompt[:4] for prompt in after.prompts] == [before.prompts[0][:4]]
    assert after.prompts[0].timeout_s < before.prompts[0].timeout_s
    assert (after.texts, any_peer.runs, any_peer.seen("deploy")) == (
        ["Deployed."],
        1,
        ["release-0"],
    )


async def test_check_names_the_server_and_a_wrong_key(any_peer):
    async with gateway(any_peer, base_url=any_peer.settings["base_url"] + "/v1/") as agent:
        assert (await agent.check()).startswith("Hermes (hermes-agent) at http://127.0.0.1")
    async with gateway(any_peer, api_key="not-the-key") as agent:
        with pytest.raises(Misconfigured, match="api_key"):
            await agent.check()
    assert any_peer.runs == 0


async def test_history_instructions_and_images_reach_the_model(real):
    real.reset()
    image = Attachment("dot.gif", "image/gif", b"GIF89a\x01\x00\x01\x00\x00\x00\x00;")
    await turn(
        real, "look", history=["I am Ada", "Hello"], instructions="Be brief.", attachments=[image]
    )
    system, *earlier, last = real.seen("messages")[-1]
    assert "Be brief." in system["content"]
    assert [said["content"] for said in earlier] == ["I am Ada", "Hello"]
    assert last["content"][-1]["image_url"]["url"].startswith("data:image/gif;base64,R0lGODlh")


@pytest.mark.parametrize("launch", [hermes_peer, real_hermes_server])
async def test_a_late_approval_does_not_approve_the_next_command(launch):
    """Hermes's time runs out sooner than postgate was told, while the gateway is down."""

    async def status():
        url = f"{peer.settings['base_url']}/v1/runs/{request.checkpoint['run_id']}"
        headers = {"authorization": f"Bearer {peer.settings['api_key']}"}
        async with httpx.AsyncClient(trust_env=False, headers=headers) as client:
            return (await client.get(url)).json()

    async with launch(approval_timeout_s=4) as peer:
        request = await crash(peer, "twice", until=lambda reply: reply.prompts)
        first = await status()
        now = first
        while now == first or now["last_event"] != "approval.request":
            await anyio.sleep(0.02)
            now = await status()
        reply = await resume(peer, request, approvals=["once"])
        assert (peer.seen("deploy"), reply.prompts) == ([], [])
    assert (reply.posts, reply.texts) == ([approvals.UNSEEN], ["Not deployed."])


class Deciding(RecordingReply):
    """Approves the first prompt once `moment` has come, and leaves the others open."""

    def __init__(self, moment):
        super().__init__()
        self._moment = moment

    async def approve(self, *arguments, **options):
        await super().approve(*arguments, **options)
        if len(self.prompts) > 1:
            await anyio.sleep_forever()
        await self._moment()
        return "once"


async def test_an_approval_is_checked_against_the_run_before_it_is_sent(monkeypatch):
    async def second_command_waits():
        [live] = peer.server.runs.values()
        first = set(live.waiting)
        await eventually(lambda: set(live.waiting) - first)

    async with hermes_peer(approval_timeout_s=1) as peer, gateway(peer) as agent:
        request = await crash(peer, "twice", until=lambda reply: reply.prompts)
        monkeypatch.setattr(run, "POLL_EVERY_S", 2.5)  # so that polling does not notice first
        await agent.run(request, Deciding(second_command_waits))
        assert peer.seen("deploy") == []


async def test_an_approval_that_comes_as_time_runs_out_is_a_denial(peer):
    async with gateway(peer, approval_timeout_s=approvals.MARGIN_S + 0.1) as agent:
        await agent.run(make_request("approval"), reply := Deciding(lambda: anyio.sleep(0.2)))
    assert (reply.answer, peer.seen("choice")) == ("Not deployed.", ["deny"])


async def test_a_request_that_timed_out_gives_way_to_the_next():
    async with hermes_peer(approval_timeout_s=0.6) as peer, gateway(peer) as agent:
        await agent.run(make_request("twice"), reply := Undecided())
    assert (len(reply.prompts), reply.posts, reply.answer) == (2, [], "Not deployed.")


async def test_requests_that_cannot_be_told_apart_are_denied(peer):
    async with gateway(peer) as agent:
        await agent.run(make_request("together"), reply := Undecided())
    assert (reply.posts, reply.answer) == ([approvals.TANGLED], "Not deployed.")


async def test_a_newer_server_tells_requests_apart(newer):
    await turn(newer, "together", approvals=["deny", "once"])
    assert newer.seen("deploy") == ["release-1"]


async def test_a_newer_server_shows_a_request_made_while_the_gateway_was_down(newer):
    request = await crash(newer, "later", until=lambda reply: reply.checkpoints[1:])
    newer.release()
    reply = await resume(newer, request, approvals=["once"])
    assert ([p.detail for p in reply.prompts], reply.answer) == (
        ["chmod 777 release-0"],
        "Deployed.",
    )


async def test_an_answer_given_before_a_tool_is_not_shown_again(peer):
    request = await crash(peer, "tidy", until=lambda reply: reply.steps)
    peer.release()
    assert (await resume(peer, request)).texts == []
    assert (await turn(peer, "tidy")).texts == ["Noted."]


async def test_a_broken_stream_still_ends_in_one_answer(peer):
    reply = RecordingReply()
    async with gateway(peer) as agent, anyio.create_task_group() as tasks:
        tasks.start_soon(agent.run, make_request("slow"), reply)
        await eventually(lambda: reply.texts)
        peer.server.cut_streams()
        peer.release()
    assert (reply.texts, peer.runs) == (["Started. Finished."], 1)


async def test_a_resumed_run_waits_for_its_server(peer):
    request = await crash(peer, "slow", until=lambda reply: reply.texts)
    await peer.server.stop()
    with pytest.raises(Unreachable):
        await resume(peer, request)
    await peer.server.start()
    peer.release()
    assert ((await resume(peer, request)).answer, peer.runs) == ("Started. Finished.", 1)


async def test_a_run_that_the_server_forgot_is_not_started_again(peer):
    request = await crash(peer, "slow", until=lambda reply: reply.texts)
    peer.server.forget_runs()
    with pytest.raises(AgentInterrupted, match="no longer knows"):
        await resume(peer, request)
    assert peer.runs == 1


async def test_a_stop_before_the_id_is_known_still_stops_the_run(peer):
    peer.server.reply_delay_s = 0.3
    async with (
        gateway(peer) as agent,
        broken_off(agent, make_request("slow"), RecordingReply(), stop=True),
    ):
        await peer.until("run")
    assert peer.cancellations == 1


async def test_a_lost_id_interrupts_the_turn(peer):
    peer.server.lose_reply = True
    with pytest.raises(AgentInterrupted):
        await turn(peer, "hi")


@pytest.fixture
async def lost_id(newer):
    newer.server.lose_reply = True
    request, reply = make_request("hi"), RecordingReply()
    async with gateway(newer) as agent:
        with pytest.raises(Unreachable):
            await agent.run(request, reply)
    return replace(request, checkpoint=reply.checkpoints[-1])


async def test_a_newer_server_finds_a_lost_id_by_its_key(newer, lost_id):
    assert ((await resume(newer, lost_id)).texts, newer.runs) == (["You said: hi"], 1)


async def test_a_lost_id_is_not_asked_for_when_that_might_start_a_second_run(newer, lost_id):
    for changed in ({"checkpoint": {"repeatable_until": 1}}, {"instructions": "Be brief."}):
        with pytest.raises(AgentInterrupted):
            await resume(newer, replace(lost_id, **changed))
    newer.server.newer = False
    with pytest.raises(AgentInterrupted):
        await resume(newer, lost_id)
    assert newer.runs == 1


async def test_a_full_server_is_waited_for(peer):
    for _ in range(MAX_RUNS):
        await crash(peer, "slow", until=lambda reply: reply.texts)
    with pytest.raises(Unreachable) as refusal:
        await turn(peer, "hi")
    assert refusal.value.wait_s == 1


async def test_another_kind_of_server_gets_no_work(peer):
    async with ScriptedAgent() as other, gateway(peer, base_url=other.url) as agent:
        with pytest.raises(AgentFailed, match="not a Hermes server"):
            await run_agent(agent, "hi")
    assert other.bodies == []
