"""Uses the QQ simulator through NoneBot's adapter, and prints what it made of it."""

import asyncio
import json
import sys

import nonebot
from nonebot.adapters.qq import Adapter, Bot
from nonebot.adapters.qq.config import BotInfo
from nonebot.adapters.qq.exception import ActionFailed
from nonebot.drivers import Request

given = json.loads(sys.argv[1])
nonebot.logger.remove()
nonebot.init(
    driver="~none+~httpx",
    qq_api_base=given["url"],
    qq_auth_base=f"{given['url']}/app/getAppAccessToken",
)
adapter = Adapter(nonebot.get_driver())
bot = Bot(adapter, given["app_id"], BotInfo(id=given["app_id"], secret=given["secret"]))


async def main():
    told = {"name": (await bot.me()).username, "heard": []}
    for headers, body in given["webhooks"]:
        request = Request("POST", given["url"], headers=headers, content=body)
        assert adapter._check_signature(bot, request) is None
        event = adapter.payload_to_event(adapter.data_to_payload(bot, body))
        told["heard"].append(type(event).__name__)
        await bot.send(event, "hi")
    try:
        await bot.post_c2c_messages(
            openid=event.get_user_id(), msg_type=0, content="hi", msg_id=event.id, msg_seq=1
        )
    except ActionFailed as failed:
        print(json.dumps(told | {"repeated": failed.code}), flush=True)


asyncio.run(main())
