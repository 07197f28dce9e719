"""Judging a finished simulation by what the chat shows, and the audit by the chat."""

from collections import Counter

from postgate.domain import events as e
from postgate.domain.content import PLACEHOLDER
from postgate.domain.layout import REPEAT_MARK
from postgate.domain.markdown import parse
from tests.simulation.world import World


def simulate(seed, evidence=None):
    world = World(seed, evidence)
    world.observers.append(audit_never_overstates)
    check(world.run())
    return world


def words_of(message):
    return message.content.text.removeprefix(REPEAT_MARK).split()


def audit_never_overstates(world):
    """At every step: a post that the audit has just called delivered is whole in the chat."""
    records = world.database.records
    seen, world.checked = getattr(world, "checked", 0), len(records)
    for name in {r.event.post for r in records[seen:] if isinstance(r.event, e.AttemptEnded)}:
        post = world.database.replay(name)
        if post.state == "delivered":
            by_id = {str(message.id): message for message in world.platform.visible()}
            parts = [by_id.get(part.message_id) for part in post.parts]
            assert all(parts), "the audit says delivered, and a part is not in the chat"
            # A write that was lost for longer than the quiet period may still spoil it.
            if not (post.watches or world.dead):
                shown = [word for part in parts for word in words_of(part)]
                assert shown == parse(post.text).text.split(), "the audit says delivered too soon"


def check(world):
    assert world.agenda == (), "work is left that nobody will find"
    posts = {post.id: post for post in world.posts()}
    check_intake(world)
    for turn in world.turns():
        check_turn(world, turn, posts)
    for post in posts.values():
        check_post(world, post)
    check_order(world, posts)
    check_strays(world, posts)


def check_intake(world):
    events = [record.event for record in world.database.records]
    received = [event for event in events if isinstance(event, e.MessageReceived)]
    assert sorted(event.message_id for event in received) == sorted(world.asked)
    taken = Counter(message.message_id for turn in world.turns() for message in turn.messages)
    assert set(taken.values()) <= {1}, "a message started two turns"
    if not any(isinstance(event, e.WaitingCancelled) for event in events):
        assert set(taken) == {event.message_id for event in received if event.use == "turn"}


def check_turn(world, turn, posts):
    assert turn.ended, "a turn never ended"
    assert world.runs.count(turn.id) <= (4 if world.may_rerun else 1), "work was repeated"
    if turn.ended.outcome == "answered":
        answer = posts[turn.ended.post]
        assert answer.text.split() == world.answers.get((turn.id, turn.runs)), (
            "not the agent's answer"
        )
    elif turn.ended.outcome == "failed":
        assert "Reference" in posts[turn.ended.post].text


def check_post(world, post):
    evidence = world.platform.evidence
    if post.state == "in_doubt":
        assert not evidence.edit, "a doubt was left that could have been settled"
        assert post.doubt.resent
    elif post.state == "cancelled":
        assert post.kind == "progress" or post.withdrawn, "an answer was dropped"
    else:
        assert post.state == "delivered"
        by_id = {str(message.id): message for message in world.platform.visible()}
        shown = [word for part in post.parts for word in words_of(by_id[part.message_id])]
        assert shown == parse(post.text).text.split(), "a post is lost, stale or cut short"


def check_order(world, posts):
    """In each thread, a post begins below the beginning of every earlier one."""
    for thread in {post.thread for post in posts.values()}:
        in_thread = [p for p in posts.values() if p.thread == thread and p.state == "delivered"]
        for post in in_thread:
            ids = [int(part.message_id) for part in post.parts]
            assert ids == sorted(ids), "parts are out of order"
        # Replacements go at the end, and a held post leaves the order.
        firsts = [
            int(p.parts[0].message_id)
            for p in in_thread
            if p.previews and not left_the_order(world, p)
        ]
        assert firsts == sorted(firsts), "posts are out of order"


def left_the_order(world, post):
    events = (r.event for r in world.database.records if r.event.subject == post.id)
    return any(
        isinstance(event, e.PartRetired) or event == e.DoubtDecided(post.id, "hold")
        for event in events
    )


def check_strays(world, posts):
    """What stands in the chat besides the posts' own parts, against each class's promise."""
    evidence = world.platform.evidence
    owned = {part.message_id for post in posts.values() for part in post.parts}
    on_record = {id for post in posts.values() for id in post.irremovable + post.retired}
    for message in world.platform.visible():
        if message.post is None or str(message.id) in owned | on_record:
            continue
        post = posts[message.post]
        if post.doubt:
            continue  # the audit says that it may be there
        assert not (evidence.find and evidence.delete), "a stray is left standing"
        if message.content == PLACEHOLDER:
            continue
        # Otherwise the person must be able to tell, unless nobody could have known in time.
        own = (m for m in world.platform.visible() if m.post == post.id)
        same_words = [m for m in own if words_of(m) == words_of(message)]
        unmarked = [m for m in same_words if not m.content.text.startswith(REPEAT_MARK)]
        unknowable = message.late and not evidence.key
        assert len(unmarked) <= 1 or unknowable or post.kind == "progress", "an unmarked duplicate"
    for post in posts.values() if not evidence.edit else ():
        copies = Counter(tuple(words_of(m)) for m in world.platform.messages if m.post == post.id)
        assert max(copies.values(), default=0) <= 2, "a part was sent more than twice"
