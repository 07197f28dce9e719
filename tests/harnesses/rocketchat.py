"""Rocket.Chat's simulator."""

import time

from postgate.adapters.platforms.rocketchat import RocketChat
from postgate.testing.conformance import Peer, Reply
from tests.harnesses._teamchat import TeamChatHarness
from tests.simulators.rocketchat import TOKEN, RocketChatSimulator, failure


class RocketChatHarness(TeamChatHarness):
    adapter = RocketChat
    simulator = RocketChatSimulator
    tested_against = (
        Peer("simulator"),
        Peer("SDK", "rocketchat-API"),
        Peer("SDK", "rocketchat-async"),
        Peer("vendor SDK", "@rocket.chat/message-parser"),
    )
    sender = RocketChatSimulator.ada
    mention = "@postgate"

    def settings(self):
        account = {"platform": "rocketchat", "user_id": RocketChatSimulator.bot, "token": TOKEN}
        return super().settings() | account | {"heartbeat_s": 1}

    def wrong_credentials(self):
        return {"token": "wrong"}

    def mentions(self):
        return ["@ada", "@all", "@here", ">@all", "[a](b)@all", "@[a](b)all"]

    def is_write(self, request):
        return request.method == "POST" and "rooms.media/" not in request.path

    def refusal(self):
        return Reply.json(400, failure("room_is_blocked").body)

    def throttling(self, wait_s):
        said = f"Error, too many requests. You must wait {wait_s:.0f} seconds"
        reset = {"x-ratelimit-reset": str(int((time.time() + wait_s) * 1000))}
        return Reply.json(429, failure(f"{said} [error-too-many-requests]").body, reset)
