"""Zulip's simulator."""

from postgate.adapters.platforms.zulip import Zulip
from postgate.testing.conformance import Peer, Reply
from tests.harnesses._teamchat import TeamChatHarness
from tests.simulators.zulip import API_KEY, EMAIL, ZulipSimulator, error


class ZulipHarness(TeamChatHarness):
    adapter = Zulip
    simulator = ZulipSimulator
    tested_against = (Peer("simulator"), Peer("vendor SDK", "zulip"))
    lacks = frozenset({"voice"})
    sender = ZulipSimulator.ada
    mention = "@**Postgate**"

    def settings(self):
        # A direct chat is named by its person, so each one has another sender.
        account = {"platform": "zulip", "email": EMAIL, "api_key": API_KEY, "allow": ["*"]}
        return super().settings() | account | {"silence_s": 2}

    def wrong_credentials(self):
        return {"api_key": "wrong"}

    async def open_thread(self, room, chat):
        return "" if chat.kind == "direct" else "lunch plans"

    def mentions(self):
        return ["@**Ada**", "@**Ada|8**", "@**all**", "@**topic**", "@*support*"]

    def is_write(self, request):
        return request.method != "GET" and request.path.startswith("/api/v1/messages")

    def refusal(self):
        return Reply.json(400, error("You do not have permission to post in this channel.").body)

    def throttling(self, wait_s):
        body = error("API usage exceeded rate limit", "RATE_LIMIT_HIT", **{"retry-after": wait_s})
        return Reply.json(429, body.body, {"retry-after": str(float(wait_s))})
