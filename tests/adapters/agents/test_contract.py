"""What every kind of agent owes the person in the chat, as far as it has the ability."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import NamedTuple

import pytest

from postgate.domain import phrases
from tests.simulators.acp_peer import acp_peer
from tests.simulators.hermes import hermes_peer
from tests.simulators.real_hermes import real_hermes_server
from tests.simulators.sdk_peers import a2a_peer, langgraph_peer, pydantic_ai_peer
from tests.simulators.worded import chat_peer, python_peer, responses_peer
from tests.stage import until

CHAT = 101


class Kind(NamedTuple):
    launch: Callable
    abilities: str
    shared: bool = False  # slow to start, so one process serves all the tests
    prompts_only: bool = False  # its server cannot be stopped, so it takes only those tests


# After a crash, a kind `resumes` its work, `reruns` it, or `reports` that it was interrupted.
KINDS = {
    "openai-chat": Kind(chat_peer, "reruns"),
    "openai-responses": Kind(responses_peer, "approves attaches resumes keeps-prompts"),
    "hermes": Kind(real_hermes_server, "approves resumes keeps-prompts", shared=True),
    "hermes-newer": Kind(partial(hermes_peer, newer=True), "approves resumes keeps-prompts"),
    "acp": Kind(acp_peer, "approves asks attaches reports"),
    "agui": Kind(pydantic_ai_peer, "approves reports keeps-prompts", shared=True),
    "agui-langgraph": Kind(langgraph_peer, "approves asks keeps-prompts", True, prompts_only=True),
    "a2a": Kind(a2a_peer, "asks attaches resumes keeps-prompts", shared=True),
    "python": Kind(python_peer, "approves asks attaches reports"),
}


def kinds(*abilities, without=""):
    names = [
        name
        for name, kind in KINDS.items()
        if {*abilities} <= {*kind.abilities.split()}
        and without not in kind.abilities.split()
        and (abilities or not kind.prompts_only)
    ]
    assert names, f"no kind {abilities}"
    return pytest.mark.parametrize("peer", names, indirect=True)


@pytest.fixture(scope="module")
async def shared():
    async with AsyncExitStack() as stack:
        yield stack, {}


@pytest.fixture
async def peer(request, shared):
    kind, (stack, running) = KINDS[request.param], shared
    if not kind.shared:
        async with kind.launch() as peer:
            yield peer
        return
    if kind not in running:
        running[kind] = await stack.enter_async_context(kind.launch())
    running[kind].reset()
    yield running[kind]


@pytest.fixture
def start(peer, stage):
    async def start(**settings):
        return await stage.start(agent=peer.settings | settings)

    return start


@pytest.fixture
def ask(stage, start):
    """Start a gateway, say a word to it, and wait for these words in the chat."""

    async def ask(word, awaited, **settings):
        await start(**settings)
        stage.telegram.say(CHAT, word)
        return await stage.sees(CHAT, awaited)

    return ask


def words(stage):
    """All that the bot has ever said, but for progress."""
    shown = stage.telegram.ever_shown(CHAT)
    return [" ".join(each.text.split()) for each in shown if not each.text.startswith("⚙")]


async def ended(stage):
    await until(lambda: stage.turns() and stage.turns()[0].outcome)
    await stage.settled()
    [turn] = stage.turns()
    return turn


async def goes_on(stage):
    stage.telegram.say(CHAT, "/new")
    stage.telegram.say(CHAT, "hello")
    await stage.sees(CHAT, "You said: hello")


@kinds()
async def test_an_answer_streams_into_one_message(stage, peer, ask):
    await ask("slow", "Started.")
    peer.release()
    assert (await ended(stage)).delivered
    assert words(stage) == ["Started. Finished."]


@kinds()
async def test_a_step_shows_without_its_arguments(stage, peer, ask):
    await ask("steps slowly", "Started.")
    peer.release()
    assert (await ended(stage)).delivered
    bubble, _ = stage.telegram.texts(CHAT)
    assert bubble in ("⚙ search", "⚙ terminal", "⚙ working")
    assert words(stage) == ["Started. Finished."]
    assert not any("private" in call.text for call in stage.telegram.calls)


@kinds("approves")
@pytest.mark.parametrize(
    ("button", "answer", "deploys"), [("Allow once", "Deployed.", 1), ("Deny", "Not deployed.", 0)]
)
async def test_a_tool_runs_only_when_allowed(stage, peer, ask, button, answer, deploys):
    prompt = await ask("approval", "Approval needed")
    assert not peer.seen("deploy")
    stage.telegram.press(prompt, button)
    assert (await ended(stage)).delivered
    assert (words(stage)[1:], len(peer.seen("deploy")), peer.runs) == ([answer], deploys, 1)


@kinds("asks")
async def test_a_question_takes_the_next_message_as_its_answer(stage, peer, ask):
    await ask("question", "Which city?")
    stage.telegram.say(CHAT, "Oslo")
    assert (await ended(stage)).delivered
    assert (words(stage)[1:], peer.runs) == (["Sunny in Oslo."], 1)


@kinds("attaches")
async def test_a_file_from_the_agent_follows_its_words(stage, peer, ask):
    await ask("picture", "Here it is.")
    assert (await ended(stage)).delivered
    *_, text, file = stage.telegram.visible(CHAT)
    assert (text.text, file.file[-1]) == ("Here it is.", b"pixels")


@kinds()
async def test_stop_ends_the_work(stage, peer, ask):
    await ask("slow", "Started.")
    stage.telegram.say(CHAT, "/stop")
    await peer.until("cancelled")
    assert (await ended(stage)).outcome == "stopped"
    assert words(stage) == ["Started. (stopped)", "Stopped."]
    await goes_on(stage)


@kinds("approves")
async def test_stop_closes_an_open_approval(stage, peer, ask):
    prompt = await ask("approval", "Approval needed")
    stage.telegram.say(CHAT, "/stop")
    assert (await ended(stage)).outcome == "stopped"
    await goes_on(stage)
    assert (prompt.buttons, peer.seen("deploy")) == ({}, [])


@kinds()
async def test_a_failure_is_one_notice_with_its_cause_in_the_audit(stage, peer, ask):
    await ask("fail", "Sorry")
    turn = await ended(stage)
    assert words(stage) == [phrases.FAILED.format(reference=turn.id)]
    assert (turn.outcome, turn.delivered, peer.runs) == ("failed", False, 1)
    assert "the agent broke" in turn.cause
    await goes_on(stage)


@kinds()
async def test_work_that_hangs_is_ended_and_holds_up_no_other_chat(stage, peer, ask):
    await ask("slow", "Started.")
    stage.telegram.say(102, "hello")
    await stage.shows(102, "You said: hello")
    [run] = (each for each in stage.gateways[0].runner.runs if each.ref.chat == str(CHAT))
    run.reply.scope.deadline = 0  # in place of waiting for timeout_s

    await peer.until("cancelled")
    await stage.sees(CHAT, "too long")
    assert len(words(stage)) == 1
    assert stage.turns()[0].cause == "no answer within 3600 s"


@kinds()
async def test_a_flood_is_cut_off_with_one_notice(stage, peer, ask):
    await ask("word " * 600, "Sorry", max_output_chars=2000)
    assert "2000 characters" in (await ended(stage)).cause
    assert len(words(stage)) == 1
    await goes_on(stage)


@kinds("resumes")
async def test_after_a_crash_the_same_work_gives_the_answer(stage, peer, ask, start):
    await ask("slow", "Started.")
    await stage.crash_long_ago()
    await start()
    await until(lambda: stage.turns()[0].runs == 2)
    peer.release()
    assert (await ended(stage)).delivered
    assert (words(stage), peer.runs, peer.cancellations) == (["Started. Finished."], 1, 0)


@kinds("reruns")
async def test_after_a_crash_harmless_work_is_done_again(stage, peer, ask, start):
    await ask("slow", "Started.")
    await stage.crash_long_ago()
    peer.release()
    await start()
    assert (await ended(stage)).delivered
    assert (words(stage), peer.runs) == (["Started. Finished."], 2)


@kinds("reports")
async def test_after_a_crash_lost_work_is_reported_and_not_repeated(stage, peer, ask, start):
    await ask("slow", "Started.")
    await stage.crash_long_ago()
    await start()
    notice = phrases.INTERRUPTED.format(reference=(await ended(stage)).id)
    assert (words(stage), peer.runs) == ([f"Started. Interrupted. {notice}"], 1)
    await goes_on(stage)


@kinds("approves", "keeps-prompts")
async def test_an_approval_outlives_a_crash(stage, peer, ask, start):
    prompt = await ask("approval", "Approval needed")
    await stage.crash_long_ago()
    await start()
    stage.telegram.press(prompt, "Allow once")
    assert (await ended(stage)).delivered
    assert (words(stage)[1:], len(peer.seen("deploy")), peer.runs) == (["Deployed."], 1, 1)


@kinds("asks", "keeps-prompts")
async def test_a_question_outlives_a_crash(stage, peer, ask, start):
    await ask("question", "Which city?")
    await stage.crash_long_ago()
    await start()
    stage.telegram.say(CHAT, "Oslo")
    assert (await ended(stage)).delivered
    assert (words(stage)[1:], peer.runs) == (["Sunny in Oslo."], 1)


@kinds("approves", without="keeps-prompts")
async def test_an_approval_that_a_crash_has_orphaned_lapses(stage, peer, ask, start):
    prompt = await ask("approval", "Approval needed")
    await stage.crash_long_ago()
    await start()
    assert (await ended(stage)).outcome == "failed"
    assert prompt.text.endswith(phrases.DECIDED["lapsed"])
    assert (prompt.buttons, peer.seen("deploy")) == ({}, [])


@kinds("resumes")
@pytest.mark.parametrize("how", ["crash", "shutdown"])
async def test_a_stop_between_runs_ends_the_work(stage, peer, ask, start, how):
    """The next gateway has no room for the turn, so no run is there to hear the stop."""
    await ask("slow", "Started.")
    await (stage.crash() if how == "crash" else stage.stop(grace_s=0))
    gateway = await stage.start(agent=peer.settings, ready=False)
    gateway.seats["main"].running = gateway.seats["main"].settings.concurrency

    stage.telegram.say(CHAT, "/stop")

    await peer.until("cancelled")
    turn = await ended(stage)
    assert (turn.outcome, turn.runs) == ("stopped", 1)
