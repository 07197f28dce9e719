from pathlib import Path

import pytest

from postgate.domain.errors import Misconfigured
from postgate.settings import load_settings, parse_settings

BOT = {
    "AGENTS__MAIN__KIND": "demo",
    "CHANNELS__TG__PLATFORM": "telegram",
    "CHANNELS__TG__TOKEN": "123:abc",
}


def test_the_environment_alone_is_enough(load):
    settings = load(**BOT, HTTP__PORT="0", HTTP__TOKEN="000123", CHANNELS__TG__STREAM="false")
    channel = settings.channels["tg"]
    assert (channel.agent, channel.stream) == ("main", False)
    assert channel.token.get_secret_value() == "123:abc"
    assert (settings.http.port, settings.http.token.get_secret_value()) == (0, "000123")


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("12345", ("12345",)),
        ("1,2", ("1", "2")),
        ("[1,2]", ("1", "2")),
        ("[01, +2]", ("01", "+2")),
        ("*", ("*",)),
        ('["*"]', ("*",)),
        ("['@ada:example.org']", ("@ada:example.org",)),
        ("[]", ()),
    ],
)
def test_a_variable_replaces_a_list_however_it_is_spelled(load, text, ids):
    settings = load("channels: {tg: {allow: [9]}}", **BOT, CHANNELS__TG__ALLOW=text)
    assert settings.channels["tg"].allow == ids


@pytest.mark.parametrize("name", ["my_bot", "MY_BOT", "My-Bot"])
def test_a_variable_finds_the_files_channel_and_keeps_its_other_keys(load, name):
    settings = load(
        f"channels: {{{name}: {{platform: telegram, token: '1:old', allow: [7]}}}}",
        AGENTS__MAIN__KIND="demo",
        CHANNELS__MY_BOT__TOKEN="2:new",
    )
    assert list(settings.channels) == [name]
    assert settings.channels[name].allow == ("7",)
    assert settings.channels[name].token.get_secret_value() == "2:new"


def test_sections_and_routes_may_be_json(load):
    settings = load(
        "http: {port: 1}", **BOT, HTTP='{"host": "::1"}', CHANNELS__TG__ROUTES='[{"chat": -5}]'
    )
    assert (settings.http.host, settings.http.port) == ("::1", 1)
    assert settings.channels["tg"].routes[0].chat == "-5"


def test_overrides_beat_the_environment_which_beats_dotenv_which_beats_the_file(load):
    Path(".env").write_bytes(
        b"\xef\xbb\xbfPOSTGATE_LEASE_S=2\r\nexport POSTGATE_HTTP__PORT='2'\r\nOTHER=x\r\n"
    )
    text = "{shutdown_grace_s: 1, lease_s: 1, log_level: error, http: {port: 1, host: a}}"
    load(text, HTTP__PORT="3", HTTP__HOST="c", LOG_LEVEL="")
    got = load_settings(overrides={"http": {"host": "d", "port": None}})
    assert (got.shutdown_grace_s, got.lease_s, got.http.port, got.http.host) == (1, 2, 3, "d")
    assert got.log_level == "error"


def test_a_path_is_relative_to_the_place_where_it_was_written(load, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "ada"))
    Path("etc").mkdir()
    Path("etc/gate.yaml").write_text("home: data\npostgres_bin: ~/bin")
    settings = load(CONFIG="etc/gate.yaml")
    assert (settings.home, settings.postgres_bin) == (tmp_path / "etc/data", tmp_path / "ada/bin")
    assert load(HOME="data").home == tmp_path / "data"


def test_a_file_that_was_asked_for_must_exist():
    with pytest.raises(Misconfigured, match=r"Cannot read gone\.yaml: No such file"):
        load_settings(Path("gone.yaml"))


def test_a_problem_names_its_variable(refusal):
    Path(".env").write_text("POSTGATE_HTTP__PROT=1")
    message = refusal("lease_s: 5", LEASE_S="0.5")
    assert "http.prot (POSTGATE_HTTP__PROT in .env): unknown key; did you mean port?" in message
    assert "lease_s (POSTGATE_LEASE_S): should be greater than or equal to 1" in message


@pytest.mark.parametrize(
    "line",
    [
        'POSTGATE_DATABASE_URL="postgresql://ada:hunter2@db/x',
        "POSTGATE_DATABASE_URL: postgresql://ada:hunter2@db/x",
        "set POSTGATE_DATABASE_URL=postgresql://ada:hunter2@db/x",
        "POSTGATE_DATABASE_URL=${hunter2}",
    ],
)
def test_a_dotenv_line_that_would_be_lost_is_an_error(refusal, line):
    Path(".env").write_text(f"# Ours\n\n{line}\n")
    message = refusal()
    assert message.startswith(".env, line 3: ")
    assert "hunter2" not in message


def test_dotenv_expands_variables_and_may_hold_other_programs_lines(load):
    Path(".env").write_text(
        "not ours\nTHEIRS=${UNSET}\nN=7\nPOSTGATE_LEASE_S=${N}\nPOSTGATE_HTTP__PORT=${UNSET:-8}\n"
    )
    settings = load()
    assert (settings.lease_s, settings.http.port) == (7, 8)


def test_foreign_variables_are_ignored_and_near_misses_warned_of(load, caplog):
    assert load(PORT="tcp://10.0.0.1:80", HTTP_PORT="1").http.port == 8470
    assert caplog.messages == ["POSTGATE_HTTP_PORT is ignored. Did you mean POSTGATE_HTTP__...?"]


def test_parsing_a_mapping_reads_no_file_and_no_variable(load):
    load("lease_s: 9", HTTP__PORT="1")
    settings = parse_settings({})
    assert (settings.lease_s, settings.http.port, settings.channels) == (6, 8470, {})
