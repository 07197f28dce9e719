"""Gateways with their HTTP servers, in this process."""

from contextlib import AsyncExitStack, asynccontextmanager

import anyio
import httpx

from postgate.adapters.web.server import serve_http
from postgate.app import open_gateway
from postgate.settings import parse_settings
from postgate.tasks import background

TOKEN = "the-operators-token"


def demo(delay_s):
    return {"main": {"kind": "demo", "delay_s": delay_s}}


def model_agent(model):
    return {"main": {"kind": "openai", "base_url": model.base_url, "model": "tiny"}}


def python_agent(function, **more):
    target = f"{function.__module__}:{function.__name__}"
    return {"main": {"kind": "python", "target": target, **more}}


class Sites:
    def __init__(self, database_url, home, tasks, stack):
        self.defaults = {
            "database_url": database_url,
            "home": str(home),
            "agents": {"main": {"kind": "demo"}},
        }
        self._tasks, self._stack, self._running = tasks, stack, {}

    async def start(self, http=None, channel=None, **settings):
        settings.setdefault("channels", {"web": {"platform": "web", **(channel or {})}})
        http = {"port": 0, "token": TOKEN, **(http or {})}
        parsed = parse_settings({**self.defaults, "http": http, **settings})
        return await self._tasks.start(self._serve, parsed)

    async def stop(self, site):
        asked, ended = self._running.pop(site.url)
        asked.set()
        await ended.wait()

    def client(self, site, token=TOKEN):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        client = httpx.AsyncClient(base_url=site.url, headers=headers, trust_env=False, timeout=20)
        self._stack.push_async_callback(client.aclose)
        return client

    async def _serve(self, settings, task_status):
        asked, ended = anyio.Event(), anyio.Event()
        async with open_gateway(settings) as gateway, serve_http(settings, gateway) as site:
            await gateway.first_contact()
            self._running[site.url] = (asked, ended)
            task_status.started(site)
            await asked.wait()
            await gateway.shut_down(1)
        ended.set()


@asynccontextmanager
async def open_sites(database_url, home):
    async with background() as tasks, AsyncExitStack() as stack:
        yield Sites(database_url, home, tasks, stack)
