"""The tests that every platform adapter passes. They need pytest; see docs/adapters.md."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.checks", f"{__name__}.stage")

from postgate.testing.conformance.harness import (  # noqa: E402
    Attachment,
    Chat,
    Fault,
    Harness,
    Peer,
    Shown,
)
from postgate.testing.conformance.proxied import HttpHarness  # noqa: E402
from postgate.testing.conformance.proxy import Reply, Request  # noqa: E402
from postgate.testing.conformance.stage import Stage, open_stage  # noqa: E402
from postgate.testing.conformance.suite import Conformance  # noqa: E402

__all__ = [
    "Attachment",
    "Chat",
    "Conformance",
    "Fault",
    "Harness",
    "HttpHarness",
    "Peer",
    "Reply",
    "Request",
    "Shown",
    "Stage",
    "open_stage",
]
