"""Adapters from another package, installed the way pip would."""

import sys

import pytest

from postgate.adapters import registry
from postgate.domain.errors import Misconfigured
from postgate.settings import load_settings

PIGEON = """
from typing import Any
from postgate.domain.policy import AgentSettings

class Pigeon:
    class Settings(AgentSettings):
        extra: dict[str, Any] = {}
        env: dict[str, str] = {}
"""


@pytest.fixture(autouse=True)
def plugin(tmp_path, monkeypatch):
    (tmp_path / "pigeon.py").write_text(PIGEON)
    (tmp_path / "smoke.py").write_text("import firewood")
    (info := tmp_path / "pigeon-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: pigeon\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[postgate.agents]\npigeon = pigeon:Pigeon\n[postgate.platforms]\nsmoke = smoke:Smoke\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    registry._installed.cache_clear()
    yield
    registry._installed.cache_clear()
    sys.modules.pop("pigeon", None)


def test_an_adapter_validates_its_own_keys(tmp_path, monkeypatch):
    (tmp_path / "postgate.yaml").write_text(
        "agents: {a: {kind: pigeon, env: {N: 1}, extra: {t: 0.2, on: true, id: '7', stop: [no]}}}"
    )
    monkeypatch.setenv("POSTGATE_AGENTS__A__ENV__API_KEY", "007")
    agent = load_settings().agents["a"]
    assert isinstance(agent, registry.agent_class("pigeon").Settings)
    assert agent.extra == {"t": 0.2, "on": True, "id": "7", "stop": ["no"]}
    assert agent.env == {"N": "1", "API_KEY": "007"}


def test_an_unknown_name_lists_those_installed():
    with pytest.raises(Misconfigured, match=r"unknown kind; choose one of .*openai, pigeon"):
        registry.agent_class("dove")


def test_a_missing_dependency_is_named():
    with pytest.raises(Misconfigured, match="smoke needs the Python module firewood"):
        registry.platform_class("smoke")
