import re
from functools import reduce
from itertools import groupby

from hypothesis import example, given, settings
from hypothesis import strategies as st

from postgate.domain.markdown import parse
from postgate.domain.progress import LABEL_CHARS, SHOWN_LINES, Progress, label

seeded = settings(derandomize=True, deadline=None, database=None)
# Few names, so that runs are common.
runs_of_steps = st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 4)), max_size=60).map(
    lambda runs: [name for name, count in runs for _ in range(count)]
)


def collapsed(steps):
    return reduce(Progress.after, steps, Progress())


@seeded
@given(runs_of_steps)
@example(list("ab" * 5 + "a"))
def test_a_bubble_shows_the_latest_runs_and_counts_every_other_step(steps):
    text = parse(collapsed(steps).markdown).text
    shown = [(name, int(n or 1)) for name, n in re.findall(r"⚙ (\w)(?: \(x(\d+)\))?", text)]
    earlier = sum(map(int, re.findall(r"^… (\d+) earlier steps?\n", text)))

    assert shown == [(name, len(list(run))) for name, run in groupby(steps)][-SHOWN_LINES:]
    assert earlier + sum(count for _, count in shown) == len(steps)
    assert "(x1)" not in text


@seeded
@given(st.lists(st.text("ab *_`[]()<>#|~&;\\\n\t🦊", max_size=3 * LABEL_CHARS), max_size=30))
@example(["🦊" * 10_000, "**bold** [link](https://example.org)\n# heading"])
def test_any_step_is_one_short_line_without_formatting(steps):
    progress = collapsed(label(f"tool {step}") for step in steps)
    content = parse(progress.markdown)
    lines = content.text.splitlines()[bool(progress.earlier) :]

    assert not content.spans
    assert len(lines) <= SHOWN_LINES
    for line, (step, count) in zip(lines, progress.lines, strict=True):
        assert line.removesuffix(f" (x{count})") == f"⚙ {step}"
        assert len(step) <= LABEL_CHARS
