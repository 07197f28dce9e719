from contextlib import aclosing, asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from postgate.adapters.platforms.shared.downloads import Downloads
from postgate.domain.errors import PostgateError, Unreachable

CREDENTIALS = {"authorization": "Bearer hunter2"}


@asynccontextmanager
async def host():
    async def handle(request):
        server.seen.append(request.headers.get("authorization"))
        if request.path == "/loop" or "to" in request.query:
            return web.Response(status=302, headers={"location": request.query.get("to", "/loop")})
        if request.path == "/cut":
            response = web.StreamResponse(headers={"content-length": "9"})
            await response.prepare(request)
            await response.write(b"half")
            request.transport.close()
            return response
        return web.Response(status=int(request.query.get("status", 200)), body=b"file")

    async with RawTestServer(handle) as server:
        server.seen, server.url = [], str(server.make_url(""))
        yield server


async def fetch(downloads, url):
    async with aclosing(downloads):
        return b"".join([chunk async for chunk in downloads.stream(url, CREDENTIALS)])


async def test_a_file_comes_from_the_configured_address_through_its_own_redirects():
    async with host() as ours:
        assert await fetch(Downloads(ours.url), f"{ours.url}/a?to=/b") == b"file"
    assert ours.seen == ["Bearer hunter2"] * 2


@pytest.mark.parametrize("url", ["{other}/a?token=hunter2", "{ours}/a?to={other}/hunter2"])
async def test_another_host_sees_no_request(url):
    async with host() as ours, host() as other:
        with pytest.raises(PostgateError, match="not the platform's") as raised:
            await fetch(Downloads(ours.url), url.format(ours=ours.url, other=other.url))
    assert other.seen == []
    assert "hunter2" not in str(raised.value)


async def test_an_allowed_host_gets_no_credentials_that_were_meant_for_another():
    class AllowsBoth(Downloads):
        def allows(self, url):
            return str(url).startswith((ours.url, other.url))

    async with host() as ours, host() as other:
        assert await fetch(AllowsBoth(ours.url), f"{ours.url}/a?to={other.url}/b") == b"file"
    assert (ours.seen, other.seen) == (["Bearer hunter2"], [None])


@pytest.mark.parametrize(
    ("path", "worth_another_try"),
    [("/?status=503", True), ("/cut", True), ("/?status=404", False), ("/loop", False)],
)
async def test_a_failure_says_whether_to_try_again(path, worth_another_try):
    async with host() as ours:
        with pytest.raises(PostgateError) as raised:
            await fetch(Downloads(ours.url), ours.url + path)
    assert isinstance(raised.value, Unreachable) == worth_another_try


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("https://files.example/a", True),
        ("https://EU.cdn.example:443/a", True),
        ("http://files.example/a", False),
        ("https://files.example:8443/a", False),
        ("https://notcdn.example/a", False),
        ("https://files.example.test/a", False),
        ("https://files.example@other.test/a", False),
        ("https://xn--/a", False),
        ("/a", False),
    ],
)
def test_which_addresses_are_the_platforms(url, allowed):
    assert (
        Downloads("https://api.example", ["files.example", "*.cdn.example"]).allows(url) == allowed
    )
