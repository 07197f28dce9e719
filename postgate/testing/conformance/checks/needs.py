"""Which checks apply to a platform."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple, get_args

from postgate.domain import platform
from postgate.testing.conformance.harness import Feature, Harness
from postgate.testing.conformance.stage import Stage

Run = Callable[[Stage], Awaitable[None]]


class Check(NamedTuple):
    needs: frozenset[str]
    run: Run


def check(*needs: str) -> Callable[[Run], Check]:
    return lambda run: Check(frozenset(needs), run)


def traits_of(harness: type[Harness]) -> set[str]:
    """What the adapter declares, and the features that its harness does not deny."""
    adapter = harness.adapter(harness.adapter.Settings(**harness().settings()))
    abilities = adapter.abilities
    declared = {
        "edit": isinstance(adapter, platform.CanEdit),
        "rewrite": isinstance(adapter, platform.CanEdit) and not abilities.edits_previews_only,
        "delete": isinstance(adapter, platform.CanDelete),
        "find": isinstance(adapter, platform.CanFind),
        "download": isinstance(adapter, platform.CanDownload),
        "send_files": isinstance(adapter, platform.CanSendFiles),
        "typing": isinstance(adapter, platform.CanType),
        "commands": isinstance(adapter, platform.CanListCommands),
        "diagnose": isinstance(adapter, platform.CanDiagnose),
        "key": abilities.key_window_s > 0,
        "receipts": abilities.receipts,
        "choices": abilities.choices != "text",
        "webhook": harness.webhook,
        "connection": not harness.webhook,
        "repeats": harness.redeliver is not Harness.redeliver,
    }
    return {name for name, has in declared.items() if has} | set(get_args(Feature)) - harness.lacks
