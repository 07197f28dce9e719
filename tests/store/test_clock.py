from types import SimpleNamespace

import pytest

from postgate.store import clock


@pytest.mark.parametrize(
    ("reading", "asked_at", "expected"),
    [(1009.8, 9.79, 1010), (1070, 9.999, 1070), (950, 9.999, 950.001)],
    ids=["a slow reply", "set forward", "set back"],
)
def test_the_clock_moves_as_far_as_a_reading_proves(monkeypatch, reading, asked_at, expected):
    local = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(clock, "time", local)
    ours = clock.Clock()
    ours.observe(1000, -0.001)
    local.monotonic = lambda: 10.0
    ours.observe(reading, asked_at)
    assert ours.now() == pytest.approx(expected)
