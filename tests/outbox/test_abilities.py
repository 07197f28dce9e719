"""Limits that few platforms have, declared on the simulated Telegram."""

import anyio

from postgate.domain import posting
from postgate.domain.layout import CUT_MARK
from tests.simulators.model import Tool, Wait
from tests.simulators.telegram import Drop


async def test_an_answer_leaves_one_reply_of_the_quota_and_shows_that_it_was_cut(stage):
    await stage.start(abilities={"reply_quota": 3})
    stage.model.next("word " * 5000)
    stage.telegram.say(101, "hi")
    await stage.delivered()
    _, second = stage.telegram.texts(101)
    assert second.endswith(CUT_MARK)


async def test_where_only_previews_can_be_edited_an_answer_streams_without_a_bubble(stage):
    await stage.start(abilities={"edits_previews_only": True})
    go_on = anyio.Event()
    stage.model.next(Tool("search"), "Step one, step", Wait(go_on), " two, done.")
    stage.telegram.say(101, "how?")
    preview = await stage.sees(101, "Step one, step")
    go_on.set()
    await stage.shows(101, "Step one, step two, done.")
    assert stage.telegram.ever_shown(101) == [preview]


async def test_a_sealed_message_is_replaced_and_not_edited(stage):
    gateway = await stage.start(abilities={"edits_previews_only": True})
    go_on = anyio.Event()
    stage.model.next("Step one, step", Wait(go_on), " two, done.")
    stage.telegram.say(101, "how?")
    await stage.sees(101, "Step one, step")
    go_on.set()
    await stage.delivered()

    ref, post = gateway.channels["tg"].ref("101"), stage.posts()[0].id
    await gateway.log.change(ref, lambda chat: posting.revise(chat, post, "Corrected."))
    await stage.shows(101, "Corrected.")
    assert len(stage.telegram.ever_shown(101)) == 2


async def test_a_lost_create_gets_no_placeholder_that_could_never_be_filled(stage):
    await stage.start(abilities={"edits_previews_only": True}, channel={"stream": False})
    stage.model.next("Booked.")
    stage.telegram.fail(Drop(write="lost"))
    stage.telegram.say(101, "book")
    await stage.delivered()
    assert not {"placeholder", "edit"} & {action for action, _ in stage.attempts()}


async def test_where_the_listener_must_send_it_does_and_no_worker_beside_it(stage):
    abilities = {"sends_while_listening": True}
    listener = await stage.start(abilities=abilities, worker=False)
    await stage.start(abilities=abilities, intake=False, ready=False)
    second = await stage.start(abilities=abilities)
    await second.client.send("tg:101", "Booked.")
    await stage.shows(101, "Booked.")
    owners = stage.sql("SELECT data -> 'owner' FROM postgate.events WHERE type = 'AttemptStarted'")
    assert [owner for (owner,) in owners] == [listener.log.epoch]

    await stage.stop(listener)
    await second.client.send("tg:101", "Paid.")
    await stage.shows(101, "Booked.", "Paid.")
