import time
from email.utils import formatdate

import httpx
import pytest

from postgate.adapters.platforms.shared.calls import classify, retry_after
from postgate.domain.outcomes import NotSent, Refused, Throttled, Unknown


@pytest.mark.parametrize(
    ("status", "said", "outcome"),
    [
        (429, None, Throttled),
        (401, "bad token", NotSent),
        (403, "blocked", Refused),
        (403, None, Unknown),
        (408, "slow", Unknown),
        (503, "busy", Unknown),
        (200, None, Unknown),
    ],
)
def test_only_the_platforms_own_refusal_proves_that_nothing_happened(status, said, outcome):
    assert type(classify(httpx.Response(status), said)) is outcome


def test_retry_after_is_a_number_or_a_date():
    def wait(header):
        return retry_after(httpx.Response(429, headers={"retry-after": header}))

    assert [wait(each) for each in ("1.5", "-1", "nan", "inf", "soon")] == [1.5, 0, 0, 0, 0]
    assert 3000 < wait(formatdate(time.time() + 3600, usegmt=True)) <= 3600
