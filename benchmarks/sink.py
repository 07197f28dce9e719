"""The far side of every benchmark, in a process of its own: Telegram and a model.

It does as little as it can, and judges each run: every message once, and in order. A message's
text begins with its number in its chat and the monotonic time at which it was handed over.
"""

import asyncio
import json
import sys
import time
from collections import Counter, defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, islice

import aiohttp
import uvloop
from aiohttp import web

FILLER = "the quick brown fox jumps over the lazy dog and then sits down in the warm sun"
END = "END"
FIRST_CHAT = 10_000
THROTTLED_CHAT = 1  # is told to wait for a day
SECRET = "benchmark-secret"
HOOK_TRIES = 10
HOOK_HEADERS = {"x-telegram-bot-api-secret-token": SECRET}
JSON, SSE = {"content-type": "application/json"}, {"content-type": "text/event-stream"}
DONE = b'data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n'
WAIT = {"ok": False, "error_code": 429, "parameters": {"retry_after": 86400}}


def delta(text):
    choice = {"index": 0, "delta": {"content": text}, "finish_reason": None}
    return f"data: {json.dumps({'choices': [choice]})}\n\n".encode()


TOKEN = delta("word ")


def update(id, chat, text):
    person = {"id": chat, "is_bot": False, "first_name": "Ada"}
    message = {"message_id": id, "date": int(time.time()), "from": person, "text": text}
    return {"update_id": id, "message": message | {"chat": {"id": chat, "type": "private"}}}


@dataclass
class Job:
    total: int  # messages that must arrive
    chats: int = 0  # if any, the sink asks in each, and again after every answer
    bots: int = 1
    first_bot: int = 1
    hooks: tuple[str, ...] = ()  # one for each bot; without them it is polled
    ramp_s: float = 0  # over which the first questions are spread
    gap_s: float = 0  # between an answer and the next question
    answer: str = FILLER  # which the model gives at once
    tokens: int = 0  # if any, the model streams so many instead
    rate: float = 30  # tokens a second
    slot_s: float = 0  # the pace of a chat, which is not counted as latency

    def __post_init__(self):
        self.deltas = b"".join(delta(f"{word} ") for word in self.answer.split(" ")) + delta(END)
        self.asked = self.arrived = self.faults = self.streams = self.most_streams = 0
        self.next_number = Counter()
        self.latencies = []
        self.last_token_at, self.free_at = {}, {}
        self.began_at = self.last_at = time.monotonic()
        self.done = asyncio.Event()

    def result(self):
        names = ("arrived", "faults", "began_at", "last_at", "latencies", "most_streams")
        return {name: getattr(self, name) for name in names}


class Sink:
    def __init__(self, session):
        self.session = session
        self.job = Job(0)
        self.ids = count(int(time.time() * 1000) % 10**9)
        self.updates, self.pushed = defaultdict(deque), defaultdict(asyncio.Event)  # by bot
        self.tasks = set()
        self.opening = {}  # by chat: the first words of an answer, which may be split

    async def handle(self, request):
        body = json.loads(await request.read() or "{}")
        first, _, method = request.path.rpartition("/")
        if method == "completions":
            return await self.model(request, body)
        if method == "models":
            return web.json_response({"data": [{"id": "instant"}]})
        if method == "start":
            return web.json_response(self.start(Job(**body)))
        if method == "result":
            with suppress(TimeoutError):
                await asyncio.wait_for(self.job.done.wait(), body["within_s"])
            return web.json_response(self.job.result())
        result, bot = True, int(first.removeprefix("/bot").partition(":")[0])
        if method in ("sendMessage", "editMessageText"):
            if (chat := int(body["chat_id"])) == THROTTLED_CHAT:
                return web.json_response(WAIT, status=429)
            self.shown(chat, body["text"])
            result = {"message_id": next(self.ids)}
        elif method == "getUpdates":
            result = await self.get_updates(bot, body)
        elif method == "getMe":
            result = {"id": bot, "is_bot": True, "username": "benchmark_bot"}
        return web.Response(body=json.dumps({"ok": True, "result": result}).encode(), headers=JSON)

    def start(self, job):
        self.job = job
        for updates in self.updates.values():
            updates.clear()
        for index in range(min(job.chats, job.total)):
            self.ask_after(job.ramp_s * index / job.chats, FIRST_CHAT + index)

    def ask_after(self, delay_s, chat):
        asyncio.get_running_loop().call_later(delay_s, self.ask, self.job, chat)

    def ask(self, job, chat):
        if job.asked == job.total or job is not self.job:
            return
        job.asked += 1
        asked = update(next(self.ids), chat, f"{job.next_number[chat]} {time.monotonic():.6f}")
        if job.hooks:
            calling = self.call_hook(job.hooks[chat % len(job.hooks)], asked)
            self.tasks.add(task := asyncio.create_task(calling))
            task.add_done_callback(self.tasks.discard)
        else:
            self.updates[bot := job.first_bot + chat % job.bots].append(asked)
            self.pushed[bot].set()

    async def call_hook(self, url, asked):
        for _ in range(HOOK_TRIES):
            async with self.session.post(url, json=asked, headers=HOOK_HEADERS) as reply:
                if reply.status == 200:
                    break

    async def get_updates(self, bot, body):
        updates, pushed = self.updates[bot], self.pushed[bot]
        while updates and updates[0]["update_id"] < (body.get("offset") or 0):
            updates.popleft()
        if not updates:
            pushed.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(pushed.wait(), body.get("timeout") or 0)
        return list(islice(updates, 100))

    def shown(self, chat, text):
        job, now = self.job, time.monotonic()
        free_at, job.free_at[chat] = job.free_at.get(chat, 0), now + job.slot_s
        if text[0].isdigit():
            self.opening[chat] = text[:40]
        if not text.endswith(END):
            return
        number, handed_at, *_ = self.opening[chat].split()
        job.faults += int(number) != job.next_number[chat]
        job.next_number[chat] = int(number) + 1
        ready_at = job.last_token_at.pop(handed_at, float(handed_at))
        job.latencies.append(now - (max(ready_at, free_at) if job.slot_s else ready_at))
        job.arrived, job.last_at = job.arrived + 1, now
        if job.arrived == job.total:
            job.done.set()
        elif job.gap_s:
            self.ask_after(job.gap_s, chat)
        elif job.chats:
            self.ask(job, chat)

    async def model(self, request, body):
        job, question = self.job, (body.get("messages") or [{"content": ""}])[-1]["content"]
        if not body.get("stream"):
            message = {"role": "assistant", "content": f"{question} {job.answer} {END}"}
            return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}]})
        if not job.tokens:
            return web.Response(body=delta(f"{question} ") + job.deltas + DONE, headers=SSE)
        response = web.StreamResponse(headers=SSE)
        job.streams += 1
        job.most_streams = max(job.most_streams, job.streams)
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write(delta(f"{question} "))
            await self.stream(job, request.transport)
            job.last_token_at[question.split()[1]] = time.monotonic()
            await response.write_eof(delta(END) + DONE)
        job.streams -= 1
        return response

    async def stream(self, job, transport):
        """One write for each token. Those that fell due while this process was busy share one."""
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        began, token = time.monotonic(), b"%x\r\n%s\r\n" % (len(TOKEN), TOKEN)

        def write(sent):
            due = min(job.tokens, max(sent + 1, int((time.monotonic() - began) * job.rate)))
            if sent < due and not transport.is_closing():
                transport.write(token * (due - sent))
                loop.call_later(1 / job.rate if due < job.tokens else 0, write, due)
            else:
                ended.set()

        write(0)
        await ended.wait()


async def main(port):
    sink = Sink(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
    server = web.Server(sink.handle, access_log=None)
    await asyncio.get_running_loop().create_server(server, "127.0.0.1", port, backlog=4096)
    print("ready", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
