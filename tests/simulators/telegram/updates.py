"""The queue of updates, and its two ways out: getUpdates and the webhook."""

import asyncio
import json
import re
import time
from collections import deque
from contextlib import suppress
from itertools import islice

import aiohttp
from yarl import URL

from tests.simulators.telegram.faults import ApiError, bad_request

OTHER_POLLER = (
    "Conflict: terminated by other getUpdates request; "
    "make sure that only one bot instance is running"
)
WEBHOOK_ACTIVE = (
    "Conflict: can't use getUpdates method while webhook is active; "
    "use deleteWebhook to delete the webhook first"
)
# Telegram's delays double from a second to two minutes. Tests cannot wait that long.
FIRST_RETRY_S, LAST_RETRY_S = 0.05, 1.0


class Updates:
    def __init__(self):
        self.next_id = 700_000
        self.webhook_url = ""
        self._secret = ""
        self._last_error = ""
        self._allowed = ()
        self._queue = deque()  # (chat, update), while there is no webhook
        self._lanes = {}  # chat: its updates, while there is one
        self._couriers = set()
        self._poll = None
        self._session = None

    def __len__(self):
        return len(self._queue) + sum(map(len, self._lanes.values()))

    def push(self, chat, body):
        update = {**body, "update_id": self.next_id}
        self.next_id += 1
        if not self._allowed or any(kind in body for kind in self._allowed):
            self._route(chat, update)
        return update

    def _route(self, chat, update):
        if not self.webhook_url:
            self._queue.append((chat, update))
            self._end_poll(None)
        elif chat in self._lanes:
            self._lanes[chat].append(update)
        else:
            self._lanes[chat] = deque([update])
            courier = asyncio.create_task(self._deliver(chat))
            self._couriers.add(courier)
            courier.add_done_callback(self._couriers.discard)

    def _end_poll(self, conflict):
        if self._poll and not self._poll.done():
            self._poll.set_result(conflict)

    async def get(self, params):
        if self.webhook_url:
            raise ApiError(409, WEBHOOK_ACTIVE)
        self._end_poll(OTHER_POLLER)
        self._allowed = params.get("allowed_updates", self._allowed)
        offset = int(params.get("offset", 0))
        while offset < 0 and len(self._queue) > -offset:
            self._queue.popleft()
        # An offset far beyond the queue acknowledges nothing.
        while self._queue and self._queue[0][1]["update_id"] < offset <= self.next_id + 10:
            self._queue.popleft()
        if not self._queue and (timeout := min(int(params.get("timeout", 0)), 50)):
            self._poll = asyncio.get_running_loop().create_future()
            with suppress(TimeoutError):
                if conflict := await asyncio.wait_for(self._poll, timeout):
                    raise ApiError(409, conflict)
        limit = min(max(int(params.get("limit", 100)), 1), 100)
        return [update for _, update in islice(self._queue, limit)]

    def set_webhook(self, params):
        url, secret = params.get("url", ""), params.get("secret_token", "")
        if url and URL(url).host not in ("127.0.0.1", "localhost"):
            raise bad_request("bad webhook: Failed to resolve host: Name or service not known")
        if not re.fullmatch(r"[A-Za-z0-9_-]{0,256}", secret):
            raise bad_request("secret token contains unallowed characters")
        waiting = [*self._queue, *((c, u) for c, lane in self._lanes.items() for u in lane)]
        for courier in self._couriers:
            courier.cancel()
        self._queue, self._lanes = deque(), {}
        self.webhook_url, self._secret, self._last_error = url, secret, ""
        self._allowed = params.get("allowed_updates", self._allowed)
        if url:
            self._end_poll("Conflict: terminated by setWebhook request")
        if not params.get("drop_pending_updates"):
            for chat, update in sorted(waiting, key=lambda pair: pair[1]["update_id"]):
                self._route(chat, update)
        return True

    def webhook_info(self):
        info = {
            "url": self.webhook_url,
            "has_custom_certificate": False,
            "pending_update_count": len(self),
        }
        if self._last_error:
            info |= {"last_error_date": int(time.time()), "last_error_message": self._last_error}
        return info

    async def _deliver(self, chat):
        lane, delay = self._lanes[chat], FIRST_RETRY_S
        while lane:
            if error := await self._post(lane[0]):
                self._last_error = error
                await asyncio.sleep(delay)
                delay = min(2 * delay, LAST_RETRY_S)
            else:
                lane.popleft()
                delay = FIRST_RETRY_S
        del self._lanes[chat]

    async def _post(self, update):
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=40), timeout=aiohttp.ClientTimeout(sock_read=60)
        )
        headers = {"Content-Type": "application/json"}
        if self._secret:
            headers["X-Telegram-Bot-Api-Secret-Token"] = self._secret
        try:
            async with self._session.post(
                self.webhook_url, data=json.dumps(update), headers=headers, allow_redirects=False
            ) as reply:
                await reply.read()
        except (aiohttp.ClientError, TimeoutError):
            return "Connection refused"
        if reply.status // 100 != 2:
            return f"Wrong response from the webhook: {reply.status} {reply.reason}"
        return None

    async def aclose(self):
        for courier in self._couriers:
            courier.cancel()
        await asyncio.gather(*self._couriers, return_exceptions=True)
        if self._session:
            await self._session.close()
