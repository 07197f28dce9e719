"""The embedded server: what it promises, who can reach it, and which programs it picks."""

import os
import shutil
import socket
import stat
import subprocess
import sys
import time
from pathlib import Path

import psutil
import psycopg
import pytest
import sqlalchemy
from psycopg.conninfo import conninfo_to_dict

from postgate.domain.errors import Misconfigured, Unreachable
from postgate.store import embedded
from postgate.store.embedded import cluster, programs, server
from postgate.store.embedded.access import Account
from tests.postgres import query

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")

SHORT = "my home"
LONG = "a long path, with spaces & é: 100% " * 4


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def can_connect_as(account, url):
    place = conninfo_to_dict(url)["host"] + "/.s.PGSQL.5432"
    if (child := os.fork()) == 0:
        try:
            os.setgroups([])
            os.setgid(account.gid)
            os.setuid(account.uid)
            os._exit(socket.socket(socket.AF_UNIX).connect_ex(place))
        finally:
            os._exit(255)
    return os.waitpid(child, 0)[1] == 0


def fake_programs(folder, version):
    folder.mkdir()
    for name in ("postgres", "initdb"):
        (folder / name).write_text(f"#!/bin/sh\necho '{name} (PostgreSQL) {version}'\n")
        (folder / name).chmod(0o755)
    return folder


@pytest.fixture
def only_installed(monkeypatch, tmp_path):
    """Hides the machine's Postgres. What is installed is what the test puts under tmp_path."""
    monkeypatch.setattr(programs, "USUAL_FOLDERS", (f"{tmp_path}/pg*",))
    monkeypatch.setattr(shutil, "which", lambda name: None)
    return lambda version: fake_programs(tmp_path / f"pg{version}", version)


def home_of_version(folder, version):
    (folder / "postgres").mkdir(parents=True)
    (folder / "postgres/PG_VERSION").write_text(f"{version}\n")
    return folder / "postgres"


@pytest.mark.parametrize("name", [SHORT, LONG], ids=["short", "long"])
def test_data_outlasts_a_stop_and_both_clients_read_the_url(reachable_tmp, name):
    home = reachable_tmp / name
    assert embedded.describe(home) == (False, None, home / "postgres")
    assert not embedded.stop(home)
    assert not home.exists()

    url = embedded.ensure_running(home)
    query(url, "CREATE TABLE notes AS SELECT 'grüß 🦦' AS note")
    assert embedded.describe(home).running
    assert embedded.stop(home)
    assert not embedded.stop(home)
    running, version, _ = embedded.describe(home)
    assert not running
    assert version >= 15

    assert embedded.ensure_running(home) == url
    address = sqlalchemy.make_url(url).set(drivername="postgresql+psycopg")
    with sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool).connect() as connection:
        assert connection.exec_driver_sql("SELECT note FROM notes").scalar() == "grüß 🦦"


def test_it_is_durable_and_has_no_port_and_none_of_our_secrets(reachable_tmp, monkeypatch):
    monkeypatch.setenv("POSTGATE_HTTP__TOKEN", "plum-otter")
    monkeypatch.setenv("PGPORT", "1")
    url = embedded.ensure_running(reachable_tmp)
    settings = dict(query(url, "SELECT name, setting FROM pg_settings"))
    assert settings["fsync"] == settings["synchronous_commit"] == "on"
    assert settings["listen_addresses"] == ""
    assert (settings["server_encoding"], settings["max_connections"]) == ("UTF8", "200")
    query(url, "CREATE TABLE env (line text); COPY env FROM PROGRAM 'env'")
    variables = str(query(url, "SELECT line FROM env"))
    assert "PATH=" in variables
    assert "plum-otter" not in variables


def test_a_running_server_is_found_without_starting_any_program(reachable_tmp, monkeypatch):
    url = embedded.ensure_running(reachable_tmp)
    monkeypatch.delattr(subprocess, "Popen")
    assert embedded.ensure_running(reachable_tmp) == url


def test_a_full_server_counts_as_running(reachable_tmp, monkeypatch):
    monkeypatch.setitem(server.SETTINGS, "max_connections", 4)
    url = embedded.ensure_running(reachable_tmp)
    held = []
    with pytest.raises(psycopg.OperationalError, match="too many clients"):
        held.extend(psycopg.connect(url) for _ in range(5))
    assert embedded.ensure_running(reachable_tmp) == url
    for connection in held:
        connection.close()


def test_the_log_holds_no_messages_and_old_logs_go(reachable_tmp):
    url = embedded.ensure_running(reachable_tmp)
    with psycopg.connect(url) as connection, pytest.raises(psycopg.DataError, match="otter"):
        connection.execute("SELECT 'otter', %s::int", ["plum-otter"])
    embedded.stop(reachable_tmp)
    logs = list(reachable_tmp.glob("postgres/*.log"))
    text = "".join(log.read_text() for log in logs)
    assert "shut down" in text
    assert "otter" not in text

    for log in logs:
        os.utime(log, (time.time() - 7 * 86400,) * 2)
    embedded.ensure_running(reachable_tmp)
    assert "shutdown request" not in "".join(
        log.read_text() for log in reachable_tmp.glob("postgres/*.log")
    )


def test_a_swept_link_comes_back_and_a_foreign_one_is_refused(reachable_tmp):
    url = embedded.ensure_running(reachable_tmp / LONG)
    link = Path(conninfo_to_dict(url)["host"])
    link.unlink()
    assert query(embedded.ensure_running(reachable_tmp / LONG), "SELECT 1") == [(1,)]
    link.unlink()
    link.symlink_to(reachable_tmp)
    with pytest.raises(Misconfigured, match=f"{link} should be"):
        embedded.ensure_running(reachable_tmp / LONG)


@as_root
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", [SHORT, LONG], ids=["short", "long"])
def test_no_other_user_can_connect(reachable_tmp, name):
    url = embedded.ensure_running(reachable_tmp / name)
    owner = Account.owning(reachable_tmp / name / "postgres")
    assert owner.uid != 0
    assert can_connect_as(owner, url)
    assert not can_connect_as(Account.named("nobody"), url)


@as_root
def test_without_a_postgres_account_it_runs_under_an_id_of_its_own(reachable_tmp, monkeypatch):
    named = Account.named
    monkeypatch.setattr(Account, "named", lambda name: named(name) if name != "postgres" else None)
    with psycopg.connect(embedded.ensure_running(reachable_tmp / LONG)) as connection:
        assert psutil.Process(connection.info.backend_pid).uids().real == cluster.NAMELESS.uid


@as_root
def test_a_normal_user_gets_a_private_home_that_root_can_use_too(reachable_tmp):
    nobody = Account.named("nobody")
    os.chown(reachable_tmp, *nobody)
    home = reachable_tmp / LONG
    program = (  # imports first, since root's Python may be closed to others
        "import os, sys, pathlib, pwd, psycopg; from postgate.store import embedded\n"
        f"os.setgroups([]); os.setgid({nobody.gid}); os.setuid({nobody.uid})\n"
        "home = pathlib.Path(sys.argv[1])\n"
        "with psycopg.connect(embedded.ensure_running(home)) as c: c.execute('CREATE TABLE t ()')\n"
        "assert embedded.stop(home)"
    )
    subprocess.run([sys.executable, "-c", program, home], check=True, cwd="/")
    assert mode(home) == mode(home / "postgres") == 0o700
    assert query(embedded.ensure_running(home), "SELECT count(*) FROM t") == [(0,)]
    assert Account.owning(home / "postgres/postmaster.pid") == nobody


def test_a_home_made_earlier_under_a_strict_umask_works(reachable_tmp):
    home = reachable_tmp / "var" / "home"
    before = os.umask(0o077)
    try:
        embedded.make_home(home)
        assert query(embedded.ensure_running(home), "SELECT 1") == [(1,)]
    finally:
        os.umask(before)
    assert mode(home) & 0o066 == 0
    assert mode(home / "postgres") == 0o700


@as_root
@pytest.mark.parametrize("below", [".", "deeper/home"])
def test_a_closed_folder_is_named_and_stays_closed(reachable_tmp, below):
    closed = reachable_tmp / "closed"
    closed.mkdir(0o700)
    with pytest.raises(Misconfigured, match=f"cannot enter {closed}\\. "):
        embedded.ensure_running(closed / below)
    assert mode(closed) == 0o700


def test_a_home_that_is_a_file_is_named(reachable_tmp):
    (reachable_tmp / "file").touch()
    with pytest.raises(Misconfigured, match=f"Cannot use {reachable_tmp}/file"):
        embedded.ensure_running(reachable_tmp / "file" / "home")


def test_a_foreign_folder_is_left_alone(reachable_tmp):
    (reachable_tmp / "postgres").mkdir()
    (reachable_tmp / "postgres/notes.txt").touch()
    with pytest.raises(Misconfigured, match="not a Postgres data folder"):
        embedded.ensure_running(reachable_tmp)
    assert os.listdir(reachable_tmp / "postgres") == ["notes.txt"]


@pytest.mark.parametrize(
    ("file", "cause"), [("postgresql.conf", "syntax error"), ("pg_hba.conf", "pg_hba.conf")]
)
def test_a_failed_start_quotes_the_cause(reachable_tmp, file, cause):
    embedded.ensure_running(reachable_tmp)
    embedded.stop(reachable_tmp)
    (reachable_tmp / "postgres" / file).write_text("= nonsense\n")
    with pytest.raises(Misconfigured, match=f"(?s)did not start.*{cause}"):
        embedded.ensure_running(reachable_tmp)


def test_a_server_that_turns_us_away_is_quoted(reachable_tmp, monkeypatch):
    embedded.ensure_running(reachable_tmp)
    with monkeypatch.context() as patch:
        patch.setattr(server, "PATIENCE_S", 1)
        patch.setenv("PGOPTIONS", "-c nonsense=1")
        with pytest.raises(Unreachable, match=r"does not answer: .*nonsense"):
            embedded.ensure_running(reachable_tmp)


def test_new_data_gets_the_newest_programs_and_old_data_its_own(tmp_path, only_installed):
    folders = {version: only_installed(version) for version in ("9.6.1", "15.2", "17beta1")}
    assert programs.choose(tmp_path / "new/postgres", None) == folders["17beta1"]
    assert programs.choose(home_of_version(tmp_path, 15), None) == folders["15.2"]


def test_data_without_its_programs_says_what_to_install(tmp_path, only_installed):
    only_installed("17.1")
    with pytest.raises(Misconfigured, match=r"\(found: 17\)\. Install Postgres 16, or set"):
        programs.choose(home_of_version(tmp_path, 16), None)


def test_a_wrong_postgres_bin_is_named(tmp_path, only_installed):
    new = tmp_path / "new/postgres"
    with pytest.raises(Misconfigured, match="has no working postgres"):
        programs.choose(new, tmp_path)
    with pytest.raises(Misconfigured, match="holds Postgres 14, but postgate needs 15"):
        programs.choose(new, only_installed("14.9"))
    with pytest.raises(Misconfigured, match=r"holds Postgres 17, but .* needs Postgres 16"):
        programs.choose(home_of_version(tmp_path, 16), only_installed("17.1"))


def test_a_broken_fetch_is_explained_and_a_whole_one_is_not_repeated(
    tmp_path, only_installed, monkeypatch, caplog
):
    only_installed("14.9")
    attempts = []

    async def install(prefix, cache):
        attempts.append(fake_programs(prefix / "bin", programs.FETCHED))
        if len(attempts) == 1:
            raise RuntimeError("connection reset")

    monkeypatch.setattr(programs, "_install", install)
    with pytest.raises(Unreachable, match=r"connection reset\nInstall Postgres 15 or later"):
        programs.choose(tmp_path / "postgres", None)
    for _ in range(2):
        assert programs.choose(tmp_path / "postgres", None) == attempts[0]
    assert len(attempts) == 2
    assert "Fetching" in caplog.text


@pytest.mark.slow_peer
def test_with_nothing_installed_it_fetches_a_working_server(reachable_tmp, only_installed):
    url = embedded.ensure_running(reachable_tmp / LONG)
    assert query(url, "SHOW server_version")[0][0].startswith(f"{programs.FETCHED}.")
