"""Backups made and restored with Postgres's own programs, and what the chats see afterwards."""

import shutil
from pathlib import Path
from urllib.parse import urlencode

import anyio
import pytest
from psycopg.conninfo import conninfo_to_dict

from postgate.domain import phrases
from postgate.domain.layout import REPEAT_MARK
from postgate.gateway.client import NewFile
from postgate.store import embedded
from postgate.store.embedded import cluster, programs
from postgate.store.embedded.access import Account
from tests.commands import Commands
from tests.data import exchange, projections, rebuilds_identically
from tests.peers import conda_program
from tests.postgres import create_database, drop_database, query
from tests.simulators.model import Wait
from tests.stage import open_stage, until

ADA, BOB = 101, 102
LOST_TRACK = phrases.RESTORED.partition(",")[0]


@pytest.fixture
def postgate(tmp_path):
    return Commands(tmp_path)


@pytest.fixture
def restore(stage, postgate, postgres):
    """Awaiting it makes a backup. Awaiting what that returns moves the stage to a restored copy."""
    made = []

    async def on_stage(*arguments):
        postgate.configure({"database_url": stage.database_url})
        ran = await postgate("db", *arguments)
        assert (ran.code, ran.err) == (0, "")

    async def load():
        made.append(create_database(postgres))
        stage.database_url = made[-1]
        await on_stage("restore", "backup.dump")

    async def save():
        await on_stage("backup", "backup.dump")
        return load

    yield save
    for url in made:
        drop_database(url)


async def owe(stage, chat, answer):
    """Have an answer stored, with no worker to send it."""
    count = len(stage.turns())
    stage.model.next(answer)
    stage.telegram.say(chat, "Hello")
    await until(lambda: sum(bool(turn.outcome) for turn in stage.turns()) > count)


def restores_noticed(stage):
    return len(stage.sql("SELECT 1 FROM postgate.events WHERE type = 'RestoreNoticed'"))


async def test_an_answer_that_went_out_after_the_backup_is_found_and_not_sent_again(stage, restore):
    await stage.start(worker=False)
    await owe(stage, ADA, "Booked.")
    load = await restore()
    await stage.start()
    await stage.delivered()
    await stage.gateways[-1].client.send(f"tg:{ADA}", "Booked.")  # the backup never hears of it
    await stage.shows(ADA, "Booked.", "Booked.")
    for _ in range(2):
        await stage.stop()

    await load()
    await stage.start(worker=False)
    assert [(post.state, post.in_doubt) for post in stage.posts()] == [("in_doubt", True)]
    await stage.start()
    await stage.delivered()
    stage.pass_time(1000)
    await until(lambda: not stage.sql("TABLE postgate.outbox"))

    assert stage.telegram.texts(ADA) == ["Booked.", "Booked."]
    assert stage.telegram.peak_copies(ADA, "Booked.") == 2
    assert ("create", "accepted") not in stage.attempts()
    assert (stage.posts()[0].in_doubt, restores_noticed(stage)) == (False, 1)


@pytest.mark.parametrize("on_unknown", ["repeat", "hold"])
async def test_one_that_is_not_found_is_marked_or_held(stage, restore, on_unknown):
    await stage.start(worker=False)
    await owe(stage, ADA, "Booked.")
    await stage.stop()
    await (await restore())()

    # A key would be no help, since that of a send after the backup is unknown.
    gateway = await stage.start(channel={"on_unknown": on_unknown}, abilities={"key_window_s": 60})
    if on_unknown == "hold":
        await until(lambda: "left to the operator" in stage.posts()[0].reason)
        assert stage.telegram.texts(ADA) == []
        await stage.operate("retry", stage.posts()[0].id)

    await stage.shows(ADA, REPEAT_MARK + "Booked.")
    await stage.delivered()
    await stage.settled()
    await rebuilds_identically(stage, gateway.log)


async def test_turns_are_not_run_again_and_their_answers_are_left_alone(stage, restore):
    await stage.start(channel={"busy": "queue"})
    go_on, opening = anyio.Event(), "Opening words. " * 8
    stage.model.next(opening, Wait(go_on), "The end.")
    stage.model.next("Second answer.")
    stage.telegram.say(ADA, "first")
    await stage.sees(ADA, "Opening")
    stage.telegram.say(ADA, "second")
    await until(lambda: stage.sql("SELECT 1 FROM postgate.agenda WHERE size > 0"))
    load = await restore()
    go_on.set()
    await stage.delivered(2)
    await stage.stop()

    await load()
    gateway = await stage.start(channel={"busy": "queue"})
    await stage.settled()

    whole, second, *notices = stage.telegram.texts(ADA)
    assert (whole, second, stage.model.count) == (opening + "The end.", "Second answer.", 2)
    assert [notice.startswith(LOST_TRACK) for notice in notices] == [True, True]
    assert [turn.outcome for turn in stage.turns()] == ["failed", "failed"]
    await rebuilds_identically(stage, gateway.log)
    await exchange(stage, ADA, "/retry", "Again.")
    assert stage.model.calls[-1].text == "second"


async def test_requests_are_in_doubt_too_unless_they_are_not_due_yet(stage, restore):
    await stage.start()
    await exchange(stage, ADA, "Hello", "Hi")
    await stage.stop()
    stage.sql(f"SELECT postgate.send('tg:{ADA}', 'Now')")
    stage.sql(f"SELECT postgate.send('tg:{ADA}', 'Later', at => now() + interval '1 hour')")
    load = await restore()
    await stage.start()
    await stage.shows(ADA, "Hi", "Now")
    await stage.stop()

    await load()
    await stage.start()
    await stage.in_state("delivered", "message")
    stage.pass_time(3600)

    await stage.shows(ADA, "Hi", "Now", "Later")


async def test_no_platform_is_asked_for_what_came_since_the_backup(stage, restore):
    await stage.start()
    await stage.stop()
    stage.sql("INSERT INTO postgate.cursors VALUES ('matrix:bot', 'old')")
    await (await restore())()
    await stage.start()
    assert not stage.sql("SELECT 1 FROM postgate.cursors WHERE cursor = 'old'")


async def test_a_restore_never_overwrites_data_nor_a_backup_a_file(stage, restore, postgate):
    await stage.start()
    await exchange(stage, ADA, "Hello", "Hi")
    await restore()
    assert (postgate.folder / "backup.dump").stat().st_mode & 0o777 == 0o600
    for verb, words in (("backup", "exists already"), ("restore", "Restore into an empty one")):
        ran = await postgate("db", verb, "backup.dump")
        assert (ran.code, words in ran.err) == (2, True)


async def test_a_damaged_backup_changes_nothing(stage, restore, postgate, empty_database_url):
    await restore()
    file = postgate.folder / "backup.dump"
    (postgate.folder / "cut.dump").write_bytes(file.read_bytes()[:-300])
    postgate.configure({"database_url": empty_database_url})
    assert (await postgate("migrate")).code == 0

    ran = await postgate("db", "restore", "cut.dump")

    assert (ran.code, "pg_restore: error" in ran.err) == (2, True)
    assert query(empty_database_url, "TABLE postgate.turns") == []
    assert (await postgate("db", "restore", "backup.dump")).code == 0
    may_send = "SELECT has_function_privilege('public', 'postgate.try_send(jsonb)', 'execute')"
    assert query(empty_database_url, may_send) == [(False,)]


# With servers of their own


@pytest.fixture
async def own(reachable_tmp):
    """A stage on the embedded server under `home`."""
    home = reachable_tmp / "home"
    async with open_stage(embedded.ensure_running(home)) as stage:
        stage.home = home
        yield stage


async def copy_server(home, name, *options):
    """The data folder of another `home`, made by pg_basebackup."""
    data, copy = home / "postgres", home.with_name(name)
    embedded.make_home(copy)
    program, url = programs.choose(data, None) / "pg_basebackup", embedded.ensure_running(home)
    await anyio.run_process([program, "-d", url, "-D", copy / "postgres", "-c", "fast", *options])
    cluster.account(data).take_over(copy / "postgres")
    return copy


def whichever_is_primary(*homes):
    hosts = ",".join(str(home / "postgres") for home in homes)
    options = {"host": hosts, "target_session_attrs": "read-write"}
    return f"postgresql://postgate@/postgres?{urlencode(options)}"


async def sends_plainly(stage):
    await stage.start()
    await stage.shows(ADA, "Booked.")
    await stage.delivered()
    assert (stage.attempts(), restores_noticed(stage)) == ([("create", "accepted")], 0)


async def test_a_restart_is_no_restore(own):
    await own.start(worker=False)
    await owe(own, ADA, "Booked.")
    await anyio.to_thread.run_sync(embedded.stop, own.home)
    await anyio.to_thread.run_sync(embedded.ensure_running, own.home)
    await sends_plainly(own)


async def test_a_fail_over_to_a_standby_that_kept_up_is_no_restore(own):
    standby = await copy_server(own.home, "standby", "-R")
    standby_url = embedded.ensure_running(standby)
    own.database_url = whichever_is_primary(own.home, standby)
    await own.start(worker=False)
    await owe(own, ADA, "Booked.")
    [(timeline,)] = own.sql("SELECT timeline FROM postgate.origin")

    await anyio.to_thread.run_sync(embedded.stop, own.home)
    assert query(standby_url, "SELECT pg_promote()") == [(True,)]

    await until(lambda: own.sql("SELECT 1 FROM postgate.origin WHERE timeline > %s", timeline))
    await sends_plainly(own)


@pytest.mark.parametrize("sign", ["timeline", "a running gateway", "the operator"])
async def test_a_physical_backup_is_recognised(own, postgate, sign):
    copy = own.home.with_name("copy")
    own.database_url = whichever_is_primary(own.home, copy)
    await own.start(worker=False)
    await owe(own, ADA, "Booked.")
    await own.stop()
    await copy_server(own.home, "copy")
    await own.start()
    await own.delivered()
    if sign != "a running gateway":
        await own.stop()
    await anyio.to_thread.run_sync(embedded.stop, own.home)

    if sign == "timeline":
        (copy / "postgres/recovery.signal").touch()
        (copy / "postgres/postgresql.auto.conf").write_text("restore_command = 'false'")
        Account.owning(copy / "postgres").take_over(copy / "postgres")
    url = await anyio.to_thread.run_sync(embedded.ensure_running, copy)
    await until(lambda: query(url, "SELECT pg_is_in_recovery()") == [(False,)])
    if sign == "the operator":
        postgate.configure({"home": str(copy), "database_url": url})
        assert (await postgate("db", "restored")).code == 0
        assert (await postgate("db", "moved")).code == 2
    if not own.gateways:
        await own.start()

    await own.delivered()
    await own.shows(ADA, "Booked.")
    assert (own.telegram.peak_copies(ADA, "Booked."), restores_noticed(own)) == (1, 1)
    await exchange(own, ADA, "Still there?", "Yes.")


async def move(own, postgate, *steps):
    """The procedure of docs/data.md. `steps` come between the backup and the restore."""
    gateway = await own.start(worker=False)
    await owe(own, ADA, "Booked.")
    await gateway.client.send(f"tg:{BOB}", files=[NewFile("a.bin", bytes(range(256)))])
    await until(lambda: own.posts("message") and not own.sql("TABLE postgate.requests"))
    await own.stop()
    before = projections(own), own.sql("TABLE postgate.file_chunks")
    postgate.env["POSTGATE_HOME"] = str(own.home)
    for step in ("db backup move.dump", "db stop", *steps, "db restore move.dump", "db moved"):
        if callable(step):
            step()
        else:
            ran = await postgate(*step.split())
            assert ran.code == 0, ran.err
    return before


async def carries_on(own, before):
    assert (projections(own), own.sql("TABLE postgate.file_chunks")) == before
    await own.start()
    await own.shows(ADA, "Booked.")
    assert restores_noticed(own) == 0
    await exchange(own, ADA, "Still there?", "Yes.")
    assert "Booked." in str(own.model.calls[-1].body)


async def test_moving_to_an_external_server_as_an_ordinary_role(own, postgate, empty_database_url):
    parts = conninfo_to_dict(empty_database_url)
    role = parts["dbname"]
    query(empty_database_url, f"CREATE ROLE {role} LOGIN PASSWORD 'p'")
    query(empty_database_url, f"GRANT CREATE ON DATABASE {role} TO {role}")
    url = "postgresql://?" + urlencode(parts | {"user": role, "password": "p"})

    before = await move(own, postgate, lambda: postgate.configure({"database_url": url}))

    own.database_url = url
    await carries_on(own, before)


@pytest.mark.slow_peer
async def test_moving_the_embedded_server_to_a_newer_major_version(own, postgate):
    installed = conda_program("pg_dump", "postgresql 18.*").parents[1]
    if (old := embedded.describe(own.home).version) >= 18:
        pytest.skip("the embedded server is the newest already")
    data, binaries = own.home / "postgres", Path(installed, "bin")

    before = await move(
        own,
        postgate,
        lambda: shutil.move(data, own.home / f"postgres-{old}"),
        lambda: postgate.configure({"postgres_bin": str(binaries)}),
    )

    assert own.sql("SHOW server_version")[0][0].startswith("18.")
    await carries_on(own, before)
