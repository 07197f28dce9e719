"""The embedded server under many processes, Ctrl+C and kill -9."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing

import psutil
import psycopg
import pytest

from postgate.store import embedded
from postgate.store.embedded.access import Account
from tests.postgres import query

STARTER = """
import os, pathlib, signal, subprocess, sys, time
from postgate.store import embedded
from postgate.store.embedded import cluster, server

def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)

{}
print("ready", flush=True)
input()
print(embedded.ensure_running(pathlib.Path(sys.argv[1])), flush=True)
time.sleep(100)
"""


@pytest.fixture
def starter(reachable_tmp):
    """A postgate process in a terminal of its own, which starts the server on `go`."""
    with ExitStack() as stack:

        def start(preamble=""):
            process = subprocess.Popen(
                [sys.executable, "-c", STARTER.format(preamble), reachable_tmp],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def go(*processes):
    for process in processes:
        assert process.stdout.readline() == "ready\n"
    for process in processes:
        print(file=process.stdin, flush=True)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def started_at(url):
    return query(url, "SELECT pg_postmaster_start_time()")


def kill_postmaster(home):
    pid = int((home / "postgres/postmaster.pid").read_text().split()[0])
    os.kill(pid, signal.SIGKILL)
    until(lambda: not embedded.describe(home).running)
    return pid


def test_processes_that_start_at_once_share_one_server(starter):
    processes = [starter() for _ in range(5)]
    go(*processes)
    (url,) = {process.stdout.readline().strip() for process in processes}
    assert query(url, "SELECT 1") == [(1,)]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_the_server_outlives_the_terminal_that_started_it(starter, reachable_tmp, how):
    go(process := starter("signal.signal(signal.SIGINT, die); signal.signal(signal.SIGHUP, die)"))
    url = process.stdout.readline().strip()
    before = started_at(url)
    os.killpg(process.pid, how)
    assert process.stdout.read() == ""  # it ends, so the server holds none of our pipes
    assert started_at(embedded.ensure_running(reachable_tmp)) == before
    assert embedded.stop(reachable_tmp)


@pytest.mark.parametrize(
    "preamble",
    [
        "cluster._initdb = die",
        "pathlib.Path.rename = die",
        "server._launch = die",
        "launch = server._launch; server._launch = lambda *a: die(launch(*a))",
    ],
    ids=["before initdb", "after initdb", "before the launch", "just after the launch"],
)
def test_the_next_process_finishes_what_a_killed_one_began(starter, reachable_tmp, preamble):
    go(process := starter(preamble))
    assert process.wait() == -signal.SIGKILL
    assert query(embedded.ensure_running(reachable_tmp), "SELECT 1") == [(1,)]
    assert not list(reachable_tmp.glob("*draft*"))


@pytest.mark.parametrize("initdb_too", [False, True])
def test_a_kill_in_the_middle_of_initdb_leaves_no_half_database(starter, reachable_tmp, initdb_too):
    # Holds the starter between initdb's start and the rename, however slow this test is.
    go(process := starter("pathlib.Path.rename = lambda *_: time.sleep(100)"))
    until(lambda: list(reachable_tmp.glob("*draft*/PG_VERSION")))
    children = psutil.Process(process.pid).children()
    process.kill()
    for child in children if initdb_too else []:
        os.killpg(child.pid, signal.SIGKILL)
    assert embedded.describe(reachable_tmp).version is None
    assert query(embedded.ensure_running(reachable_tmp), "SELECT 1") == [(1,)]


def test_a_killed_server_comes_back_with_its_data_despite_a_busy_orphan(reachable_tmp):
    url = embedded.ensure_running(reachable_tmp)
    query(url, "CREATE TABLE kept AS SELECT 42")
    with closing(psycopg.connect(url)) as busy:
        orphan = psutil.Process(busy.info.backend_pid)
        busy.pgconn.send_query(b"DO $$ BEGIN FOR i IN 1..2000000000 LOOP END LOOP; END $$")
        until(lambda: query(url, "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'DO%'"))
        kill_postmaster(reachable_tmp)
        assert orphan.is_running()
        assert query(embedded.ensure_running(reachable_tmp), "SELECT * FROM kept") == [(42,)]


def test_a_stale_pid_that_another_process_now_has_blocks_nothing(reachable_tmp):
    embedded.ensure_running(reachable_tmp)
    data = reachable_tmp / "postgres"
    old = kill_postmaster(reachable_tmp)
    with subprocess.Popen(["sleep", "100"], **Account.owning(data).process_options()) as bystander:
        try:
            for file in (data / "postmaster.pid", data / ".s.PGSQL.5432.lock"):
                file.write_text(file.read_text().replace(str(old), str(bystander.pid), 1))
            assert not embedded.stop(reachable_tmp)
            assert query(embedded.ensure_running(reachable_tmp), "SELECT 1") == [(1,)]
            assert bystander.poll() is None
        finally:
            bystander.kill()


def test_a_server_recovering_from_a_killed_backend_is_waited_for(reachable_tmp):
    url = embedded.ensure_running(reachable_tmp)
    with psycopg.connect(url) as victim, psycopg.connect(url, autocommit=True) as witness:
        os.kill(victim.info.backend_pid, signal.SIGKILL)
        with pytest.raises(psycopg.OperationalError):
            witness.execute("SELECT pg_sleep(60)")
    assert query(embedded.ensure_running(reachable_tmp), "SELECT 1") == [(1,)]


def test_homes_do_not_disturb_each_other(reachable_tmp):
    first, second = reachable_tmp / "first", reachable_tmp / "second"
    before = started_at(url := embedded.ensure_running(first))
    embedded.ensure_running(second)
    kill_postmaster(second)
    embedded.ensure_running(second)
    assert embedded.stop(second)
    assert started_at(url) == before
