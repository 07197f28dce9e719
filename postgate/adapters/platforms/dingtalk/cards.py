"""Interactive cards. The sender names each one, so it can be found when the reply is lost."""

from typing import Any

from msgspec import Struct, field

from postgate.adapters.platforms.dingtalk import render
from postgate.adapters.platforms.dingtalk.api import NO_SUCH_CARD, Api
from postgate.adapters.platforms.dingtalk.chats import MessageId, user_of
from postgate.adapters.platforms.shared.calls import Failed, redact
from postgate.domain.content import Content
from postgate.domain.outcomes import Refused, Unknown

_INSTANCES = "/v1.0/card/instances"


class _Delivery(Struct, rename="camel"):
    success: bool = False
    carrier_id: str | None = None
    error_msg: str | None = None


class _Deliveries(Struct, rename="camel"):
    deliver_results: list[_Delivery] = []


class _Created(Struct):
    result: _Deliveries = field(default_factory=_Deliveries)


class _Updated(Struct):
    success: bool
    result: bool = True


class Cards:
    def __init__(self, api: Api, robot: str, template: str) -> None:
        self._api = api
        self._robot = robot
        self._template = template

    async def create(self, chat: str, content: Content, name: str) -> MessageId:
        body = {
            "cardTemplateId": self._template,
            "outTrackId": name,
            "callbackType": "STREAM",
            "cardData": {"cardParamMap": render.card_variables(content, chat)},
            **self._space(chat, render.title(content)),
        }
        created = await self._api.call("POST", f"{_INSTANCES}/createAndDeliver", _Created, body)
        match created.result.deliver_results:
            case [_Delivery(success=True, carrier_id=recall_key)]:
                # Buttons that were made before the key was known cannot report it.
                return MessageId(name, "" if content.buttons else recall_key or "")
            case [_Delivery(error_msg=reason)]:
                raise Failed(Refused(f"the card was not delivered: {redact(reason or '')}"))
        raise Failed(Unknown("DingTalk did not say whether the card was delivered"))

    async def update(self, name: str, variables: dict[str, str]) -> None:
        body = {
            "outTrackId": name,
            "cardData": {"cardParamMap": variables},
            "cardUpdateOptions": {"updateCardDataByKey": True},
        }
        updated = await self._api.call("PUT", _INSTANCES, _Updated, body)
        if not (updated.success and updated.result):
            raise Failed(Refused("DingTalk did not update the card", "frozen"))

    async def exists(self, name: str) -> bool:
        """No call reads a card, so this sets a variable to the value that it always has."""
        try:
            await self.update(name, {"flowStatus": render.FINISHED})
        except Failed as failed:
            if failed.code != NO_SUCH_CARD:
                raise
            return False
        return True

    def _space(self, chat: str, title: str) -> dict[str, Any]:
        # A forwarded card would carry its buttons into another chat.
        space = {"supportForward": False, "lastMessageI18n": {"ZH_CN": title, "EN_US": title}}
        if user := user_of(chat):
            return {
                "openSpaceId": f"dtv1.card//IM_ROBOT.{user}",
                "imRobotOpenSpaceModel": space,
                "imRobotOpenDeliverModel": {"spaceType": "IM_ROBOT", "robotCode": self._robot},
            }
        return {
            "openSpaceId": f"dtv1.card//IM_GROUP.{chat}",
            "imGroupOpenSpaceModel": space,
            "imGroupOpenDeliverModel": {"robotCode": self._robot},
        }
