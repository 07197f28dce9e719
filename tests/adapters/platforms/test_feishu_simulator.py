"""The simulator, and with it the adapter's frames, as Feishu's own SDK finds them."""

import json
from pathlib import Path

from postgate.adapters.platforms.feishu.cards import card
from postgate.domain.content import Button, Content
from tests.simulators import feishu
from tests.simulators.feishu import ADA, APP_ID, BOT, FeishuSimulator
from tests.simulators.feishu.api import SCOPES
from tests.simulators.feishu.events import as_webhook, envelope
from tests.simulators.sdk_clients import sdk_client, until

SCRIPT = Path(feishu.__file__).with_name("sdk_client.py")


async def test_lark_oapi_sends_reads_and_receives_by_webhook_and_long_connection():
    async with FeishuSimulator() as sim:
        cards = [card(Content("a"), "k", ""), card(Content("b", (), (Button("Go", "g"),)), "k", "")]
        hooked = sim.say("oc_ada", "by webhook", push=False)
        headers, body = as_webhook(envelope("im.message.receive_v1", hooked.as_event()))
        given = {
            "url": sim.url,
            "app_id": APP_ID,
            "app_secret": feishu.APP_SECRET,
            "encrypt_key": feishu.ENCRYPT_KEY,
            "verification_token": feishu.VERIFICATION_TOKEN,
            "cards": cards,
            "headers": headers,
            "body": body.decode(),
        }
        async with sdk_client("lark-oapi==1.7.5", SCRIPT, json.dumps(given)) as told:
            assert await told() == {
                "deduplicated": True,
                "patched": True,
                "in_thread": True,
                "file": "z",
                "recalls": [0, 230011],
                "listed": [["interactive", APP_ID, False], ["file", APP_ID, True]],
                "card": json.loads(cards[1]),
                "granted": sorted(SCOPES),
            }
            assert await told() == {"text": "by webhook", "sender": ADA, "mentions": []}
            assert await told() == {"status": 200}

            in_pieces = "@_user_1 " + "长" * 3000
            sim.say("oc_group", in_pieces, mentions=[BOT])
            assert await told() == {"text": in_pieces, "sender": ADA, "mentions": [BOT]}
            sim.press(sim.ever_shown("oc_sdk")[0], "Go")
            assert await told() == {"pressed": {"data": "g", "thread": ""}, "chat": "oc_sdk"}
            await until(lambda: len(sim.events.acknowledged) == 2 and sim.events.pings)
