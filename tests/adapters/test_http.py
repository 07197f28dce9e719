import asyncio
import socket
from contextlib import aclosing, asynccontextmanager, suppress

import httpx
import pytest

from postgate.adapters import http as transport
from postgate.adapters.http import NEVER_SENT, Http

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
CLOSE, SILENCE = b"", None


@pytest.fixture
async def http():
    async with aclosing(Http()) as http:
        yield http


@asynccontextmanager
async def serving(*replies):
    """Answers requests with these bytes in turn. A connection stays open only after OK."""
    requests, writers = [], []

    async def serve(reader, writer):
        writers.append(writer)
        reply = OK
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while reply == OK:
                requests.append(await reader.readuntil(b"\r\n\r\n"))
                reply = replies[min(len(requests), len(replies)) - 1]
                if reply is SILENCE:
                    return
                writer.write(reply)
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/secret", requests
        for writer in writers:
            writer.close()


async def failure_of(call):
    with pytest.raises(httpx.TransportError) as caught:
        await call
    assert "secret" not in str(caught.value)
    return caught.value


async def test_a_refused_connection_was_never_sent(http):
    with socket.socket() as unlistened:
        unlistened.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistened.getsockname()[1]}/secret"
        assert isinstance(await failure_of(http.fetch("POST", url, timeout_s=5)), NEVER_SENT)


@pytest.mark.parametrize("greeting", [b"this is not TLS\r\n", b""])
async def test_a_failed_or_stalled_tls_handshake_was_never_sent(http, monkeypatch, greeting):
    async def greet(reader, writer):
        writer.write(greeting)
        with suppress(ConnectionError):
            await reader.read()
        writer.close()

    monkeypatch.setattr(transport, "CONNECT_TIMEOUT_S", 0.3)
    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/secret"
        assert isinstance(await failure_of(http.fetch("POST", url, timeout_s=5)), NEVER_SENT)


@pytest.mark.parametrize(
    "reply",
    [CLOSE, SILENCE, b"secret nonsense\r\n\r\n", OK[:-1]],
    ids=["closed", "silent", "not HTTP", "cut short"],
)
async def test_a_request_that_was_read_may_have_been_sent(http, reply):
    async with serving(reply) as (url, _):
        failure = await failure_of(http.fetch("POST", url, timeout_s=0.2))
    assert not isinstance(failure, NEVER_SENT)


@pytest.mark.parametrize("method", ["PUT", "DELETE", "POST", "GET"])
async def test_a_request_is_not_repeated_when_a_reused_connection_breaks(http, method):
    async with serving(OK, CLOSE, OK) as (url, requests):
        assert (await http.fetch(method, url, timeout_s=5))[1] == b"ok"
        failure = await failure_of(http.fetch(method, url, timeout_s=5))
    assert not isinstance(failure, NEVER_SENT)
    assert len(requests) == 2


async def test_a_redirect_is_not_followed(http):
    moved = b"HTTP/1.1 307 Moved\r\nLocation: /elsewhere\r\nContent-Length: 0\r\n\r\n"
    async with serving(moved, OK) as (url, requests):
        response, _ = await http.fetch("POST", url, timeout_s=5)
    assert (response.status_code, len(requests)) == (307, 1)


async def test_an_oversized_reply_is_given_up(http, monkeypatch):
    monkeypatch.setattr(transport, "MAX_BODY_BYTES", 1)
    async with serving(OK) as (url, _):
        assert "longer than" in str(await failure_of(http.fetch("GET", url, timeout_s=5)))


async def test_a_server_that_stops_reading_a_large_request_times_out(http, monkeypatch):
    monkeypatch.setattr(transport, "CONNECT_TIMEOUT_S", 1)
    async with serving(SILENCE) as (url, _):
        call = http.fetch("POST", url, json="x" * 30_000_000, timeout_s=0.2)
        failure = await asyncio.wait_for(failure_of(call), 20)
    assert not isinstance(failure, NEVER_SENT)
