import re

import pytest

from postgate.domain import events as e
from postgate.domain import head, ladder, reports
from postgate.domain.head import Head
from postgate.domain.outcomes import NotSent
from postgate.domain.post import Post
from postgate.store.codec import encode
from postgate.store.feed import decode
from tests.simulation.checker import simulate
from tests.simulation.platform import CLASSES
from tests.simulation.world import World

SEEDS = range(400)


@pytest.mark.parametrize("evidence", CLASSES)
def test_the_chat_and_the_audit_converge_through_any_faults(evidence):
    for seed in SEEDS:
        try:
            simulate(seed, evidence)
        except AssertionError as error:
            raise AssertionError(f"simulate({seed}, {evidence!r}): {error}") from error


@pytest.mark.parametrize("seed", [620, 853, 1915, 6255, 11867, 28714])
def test_seeds_that_once_found_a_fault(seed):
    simulate(seed)


def test_a_seed_replays_exactly():
    assert simulate(7).database.records == simulate(7).database.records


def test_replaying_stored_events_gives_the_state_that_was_live():
    def compare(world):
        database = world.database
        if len(database.records) == compared[-1]:
            return
        compared.append(len(database.records))
        live = database.records
        database.records = [decode(encode(record)) for record in live]
        folded = Head()
        for record in database.records:
            folded = head.evolve(folded, record)
        assert folded == database.chat.head
        for name, subject in database.chat.subjects.items():
            replayed = database.replay(name)
            if isinstance(subject, Post):
                replayed.rendered.update(subject.rendered)
            assert replayed == subject
        database.records = live

    for seed in range(40):
        compared, world = [0], World(seed)
        world.observers.append(compare)
        world.run()
        assert compared[-1]


def forget_the_intent(monkeypatch):
    """As if nothing had been committed before the call: after a crash it is simply made again."""

    def take_over_lane(chat, dead):
        for post in chat.outbox():
            if post.attempt and post.attempt.owner == dead:
                chat.record(e.AttemptEnded(post.id, post.attempt.number, NotSent("")))

    monkeypatch.setattr(reports, "take_over_lane", take_over_lane)
    monkeypatch.setattr(reports, "report", ignoring_late(reports.report))


def ignoring_late(report):
    def only_current(chat, attempt, result, means):
        if chat.post(attempt.post).attempt == attempt:
            report(chat, attempt, result, means)

    return only_current


def drop_the_fence(monkeypatch):
    """A run that has been superseded may still write."""
    monkeypatch.setattr(World, "is_current", lambda self, chat, turn: True)


def let_a_timer_decide(monkeypatch):
    """A final revision counts as delivered once it has been tried for two seconds."""
    converged = Post.converged.func
    timed_out = lambda post: post.final and post.attempted_at > post.wanted_at + 2  # noqa: E731
    monkeypatch.setattr(Post, "converged", property(lambda p: converged(p) or timed_out(p)))


def resend_without_looking(monkeypatch):
    monkeypatch.setattr(ladder, "next_rung", lambda *args, **kwargs: "abandon")


def ignore_flood_waits(monkeypatch):
    monkeypatch.setattr("postgate.domain.planner._ready_at", lambda *args, **kwargs: 0.0)


@pytest.mark.parametrize(
    ("sabotage", "complaint"),
    [
        (forget_the_intent, "duplicate|stray|more than twice"),
        (drop_the_fence, "not the agent's answer"),
        (let_a_timer_decide, "the audit says delivered"),
        (resend_without_looking, "duplicate|more than twice"),
        (ignore_flood_waits, "during a known flood wait"),
    ],
)
def test_the_checker_catches_a_broken_rule(monkeypatch, sabotage, complaint):
    sabotage(monkeypatch)
    complaints = (complaint_about(seed) for seed in range(3000))
    assert any(re.search(complaint, each) for each in complaints)


def complaint_about(seed):
    try:
        simulate(seed)
    except AssertionError as error:
        return str(error)
    return ""
