"""The runs API of Hermes Agent 0.19 or, with `newer`, of the releases that followed it.

It knows the words of `sdk_peers` except `question`, and:

    twice     asks for two commands, one after the other
    together  asks for two commands at once
    later     waits for `peer.release()`, then goes on as `approval`
    tidy      answers, calls a tool, and has nothing to add
"""

import asyncio
import json
import time
import uuid
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from tests.simulators.ledger_peer import ledger_peer
from tests.simulators.model import error_body

API_KEY = "a-key-for-the-hermes-api-server"
MAX_RUNS = 10


class Run:
    def __init__(self, server, message):
        self.id = f"run_{uuid.uuid4().hex}"
        self.status = {"object": "hermes.run", "run_id": self.id}
        self.events = asyncio.Queue()  # one reader and no replay; None once that reader has left
        self.waiting = {}  # approvals by id, oldest first
        self._server, self._peer = server, server.peer
        self.set("running")
        self.task = asyncio.create_task(self._live(message))

    def set(self, status, **fields):
        self.status |= {"status": status, "updated_at": time.time(), **fields}
        if status != "waiting_for_approval":
            self.status.pop("approval", None)

    def emit(self, name, status=None, **fields):
        event = {"event": name, "run_id": self.id, "timestamp": time.time(), **fields}
        if name != "message.delta":
            self.set(status or self.status["status"], last_event=name)
        if self.events:
            self.events.put_nowait(event)
        return event

    async def _live(self, message):
        try:
            ending, fields = "completed", {"output": await self._think(message)}
        except asyncio.CancelledError:
            ending, fields = "cancelled", {}
        except RuntimeError as error:
            ending, fields = "failed", {"error": str(error)}
        self.status |= fields
        self.emit(f"run.{ending}", ending, **fields)

    async def _think(self, message):
        match message.partition(" ")[0]:
            case "steps":
                self._tool("search", "private words")
                if "slowly" in message:
                    return await self._think("slow")
                return self._say("\n\nFound it.")
            case "approval":
                return self._report(await self._deploy(0))
            case "twice":
                await self._deploy(0)
                return self._report(await self._deploy(1))
            case "together":
                return self._report(any(await asyncio.gather(self._deploy(0), self._deploy(1))))
            case "later":
                await self._peer.until_released()
                return await self._think("approval")
            case "tidy":
                answer = self._say("Noted.")
                self._tool("memory", "likes tea")
                await self._peer.until_released()
                return answer
            case "slow":
                self._say("Started. ")
                await self._peer.until_released()
                return f"Started. {self._say('Finished.')}"
            case "fail":
                raise RuntimeError("the agent broke")
        return self._say("You said: ", message)

    def _say(self, *deltas):
        for delta in deltas:
            self.emit("message.delta", delta=delta)
        return "".join(deltas).strip()

    def _report(self, deployed):
        return self._say("\n\nDeployed." if deployed else "\n\nNot deployed.")

    def _tool(self, name, preview):
        self.emit("tool.started", tool=name, preview=preview)
        self.emit("tool.completed", tool=name, duration=0.0, error=False)

    async def _deploy(self, number):
        request_id, command = uuid.uuid4().hex, f"chmod 777 release-{number}"
        self.emit("tool.started", tool="terminal", preview=command)
        decision = self.waiting[request_id] = asyncio.get_running_loop().create_future()
        event = self.emit(
            "approval.request",
            "waiting_for_approval",
            command=command,
            description="world/other-writable permissions",
            choices=["once", "session", "always", "deny"],
            **({"request_id": request_id} if self._server.newer else {}),
        )
        if self._server.newer:
            self.status["approval"] = event
        await asyncio.wait([decision], timeout=self._server.approval_timeout_s)
        self.waiting.pop(request_id, None)  # time runs out without an event or a new status
        if allowed := decision.done() and decision.result() != "deny":
            self._peer.note("deploy", f"release-{number}")
        self.emit("tool.completed", tool="terminal", duration=0.0, error=not allowed)
        return allowed


class Server:
    """Set `lose_reply` to break the connection after the next run has started."""

    def __init__(self, peer, newer, approval_timeout_s):
        self.peer, self.newer, self.approval_timeout_s = peer, newer, approval_timeout_s
        self.runs = {}
        self.port = 0
        self.lose_reply = False
        self.reply_delay_s = 0
        self._keys = {}
        self._streams = []

    async def start(self):
        app = web.Application(middlewares=[_authorize], client_max_size=10_000_000)
        app.router.add_get("/v1/capabilities", self._capabilities)
        app.router.add_post("/v1/runs", self._submit)
        app.router.add_get("/v1/runs/{id}", self._status)
        app.router.add_get("/v1/runs/{id}/events", self._events)
        app.router.add_post("/v1/runs/{id}/approval", self._approve)
        app.router.add_post("/v1/runs/{id}/stop", self._stop)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
        self.port = self._runner.addresses[0][1]

    async def stop(self):
        """Stop listening. The runs go on."""
        self.cut_streams()
        await self._runner.cleanup()

    def cut_streams(self):
        while self._streams:
            self._streams.pop().close()

    def forget_runs(self):
        """As a restart does."""
        while self.runs:
            self.runs.popitem()[1].task.cancel()

    def _run(self, request):
        if not (run := self.runs.get(request.match_info["id"])):
            raise _error(web.HTTPNotFound, "run_not_found")
        return run

    async def _capabilities(self, _request):
        features = {"run_submission": True}
        if self.newer:
            kept = {"supported": True, "durable": True, "retention_seconds": 86400}
            features["runs_idempotency"] = kept
        return web.json_response({"model": "hermes-agent", "features": features})

    async def _submit(self, request):
        body, key = await request.json(), request.headers.get("idempotency-key")
        if self.newer and key in self._keys:
            first_body, run_id = self._keys[key]
            if body != first_body:
                raise _error(web.HTTPConflict, "idempotency_key_conflict")
            return web.json_response({"run_id": run_id, "replayed": True}, status=202)
        if sum(not run.task.done() for run in self.runs.values()) >= MAX_RUNS:
            raise _error(web.HTTPTooManyRequests, "rate_limit_exceeded", {"retry-after": "1"})
        given = body.get("input")
        if not (
            content := given[-1].get("content") if given and isinstance(given, list) else given
        ):
            raise _error(web.HTTPBadRequest, "no user message")
        message = content if isinstance(content, str) else content[0].get("text", "")
        self.peer.note("run", message)
        self.peer.note("body", body)
        run = Run(self, message)
        self.runs[run.id], self._keys[key] = run, (body, run.id)
        await asyncio.sleep(self.reply_delay_s)
        if self.lose_reply:
            self.lose_reply = False
            request.transport.close()
        return web.json_response({"run_id": run.id, "status": "started"}, status=202)

    async def _status(self, request):
        return web.json_response(self._run(request).status)

    async def _events(self, request):
        run = self._run(request)
        if not (events := run.events):
            raise _error(web.HTTPNotFound, "run_not_found")
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        self._streams.append(request.transport)
        with suppress(ConnectionError):
            while not (run.task.done() and events.empty()):
                await response.write(f"data: {json.dumps(await events.get())}\n\n".encode())
            await response.write(b": stream closed\n\n")
        run.events = None
        return response

    async def _approve(self, request):
        run, body = self._run(request), await request.json()
        if body.get("choice") not in ("once", "session", "always", "deny"):
            raise _error(web.HTTPBadRequest, "invalid_approval_choice")
        chosen = list(run.waiting)[: None if body.get("all") else 1]
        if self.newer and "request_id" in body:
            chosen = run.waiting.keys() & {body["request_id"]}
        if run.task.done() or not chosen:
            raise _error(web.HTTPConflict, "approval_not_pending")
        self.peer.note("choice", body["choice"])
        for request_id in chosen:
            run.waiting.pop(request_id).set_result(body["choice"])
        run.emit("approval.responded", "running", choice=body["choice"], resolved=len(chosen))
        return web.json_response({"run_id": run.id, "resolved": len(chosen)})

    async def _stop(self, request):
        run = self._run(request)
        if not run.task.cancel():
            raise _error(web.HTTPNotFound, "run_not_found")
        self.peer.note("cancelled")
        return web.json_response({"run_id": run.id, "status": "stopping"})


@web.middleware
async def _authorize(request, handler):
    if request.headers.get("authorization") != f"Bearer {API_KEY}":
        raise _error(web.HTTPUnauthorized, "invalid_api_key")
    return await handler(request)


def _error(kind, code, headers=None):
    text = json.dumps(error_body(code.replace("_", " "), code))
    return kind(text=text, content_type="application/json", headers=headers)


@asynccontextmanager
async def hermes_peer(approval_timeout_s=60, *, newer=False):
    """`peer.server` is the Server."""
    with ledger_peer() as peer:
        peer.server = server = Server(peer, newer, approval_timeout_s)
        await server.start()
        base_url = f"http://127.0.0.1:{server.port}"
        peer.settings = {"kind": "hermes", "base_url": base_url, "api_key": API_KEY}
        try:
            yield peer
        finally:
            server.forget_runs()
            await server.stop()
