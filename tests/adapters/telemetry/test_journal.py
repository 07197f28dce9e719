import json
import logging

import anyio

from postgate import log_fields
from postgate.logs import Formatter
from tests.stage import until


async def test_every_line_about_a_turn_carries_its_id(stage, caplog):
    async def script(turn):
        logging.getLogger("my_agent").warning("Thinking.")
        return "An answer."

    await stage.start_with(script)
    caplog.set_level(logging.INFO, "postgate")
    caplog.handler.setFormatter(Formatter((), as_json=True))
    caplog.clear()
    stage.telegram.say(102, "hello")
    stage.telegram.block(102)
    await until(lambda: "The answer failed" in caplog.text)

    [turn] = stage.turns()
    lines = [json.loads(line) for line in caplog.text.splitlines()]
    about = [line["message"] for line in lines if line.get("turn") == turn.id]
    starts = ["Thinking.", "Turn answered", "Attempt 1 (create) ended refused", "The answer failed"]
    assert [line[: len(start)] for line, start in zip(about, starts, strict=True)] == starts
    assert "blocked by the user" in about[-1]


async def test_a_task_that_outlives_its_turn_no_longer_names_it():
    seen, over = [], anyio.Event()

    async def helper():
        seen.append(dict(log_fields.current()))
        await over.wait()
        seen.append(dict(log_fields.current()))

    async with anyio.create_task_group() as tasks:
        with log_fields.carrying(turn="t_1", post=None):
            tasks.start_soon(helper)
            await until(lambda: seen)
        over.set()
    assert seen == [{"turn": "t_1"}, {}]
