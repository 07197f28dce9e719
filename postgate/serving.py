"""A gateway as a process: its event loop, HTTP server, signals and exit code."""

import asyncio
import gc
import logging
import os
import sys
import threading
import webbrowser
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

import anyio
from msgspec.structs import replace

from postgate import logs
from postgate.adapters.web.auth import http_token
from postgate.adapters.web.server import serve_http
from postgate.app import open_gateway
from postgate.doctor import NO_CHANNELS
from postgate.domain.errors import Misconfigured, PostgateError
from postgate.gateway.gateway import WIND_DOWN_S, Gateway
from postgate.settings import Settings, load_settings, parse_settings
from postgate.signals import Signals, exit_now
from postgate.tasks import background, first_error

log = logging.getLogger(__name__)

DEMO = {"channels": {"web": {"platform": "web"}}, "agents": {"demo": {"kind": "demo"}}}
# With Python's 700, one batch of chats sets off dozens of collections. With its 10, a collection
# of the middle generation holds up every chat for a tenth of a second.
COLLECT_AFTER = (20_000, 0, 100)
CLOSING_S = 1.5  # for sockets and connections, once the work has been handed over


class NoChannelWorks(PostgateError):
    pass


def serve(
    config: Path | None, signals: Signals, *, demo: bool, intake: bool, worker: bool
) -> NoReturn:
    settings = _settings(config, demo=demo)
    logs.configure(settings, http_token(settings).get_secret_value())

    async def main() -> None:
        async with open_gateway(settings, intake=intake, worker=worker) as gateway:
            stop = _stop_on_signal(signals, gateway, settings.shutdown_grace_s)
            await _serve_until(stop, settings, gateway, demo=demo)
        exit_now(0)

    try:
        anyio.run(main, backend_options={"use_uvloop": find_spec("uvloop") is not None})
    except Exception as raised:
        error = first_error(raised)
        if isinstance(error, PostgateError):
            print(error, file=sys.stderr)
            exit_now(1 if isinstance(error, NoChannelWorks) else 2)
        log.critical("The gateway failed.", exc_info=error)
    exit_now(2)


def _settings(config: Path | None, *, demo: bool) -> Settings:
    settings = load_settings(config, adapters=not demo)
    if demo:
        own = parse_settings(DEMO)
        return settings.model_copy(update={"channels": own.channels, "agents": own.agents})
    if not settings.channels:
        raise Misconfigured(NO_CHANNELS)
    return settings


def _stop_on_signal(signals: Signals, gateway: Gateway, grace_s: float) -> anyio.Event:
    loop, stop = asyncio.get_running_loop(), anyio.Event()

    def begin(name: str) -> None:
        gateway.announce_shutdown(name)
        stop.set()

    def on_first(name: str) -> None:
        _exit_after(grace_s + WIND_DOWN_S + CLOSING_S)
        loop.call_soon_threadsafe(begin, name)

    signals.on_first = on_first
    return stop


async def _serve_until(
    stop: anyio.Event, settings: Settings, gateway: Gateway, *, demo: bool
) -> None:
    try:
        async with (
            serve_http(settings, gateway, required=gateway.runner is not None) as site,
            background() as tasks,
        ):
            gateway.membership.status = lambda: replace(gateway.status(), url=site.url)
            gateway.membership.announce()
            if site.url:
                log.info("HTTP is at %s", site.url)
            has_web_chat = any(each.platform == "web" for each in settings.channels.values())
            if demo or (has_web_chat and gateway.runner and sys.stdout.isatty()):
                _show_link(site.link, browse=demo)
            tasks.start_soon(_start_up, gateway)
            await stop.wait()
            await gateway.shut_down(settings.shutdown_grace_s)
            log.info("Stopped.")
            _exit_after(CLOSING_S)
    finally:
        if not gateway.stopping:  # it could not start, and gives back what it had claimed
            await gateway.shut_down(0)


async def _start_up(gateway: Gateway) -> None:
    try:
        await gateway.first_contact()
    except Misconfigured as error:
        raise NoChannelWorks(str(error)) from None
    gc.collect()
    gc.freeze()  # later collections skip all that was imported
    gc.set_threshold(*COLLECT_AFTER)


def _show_link(link: str, *, browse: bool) -> None:
    print(f"Open the web chat: {link}", flush=True)
    has_display = sys.platform in ("darwin", "win32") or any(
        os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY")
    )
    if browse and has_display and sys.stdout.isatty():
        threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()


def _exit_after(seconds: float) -> None:
    """Whatever still holds the process then is recovered like a crash."""
    timer = threading.Timer(seconds, exit_now, [0])
    timer.daemon = True
    timer.start()
