import json
import logging

import pytest
from sqlalchemy import text

from postgate import logs
from postgate.settings import parse_settings
from postgate.store.database import Database
from postgate.tasks import background
from tests.stage import until

SECRET = 'se"cr\\et/1'


@pytest.fixture
def configure(monkeypatch):
    root, ours = logging.getLogger(), logging.getLogger("postgate")
    levels = root.level, ours.level
    monkeypatch.setattr(root, "handlers", [])
    monkeypatch.setattr(logging, "raiseExceptions", True)
    yield lambda **more: logs.configure(parse_settings({"http": {"token": SECRET}, **more}))
    logging.captureWarnings(False)
    root.setLevel(levels[0])
    ours.setLevel(levels[1])


def test_json_lines_carry_extras_and_no_secret_even_in_a_traceback(configure, capsys):
    configure(log_format="json")
    try:
        raise ValueError(SECRET)
    except ValueError:
        logging.getLogger("postgate.x").exception("Got %s", SECRET, extra={"turn": "t_1"})
    line = json.loads(capsys.readouterr().err)
    assert (line["level"], line["message"], line["turn"]) == ("error", "Got ***", "t_1")
    assert line["traceback"].endswith("ValueError: ***")


def test_text_cannot_forge_a_plain_line(configure, capsys):
    configure()
    logging.getLogger("postgate.x").info("From %s", "Ada\nERROR \x1b[2J", extra={"turn": "t_1"})
    assert capsys.readouterr().err.endswith("From Ada\n  ERROR ?[2J turn=t_1\n")


def test_libraries_show_no_urls_or_bodies_even_at_debug(configure, capsys):
    configure(log_level="debug")
    logging.getLogger("httpx").info("POST https://example.com/bot1:x/send")
    logging.getLogger("websockets.client").debug("> TEXT hello")
    logging.getLogger("aiohttp").warning("Lost wss://ada:pw@example.com/link?ticket=1 just now")
    logging.getLogger("postgate.x").debug("Ours")
    said = [line[28:] for line in capsys.readouterr().err.splitlines()]
    assert said == ["Lost wss://example.com just now", "Ours"]


async def test_giving_up_a_statement_logs_nothing(configure, capsys, stage):
    configure()
    database = Database(lambda: stage.database_url)
    sleeping = "SELECT 1 FROM pg_stat_activity WHERE query = 'SELECT pg_sleep(5)'"
    async with background() as tasks:
        tasks.start_soon(database.rows, text("SELECT pg_sleep(5)"))
        await until(lambda: stage.sql(sleeping))
    await database.aclose()
    assert capsys.readouterr().err == ""
