"""Mattermost's simulator."""

from postgate.adapters.platforms.mattermost import Mattermost
from postgate.testing.conformance import Peer, Reply
from tests.harnesses._teamchat import TeamChatHarness
from tests.simulators.mattermost import FORBIDDEN, TOKEN, MattermostSimulator, error


class MattermostHarness(TeamChatHarness):
    adapter = Mattermost
    simulator = MattermostSimulator
    tested_against = (Peer("simulator"), Peer("SDK", "mattermostdriver"))
    lacks = frozenset({"voice"})
    sender = MattermostSimulator.ada
    mention = "@postgate"

    def settings(self):
        return super().settings() | {"platform": "mattermost", "token": TOKEN, "heartbeat_s": 1}

    def wrong_credentials(self):
        return {"token": "wrong"}

    def mentions(self):
        return ["@ada", "@all", "@channel", "@here", "_@all", "x.@here", "&#64;all"]

    def is_write(self, request):
        return request.method != "GET" and request.path.startswith("/api/v4/posts")

    def refusal(self):
        return Reply.json(403, error(*FORBIDDEN).body)

    def throttling(self, wait_s):
        return Reply(429, b"limit exceeded\n", {"retry-after": f"{wait_s:.0f}"})
