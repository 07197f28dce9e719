"""The files in deploy/, judged by their own validators and against the gateway itself."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import yaml

from postgate.gateway.gateway import WIND_DOWN_S
from postgate.serving import CLOSING_S
from postgate.settings import Settings
from tests.commands import Commands
from tests.peers import CHECKOUT, conda_program, peer_environment
from tests.stage import until

DEPLOY = CHECKOUT / "deploy"
UNIT = (DEPLOY / "postgate.service").read_text()
KUBERNETES = {d["kind"]: d for d in yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())}
POD = KUBERNETES["Deployment"]["spec"]["template"]["spec"]
[CONTAINER] = POD["containers"]


def passes(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_every_supervisor_waits_out_the_longest_shutdown():
    longest_s = Settings().shutdown_grace_s + WIND_DOWN_S + CLOSING_S
    service = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["postgate"]
    before_signal_s = CONTAINER["lifecycle"]["preStop"]["sleep"]["seconds"]

    assert int(service["stop_grace_period"].removesuffix("s")) > longest_s
    assert int(re.search(r"^TimeoutStopSec=(\d+)$", UNIT, re.MULTILINE)[1]) > longest_s
    assert POD["terminationGracePeriodSeconds"] - before_signal_s > longest_s


def test_the_alerts_fire_when_they_should_and_only_then():
    passes("promtool", "check", "rules", DEPLOY / "alerts.yaml")
    passes("promtool", "test", "rules", Path(__file__).with_name("alerts.test.yaml"))


def test_compose_accepts_its_file(tmp_path):
    shutil.copy(DEPLOY / "compose.yaml", tmp_path)
    (tmp_path / ".env").write_text("POSTGRES_PASSWORD=hunter22\nPOSTGATE_HTTP__TOKEN=a-token\n")
    compose = conda_program("docker-compose", "docker-compose")
    bare = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    done = passes(compose, "config", "--format", "json", cwd=tmp_path, env=bare)
    variables = json.loads(done.stdout)["services"]["postgate"]["environment"]
    assert variables["POSTGATE_DATABASE_URL"] == "postgresql://postgate:hunter22@postgres/postgate"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_accepts_its_unit(tmp_path):
    unit = tmp_path / "postgate.service"
    unit.write_text(UNIT.replace("/opt/postgate/bin/postgate", sys.executable))
    # An unknown key is only a warning.
    assert "postgate.service" not in passes("systemd-analyze", "verify", unit).stderr


def test_the_manifests_fit_the_kubernetes_schemas():
    python = peer_environment("kubernetes-validate", "kubernetes-validate==1.37.0")
    done = passes(python.with_name("kubernetes-validate"), "--strict", DEPLOY / "kubernetes.yaml")
    assert done.stdout.count("INFO") == len(KUBERNETES)


async def test_the_pods_settings_start_a_gateway_that_passes_its_probes(tmp_path, database_url):
    mounts = {each["name"]: each["mountPath"] for each in CONTAINER["volumeMounts"]}
    settings = KUBERNETES["ConfigMap"]["data"]["postgate.yaml"]
    (tmp_path / "postgate.yaml").write_text(settings.replace(mounts["secrets"], str(tmp_path)))
    (tmp_path / "database-url").write_text(f"{database_url}\n")
    (tmp_path / "http-token").write_text("from-a-file\n")
    probes = [value["httpGet"]["path"] for key, value in CONTAINER.items() if "Probe" in key]

    async with Commands(tmp_path).started(*CONTAINER["args"]) as gateway:
        await until(lambda: "Channel web" in gateway.err and "HTTP is at" in gateway.err, 60)
        url = gateway.err.partition("HTTP is at ")[2].split()[0]
        async with httpx.AsyncClient(base_url=url, trust_env=False) as client:
            assert [(await client.get(path)).status_code for path in probes] == [200] * 3
            through_service = {"Host": "postgate:8470", "Authorization": "Bearer from-a-file"}
            assert (await client.get("/metrics", headers=through_service)).status_code == 200
    assert not (tmp_path / "home").exists(), "the pod's file system is read-only"
