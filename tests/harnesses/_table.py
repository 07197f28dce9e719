"""Rewrites the table in docs/platforms.md: python -m tests.harnesses._table"""

import re

from postgate.domain.means import Means
from postgate.domain.platform import CanDownload, CanSendFiles
from tests.harnesses.discovery import PLATFORMS, harnesses_of
from tests.peers import CHECKOUT

PAGE = CHECKOUT / "docs/platforms.md"
COLUMNS = ("Platform", "Streaming", "Buttons", "Files", "Evidence", "Tested against")
# Settings that add to a platform's abilities. The table shows what it can do without them.
LEAST = {"dingtalk": {"card_template": None}, "webhook": {"supports": (), "dedupe_s": None}}
PROBING = {"telegram"}  # its `find` reads no history


def streaming(means):
    if not means.edit:
        return "no"
    abilities = means.abilities
    limits = [f"{abilities.edit_budget} edits"] if abilities.edit_budget else []
    if (window_s := abilities.edit_window_s) and window_s < means.settings.deadline_s:
        limits.append(f"{window_s / 60:g} min")
    return f"yes ({', '.join(limits)})" if limits else "yes"


def buttons(means):
    return {"buttons": "yes", "reactions": "reactions", "text": "no"}[means.abilities.choices]


def files(adapter):
    sends = isinstance(adapter, CanSendFiles) and adapter.abilities.max_file_bytes
    ways = {"in": isinstance(adapter, CanDownload), "out": sends}
    return ", ".join(way for way, works in ways.items() if works) or "no"


def evidence(means):
    classes = {
        "key": means.abilities.key_window_s,
        "probe" if means.settings.platform in PROBING else "read-back": means.find,
        "marker": means.abilities.receipts,
    }
    return ", ".join(name for name, has in classes.items() if has) or "none"


def tested(harness):
    by_kind = {}
    for peer in harness.tested_against:
        if peer.kind != "simulator":
            by_kind.setdefault(peer.kind, []).append(peer.name)
    labels = {"SDK": "third-party client", "emulator": "third-party emulator"}
    met = [f"{labels.get(kind, kind)} ({', '.join(names)})" for kind, names in by_kind.items()]
    if not met:
        return "our simulator only"
    return "; ".join(met if "real server" in by_kind else ["simulator", *met])


def cells(harness, changes=None):
    settings = harness.adapter.Settings(**harness().settings() | (changes or {}))
    means = Means.of(adapter := harness.adapter(settings), settings)
    return streaming(means), buttons(means), files(adapter), evidence(means)


def row(platform):
    page = f"platforms/{platform}.md"
    title = (PAGE.parent / page).read_text().partition("\n")[0].removeprefix("# ")
    harnesses = harnesses_of(platform)
    variants = zip(cells(harnesses[0], LEAST.get(platform)), *map(cells, harnesses), strict=True)
    abilities = ["; opt-in: ".join(dict.fromkeys(each)) for each in variants]
    return f"[{title}]({page}) `{platform}`", *abilities, tested(harnesses[0])


def regenerated(page):
    platforms = sorted(PLATFORMS, key=lambda platform: platform == "webhook")
    rows = [COLUMNS, ["---"] * len(COLUMNS), *map(row, platforms)]
    table = "".join(f"| {' | '.join(each)} |\n" for each in rows)
    before, after = re.split(r"(?m)^\| Platform \|.*\n(?:\|.*\n)*", page)
    return before + table + after


if __name__ == "__main__":
    PAGE.write_text(regenerated(PAGE.read_text()))
