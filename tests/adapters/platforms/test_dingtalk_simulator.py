"""The simulator as DingTalk's own SDK finds it."""

from pathlib import Path

from tests.simulators import dingtalk
from tests.simulators.dingtalk import ADA, CLIENT_ID, CLIENT_SECRET, DingTalkSimulator
from tests.simulators.sdk_clients import sdk_client, until

SCRIPT = Path(dingtalk.__file__).with_name("sdk_client.py")


async def test_dingtalk_stream_receives_answers_and_updates_cards():
    async with (
        DingTalkSimulator() as sim,
        sdk_client(
            "dingtalk-stream==0.24.3",
            SCRIPT,
            CLIENT_ID,
            CLIENT_SECRET,
            DINGTALK_OPENAPI_ENDPOINT=sim.url,
        ) as told,
    ):
        await until(lambda: sim.stream.sockets)
        for chat in (ADA, "cidgroup=="):
            await sim.say(chat, "你好")
            assert await told() == {"text": "你好", "sender": ADA}
            plain, updated, at_once = sim.ever_shown(chat)
            assert (plain.text, plain.by_session) == ("plain", True)
            assert (updated.text, updated.spinning, at_once.text) == ("second", False, "at once")
        await sim.press(updated, "Go")
        assert await told() == {"pressed": ["go"], "sender": ADA}
        await sim.send_file(ADA, "a.png", "image/png", b"pixels")
        assert await told() == {"image": "pixels"}
        await until(lambda: len(sim.stream.acknowledgements) == 4)
