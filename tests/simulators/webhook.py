"""A system on the far side of the webhook channel, which signs with the reference library."""

import base64
import json
import secrets
from datetime import UTC, datetime

from aiohttp import web
from standardwebhooks import Webhook, WebhookVerificationError

from tests.simulators.hooked import ApiError, Delivery, HookedSimulator

SECRET = f"whsec_{base64.b64encode(b'a secret of thirty-two bytes ...').decode()}"


def signed(url, event, at=None):
    id, at = f"msg_{secrets.token_hex(8)}", at or datetime.now(UTC)
    body = json.dumps(event)
    headers = {
        "webhook-id": id,
        "webhook-timestamp": str(int(at.timestamp())),
        "webhook-signature": Webhook(SECRET).sign(id, at, body),
    }
    return Delivery(url, headers, body.encode(), tries=20)


class WebhookSimulator(HookedSimulator):
    def __init__(self, hook_url, *, dedupes):
        super().__init__(hook_url)
        self.messages = []  # each the list of the events that made it
        self._dedupes = dedupes

    def routes(self):
        return [web.post("/events", self._take)]

    async def authorise(self, request):
        try:
            Webhook(SECRET).verify(await request.read(), dict(request.headers))
        except WebhookVerificationError as error:
            raise ApiError(401, {"error": str(error)}) from None

    def tell(self, type, **data):
        return self.deliver(signed(self.hook_url, {"type": type, "data": data}))

    async def _take(self, request):
        event = await request.json()
        type, data = event["type"], event["data"]
        if type == "file.get":
            return web.Response(body=self.files[data["ref"]])
        known = next((each for each in self.messages if each[0]["id"] == data.get("id")), None)
        if type.endswith(".create") and not (known and self._dedupes):
            self.messages.append([data])
        elif type in ("message.edit", "message.delete"):
            if not known or known[-1].get("deleted"):
                raise ApiError(404, {})
            known.append(data | {"deleted": type == "message.delete"})
        return web.Response(status=204)
