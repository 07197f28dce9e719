"""WhatsApp's simulator."""

from postgate.adapters.platforms.whatsapp import WhatsApp
from postgate.testing.conformance import Peer
from tests.harnesses._hooked import GraphHarness
from tests.simulators.meta.whatsapp import NUMBER_ID, WhatsAppSimulator


class WhatsAppHarness(GraphHarness):
    adapter = WhatsApp
    simulator = WhatsAppSimulator
    tested_against = (Peer("simulator"), Peer("SDK", "pywa"))
    sender = "16505550001"
    throttle_s = 6

    def settings(self):
        return super().settings() | {"platform": "whatsapp", "phone_number_id": NUMBER_ID}

    def refusal(self):
        return self.error(131030, "Recipient phone number not in allowed list")

    def throttling(self, wait_s):
        return self.error(131056, "(Business Account, Consumer Account) pair rate limit hit")
