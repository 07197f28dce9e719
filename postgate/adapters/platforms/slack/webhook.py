"""Receiving over the Events API. Events, buttons and slash commands share one address."""

import hmac
import re
import time
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from postgate.adapters.platforms.shared.calls import parse
from postgate.adapters.platforms.slack.intake import Intake
from postgate.domain.platform import Inbox, Webhook, WebhookReply

TOLERANCE_S = 300


async def receive(request: Webhook, secret: str, intake: Intake, inbox: Inbox) -> WebhookReply:
    if not _is_signed(request, secret):
        return WebhookReply(401, b"the signature is wrong or out of date")
    match payload := _payload(request):
        case {"type": "url_verification", "challenge": str(challenge)}:
            return WebhookReply(200, challenge.encode())
    if reply := await intake.take(payload, inbox):
        return WebhookReply(200, msgspec.json.encode(reply), "application/json")
    return WebhookReply(200)


def _is_signed(request: Webhook, secret: str) -> bool:
    stamp = request.headers.get("x-slack-request-timestamp", "")
    if not re.fullmatch(r"[0-9]{1,12}", stamp) or abs(time.time() - int(stamp)) > TOLERANCE_S:
        return False
    digest = hmac.new(secret.encode(), f"v0:{stamp}:".encode() + request.body, "sha256")
    signature = request.headers.get("x-slack-signature", "").encode(errors="replace")
    return hmac.compare_digest(signature, f"v0={digest.hexdigest()}".encode())


def _payload(request: Webhook) -> Any:
    if not request.headers.get("content-type", "").startswith("application/x-www-form-urlencoded"):
        return parse(request.body, dict)
    form = dict(parse_qsl(request.body.decode(errors="replace")))
    return parse(form["payload"], dict) if "payload" in form else form
