"""Judges a chat by what it shows, and the audit by whether it says the same."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

from postgate.domain.content import PLACEHOLDER
from postgate.domain.layout import REPEAT_MARK
from tests.chaos.script import STEP, WORD

FAULTS = ("lost", "truncated", "out of order", "duplicates", "strays", "audit disagrees")
NOTES = (
    "passing duplicates",
    "marked repeats",
    "placeholders left",
    "dropped by the platform",
    "dropped, answered late",
)


@dataclass(frozen=True)
class Audited:
    """What the audit says of one turn."""

    id: str
    delivered: bool
    runs: int
    messages: int  # that its answer has
    possible_repeat: bool = False


@dataclass
class Verdict:
    turns: int = 0
    found: dict = field(default_factory=lambda: defaultdict(list))

    def note(self, kind, words):
        self.found[kind].append(words)

    @property
    def faults(self):
        return {kind: self.found[kind] for kind in FAULTS if self.found[kind]}

    def judge(self, questions, messages, audit, *, evidence=True, dropped=()):
        """Add one chat. `audit` holds each question's turns, by the question's number.

        Without `evidence` of lost sends, a marked repeat that the audit knows of is no fault.
        The platform never handed over the `dropped` texts, so they are owed no answer.
        """
        answers, order = self._read(questions, messages)
        self._check_order(order, {each.number for each in questions if each.text in dropped})
        for question in questions:
            turns, parts = audit.get(question.number, []), answers[question.number]
            if question.text in dropped and not (turns or parts):
                self.note("dropped by the platform", question.text)
                continue
            self.turns += 1
            excused = not evidence and any(turn.possible_repeat for turn in turns)
            parts = self._without_copies(parts, excused)
            whole = self._is_whole(question, parts)
            self._check_audit(question, turns, whole, len(parts))
        self._count_passing(messages)

    def _read(self, questions, messages):
        """The messages of each answer, and the question and first word of each message in turn."""
        answers, order = {question.number: [] for question in questions}, []
        for text in (message.text for message in messages if not message.deleted):
            place = _place(text)
            if text.strip() == PLACEHOLDER.text:
                self.note("placeholders left", f"below {_name(order[-1])}" if order else "on top")
            elif place is None or place[0] not in answers:
                self.note("strays", repr(text[:200]))
            elif place[1] >= 0:
                answers[place[0]].append(text)
                order.append(place)
            elif place in order:
                self.note("duplicates", _name(place))
            else:
                order.append(place)
        return answers, order

    def _check_order(self, order, dropped):
        """A frozen replica may wake with the only copy of a dropped question, which is late."""
        in_line = []
        for place in order:
            if place[0] in dropped and in_line and place[0] < in_line[-1][0]:
                self.note("dropped, answered late", _name(place))
            else:
                in_line.append(place)
        for before, after in pairwise(in_line):
            if after < before:
                self.note("out of order", f"{_name(after)} stands below {_name(before)}")

    def _without_copies(self, parts, excused):
        copies = defaultdict(list)
        for text in parts:
            copies[_place(text)].append(text)
        for place, (first, *others) in copies.items():
            for text in others:
                marked = excused and len(others) == 1 and _unmarked(text) != text
                same = _unmarked(text).split() == first.split()
                self.note("marked repeats" if marked and same else "duplicates", _name(place))
        return [texts[0] for texts in copies.values()]

    def _is_whole(self, question, parts):
        words = [word for text in parts for word in _unmarked(text).split()]
        if any(words == question.answer(run + 1) for run in range(question.runs)):
            return True
        if words:
            ending = " ".join(words[-3:])
            detail = f"{len(words)} words of {question.length}, ending in {ending!r}"
            self.note("truncated", f"{question.text}: {detail}")
        else:
            self.note("lost", question.text)
        return False

    def _check_audit(self, question, turns, whole, messages):
        match turns:
            case []:
                agrees = not messages
            case [turn]:
                counted = not whole or turn.messages == messages
                agrees = turn.delivered == whole and counted and turn.runs >= question.runs
            case _:
                agrees = False
        if not agrees:
            seen = f"whole={whole}, messages={messages}, runs={question.runs}"
            self.note("audit disagrees", f"{question.text}: {seen}, but {turns}")

    def _count_passing(self, messages):
        """Copies that were deleted again. Two that never stood together count as well."""
        ever = [(message, {*map(_place, message.versions)} - {None}) for message in messages]
        copies = Counter(place for _, places in ever for place in places)
        for message, places in ever:
            if message.deleted and (twice := [place for place in places if copies[place] > 1]):
                self.note("passing duplicates", _name(twice[0]))


def _unmarked(text):
    return text.removeprefix(REPEAT_MARK.strip())


def _place(text):
    """Its question, and the place of its first word in the answer. A bubble comes before all."""
    text = _unmarked(text).strip()
    if word := WORD.match(text):
        return int(word[1]), int(word[2])
    return (int(step[1]), -1) if (step := STEP.match(text)) else None


def _name(place):
    number, word = place
    return f"question{number}'s " + ("bubble" if word < 0 else f"answer from word {word}")
