from concurrent.futures import ThreadPoolExecutor

import pytest

from postgate.adapters.web import auth
from postgate.domain.errors import Misconfigured
from postgate.settings import parse_settings
from tests.sites import TOKEN

TENANTS = {"acme": {"tokens": ["acme-writes"], "read_tokens": ["acme-reads"]}}


def test_processes_that_start_together_get_one_token_in_a_private_file(tmp_path):
    settings = parse_settings({"home": str(tmp_path / "new")})
    with ThreadPoolExecutor(8) as pool:
        tokens = set(pool.map(auth.http_token, [settings] * 8))
    (file,) = (tmp_path / "new").iterdir()
    assert [token.get_secret_value() for token in tokens] == file.read_text().split()
    assert file.stat().st_mode & 0o777 == 0o600


def test_a_home_that_cannot_hold_the_token_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Misconfigured, match=r"Set http\.token"):
        auth.http_token(parse_settings({"home": str(tmp_path / "file" / "home")}))


async def test_each_token_has_its_own_reach(sites):
    site = await sites.start(http={"read_tokens": ["reads"]}, tenants=TENANTS)
    reach = {TOKEN: (None, True), "reads": (None, False)}
    reach |= {"acme-writes": ("acme", True), "acme-reads": ("acme", False)}
    for token, expected in reach.items():
        who = (await sites.client(site, token).get("/session")).json()
        assert (who["tenant"], who["may_write"]) == expected
    for token in (None, "wrong", TOKEN[:-1]):
        assert (await sites.client(site, token).get("/session")).status_code == 401


async def test_a_cookie_works_on_any_replica_until_it_expires(sites, monkeypatch):
    one, other = await sites.start(), await sites.start()
    signed_in = await sites.client(one).post("/session")
    header = signed_in.headers["set-cookie"]
    assert "HttpOnly" in header
    assert "SameSite=strict" in header
    assert TOKEN not in header

    async def status(cookie):
        headers = {"Cookie": f"{auth.COOKIE}={cookie}"}
        return (await sites.client(other, None).get("/session", headers=headers)).status_code

    cookie = signed_in.cookies[auth.COOKIE]
    assert await status(cookie) == 200
    assert await status("9" + cookie) == 401
    monkeypatch.setattr(auth, "SESSION_S", -1)
    expired = (await sites.client(one).post("/session")).headers["set-cookie"]
    assert await status(expired.split(";")[0].split("=")[1]) == 401


async def test_only_known_host_names_are_served_but_health_checks_take_any(sites):
    client = sites.client(await sites.start(http={"allowed_hosts": ["chat.example.com"]}))
    hosts = {"localhost:1": 200, "[::1]:1": 200, "Chat.example.com": 200, "other.example": 421}
    for host, status in hosts.items():
        assert (await client.get("/session", headers={"Host": host})).status_code == status
        assert (await client.get("/healthz", headers={"Host": host})).status_code == 200


def test_a_token_cannot_be_both_a_writers_and_a_readers():
    with pytest.raises(Misconfigured, match=r"read_tokens.* is already used by http\.token"):
        parse_settings({"http": {"token": "same", "read_tokens": ["same"]}})
