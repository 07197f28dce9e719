"""Small chaos runs. `python -m tests.chaos` makes larger ones."""

import pytest

from tests.chaos.mayhem import DECK
from tests.chaos.run import Plan, run

SIMULATED = ("telegram", "slack", "discord", "feishu", "dingtalk")


@pytest.mark.timeout(600)  # a busy machine is slow to start processes, and Synapse to install
@pytest.mark.parametrize(
    "plan",
    [Plan(300, SIMULATED, chats=3, rate=7), Plan(100, ("matrix",), chats=6, rate=2.5)],
    ids=["simulated", "synapse"],
)
async def test_every_answer_is_shown_once_whole_and_in_order(plan, reachable_tmp):
    report = await run(plan, reachable_tmp)

    assert not report.faults, str(report)
    assert set(report.dealt) == set(DECK)
    assert report.attempts["unknown"]
    assert all(verdict.turns for verdict in report.verdicts.values())
