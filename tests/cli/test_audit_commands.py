import re

from tests.simulators.model import Tool
from tests.simulators.telegram.faults import Flood
from tests.stage import until


async def test_an_operator_explains_a_flood_wait_and_sees_it_end(postgate, stage):
    postgate.configure(stage.settings())
    await stage.start(channel={"stream": False})
    stage.telegram.fail(Flood(212))
    stage.model.next("The answer.")
    asked = stage.telegram.say(1, "The question?")
    await until(lambda: [post for post in stage.posts() if post.state == "waiting"])
    [turn] = stage.turns()

    ran = await postgate("audit", "delivered", turn.id[2:8])
    assert ran.code == 1
    assert re.fullmatch(r"waiting: flood control until [\d :-]+\n", ran.out)
    status = (await postgate("status")).out
    assert "Flood control in tg:1 until" in status
    assert f"Oldest undelivered answer: {turn.post_id}" in status

    stage.telegram.flood(1, 0)
    stage.pass_time(212)
    await stage.delivered()
    ran = await postgate("audit", "delivered", asked.id, "--json")
    assert (ran.code, ran.objects()[0]["turn"]["id"]) == (0, turn.id)
    story = (await postgate("audit", "timeline", turn.id)).out
    told = ["│ The question?", "throttled for 212 s", "accepted as", "│ The answer.", "delivered: "]
    assert re.search(".*".join(told), story, re.DOTALL)
    assert "Answer delivered: 1 of 1" in (await postgate("audit", "stats")).out


async def test_what_people_wrote_cannot_drive_the_terminal(postgate, stage):
    postgate.configure(stage.settings())
    postgate.env["FORCE_COLOR"] = "1"
    postgate.env["COLUMNS"] = "200"
    await stage.start()
    stage.model.next(Tool("search"), "Done.")
    stage.telegram.say(1, "[red]x[/bold] \x1b]0;title\x07 \x9b2J :smile:")
    await stage.delivered()
    [turn] = stage.turns()
    for arguments in (("timeline", turn.id), ("list", "--turns"), ("list", "--turns", "--json")):
        out = (await postgate("audit", *arguments)).out
        assert "[red]x[/bold]" in out
        assert ":smile:" in out
        assert not re.search("\x1b]|\x07|\x9b", out)


async def test_a_blocked_bot_is_found_and_retried(postgate, stage):
    postgate.configure(stage.settings())
    await stage.start(channel={"stream": False})
    stage.model.next("The answer.")
    stage.telegram.say(1, "Hello")
    stage.telegram.block(1)
    await until(lambda: [post for post in stage.posts() if post.state == "failed"])

    listed = await postgate("audit", "list", "--state", "failed", "--since", "1h", "--json")
    [post] = listed.objects()
    assert (post["kind"], post["channel"], post["chat"]) == ("answer", "tg", "1")
    assert "blocked" in post["reason"]
    stage.telegram.unblock(1)
    assert (await postgate("retry")).code == 2
    assert (await postgate("retry", "tg")).out == "Retried 1 post.\n"
    await stage.shows(1, "The answer.")
    await stage.delivered()
    again = await postgate("retry", post["id"])
    assert (again.code, again.out.splitlines()[1]) == (1, f"Left {post['id']} as it is: delivered")


async def test_a_channel_is_paused_before_its_first_chat_and_tail_tells_the_story(postgate, stage):
    postgate.configure(stage.settings())
    async with postgate.started("audit", "tail") as tail:
        await until(lambda: "Waiting" in tail.err)
        assert (await postgate("pause", "tg")).out == "Paused channel tg.\n"
        await stage.start()
        stage.model.next("The answer.")
        stage.telegram.say(1, "Hello")
        await until(lambda: [turn for turn in stage.turns() if turn.outcome])
        assert "paused since" in (await postgate("status")).out
        assert stage.telegram.texts(1) == []
        assert (await postgate("resume", "--channel", "tg")).code == 0
        await stage.shows(1, "The answer.")
        await until(lambda: "accepted" in tail.out)
    told = ["channel paused by cli", "Hello", "turn ended: answered", "channel resumed"]
    assert re.search(".*".join(told), tail.out, re.DOTALL)


async def test_bad_input_gets_one_message_and_not_the_exit_code_of_no(postgate, stage):
    postgate.configure(stage.settings())
    for arguments, words in (
        (("audit", "delivered", "t_0000"), "No turn, post or message"),
        (("audit", "export", "--state", "lost"), "There is no state 'lost'"),
        (("pause", "--channel", "tgg"), "There is no channel 'tgg'"),
    ):
        ran = await postgate(*arguments)
        assert (ran.code, ran.out, len(ran.err.splitlines())) == (2, "", 1)
        assert words in ran.err


async def test_a_stranger_is_paired_told_and_revoked(postgate, stage):
    postgate.configure(stage.settings())
    await stage.start(channel={"allow": []})
    stage.telegram.say(7, "Hello")
    await until(lambda: stage.telegram.texts(7))
    [waiting] = (await postgate("pair", "--json")).objects()
    assert waiting["code"] in stage.telegram.texts(7)[0]

    assert (await postgate("pair", "approve", waiting["code"], "--role", "admin")).code == 0
    await until(lambda: "let in" in stage.telegram.texts(7)[-1])
    stage.telegram.say(7, "Hello again")
    await stage.delivered()
    assert "admin, by cli" in (await postgate("pair")).out
    assert (await postgate("pair", "revoke", "tg:7")).code == 0
    assert not stage.sql("SELECT * FROM postgate.pairings")
