import os

import psutil
import pytest

from postgate.gateway.shutdown import shutdown_context


@pytest.mark.parametrize(
    "words",
    [
        ["--token", "hunter2"],
        ["--api-key=hunter2"],
        ["POSTGATE_CHANNELS__TG__TOKEN=hunter2"],
        ["-c", "PGPASSWORD='two hunter2'"],
        ["-H", "Authorization: Bearer hunter2"],
        ["postgresql://ada:hunter2@db/postgate"],
        ["configured-hunter2"],
    ],
)
def test_the_parent_is_named_without_its_secrets(monkeypatch, words):
    monkeypatch.setattr(psutil.Process, "cmdline", lambda self: ["wrapper", *words, "run"])
    monkeypatch.setenv("INVOCATION_ID", "1")

    context = shutdown_context("SIGTERM", lambda text: text.replace("configured-hunter2", "***"))

    command = context["parent_cmdline"].split()
    assert (command[0], command[-1]) == ("wrapper", "run")
    assert "hunter2" not in str(context)
    assert (context["parent_pid"], context["under_systemd"]) == (os.getppid(), True)
