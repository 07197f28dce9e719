import base64
from datetime import UTC, datetime, timedelta

import anyio
import psycopg
import pytest

from postgate import enqueue
from postgate.adapters.web.posts import MAX_POST_BYTES
from postgate.store.files import CHUNK_BYTES
from tests.commands import Commands
from tests.simulators.telegram import Drop, Flood, TelegramSimulator
from tests.stage import until

HELLO = {"to": "tg:101", "text": "hello"}
WAIT = {"wait": 15}


def keyed(key):
    return {"Idempotency-Key": key}


def attached(name, data, **more):
    return {"name": name, "data": base64.b64encode(data).decode(), **more}


@pytest.fixture
async def site(sites, stage):
    stage.telegram.chat(101)
    return await sites.start(http={"read_tokens": ["reader"]}, **stage.settings({"max_file_mb": 1}))


@pytest.fixture
def api(sites, site):
    return sites.client(site)


async def nothing_else_was_sent(api, stage, *texts):
    """Requests keep their order, so anything that had been accepted would show before this."""
    await api.post("/v1/posts", json=HELLO | {"text": "the end"})
    await stage.shows(101, *texts, "the end")


async def test_a_post_is_shown_and_its_location_says_so(api, stage):
    reply = await api.post("/v1/posts", json=HELLO | {"text": "Build **green**"})
    assert reply.status_code == 202
    verdict = (await api.get(reply.headers["location"], params=WAIT)).json()
    assert (verdict["id"], verdict["delivered"]) == (reply.json()["id"], True)
    [message] = stage.telegram.visible(101)
    assert (message.text, message.entities[0]["type"]) == ("Build green", "bold")
    assert verdict["post"]["message_ids"] == [str(message.id)]


async def test_a_post_goes_to_its_thread(api, stage):
    topic = stage.telegram.create_topic(-1001000)
    await api.post("/v1/posts", json={"to": "tg:-1001000", "text": "here", "thread": str(topic)})
    await stage.shows(-1001000, "here", thread=topic)


async def test_a_post_whose_reply_was_lost_shows_once(api, stage):
    lost = stage.telegram.fail(Drop(write="applied"))
    assert (await api.post("/v1/posts", json=HELLO, params=WAIT)).json()["delivered"]
    assert lost.hits == 1
    await stage.shows(101, "hello")


async def test_a_scheduled_post_holds_up_no_other_and_shows_its_newest_text_when_due(api, stage):
    at = (datetime.now(UTC) + timedelta(days=3)).isoformat()
    where = (await api.post("/v1/posts", json=HELLO | {"at": at})).headers["location"]
    await api.patch(where, json={"text": "hello again"})
    await nothing_else_was_sent(api, stage)
    assert (await api.get(where)).json()["state"] == "pending"
    stage.pass_time(3 * 86400)
    await stage.shows(101, "the end", "hello again")


async def test_revisions_edit_the_same_message_even_days_later(api, stage):
    reply = await api.post("/v1/posts", json=HELLO, params=WAIT)
    for text in ("building", "testing", "passed"):
        stage.pass_time(86400 * 1.5 * (text == "passed"))
        revised = await api.patch(reply.headers["location"], json={"text": text}, params=WAIT)
        assert revised.json()["delivered"]
        assert [message.text for message in stage.telegram.ever_shown(101)] == [text]


async def test_a_repeated_revision_does_not_undo_a_later_one(api, stage):
    where = (await api.post("/v1/posts", json=HELLO)).headers["location"]
    for text in ("testing", "passed", "testing"):
        reply = await api.patch(where, json={"text": text}, headers=keyed(text))
        assert reply.status_code == 202
    await nothing_else_was_sent(api, stage, "passed")


async def test_files_follow_the_text_and_count_in_the_verdict(api, stage):
    log = bytes(range(256)) * (CHUNK_BYTES // 200)
    files = [attached("../out/build.log", log), attached("a.csv", b"1,2", media_type="text/csv")]
    for _ in range(2):
        post = HELLO | {"files": files}
        reply = await api.post("/v1/posts", json=post, params=WAIT, headers=keyed("k"))
        assert reply.json()["delivered"]
        assert [message.file or message.text for message in stage.telegram.visible(101)] == [
            "hello",
            ("build.log", "application/octet-stream", log),
            ("a.csv", "text/csv", b"1,2"),
        ]
    other = HELLO | {"files": [files[0], attached("a.csv", b"1,3", media_type="text/csv")]}
    assert (await api.post("/v1/posts", json=other, headers=keyed("k"))).status_code == 409
    assert len(stage.sql("SELECT 1 FROM postgate.files")) == 2


async def test_waiting_ends_with_the_reason_when_a_post_fails_and_a_revision_tries_again(
    api, stage
):
    stage.telegram.block(101)
    reply = await api.post("/v1/posts", json=HELLO, params=WAIT)
    assert (reply.status_code, reply.json()["state"]) == (200, "failed")
    assert "blocked" in reply.json()["reason"]
    stage.telegram.unblock(101)
    await api.patch(reply.headers["location"], json={"text": "hello again"})
    await stage.shows(101, "hello again")


async def test_a_wait_that_runs_out_gives_up_nothing(api, stage):
    stage.telegram.fail(Flood(3600))
    where = (await api.post("/v1/posts", json=HELLO)).headers["location"]
    await stage.in_state("waiting", "message")
    assert "flood control" in (await api.get(where, params={"wait": 0.1})).json()["reason"]
    stage.telegram.flood(101, 0)
    stage.pass_time(3700)
    assert (await api.get(where, params=WAIT)).json()["delivered"]


async def test_a_shutdown_answers_those_who_wait(api, sites, site, stage):
    async def stop():
        await stage.in_state("pending", "message")
        await sites.stop(site)

    at = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(stop)
        reply = await api.post("/v1/posts", json=HELLO | {"at": at}, params={"wait": 300})
    assert reply.json()["state"] == "pending"


async def test_one_key_is_one_message_across_replicas_and_the_command(api, sites, stage, tmp_path):
    replicas = [api, sites.client(await sites.start(**stage.settings()))]
    postgate = Commands(tmp_path)
    postgate.configure(stage.settings())
    ids = []

    async def over_http(client):
        reply = await client.post("/v1/posts", json=HELLO, headers=keyed("clé".encode()))
        ids.append(reply.raise_for_status().json()["id"])

    async def by_command():
        ids.append((await postgate("send", "tg:101", "hello", "--key", "clé")).out.strip())

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(by_command)
        for number in range(20):
            tasks.start_soon(over_http, replicas[number % 2])
    assert ids == [ids[0]] * 21
    await nothing_else_was_sent(api, stage, "hello")


async def test_a_key_with_other_content_is_a_conflict(api, stage):
    id = (await api.post("/v1/posts", json=HELLO, headers=keyed("k"))).json()["id"]
    at = datetime.now(UTC).isoformat()
    for change in ({"text": "bye"}, {"to": "tg:202"}, {"thread": "7"}, {"at": at}):
        reply = await api.post("/v1/posts", json=HELLO | change, headers=keyed("k"))
        assert (reply.status_code, id in reply.text) == (409, True)
    await nothing_else_was_sent(api, stage, "hello")


async def test_a_key_that_an_open_transaction_keeps_is_503_and_stores_nothing(
    api, stage, monkeypatch
):
    monkeypatch.setattr("postgate.gateway.client.TIMEOUT_S", 0.5)
    post = HELLO | {"files": [attached("a.txt", b"a")]}
    with psycopg.connect(stage.database_url) as connection:
        enqueue(connection, "tg:101", "slow", key="k")
        reply = await api.post("/v1/posts", json=post, headers=keyed("k"))
    assert (reply.status_code, "still open" in reply.text) == (503, True)
    await nothing_else_was_sent(api, stage, "slow")
    assert not stage.sql("SELECT 1 FROM postgate.files")


@pytest.mark.parametrize(
    ("token", "writing", "reading"), [(None, 401, 401), ("wrong", 401, 401), ("reader", 403, 200)]
)
async def test_sending_needs_a_token_that_may_write(
    api, sites, site, stage, token, writing, reading
):
    where = (await api.post("/v1/posts", json=HELLO)).headers["location"]
    other = sites.client(site, token)
    assert (await other.post("/v1/posts", json=HELLO)).status_code == writing
    assert (await other.patch(where, json={"text": "mine"})).status_code == writing
    assert (await other.get(where)).status_code == reading
    await nothing_else_was_sent(api, stage, "hello")


async def test_tenants_share_no_channel_post_or_key(sites, stage):
    async with TelegramSimulator("777:other-Secret") as theirs:
        stage.telegram.chat(101), theirs.chat(101)
        settings = stage.settings(tenants={"acme": {"tokens": ["acme-token"]}})
        settings["channels"]["own"] = theirs.settings(tenant="acme")
        settings["agents"]["theirs"] = {"kind": "demo", "tenant": "acme"}
        site = await sites.start(**settings)
        operator, acme = sites.client(site), sites.client(site, "acme-token")
        first = await operator.post("/v1/posts", json=HELLO, headers=keyed("k"))
        await acme.post("/v1/posts", json={"to": "own:101", "text": "ours"}, headers=keyed("k"))
        await until(lambda: theirs.texts(101) == ["ours"])
        refused = await acme.post("/v1/posts", json=HELLO)
        assert (refused.status_code, "Choose from: own." in refused.text) == (404, True)
        assert (await acme.get(first.headers["location"])).status_code == 404
        assert (await acme.patch(first.headers["location"], json={"text": "x"})).status_code == 404
        await nothing_else_was_sent(operator, stage, "hello")


async def test_bad_input_is_refused_with_its_cause_and_leaves_nothing(api, stage):
    small = attached("a.txt", b"a")
    for change, status, words in [
        ({"to": "tg"}, 400, "CHANNEL:CHAT"),
        ({"to": "tg:"}, 400, "CHANNEL:CHAT"),
        ({"to": "tg:" + "1" * 501}, 400, "500 characters"),
        ({"to": "gt:101", "files": [small]}, 404, "Choose from: tg."),
        ({"to": 101}, 400, "$.to"),
        ({"txet": "hello"}, 400, "txet"),
        ({"text": " \n\u00a0"}, 400, "blank"),
        ({"text": "a\0b"}, 400, "NUL"),
        ({"text": "a" * 1_000_001}, 400, "1,000,000"),
        ({"text": "a" * 9_000_000}, 400, "1,000,000"),
        ({"at": "2030-01-31T09:00:00"}, 400, "timezone"),
        ({"at": "9999-01-01T00:00:00+23:00"}, 400, "five years"),
        ({"at": "0001-01-01T00:00:00+23:00"}, 400, "out of range"),
        ({"files": [small] * 11}, 400, "at most 10"),
        ({"files": [small, attached("", b"a")]}, 400, "needs a name"),
        ({"files": [small, attached("big", bytes(2**20 + 1))]}, 400, "larger than 1 MB"),
        ({"files": [{"name": "a", "data": "!"}]}, 400, "base64"),
    ]:
        reply = await api.post("/v1/posts", json=HELLO | change)
        assert (reply.status_code, words in reply.text) == (status, True), reply.text
    for request in (
        {"content": b"{"},
        {"content": b'{"to": "tg:101", "text": "\xff"}'},
        {"json": HELLO, "params": {"wait": "nan"}},
        {"json": HELLO, "params": {"wait": 301}},
        *({"json": HELLO, "headers": keyed(key)} for key in ("", "k" * 256, b"\xff")),
    ):
        assert (await api.post("/v1/posts", **request)).status_code == 400, request
    assert (await api.post("/v1/posts", content=bytes(MAX_POST_BYTES + 1))).status_code == 413
    assert (await api.get("/v1/posts/p_0000000000000000")).status_code == 404
    assert (await api.patch("/v1/posts/p_0000000000000000", json={"text": "x"})).status_code == 404
    await nothing_else_was_sent(api, stage)
    assert not stage.sql("SELECT 1 FROM postgate.files")


async def test_an_agents_answer_cannot_be_revised(api, stage):
    stage.telegram.say(101, "hi")
    await stage.delivered()
    reply = await api.patch(f"/v1/posts/{stage.posts()[0].id}", json={"text": "forged"})
    assert reply.status_code == 404
