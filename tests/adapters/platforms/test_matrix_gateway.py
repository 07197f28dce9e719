"""A matrix-nio client, a real Synapse, and `postgate run` as a process."""

import pytest

from tests.adapters.platforms.matrix_stage import open_stage
from tests.commands import Commands
from tests.simulators.model import Model, Pause, Tool
from tests.simulators.synapse import shared_synapse
from tests.stage import until

STEPS = [Tool("search"), Pause(0.5)] * 3 + [Tool("read"), Pause(0.5)]


async def answer_after_steps(call):
    return [*STEPS, "**Done** with ", Pause(0.2), call.text]


@pytest.mark.timeout(400)
@pytest.mark.parametrize("rate_limited", [False, True], ids=["unlimited", "default limit"])
async def test_each_question_gets_one_bubble_and_one_answer(database_url, tmp_path, rate_limited):
    postgate = Commands(tmp_path)
    questions = [f"question {number}" for number in range(5)]  # more calls than the limit's burst
    async with (
        open_stage(shared_synapse(rate_limited=rate_limited)) as stage,
        Model(answer_after_steps) as model,
    ):
        ada = stage.ada
        channel = {"platform": "matrix", "api_base": stage.proxy.url, "token": stage.account.token}
        # Everyone is let in, so only knowing its own echo keeps the bot from answering it.
        channel |= {"allow": ["*"], "allow_bots": True}
        channel |= {} if rate_limited else {"rate_limit": None}
        agent = {"kind": "openai", "base_url": model.base_url, "model": "tiny"}
        settings = {"channels": {"mx": channel}, "agents": {"main": agent}}
        postgate.configure({"database_url": database_url, **settings})
        room = await stage.room()
        async with postgate.started("run") as gateway:
            await until(lambda: any("since" in each.query for each in stage.proxy.requests), 60)
            asked = []
            for question in questions:
                asked.append(await ada.write(room, question))
                await ada.waits_for(room, f"Done with {question}", stage.me)
            gateway.process.terminate()
            assert await gateway.exit_code() == 0
        shown = await ada.ever_saw(room)

    starts = [index for index, message in enumerate(shown) if message.id in asked]
    for question, start, end in zip(questions, starts, [*starts[1:], None], strict=True):
        *bubbles, answer = shown[start + 1 : end]
        assert (answer.text, answer.deleted) == (f"Done with {question}", False)
        assert "<strong>Done</strong>" in answer.html
        if rate_limited:
            assert [bubble.text[:8] for bubble in bubbles] in ([], ["⚙ search"])
        else:
            assert [bubble.text for bubble in bubbles] == ["⚙ search (x3)\n⚙ read"]
        ran = await postgate("audit", "delivered", shown[start].id, "--json")
        assert (ran.code, ran.objects()[0]["post"]["message_ids"]) == (0, [answer.id])
    assert [call.text for call in model.calls] == questions
    assert len((await postgate("audit", "list", "--turns", "--json")).objects()) == len(questions)
