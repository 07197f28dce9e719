from contextlib import aclosing

import pytest
from pydantic import ValidationError

from postgate.adapters.agents.remote import Refused, Remote, RemoteSettings
from postgate.domain.agent import AgentFailed, AgentInterrupted, BadGateway
from postgate.domain.errors import PostgateError, Unreachable
from tests.simulators.model import Drop, Http, Model, error_body

BODY = {"model": "tiny", "messages": [{"role": "user", "content": "Hi"}], "stream": True}


async def failure_of(action, **options):
    async with Model([action]) as model:
        settings = RemoteSettings(kind="any", base_url=f"{model.base_url}/?v=hidden", **options)
        async with aclosing(Remote(settings)) as remote:
            with pytest.raises(PostgateError) as caught:
                await remote.call("POST", "/chat/completions", json=BODY)
    assert model.count == 1
    assert "hidden" not in str(caught.value)
    return caught.value


@pytest.mark.parametrize(
    ("action", "kind"),
    [
        (Http(429), Unreachable),
        (Http(503), Unreachable),
        (Http(502), BadGateway),
        (Http(504), BadGateway),
        (Http(500), AgentInterrupted),
        (Drop(), AgentInterrupted),
        (Http(429, error_body("No credit", "insufficient_quota")), Refused),
        (Http(400), Refused),
        (Http(307, headers={"location": "/v1/chat/completions"}), Refused),
        (Http(200, "<html>"), AgentFailed),
    ],
)
async def test_a_failure_says_whether_work_may_have_begun(action, kind):
    assert type(await failure_of(action)) is kind


@pytest.mark.parametrize(("header", "wait_s"), [("37", 37), ("0.5", 0.5), ("nan", 0), ("-1", 0)])
async def test_the_wait_that_the_agent_asks_for_is_passed_on(header, wait_s):
    assert (await failure_of(Http(429, headers={"retry-after": header}))).wait_s == wait_s


async def test_a_cause_is_short_storable_and_free_of_secrets():
    action = Http(400, error_body("secret-key\x00 other-secret " + "x" * 10_000))
    error = await failure_of(action, api_key="secret-key", headers={"X-Key": "Token other-secret"})
    assert "HTTP 400: ***\ufffd *** xxx" in str(error)
    assert len(str(error)) < 500


@pytest.mark.parametrize(
    "options",
    [
        {"base_url": "localhost:8080"},
        {"base_url": "http://"},
        {"base_url": "http://localhost:99999"},
        {"base_url": "http://ada:secret@localhost"},
        {"api_key": "sec\nsecret"},
        {"headers": {"a b": "secret"}},
    ],
)
def test_a_bad_setting_is_refused_without_being_shown(options):
    with pytest.raises(ValidationError) as caught:
        RemoteSettings(**{"kind": "any", "base_url": "http://localhost", **options})
    assert "secret" not in str(caught.value)
