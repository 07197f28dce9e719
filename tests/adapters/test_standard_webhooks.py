"""Signatures, against the specification's reference library."""

import base64
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import SecretStr, TypeAdapter, ValidationError
from standardwebhooks import Webhook

from postgate.adapters.standard_webhooks import SigningSecret, Unverified, sign, verify

NEW, OLD = (f"whsec_{base64.b64encode(byte * 32).decode()}" for byte in (b"n", b"o"))
BODY = '{"text": "café"}'.encode()


def signed_by_the_library(secret, age_s=0):
    at = datetime.now(UTC) - timedelta(seconds=age_s)
    return {
        "webhook-id": "msg_1",
        "webhook-timestamp": str(int(at.timestamp())),
        "webhook-signature": Webhook(secret).sign("msg_1", at, BODY.decode()),
    }


@pytest.mark.parametrize("theirs", [NEW, OLD])
def test_the_library_accepts_what_is_signed_during_a_rotation(theirs):
    headers = sign([SecretStr(NEW), SecretStr(OLD)], "msg_1", BODY)
    assert Webhook(theirs).verify(BODY, headers) == {"text": "café"}


@pytest.mark.parametrize("ours", [NEW, NEW.removeprefix("whsec_"), NEW.rstrip("=")])
def test_what_the_library_signs_is_accepted_among_other_signatures(ours):
    headers = signed_by_the_library(NEW)
    headers["webhook-signature"] = f"v1a,AAAA é {headers['webhook-signature']}"
    assert verify([SecretStr(OLD), SecretStr(ours)], headers, BODY) == "msg_1"


@pytest.mark.parametrize(
    ("secret", "age_s", "changed", "said"),
    [
        (OLD, 0, {}, "signature is wrong"),
        (NEW, 0, {"webhook-id": "msg_2"}, "signature is wrong"),
        (NEW, 0, {"webhook-id": "\udcff"}, "ASCII"),
        (NEW, 0, {"webhook-signature": ""}, "required"),
        (NEW, 0, {"webhook-timestamp": "nan"}, "Unix time"),
        (NEW, 400, {}, "Unix time"),
        (NEW, -400, {}, "Unix time"),
    ],
)
def test_a_request_that_proves_nothing_is_told_why(secret, age_s, changed, said):
    with pytest.raises(Unverified, match=said):
        verify([SecretStr(NEW)], signed_by_the_library(secret, age_s) | changed, BODY)


@pytest.mark.parametrize("secret", ["", "whsec_", "whsec_c2hvcnQ=", "not base64 " * 9, "é" * 40])
def test_a_weak_or_malformed_secret_is_refused(secret):
    with pytest.raises(ValidationError, match="24 random bytes"):
        TypeAdapter(SigningSecret).validate_python(secret)
