import asyncio

import pytest

from postgate.adapters.platforms.shared import tokens
from postgate.adapters.platforms.shared.calls import Failed
from postgate.domain.errors import Misconfigured, Unreachable
from postgate.domain.outcomes import NotSent, Refused, Unknown


class Issuer:
    def __init__(self):
        self.now, self.calls, self.failure = 1000.0, 0, None
        self.token = tokens.AccessToken(self.issue)

    def time(self):
        return self.now

    async def issue(self):
        self.calls += 1
        await asyncio.sleep(0.01)
        if self.failure:
            raise Failed(self.failure)
        return f"token{self.calls}", 3600

    async def crowd(self):
        return await asyncio.gather(*(self.token.get() for _ in range(20)), return_exceptions=True)


@pytest.fixture
def issuer(monkeypatch):
    monkeypatch.setattr(tokens, "time", issuer := Issuer())
    return issuer


async def test_a_crowd_shares_one_request_and_a_stale_rejection_changes_nothing(issuer):
    assert set(await issuer.crowd()) == {"token1"}
    for _ in range(2):
        issuer.token.discard("token1")
        assert set(await issuer.crowd()) == {"token2"}


async def test_a_token_is_renewed_early_and_serves_on_if_that_fails(issuer):
    await issuer.token.get()
    issuer.now += 3550
    issuer.failure = Unknown("no reply")
    assert await issuer.token.get() == "token1"
    issuer.failure = None
    assert await issuer.token.get() == "token3"


@pytest.mark.parametrize(
    ("failure", "error"), [(Unknown("no reply"), Unreachable), (Refused("bad id"), Misconfigured)]
)
async def test_a_crowd_shares_one_failure_and_has_sent_nothing(issuer, failure, error):
    issuer.failure = failure
    for failed in await issuer.crowd():
        assert isinstance(failed.outcome, NotSent)
        assert isinstance(failed.for_operator("The platform"), error)
    issuer.failure = None
    assert await issuer.token.get() == "token2"
