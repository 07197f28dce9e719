from datetime import UTC, datetime, timedelta

import anyio
import pytest

from postgate.cli.send import MAX_INPUT_BYTES
from tests.commands import command


@pytest.fixture(autouse=True)
def _configured(postgate, stage):
    stage.telegram.chat(101)
    postgate.configure(stage.settings())


async def piped(postgate, data):
    arguments = command("send", "tg:101", "-")
    options = {"cwd": postgate.folder, "env": postgate.env, "check": False}
    return await anyio.run_process(arguments, input=data, **options)


async def test_a_message_waits_for_the_first_gateway_ever(postgate, stage):
    id = (await postgate("send", "tg:101", "early")).out.strip()
    asked = await postgate("audit", "delivered", id)
    assert (asked.code, "no gateway" in asked.out) == (1, True)
    await stage.start()
    await stage.shows(101, "early")


async def test_a_status_is_sent_with_a_file_and_then_revised(postgate, stage, tmp_path):
    await stage.start()
    (tmp_path / "totals.csv").write_text("1,2")
    sent = await postgate("send", "tg:101", "building", "--file", "totals.csv", "--wait")
    assert sent.code == 0
    text, file = stage.telegram.visible(101)
    assert (text.text, file.file) == ("building", ("totals.csv", "text/csv", b"1,2"))
    id = sent.out.strip()
    revised = await postgate("send", "tg:101", "passed", "--revise", id, "--wait", "--json")
    assert [(each["id"], each["delivered"]) for each in revised.objects()] == [(id, True)]
    assert (text.text, len(stage.telegram.ever_shown(101))) == ("passed", 2)


async def test_waiting_exits_1_and_says_why(postgate, stage):
    await stage.start()
    stage.telegram.block(101)
    ran = await postgate("send", "tg:101", "hello", "--wait")
    assert (ran.code, ran.out[:2], "blocked" in ran.err) == (1, "p_", True)


async def test_standard_input_is_the_text(postgate, stage):
    await stage.start()
    assert (await piped(postgate, "naïve\n".encode())).returncode == 0
    assert (await piped(postgate, b"\xff")).returncode == 2
    assert b"--file" in (await piped(postgate, b"a" * (MAX_INPUT_BYTES + 1))).stderr
    await stage.shows(101, "naïve")


async def test_a_delayed_message_can_be_asked_for_again_under_its_key(postgate, stage):
    await stage.start()
    first, again = [await postgate("send", "tg:101", "later", "--at=2h", "--key=k") for _ in "12"]
    assert (again.code, again.out) == (0, first.out)
    await postgate("send", "tg:101", "now")
    await stage.shows(101, "now")
    stage.pass_time(7200)
    await stage.shows(101, "now", "later")


async def test_a_time_of_day_is_the_next_one_in_the_local_zone(postgate, stage):
    await stage.start()
    postgate.env["TZ"] = "XXX-9"
    past = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(hours=1)
    await postgate("send", "tg:101", "later", "--at", f"{past + timedelta(hours=9):%H:%M}")
    post = await stage.in_state("pending", "message")
    assert abs(post.due_at - past - timedelta(days=1)) < timedelta(minutes=1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("101", "hello"), "CHANNEL:CHAT"),
        (("gt:101", "hello"), "Choose from: tg."),
        (("tg:101",), "blank"),
        (("tg:101", "hello", "--at", "soon"), "is not a time"),
        (("tg:101", "hello", "--at", "999999999d"), "five years"),
        (("tg:101", "hello", "--file", "missing.txt"), "Cannot read missing.txt"),
        (("tg:101", "hello", "--revise", "p_1"), "No text message"),
        (("tg:101", "hello", "--revise", "p_1", "--at", "1h"), "only the text"),
    ],
)
async def test_a_mistake_exits_2_and_stores_nothing(postgate, stage, arguments, words):
    ran = await postgate("send", *arguments)
    assert (ran.code, ran.out, words in ran.err) == (2, "", True), ran.err
    assert not stage.sql("SELECT id FROM postgate.requests UNION SELECT id FROM postgate.files")
