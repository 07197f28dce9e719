import os
from pathlib import Path

import pytest

from postgate.domain.errors import Misconfigured
from postgate.settings import load_settings


@pytest.fixture(autouse=True)
def empty_folder_and_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.upper().startswith("POSTGATE_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def load(monkeypatch):
    """Loads `text` as postgate.yaml, with each keyword as a POSTGATE_ variable."""

    def load(text=None, **variables):
        if text is not None:
            Path("postgate.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        for name, value in variables.items():
            monkeypatch.setenv(f"POSTGATE_{name}", value)
        return load_settings()

    return load


@pytest.fixture
def refusal(load):
    def refusal(text=None, **variables):
        with pytest.raises(Misconfigured) as caught:
            load(text, **variables)
        return str(caught.value)

    return refusal
