"""The web chat, as its page sees it on the wire."""

import json
from contextlib import asynccontextmanager

import anyio
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from postgate.domain import posting
from postgate.domain.chat import channel_ref
from tests.simulators.model import Model, Wait
from tests.simulators.transcription import TranscriptionServer
from tests.sites import TOKEN, demo, model_agent
from tests.stage import PATIENCE_S, until

CHAT = "/chats/web/main"
OPENING = "An opening that is long enough to be worth showing. " * 2


class Screen:
    def __init__(self, socket):
        self.socket, self.entries = socket, {}

    async def read(self):
        frame = json.loads(await self.socket.recv())
        self.entries |= {entry["id"]: entry for entry in frame["entries"]}

    async def shows(self, kind, **fields):
        wanted = {"kind": kind, **fields}.items()
        with anyio.fail_after(PATIENCE_S):
            while not (found := [e for e in self.entries.values() if wanted <= e.items()]):
                await self.read()
        return found[0]


@asynccontextmanager
async def watch(site, token=TOKEN, **options):
    url = f"{site.url.replace('http', 'ws')}{CHAT}/live"
    headers = {"Authorization": f"Bearer {token}"}
    async with connect(url, additional_headers=headers, proxy=None, **options) as socket:
        screen = Screen(socket)
        await screen.read()
        yield screen


async def say(client, text, id="1", **more):
    return await client.post(f"{CHAT}/messages", json={"id": id, "text": text, **more})


async def kinds(client):
    page = (await client.get(f"{CHAT}/entries?before=1000000")).json()
    return [entry["kind"] for entry in page["entries"]]


async def upload(client, data, media_type, name="a"):
    headers = {"Content-Type": media_type}
    return await client.post(f"{CHAT}/files", params={"name": name}, content=data, headers=headers)


async def test_a_message_sent_to_two_replicas_is_one_turn_that_both_show(sites):
    replicas = [await sites.start(agents=demo(0)) for _ in range(2)]
    async with watch(replicas[0]) as one, watch(replicas[1]) as other:
        for site in replicas:
            assert (await say(sites.client(site), "hello")).status_code == 204
        answers = [await each.shows("answer", state="delivered") for each in (one, other)]
    assert answers[0] == answers[1]
    assert [kind for kind in await kinds(sites.client(site)) if kind != "progress"] == [
        "said",
        "answer",
    ]


async def test_a_paused_channel_shows_nothing_newer_than_the_outbox_has_shown(sites, stage):
    go_on = anyio.Event()
    async with Model([OPENING, Wait(go_on), "The end."]) as model:
        site = await sites.start(agents=model_agent(model))

        async def operate(verb):
            stream = channel_ref("web")
            await site.gateway.log.change(stream, lambda s: posting.operate_channel(s, verb, "Bo"))

        async with watch(site) as screen:
            await say(sites.client(site), "hello")
            preview = await screen.shows("answer")
        await operate("pause")
        await until(lambda: stage.posts()[0].state == "waiting")
        go_on.set()
        await until(lambda: stage.turns()[0].outcome == "answered")
        async with watch(site) as screen:
            assert await screen.shows("answer") == preview
            await operate("resume")
            assert (await screen.shows("answer", state="delivered"))["html"].endswith("The end.")


async def test_a_bubble_that_is_removed_leaves_the_page(sites):
    site = await sites.start(agents=demo(0.01), channel={"progress": "remove"})
    async with watch(site) as screen:
        await say(sites.client(site), "hello")
        bubble = await screen.shows("progress")
        await screen.shows("removed", id=bubble["id"])
    assert await kinds(sites.client(site)) == ["said", "answer"]


async def test_a_tenant_sees_only_its_own_channels_and_files(sites):
    site = await sites.start(
        tenants={"acme": {"tokens": ["acme-token"]}},
        channels={"web": {"platform": "web"}, "shop": {"platform": "web", "tenant": "acme"}},
        agents=demo(0) | {"clerk": {"kind": "demo", "tenant": "acme"}},
    )
    file = (await upload(sites.client(site), b"private", "text/plain")).json()["id"]
    acme = sites.client(site, "acme-token")
    assert [channel["name"] for channel in (await acme.get("/chats")).json()] == ["shop"]
    assert (await say(acme, "hello")).status_code == 404
    for chat in (CHAT, "/chats/shop/main"):
        assert (await acme.get(f"{chat}/files/{file}")).status_code == 404
    borrowed = {"id": "1", "files": [file]}
    assert (await acme.post("/chats/shop/main/messages", json=borrowed)).status_code == 404
    with pytest.raises(InvalidStatus, match="404"):
        async with watch(site, "acme-token"):
            pass


async def test_only_a_writer_on_our_own_page_can_change_anything(sites):
    site = await sites.start(agents=demo(0), http={"read_tokens": ["reads"]})
    assert (await say(sites.client(site, "reads"), "hello")).status_code == 403
    browser = sites.client(site, None)
    await browser.post("/session", headers={"Authorization": f"Bearer {TOKEN}"})
    assert (await say(browser, "hello")).status_code == 403
    for origin, status in (("http://127.0.0.1:1", 403), ("null", 403), (site.url, 204)):
        browser.headers["Origin"] = origin
        assert (await say(browser, "hello")).status_code == status
    with pytest.raises(InvalidStatus, match="403"):
        async with watch(site, origin="http://127.0.0.1:1"):
            pass


async def test_bad_requests_are_refused_with_their_cause(sites):
    client = sites.client(await sites.start())
    refusals = {
        "empty": await say(client, " "),
        "100000": await say(client, "x" * 100_001),
        "$.id": await say(client, "hello", id=""),
        "not valid": await client.post(f"{CHAT}/messages", content=b'{"id": "\xff"}'),
        "position": await client.get(f"{CHAT}/entries?before=x"),
        "one line": await client.get("/chats/web/a%00b/entries?before=1"),
    }
    for cause, response in refusals.items():
        assert response.status_code == 400
        assert cause in response.json()["error"]


async def test_an_upload_over_the_limit_leaves_nothing_behind(sites, stage):
    client = sites.client(await sites.start(channel={"max_file_mb": 1}))

    async def unstated():
        yield bytes(2**20)
        yield b"!"

    assert (await upload(client, unstated(), "text/plain")).status_code == 413
    assert not stage.sql("SELECT 1 FROM postgate.files")


async def test_a_file_that_a_browser_could_run_is_only_a_download(sites):
    client = sites.client(await sites.start())
    file = (await upload(client, b"<svg/>", "image/svg+xml", 'é"\r\n.svg')).json()["id"]
    got = await client.get(f"{CHAT}/files/{file}")
    assert got.content == b"<svg/>"
    assert got.headers["content-type"] == "application/octet-stream"
    assert got.headers["content-disposition"] == "attachment; filename*=UTF-8''%C3%A9%22%0D%0A.svg"
    assert got.headers["x-content-type-options"] == "nosniff"


async def test_an_uploaded_voice_note_stays_in_the_history_as_its_words(sites):
    async with Model() as model, TranscriptionServer("buy milk") as ears:
        site = await sites.start(agents=model_agent(model), transcription=ears.settings())
        client = sites.client(site)
        file = (await upload(client, b"OggS", "audio/ogg", "note.ogg")).json()["id"]
        async with watch(site) as screen:
            await say(client, "/whoami", id="0")
            await say(client, "", files=[file])
            await screen.shows("answer", html="buy milk", state="delivered")
            await say(client, "and?", id="2")
            await screen.shows("answer", html="and?")
    assert model.calls[1].body["messages"][0]["content"] == "buy milk"


async def test_an_open_page_does_not_hold_up_a_shutdown(sites, caplog):
    site = await sites.start()
    async with watch(site) as screen:
        await sites.stop(site)
        with pytest.raises(ConnectionClosed, match="1012"):
            await screen.read()
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


async def test_a_sender_whom_the_channel_does_not_allow_is_told(sites):
    refused = await say(sites.client(await sites.start(channel={"allow": ["ada"]})), "hello")
    assert refused.json() == {"error": "The channel's `allow` does not list operator."}
