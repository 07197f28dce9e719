"""The judge passes a sound chat, and fails each way of spoiling it."""

from dataclasses import replace

import pytest

from postgate.domain.content import PLACEHOLDER
from postgate.domain.layout import CURSOR, REPEAT_MARK
from postgate.testing.conformance import Shown
from tests.chaos.judge import Audited, Verdict
from tests.chaos.script import Question

BUBBLE = "⚙ step1 (x3)"
FIRST, HEAD, TAIL = "q1r1w0 q1r1w1", "q2r2w0 q2r2w1\n\nq2r2w2", "q2r2w3"
AUDIT = {1: [Audited("t_1", True, runs=1, messages=1)], 2: [Audited("t_2", True, 2, 2)]}
DISAGREES = "audit disagrees"


def judged(*chat, audit=AUDIT, **options):
    verdict = Verdict()
    messages = [Shown([each]) if isinstance(each, str) else each for each in chat]
    verdict.judge([Question(1, 2, runs=1), Question(2, 4, runs=2)], messages, audit, **options)
    return verdict


def audit_with(**changes):
    return AUDIT | {1: [replace(AUDIT[1][0], **changes)]}


async def test_a_sound_chat_passes():
    verdict = judged(BUBBLE, Shown([f"q1r1w0{CURSOR}", FIRST]), HEAD, TAIL)
    assert (verdict.turns, any(verdict.found.values())) == (2, False)


@pytest.mark.parametrize(
    ("chat", "faults"),
    [
        ((HEAD, TAIL), {"lost", DISAGREES}),
        ((Shown([FIRST], deleted=True), HEAD, TAIL), {"lost", DISAGREES}),
        ((FIRST, FIRST, HEAD, TAIL), {"duplicates"}),
        ((FIRST, REPEAT_MARK + FIRST, HEAD, TAIL), {"duplicates"}),
        ((FIRST, HEAD, TAIL, TAIL), {"duplicates"}),
        ((FIRST, f"q1r1w0{CURSOR}", HEAD, TAIL), {"duplicates"}),
        ((BUBBLE, BUBBLE, FIRST, HEAD, TAIL), {"duplicates"}),
        (("q1r1w0", HEAD, TAIL), {"truncated", DISAGREES}),
        ((FIRST + CURSOR, HEAD, TAIL), {"truncated", DISAGREES}),
        ((FIRST, HEAD), {"truncated", DISAGREES}),
        ((FIRST, HEAD, "q2r1w3"), {"truncated", DISAGREES}),
        ((HEAD, TAIL, FIRST), {"out of order"}),
        ((FIRST, TAIL, HEAD), {"out of order", "truncated", DISAGREES}),
        ((FIRST, BUBBLE, HEAD, TAIL), {"out of order"}),
        ((FIRST, HEAD, TAIL, "q3r1w0"), {"strays"}),
        ((FIRST, HEAD, TAIL, "Sorry."), {"strays"}),
    ],
)
async def test_a_spoiled_chat_fails(chat, faults):
    assert set(judged(*chat).faults) == faults


@pytest.mark.parametrize(
    "audit",
    [
        audit_with(delivered=False),
        audit_with(messages=2),
        audit_with(runs=0),
        AUDIT | {1: []},
        AUDIT | {1: AUDIT[1] * 2},
    ],
)
async def test_an_audit_that_says_otherwise_fails(audit):
    assert set(judged(FIRST, HEAD, TAIL, audit=audit).faults) == {DISAGREES}


async def test_without_evidence_one_repeat_passes_if_it_is_marked_and_audited():
    def faults(*copies, audit):
        return set(judged(FIRST, *copies, HEAD, TAIL, audit=audit, evidence=False).faults)

    knowing, marked = audit_with(possible_repeat=True), REPEAT_MARK + FIRST
    assert not faults(marked, audit=knowing)
    assert faults(marked, audit=AUDIT) == {"duplicates"}
    assert faults(FIRST, audit=knowing) == {"duplicates"}
    assert faults(marked, marked, audit=knowing) == {"duplicates"}


async def test_a_dropped_question_is_excused_only_if_it_was_never_stored():
    assert not judged(HEAD, TAIL, audit={2: AUDIT[2]}, dropped={"question1"}).faults
    assert "lost" in judged(HEAD, TAIL, dropped={"question1"}).faults


async def test_only_a_dropped_question_may_be_answered_late():
    assert not judged(HEAD, TAIL, FIRST, dropped={"question1"}).faults
    assert set(judged(HEAD, TAIL, FIRST, dropped={"question2"}).faults) == {"out of order"}


async def test_passing_duplicates_and_leftover_placeholders_are_counted():
    verdict = judged(FIRST, Shown([FIRST], deleted=True), PLACEHOLDER.text, HEAD, TAIL)
    assert not verdict.faults
    assert len(verdict.found["passing duplicates"]) == len(verdict.found["placeholders left"]) == 1
