import os
import re
import shutil
import subprocess
import sys

from uv import find_uv_bin

from tests.peers import CHECKOUT

EXAMPLE = CHECKOUT / "examples" / "postgate-pigeon"


def test_the_example_adapter_is_under_150_lines():
    assert len((EXAMPLE / "postgate_pigeon.py").read_text().splitlines()) < 150


def test_once_installed_it_loads_by_name_and_passes_the_kit(tmp_path):
    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    install = find_uv_bin(), "pip", "install", "--python", sys.executable
    run(*install, "--no-deps", "--target", "site", EXAMPLE)
    load = "from postgate.adapters.registry import platform_class; print(platform_class('pigeon'))"
    assert "postgate_pigeon.Pigeon" in run(sys.executable, "-c", load)
    shutil.copy(EXAMPLE / "test_pigeon.py", tmp_path)
    report = run(sys.executable, "-m", "pytest", "-q", "test_pigeon.py")
    assert int(re.search(r"(\d+) passed", report)[1]) >= 20
