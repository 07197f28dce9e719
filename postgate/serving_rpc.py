"""`postgate rpc` as a process: a gateway for sessions alone, on standard input and output."""

import asyncio
import gc
import logging
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

import anyio

from postgate import logs
from postgate.adapters.rpc.connection import converse
from postgate.adapters.rpc.programs import Programs
from postgate.adapters.rpc.stdio import Stdio
from postgate.adapters.web.auth import OPERATOR
from postgate.app import open_gateway
from postgate.domain.errors import Misconfigured, PostgateError
from postgate.gateway.gateway import Gateway
from postgate.masking import masker
from postgate.settings import Settings, load_settings, parse_settings
from postgate.signals import Signals, exit_now
from postgate.tasks import first_error

log = logging.getLogger(__name__)

NO_AGENT = (
    "No agent is configured. Run `postgate init` to set one up, "
    "or add --demo to talk to a scripted one."
)


def serve(config: Path | None, signals: Signals, *, demo: bool) -> NoReturn:
    async def main() -> None:
        stdio = Stdio()  # first, since an agent's module may print when it is imported
        settings = _settings(config, demo=demo)
        logs.configure(settings, quiet=True)
        # Without channels it polls no bot. Without tenants' limits it takes no lease, which
        # would keep a gateway beside it from running that tenant's turns.
        alone = settings.model_copy(update={"channels": {}, "tenants": {}})
        async with open_gateway(alone) as gateway:
            gc.collect()
            gc.freeze()  # or a collection would hold up a control call
            await _converse(stdio, settings, gateway, signals)
            await gateway.shut_down(0)
            logging.getLogger("psycopg").setLevel(logging.ERROR)  # it warns of a poll cut short
        exit_now(0)

    try:
        anyio.run(main, backend_options={"use_uvloop": find_spec("uvloop") is not None})
    except Exception as raised:
        if isinstance(error := first_error(raised), PostgateError):
            print(error, file=sys.stderr)
        else:
            log.critical("The gateway failed.", exc_info=error)
    exit_now(2)


def _settings(config: Path | None, *, demo: bool) -> Settings:
    settings = load_settings(config, adapters=not demo)
    if demo:
        own = parse_settings({"agents": {"demo": {"kind": "demo"}}})
        return settings.model_copy(update={"agents": own.agents})
    if not settings.agents:
        raise Misconfigured(NO_AGENT)
    return settings


async def _converse(stdio: Stdio, settings: Settings, gateway: Gateway, signals: Signals) -> None:
    """Until the input ends, a signal comes, or the client stops taking output."""
    loop = asyncio.get_running_loop()
    try:
        with anyio.CancelScope() as scope:
            signals.on_first = lambda name: loop.call_soon_threadsafe(scope.cancel)
            await converse(
                gateway,
                OPERATOR,
                stdio.lines(),
                stdio.write,
                mask=masker(settings.secrets()),
                more_methods=Programs(settings).methods(),
                linger_s=settings.shutdown_grace_s,
            )
    except BrokenPipeError:
        return
