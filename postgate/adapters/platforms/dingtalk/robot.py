"""A robot's plain messages, which cannot be edited, repeated safely or read back."""

from typing import Any

import msgspec
from msgspec import Struct

from postgate.adapters.platforms.dingtalk.api import CHAT_WAIT_S, Api
from postgate.adapters.platforms.dingtalk.chats import user_of
from postgate.adapters.platforms.shared.calls import Failed, redact
from postgate.domain.outcomes import Accepted, Outcome, Refused, Throttled, Unknown


class _Sent(Struct, rename="camel"):
    process_query_key: str | None = None
    flow_controlled_staff_id_list: list[str] | None = None
    invalid_staff_id_list: list[str] | None = None
    filtered_staff_id_list: list[str] | None = None


class _Recalled(Struct, rename="camel"):
    success_result: list[str] | None = None
    failed_result: dict[str, str] | None = None


class _Download(Struct, rename="camel"):
    download_url: str


class Robot:
    def __init__(self, api: Api, code: str) -> None:
        self._api = api
        self._code = code

    async def send(self, chat: str, kind: str, parameters: dict[str, str]) -> str:
        """The key by which the message can be recalled."""
        body: dict[str, Any] = {
            "robotCode": self._code,
            "msgKey": kind,
            "msgParam": msgspec.json.encode(parameters).decode(),
        }
        if user := user_of(chat):
            path, body["userIds"] = "/v1.0/robot/oToMessages/batchSend", [user]
        else:
            path, body["openConversationId"] = "/v1.0/robot/groupMessages/send", chat
        sent = await self._api.call("POST", path, _Sent, body)
        # These come with a 200 and a key, although nobody got the message.
        if sent.flow_controlled_staff_id_list:
            raise Failed(Throttled(CHAT_WAIT_S))
        if sent.invalid_staff_id_list or sent.filtered_staff_id_list:
            raise Failed(Refused("DingTalk does not let the robot write to this user id"))
        if not sent.process_query_key:
            raise Failed(Unknown("DingTalk reported success without the message's key"))
        return sent.process_query_key

    async def recall(self, chat: str, key: str) -> Outcome:
        body = {"robotCode": self._code, "processQueryKeys": [key]}
        if user_of(chat):
            path = "/v1.0/robot/otoMessages/batchRecall"
        else:
            path, body["openConversationId"] = "/v1.0/robot/groupMessages/recall", chat
        recalled = await self._api.call("POST", path, _Recalled, body)
        if key in (recalled.success_result or ()):
            return Accepted()
        reason = (recalled.failed_result or {}).get(key, "no reason given")
        return Refused(f"DingTalk did not recall the message: {redact(reason)}", "frozen")

    async def download_address(self, code: str) -> str:
        body = {"robotCode": self._code, "downloadCode": code}
        found = await self._api.call("POST", "/v1.0/robot/messageFiles/download", _Download, body)
        return found.download_url
