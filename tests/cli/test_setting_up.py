import os
import pty
import socket
import stat
import subprocess
import uuid

import anyio
import pytest
import yaml

from postgate import doctor
from postgate.settings import parse_settings
from tests.commands import command
from tests.simulators.telegram.faults import Hang


def flags(stage):
    return (
        *("init", "--platform", "telegram", "--name", "my-bot", "--token", stage.telegram.token),
        *("--set", f"api_base={stage.telegram.url}", "--allow", "1, 2"),
        *("--base-url", stage.model.base_url, "--model", "tiny"),
    )


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


async def test_init_doctor_and_run_lead_to_a_first_reply(postgate, stage):
    postgate.env["POSTGATE_DATABASE_URL"] = stage.database_url
    assert (await postgate(*flags(stage))).code == 0
    written = (postgate.folder / "postgate.yaml").read_text()
    assert stage.telegram.token not in written
    assert mode(postgate.folder / ".env") == 0o600

    checked = await postgate("doctor")
    assert checked.code == 0, checked.out
    assert not stage.telegram.calls_to("sendMessage")
    async with postgate.started("run") as gateway:
        stage.model.next("Hello, Ada.")
        stage.telegram.say(1, "Hello")
        await stage.shows(1, "Hello, Ada.")
    assert gateway.out == ""

    again = await postgate(*flags(stage), "--model", "other")
    assert (again.code, (postgate.folder / "postgate.yaml").read_text()) == (2, written)


async def test_an_existing_dotenv_is_left_alone(postgate, stage):
    (postgate.folder / ".env").write_text("OTHER=1\n")
    assert (await postgate(*flags(stage))).code == 0
    assert (postgate.folder / ".env").read_text() == "OTHER=1\n"
    assert stage.telegram.token in (postgate.folder / "postgate.yaml").read_text()
    assert mode(postgate.folder / "postgate.yaml") == 0o600


async def test_without_a_terminal_it_names_what_is_missing_and_writes_nothing(postgate):
    ran = await postgate("init", "--platform", "matrix")
    assert ran.code == 2
    assert "api_base: missing" in ran.err
    assert "--set KEY=VALUE" in ran.err
    assert not list(postgate.folder.iterdir())


def test_on_a_terminal_it_asks_hides_secrets_and_asks_again_after_a_mistake(postgate):
    dialogue = [
        ("Platform", "telegram"),
        ("token", "not a token"),
        ("Sender ids", "42"),
        ("token:", "12:hidden-secret"),
        ("Sender ids", ""),
        ("Kind of agent", ""),
        ("base_url", "http://127.0.0.1:9/v1"),
        ("model", "tiny"),
        ("api_key", ""),
        ("side effects? [y/n]", "y"),
    ]
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(
        command("init"), cwd=postgate.folder, env=postgate.env, start_new_session=True, **streams
    ) as process:
        os.close(theirs)
        screen = ""
        for question, answer in dialogue:
            seen = len(screen)
            while question not in screen[seen:] or not screen.endswith(": "):
                screen += os.read(ours, 4096).decode()
            os.write(ours, f"{answer}\n".encode())
        assert process.wait(30) == 0
    os.close(ours)
    assert "@BotFather" in screen
    assert "hidden-secret" not in screen
    written = yaml.safe_load((postgate.folder / "postgate.yaml").read_text())
    assert written["channels"] == {"telegram": {"platform": "telegram", "allow": ["42"]}}
    assert written["agents"]["main"]["rerun"] is False


async def test_doctor_names_every_problem_at_once_and_no_secret(postgate, stage):
    settings = stage.settings(channel={"token": "1:wrong-secret"})
    await stage.model.stop()
    postgate.configure(settings | {"database_url": "postgresql://ada:pass-secret@127.0.0.1:9/x"})
    ran = await postgate("doctor", "--json")
    problems = [each["subject"] for each in ran.objects() if each["level"] == "problem"]
    assert (ran.code, problems) == (1, ["database", "channel tg", "agent main"])
    assert "-secret" not in ran.out + ran.err


async def test_a_database_user_without_privileges_gets_one_message(postgate, stage):
    role = f"weak_{uuid.uuid4().hex}"
    stage.sql(
        f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA postgate TO {role}; "
        f"GRANT SELECT ON postgate.alembic_version TO {role}"
    )
    url = f"{stage.database_url}{'&' if '?' in stage.database_url else '?'}options=-crole%3D{role}"
    postgate.configure(stage.settings(database_url=url))
    for arguments in (("run",), ("audit", "list")):
        ran = await postgate(*arguments)
        assert (ran.code, len(ran.err.splitlines())) == (2, 1)
        assert "permission denied for" in ran.err
    checks = await doctor.examine(parse_settings(stage.settings(database_url=url)), [])
    assert [check.level for check in checks if check.subject == "database"] == ["problem"]


async def test_doctor_tries_each_callbacks_address_and_sends_nothing(stage):
    def callback(port):
        return {"url": f"http://127.0.0.1:{port}/path-secret", "secret": "whsec_" + "abcd" * 10}

    with socket.create_server(("127.0.0.1", 0)) as receiver, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        ports = {"up": receiver.getsockname()[1], "down": deaf.getsockname()[1]}
        settings = stage.settings(callbacks={name: callback(port) for name, port in ports.items()})
        checks = await doctor.examine(parse_settings(settings), [])
        with receiver.accept()[0] as connection:
            assert connection.recv(1) == b""
    assert [each[:2] for each in checks[-2:]] == [
        ("callback up", "ok"),
        ("callback down", "problem"),
    ]
    assert "path-secret" not in str(checks)


@pytest.mark.parametrize(("pairing", "level"), [(True, "warning"), (False, "problem")])
async def test_doctor_minds_an_empty_allow_list(stage, pairing, level):
    settings = parse_settings(stage.settings(channel={"allow": [], "pairing": pairing}))
    checks = await doctor.examine(settings, [])
    assert [check.level for check in checks if "`allow` is empty" in check.text] == [level]


async def test_doctor_posts_only_where_it_is_told_and_clears_up(stage):
    stage.telegram.say(1, "Hello")
    checks = await doctor.examine(parse_settings(stage.settings()), ["tg:1"])
    assert "the probe recognises the bot's own message" in [check.text for check in checks]
    assert stage.telegram.texts(1) == []


async def test_doctor_gives_up_on_a_platform_that_hangs(stage, monkeypatch):
    monkeypatch.setattr(doctor, "TIMEOUT_S", 1)
    stage.telegram.fail(Hang(), "getMe")
    with anyio.fail_after(10):
        checks = await doctor.examine(parse_settings(stage.settings()), [])
    assert ("channel tg", "problem", "it did not answer in time") in checks
