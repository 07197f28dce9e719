"""A chaos run of any size: python -m tests.chaos --turns 10000 --platforms telegram,slack"""

import logging
import shutil
import tempfile
from pathlib import Path

import anyio
import typer

from tests.chaos.run import Plan, run


def main(
    turns: int = 500,
    platforms: str = "telegram,slack,discord,feishu,dingtalk,matrix",
    seed: int = Plan.seed,
    chats: int = typer.Option(Plan.chats, help="On each platform."),
    rate: float = typer.Option(Plan.rate, help="Questions a second, at most."),
    pacing: bool = Plan.pacing,
    settle_s: float = typer.Option(Plan.settle_s, help="For work to end after the last fault."),
):
    """Exits 1 if anything was lost, cut, doubled or reordered, or the audit says otherwise."""
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("tests.chaos").setLevel(logging.INFO)
    folder = Path(tempfile.mkdtemp(prefix="postgate-chaos-", dir="/tmp"))
    folder.chmod(0o711)  # under root, Postgres runs as another account
    print(f"The database and the logs are in {folder}, and stay there if the run fails.")
    plan = Plan(turns, tuple(platforms.split(",")), seed, chats, rate, pacing, settle_s)
    report = anyio.run(run, plan, folder)
    print(report)
    if report.faults:
        raise typer.Exit(1)
    shutil.rmtree(folder)


typer.run(main)
