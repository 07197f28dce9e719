from pathlib import Path

import pytest

from postgate.settings import load_settings

BOT = "123456:" + "x" * 35
URL = "postgresql://ada:hunter22@db/chat"
TELEGRAM = "agents: {main: {kind: demo}}\nchannels: {tg: {platform: telegram, %s}}"


def test_any_secret_can_be_a_file(load):
    for name, text in {"bot": BOT, "url": URL, "readers": "first-one,second-one"}.items():
        Path(name).write_text(f"{text}\n")
    settings = load(
        TELEGRAM % "token_file: bot", DATABASE_URL_FILE="url", HTTP__READ_TOKENS_FILE="readers"
    )
    assert settings.channels["tg"].token.get_secret_value() == BOT
    assert settings.database_url.get_secret_value() == URL
    assert len(settings.http.read_tokens) == 2
    assert {BOT, "hunter22", "second-one"} <= set(settings.secrets())


def test_a_relative_path_starts_at_the_settings_file():
    Path("etc").mkdir()
    Path("etc/url").write_text(URL)
    Path("etc/postgate.yaml").write_text("database_url_file: url")
    assert load_settings(Path("etc/postgate.yaml")).database_url.get_secret_value() == URL


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (None, "cannot be read"),
        (b"\n", "is empty"),
        (b"\xff", "UTF-8"),
        (b"x" * 70_000, "too large"),
    ],
    ids=["missing", "empty", "binary", "large"],
)
def test_a_bad_file_is_one_problem_that_hides_its_path(refusal, content, problem):
    if content:
        Path(BOT).write_bytes(content)
    message = refusal(TELEGRAM % f"token_file: '{BOT}'")
    assert message.startswith(
        "A setting is wrong:\n  channels.tg.token_file (postgate.yaml, line 2)"
    )
    assert problem in message
    assert BOT not in message


def test_only_secrets_have_files_and_never_beside_a_value(refusal):
    Path("url").write_text(URL)
    message = refusal("log_level_file: url", DATABASE_URL=URL, DATABASE_URL_FILE="url")
    assert "log_level_file (postgate.yaml, line 1): unknown key" in message
    assert "database_url is set as well" in message
