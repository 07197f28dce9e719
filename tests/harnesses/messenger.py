"""Messenger's simulator."""

import json

from postgate.adapters.platforms.messenger import Messenger
from postgate.testing.conformance import Peer
from tests.harnesses._hooked import GraphHarness
from tests.simulators.meta.messenger import PAGE_ID, MessengerSimulator


class MessengerHarness(GraphHarness):
    adapter = Messenger
    simulator = MessengerSimulator
    tested_against = (Peer("simulator"), Peer("vendor SDK", "facebook-business"))
    sender = "1254459154680001"
    throttle_s = 180

    def settings(self):
        return super().settings() | {"platform": "messenger", "page_id": PAGE_ID}

    def refusal(self):
        return self.error(551, "This person isn't available right now.", 1545041)

    def throttling(self, wait_s):
        usage = {PAGE_ID: [{"type": "messenger", "estimated_time_to_regain_access": wait_s / 60}]}
        headers = {"x-business-use-case-usage": json.dumps(usage)}
        return self.error(613, "Calls to this api have exceeded the rate limit.", headers=headers)
