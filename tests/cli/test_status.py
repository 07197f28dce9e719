from datetime import timedelta

import psycopg

from postgate.cli.health import _show
from postgate.projections import health


async def test_an_old_snapshot_holds_up_no_answer_and_is_named(stage, monkeypatch, capsys):
    monkeypatch.setattr(health, "OLD_TRANSACTION", timedelta(0))
    with psycopg.connect(stage.database_url, application_name="nightly-report") as report:
        report.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; TABLE postgate.chats")
        gateway = await stage.start()
        for chat in range(1000, 1100):
            stage.telegram.say(chat, "go")
        await stage.delivered(100)

        stage.telegram.say(101, "still quick?")

        await stage.shows(101, "still quick?")
        _show(await health.health(gateway.log.database, None))
        shown = capsys.readouterr().out
        assert "nightly-report" in shown
        assert str(report.info.backend_pid) in shown
