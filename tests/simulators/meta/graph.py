"""Meta's Graph API: tokens, errors, the 24-hour window and signed webhooks."""

import hmac
import itertools
import json
import time
from urllib.parse import unquote

from tests.simulators.hooked import ApiError, Delivery, HookedSimulator, units

TOKEN = "EAAG5ec2e7t0ken"
APP_SECRET = "5ec2e7a995ec2e7a995ec2e7a995ec2e"
VERIFY_TOKEN = "5ec2e7-verify"
WINDOW_S = 24 * 3600


def error(code, message, subcode=None, **fields):
    fields |= {"error_subcode": subcode} if subcode else {}
    said = {"message": f"(#{code}) {message}", "type": "OAuthException", "code": code}
    return {"error": {**said, **fields, "fbtrace_id": "Az8or2yhqkZ"}}


def require(condition, message):
    if not condition:
        raise ApiError(400, error(100, message))


def bounded(text, most, name):
    require(0 < units(text) <= most, f"Param {name} must have 1 to {most} characters")
    return text


def hexdigest(data):
    return hmac.new(APP_SECRET.encode(), data, "sha256").hexdigest()


async def parameters(request):
    """Graph takes JSON, or a form whose nested values are JSON."""
    if request.content_type == "application/json":
        return await request.json()
    return {
        name: json.loads(value) if isinstance(value, str) and value.startswith("{") else value
        for name, value in (await request.post()).items()
    }


class GraphSimulator(HookedSimulator):
    object: str

    def __init__(self, hook_url=""):
        super().__init__(hook_url)
        self.wrote_at = {}
        self._numbers = itertools.count(7_000_000_001)

    def new_id(self, prefix=""):
        return f"{prefix}{next(self._numbers)}"

    async def authorise(self, request):
        if request.path.startswith("/cdn/"):
            return
        header = request.headers.get("authorization", "").removeprefix("Bearer ")
        if (header or request.query.get("access_token")) != TOKEN:
            raise ApiError(400, error(190, "Invalid OAuth access token."))
        proof = hexdigest(TOKEN.encode())
        require(request.query.get("appsecret_proof", proof) == proof, "Invalid appsecret_proof")

    def window_is_open(self, person):
        return time.time() < self.wrote_at.get(person, 0) + WINDOW_S

    def keep(self, name, media_type, data):
        self.files[id := self.new_id()] = (name, media_type, data)
        return id

    def keep_upload(self, part):
        with part.file:
            return self.keep(unquote(part.filename), part.content_type, part.file.read())

    def notify(self, *entries):
        body = json.dumps({"object": self.object, "entry": entries}).encode()
        headers = {
            "content-type": "application/json",
            "x-hub-signature-256": f"sha256={hexdigest(body)}",
        }
        return self.deliver(Delivery(self.hook_url, headers, body, tries=200))
