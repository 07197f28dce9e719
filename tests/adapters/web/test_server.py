import socket

import anyio
import pytest

from postgate.adapters.web import hooks
from postgate.adapters.web.server import serve_http
from postgate.adapters.web.site import MAX_BODY_BYTES
from postgate.domain.errors import Misconfigured
from postgate.settings import HttpSettings
from tests.sites import TOKEN
from tests.stage import until

SECRET = {"X-Telegram-Bot-Api-Secret-Token": "hook-secret"}
PERSON = {"id": 101, "is_bot": False, "first_name": "Ada"}
MESSAGE = {"message_id": 1, "date": 1, "chat": {"id": 101, "type": "private"}, "from": PERSON}
UPDATE = {"update_id": 1, "message": MESSAGE | {"text": "hello"}}


@pytest.fixture
async def site(sites, stage):
    channel = {"webhook_url": "http://127.0.0.1/hooks/tg", "webhook_secret": "hook-secret"}
    started = await sites.start(**stage.settings(channel))
    await until(lambda: not started.gateway.problems())
    return started


@pytest.fixture
def platform(sites, site):
    return sites.client(site, None)


async def test_a_verified_webhook_is_one_turn_however_often_it_comes(platform, stage):
    assert (await platform.post("/hooks/tg", json=UPDATE)).status_code in (401, 403)
    for _ in range(2):
        headers = SECRET | {"Host": "bot.example.com"}
        assert (await platform.post("/hooks/tg", json=UPDATE, headers=headers)).status_code == 200
        assert len(stage.sql("SELECT 1 FROM postgate.events WHERE type = 'MessageReceived'")) == 1
    assert (await platform.post("/hooks/other", json=UPDATE)).status_code == 404


async def test_a_body_over_the_limit_is_refused_whether_or_not_it_states_its_length(platform):
    async def unstated():
        yield bytes(MAX_BODY_BYTES)
        yield b"!"

    assert (await platform.post("/hooks/tg", content=unstated())).status_code == 413
    async with await anyio.connect_tcp("127.0.0.1", platform.base_url.port) as stream:
        await stream.send(b"POST /hooks/tg HTTP/1.1\r\nHost: a\r\nContent-Length: 5000000\r\n\r\n")
        assert (await stream.receive()).startswith(b"HTTP/1.1 413")


async def test_what_is_not_stored_in_time_is_not_acknowledged(platform, site, monkeypatch):
    monkeypatch.setattr(hooks, "COMMIT_TIMEOUT_S", 0.05)
    monkeypatch.setattr(site.gateway.inboxes["tg"], "store", lambda *_: anyio.sleep_forever())
    assert (await platform.post("/hooks/tg", json=UPDATE, headers=SECRET)).status_code == 503


async def test_an_adapters_fault_shows_no_traceback(platform, site, monkeypatch, caplog):
    monkeypatch.setattr(site.gateway.channels["tg"].platform, "receive", lambda *_: 1 / 0)
    assert (await platform.post("/hooks/tg", json=UPDATE)).status_code == 500
    assert "ZeroDivisionError" in caplog.text
    assert "Traceback" not in caplog.text


async def test_a_gateway_that_is_stopping_is_alive_but_not_ready(platform, sites, site):
    assert (await platform.get("/readyz")).status_code == 200
    await site.gateway.shut_down(0)
    assert (await platform.get("/healthz")).status_code == 200
    ready = await platform.get("/readyz")
    assert (ready.status_code, ready.json()) == (503, {"ready": False})
    assert (await sites.client(site).get("/readyz")).json()["problems"] == ["shutting down"]
    assert (await platform.post("/hooks/tg", json=UPDATE, headers=SECRET)).status_code == 503


async def test_a_taken_port_is_an_error_only_if_it_was_asked_for(sites):
    first = await sites.start()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        asked = first.settings.model_copy(update={"http": HttpSettings(port=port, token=TOKEN)})
        with pytest.raises(Misconfigured, match=f"port {port}: Address already in use"):
            async with serve_http(asked, first.gateway):
                pass
        async with serve_http(asked, first.gateway, required=False) as site:
            assert (site.url, site.link) == ("", "")
        asked.http.model_fields_set.remove("port")  # as if this were the default
        async with serve_http(asked, first.gateway) as site:
            assert (await sites.client(site).get("/healthz")).status_code == 200
            assert site.link == f"{site.url}/#token={TOKEN}"
