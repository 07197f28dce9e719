import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from postgate.adapters.platforms.shared.sockets import Closed, Rejected, connect
from postgate.domain.errors import Unreachable
from postgate.testing.conformance.proxy import Proxy


async def echo(request):
    if request.path == "/moved":
        return web.Response(status=302, headers={"location": "/"})
    socket = web.WebSocketResponse()
    await socket.prepare(request)
    async for frame in socket:
        if frame.data == "bye":
            await socket.close(code=4004)
        else:
            await (socket.send_str if isinstance(frame.data, str) else socket.send_bytes)(
                frame.data
            )
    return socket


@pytest.fixture
async def proxy():
    async with RawTestServer(echo) as server, Proxy(str(server.make_url(""))) as proxy:
        yield proxy


async def test_frames_and_the_close_code_arrive(proxy):
    async with connect(proxy.url.replace("http", "ws")) as socket:
        await socket.send_json({"é": 1})
        await socket.send(b"\0")
        await socket.send("bye")
        assert [await socket.receive(), await socket.receive()] == ['{"é":1}', b"\0"]
        with pytest.raises(Closed) as closed:
            await socket.receive()
    assert closed.value.code == 4004


async def test_a_frame_over_the_limit_closes_the_socket(proxy):
    async with connect(proxy.url, max_frame_bytes=100) as socket:
        await socket.send("x" * 200)
        with pytest.raises(Closed, match="1009"):
            await socket.receive()


@pytest.mark.parametrize(("ping_s", "within_s"), [(0.1, None), (None, 0.1)])
async def test_silence_is_noticed(proxy, ping_s, within_s):
    async with connect(proxy.url, ping_s=ping_s) as socket:
        proxy.silence()
        await socket.send("hello?")
        with pytest.raises(Unreachable):
            await socket.receive(within_s)
        proxy.refuse()


async def test_no_redirect_is_followed_and_no_error_quotes_the_address(proxy):
    async with RawTestServer(echo) as server:
        with pytest.raises(Rejected, match="302") as moved:
            await connect(str(server.make_url("/moved?ticket=hunter2"))).__aenter__()
    proxy.refuse()
    with pytest.raises(Unreachable, match="cannot connect") as down:
        await connect(f"{proxy.url}/?ticket=hunter2").__aenter__()
    assert "hunter2" not in f"{moved.value} {down.value}"
