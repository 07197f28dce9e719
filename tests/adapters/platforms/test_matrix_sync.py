import json

import pytest

from postgate.adapters.platforms.matrix import listener, sync
from postgate.domain.inbound import Message, Sender
from postgate.testing.conformance import proxy as faults
from postgate.testing.conformance.proxy import Fault, Reply
from tests.adapters.platforms.matrix_stage import (
    open_stage,
    path_has,
    until,
)


@pytest.fixture
async def stage():
    async with open_stage() as stage:
        yield stage


async def test_the_first_start_answers_only_what_comes_after_it(stage):
    room = await stage.room()
    await stage.ada.write(room, "old")
    async with stage.listening() as inbox:
        await inbox.gets(new := await stage.ada.write(room, "new"))
    sender = Sender(stage.ada.id, "Ada")
    assert list(inbox.items.values()) == [Message(chat=room, id=new, sender=sender, text="new")]


async def test_a_backlog_of_several_pages_arrives_whole_and_in_order(stage):
    room = await stage.room()
    await stage.ada.write(room, "old")
    await stage.start_and_stop()
    backlog = [str(number) for number in range(160)]
    for text in backlog:
        await stage.ada.write(room, text)
    stage.proxy.inject(faults.DROP_REPLY, faults.FAIL_BEFORE, when=path_has("/messages"))
    async with stage.listening() as inbox:
        assert inbox.texts == backlog
    assert len(inbox.failures) == 1


async def test_nothing_is_lost_on_a_bad_network(stage):
    room = await stage.room()
    first = await stage.post(room, "hello")
    async with stage.listening() as inbox:
        kinds = (faults.DROP_REQUEST, faults.DROP_REPLY, faults.FAIL_BEFORE, faults.FAIL_AFTER)
        stage.proxy.inject(*kinds, chance=0.3)
        for number in range(20):
            last = await stage.ada.write(room, str(number), reply_to=first)
        await inbox.gets(last)
    assert inbox.failures
    assert inbox.texts == [str(number) for number in range(20)]


async def test_malformed_events_and_unreadable_quotes_block_nothing(stage):
    def spoil(reply):
        batch = json.loads(reply.body)
        batch["rooms"]["join"][room]["timeline"]["events"][:0] = [
            None,
            {"type": "m.room.message"},
            {"sender": "@a:b", "content": {"\ud800": "\ud800"}},
        ]
        return Reply(200, json.dumps(batch).encode())

    room = await stage.room()
    await stage.start_and_stop()
    text = {"msgtype": "m.text", "body": "odd"}
    await stage.ada.send(room, text | {"m.relates_to": {"m.in_reply_to": 7}})
    await stage.ada.write(room, "one", reply_to="$nothing/../..")
    quoted = await stage.post(room, "hello")
    await stage.ada.write(room, "two", reply_to=quoted)
    stage.proxy.inject(Fault(True, spoil), when=path_has("/sync"), times=4)
    stage.proxy.inject(faults.FAIL_BEFORE, when=path_has(quoted), times=1000)
    async with stage.listening() as inbox:
        assert inbox.texts == ["one", "two"]


async def test_own_messages_edits_and_deleted_messages_are_not_reported(stage):
    room = await stage.room()
    await stage.start_and_stop()
    await stage.post(room, "ours")
    await stage.ada.edit(room, await stage.ada.write(room, "tpyo"), "typo")
    await stage.ada.delete(room, await stage.ada.write(room, "oops"))
    async with stage.listening() as inbox:
        assert len(inbox.items) == 1


@pytest.mark.parametrize("meanwhile", [1, sync.TIMELINE_LIMIT + 5])
@pytest.mark.parametrize("first_start", [True, False])
async def test_only_what_follows_the_invitation_is_answered(stage, meanwhile, first_start):
    if not first_start:
        await stage.start_and_stop()
    room = await stage.ada.create_room()
    await stage.ada.write(room, "history")
    await stage.ada.invite(room, stage.me)
    written = [await stage.ada.write(room, str(number)) for number in range(meanwhile)]
    async with stage.listening() as inbox:
        await inbox.gets(written[-1])
    assert list(inbox.items) == written


async def test_history_is_not_answered_when_the_room_hides_the_invitation(stage):
    room = await stage.ada.create_room()
    await stage.ada.write(room, "history")
    hidden = {"history_visibility": "joined"}
    await stage.ada.set_state(room, "m.room.history_visibility", hidden)
    async with stage.listening() as inbox:
        await stage.ada.invite(room, stage.me)
        await stage.joined(stage.ada, room)
        await inbox.gets(await stage.ada.write(room, "hello"))
    assert inbox.texts == ["hello"]


async def test_what_was_said_between_a_kick_and_a_new_invitation_is_not_answered(stage):
    room = await stage.room()
    async with stage.listening() as inbox:
        await stage.ada.kick(room, stage.me)
        await stage.ada.write(room, "behind its back")
        await stage.ada.invite(room, stage.me)
        await inbox.gets(await stage.ada.write(room, "welcome back"))
    assert inbox.texts == ["welcome back"]


async def test_a_new_display_name_is_not_taken_for_a_join(stage):
    room = await stage.room()
    await stage.start_and_stop()
    await stage.ada.write(room, "before")
    renamed = {"membership": "join", "displayname": "Gate"}
    await stage.by_hand.client.room_put_state(room, "m.room.member", renamed, stage.me)
    await stage.ada.write(room, "Gate: after")
    async with stage.listening() as inbox:
        assert inbox.texts == ["before", "after"]


@pytest.mark.parametrize(
    ("fields", "direct", "accepted"),
    [
        ({}, True, True),
        ({}, False, False),
        ({"pairing": False}, True, False),
        ({"pairing": False, "allow": ["*"]}, False, True),
    ],
)
async def test_a_stranger_can_only_invite_it_to_pair(stage, fields, direct, accepted):
    cy = await stage.person("Cy")
    room = await cy.create_room(stage.me, direct=direct)
    async with stage.listening(**fields):
        await stage.joined(stage.ada, await stage.ada.create_room(stage.me))
        assert any(path_has(f"{room}/join")(r) for r in stage.proxy.requests) == accepted


@pytest.mark.parametrize("role", ["allow", "admins", "approvers"])
async def test_an_open_invitation_is_accepted_once_its_sender_is_listed(stage, role):
    cy = await stage.person("Cy")
    room = await cy.create_room(stage.me)
    await stage.start_and_stop()
    async with stage.listening(**{role: [cy.id]}) as inbox:
        await inbox.gets(await cy.write(room, "hello"))


@pytest.mark.parametrize("restart", [False, True])
async def test_a_failed_join_blocks_nothing_and_is_not_forgotten(stage, restart):
    working = await stage.room()
    rule = stage.proxy.inject(faults.FAIL_BEFORE, when=path_has("/join"), times=1000)
    async with stage.listening(poll_timeout_s=1) as inbox:
        early = await stage.ada.write(await stage.ada.create_room(stage.me), "early")
        await until(lambda: rule.hits)
        await inbox.gets(await stage.ada.write(working, "meanwhile"))
        if not restart:
            stage.proxy.heal()
            await inbox.gets(early)
    stage.proxy.heal()
    async with stage.listening():
        await inbox.gets(early)


async def test_a_slow_backlog_is_not_taken_for_deafness(stage, monkeypatch):
    monkeypatch.setattr(listener, "SLOW_BATCH_S", 0)
    room = await stage.room()
    await stage.start_and_stop()
    question = await stage.ada.write(room, "first")
    await stage.ada.write(room, "second", reply_to=question)
    stage.proxy.inject(faults.HANG, when=path_has("/event/"))
    async with stage.listening() as inbox:
        assert inbox.times_heard > 1
        assert not inbox.items


async def test_a_join_that_is_buried_in_a_backlog_still_marks_where_to_begin(stage):
    await stage.start_and_stop()
    room = await stage.ada.create_room()
    await stage.ada.write(room, "history")
    await stage.ada.invite(room, stage.me)
    written = [await stage.ada.write(room, "early")]
    await stage.by_hand.join(room)
    written += [await stage.ada.write(room, "later") for _ in range(sync.TIMELINE_LIMIT + 5)]
    async with stage.listening() as inbox:
        assert list(inbox.items) == written


async def test_a_replica_that_takes_over_again_forgets_what_it_knew(stage):
    room, bo = await stage.room(), await stage.person("Bo")
    async with stage.listening(stage.bot) as inbox:
        assert (await inbox.gets(await stage.ada.write(room, "hi"))).direct
    await stage.ada.invite(room, bo.id)
    await stage.start_and_stop()
    async with stage.listening(stage.bot):
        assert not (await inbox.gets(await stage.ada.write(room, "hi"))).direct
