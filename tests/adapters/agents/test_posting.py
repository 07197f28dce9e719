"""An agent whose tool posts to the chat in the middle of a turn."""

import anyio

from tests.stage import until

ADA, BO = 101, 102


def ever_said(stage, chat):
    return [each.text for each in stage.telegram.ever_shown(chat)]


async def test_posted_words_show_once_even_if_the_answer_streams_them_again(stage):
    async def agent(turn):
        if turn.text == "back up":
            await turn.post("Backup done.")
        turn.write("Backup ")
        await anyio.sleep(1)  # long enough for a preview
        turn.write("done.\n")

    await stage.start_with(agent)
    stage.telegram.say(ADA, "back up")
    await stage.delivered()
    assert ever_said(stage, ADA) == ["Backup done."]

    stage.telegram.say(ADA, "and now?")
    await stage.delivered(2)
    assert ever_said(stage, ADA) == ["Backup done."] * 2


async def test_posted_words_show_once_although_the_turn_is_run_again(stage):
    runs = []

    async def agent(turn):
        runs.append(turn.id)
        await turn.post("Backup done.")
        if len(runs) == 1:
            await anyio.sleep_forever()
        return "Backup done."

    await stage.start_with(agent, agent={"rerun": True})
    stage.telegram.say(ADA, "back up")
    await stage.shows(ADA, "Backup done.")
    await stage.crash_long_ago()
    await stage.start_with(agent, agent={"rerun": True})

    await stage.delivered()
    await stage.settled()
    assert (ever_said(stage, ADA), len(runs)) == (["Backup done."], 2)


async def test_a_turn_taken_over_after_a_restart_and_a_new_one_each_post_to_their_own_chat(stage):
    working, go_on = [], anyio.Event()

    async def agent(turn):
        working.append(turn.text)
        await go_on.wait()
        await turn.post(f"Report on {turn.text}")
        return f"That is all on {turn.text}"

    await stage.start_with(agent, agent={"rerun": True})
    stage.telegram.say(ADA, "herons")
    await until(lambda: working)
    await stage.crash_long_ago()
    await stage.start_with(agent, agent={"rerun": True})
    stage.telegram.say(BO, "otters")
    await until(lambda: sorted(working) == ["herons", "herons", "otters"])

    go_on.set()

    await stage.delivered(2)
    assert ever_said(stage, ADA) == ["Report on herons", "That is all on herons"]
    assert ever_said(stage, BO) == ["Report on otters", "That is all on otters"]
