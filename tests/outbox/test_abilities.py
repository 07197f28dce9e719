"""Limits that few platforms have, declared on the simulated Telegram."""

from postgate.domain.layout import CUT_MARK


async def test_an_answer_leaves_one_reply_of_the_quota_and_shows_that_it_was_cut(stage):
    await stage.start(abilities={"reply_quota": 3})
    stage.model.next("word " * 5000)
    stage.telegram.say(101, "hi")
    await stage.delivered()
    _, second = stage.telegram.texts(101)
    assert second.endswith(CUT_MARK)
