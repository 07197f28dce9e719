"""The one place that wires settings, adapters, gateway and outbox together."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Protocol

import anyio

from postgate.adapters.platforms.local import SESSION_USER, Local, LocalSettings
from postgate.adapters.registry import agent_class, platform_class
from postgate.adapters.telemetry import journal
from postgate.domain.agent import Agent
from postgate.domain.errors import Misconfigured
from postgate.domain.platform import Platform
from postgate.domain.policy import DEFAULT_TENANT
from postgate.domain.requests import CALLBACK
from postgate.gateway.agents import Seat
from postgate.gateway.attachments import Attachments, Transcribe
from postgate.gateway.facts import Observer
from postgate.gateway.gateway import Gateway
from postgate.gateway.retention import Retention
from postgate.masking import masker
from postgate.outbox.channel import Channel
from postgate.settings import Settings
from postgate.settings.location import locator
from postgate.store import schema
from postgate.store.database import Database
from postgate.store.files import Files
from postgate.store.log import Log
from postgate.store.requests import record_callbacks
from postgate.tasks import background

CLOSE_TIMEOUT_S = 1.0


class _Closable(Protocol):
    async def aclose(self) -> None: ...


@asynccontextmanager
async def open_database(settings: Settings, *, connections: int = 12) -> AsyncIterator[Database]:
    """With the embedded server running, if that is the one, and the schema up to date."""
    locate = locator(settings)
    await anyio.to_thread.run_sync(locate)  # a first start may take longer than a statement may
    database = Database(locate, connections=connections)
    try:
        await schema.upgrade(database)
        yield database
    finally:
        await database.aclose()


@asynccontextmanager
async def open_log(settings: Settings) -> AsyncIterator[Log]:
    """For a command that changes the log and exits. Call `wakeups.hint` when it is done."""
    async with open_database(settings) as database, background() as tasks:
        log = Log(database, patient=False)
        tasks.start_soon(log.run)
        yield log


@asynccontextmanager
async def open_gateway(
    settings: Settings, *, intake: bool = True, worker: bool = True
) -> AsyncIterator[Gateway]:
    """Leaving without `Gateway.shut_down` is, to the database, the same as a crash."""
    async with AsyncExitStack() as stack:
        database = await stack.enter_async_context(open_database(settings))
        channels = {
            name: Channel(name, platform_class(each.platform)(each), each)
            for name, each in settings.channels.items()
        } | await _callback_channels(settings, database)
        seats = {
            name: Seat(name, agent_class(each.kind)(each), each)
            for name, each in (settings.agents if intake else {}).items()
        }
        adapters: list[Platform | Agent] = [channel.platform for channel in channels.values()]
        stack.push_async_callback(_close_all, adapters + [seat.agent for seat in seats.values()])
        observers = [journal.write, *_tracers(settings, stack)]
        gateway = Gateway(
            Log(database),
            tasks := await stack.enter_async_context(background()),
            channels=channels,
            session_channels=_session_channels(settings),
            seats=seats,
            tenants={name: tenant.limits for name, tenant in settings.tenants.items()},
            attachments=Attachments(Files(database), _transcriber(settings, stack)),
            mask=masker(settings.secrets()),
            lease_s=settings.lease_s,
            intake=intake,
            worker=worker,
        )
        gateway.observers += observers
        await gateway.start()
        if retention := retention_of(settings):
            tasks.start_soon(retention.run, database, gateway.membership)
        yield gateway


def retention_of(settings: Settings) -> Retention:
    by_tenant = {name: each.retention_days for name, each in settings.tenants.items()}
    return Retention(settings.retention_days, by_tenant)


async def _callback_channels(settings: Settings, database: Database) -> dict[str, Channel]:
    wanted = {CALLBACK + name: each for name, each in settings.callbacks.items()}
    await record_callbacks(database, {name: (c.tenant, c.events) for name, c in wanted.items()})
    if not wanted:
        return {}
    from postgate.adapters.callbacks import Receiver, ReceiverSettings  # slow to import

    own = {
        n: ReceiverSettings(url=c.url, secret=c.secret, tenant=c.tenant) for n, c in wanted.items()
    }
    return {name: Channel(name, Receiver(each), each) for name, each in own.items()}


def _transcriber(settings: Settings, stack: AsyncExitStack) -> Transcribe | None:
    if not (wanted := settings.transcription):
        return None
    from postgate.adapters.transcription import Transcriber  # the HTTP client is slow to import

    transcriber = Transcriber(str(wanted.base_url), wanted.model, wanted.api_key)
    stack.push_async_callback(_close_all, [transcriber])
    return transcriber.transcribe


def _tracers(settings: Settings, stack: AsyncExitStack) -> list[Observer]:
    if not (wanted := settings.traces):
        return []
    try:
        from postgate.adapters.telemetry.traces import Traces
    except ModuleNotFoundError:
        raise Misconfigured("traces needs an extra: pip install 'postgate[traces]'") from None
    headers = {name: value.get_secret_value() for name, value in wanted.headers.items()}
    traces = Traces(str(wanted.endpoint), headers, wanted.service, wanted.sample)
    stack.push_async_callback(_close_all, [traces])
    return [traces.record]


def _session_channels(settings: Settings) -> dict[str, Channel]:
    """One for each tenant that has an agent. No configured channel can have such a name."""
    # The demo may share a database with a real gateway. Neither must take the other's turns.
    demo = [(name, each.kind) for name, each in settings.agents.items()] == [("demo", "demo")]
    channels = {}
    for agent, each in settings.agents.items():
        if (tenant := each.tenant) not in channels:
            own = LocalSettings(
                platform="web",
                tenant=tenant,
                agent=agent,
                admins=(SESSION_USER,),
                busy="queue",
                progress_details=True,
            )
            name = "@demo" if demo else "@sessions"
            name += "" if tenant == DEFAULT_TENANT else f".{tenant}"
            channels[tenant] = Channel(name, Local(own), own)
    return channels


async def _close_all(adapters: Sequence[_Closable]) -> None:
    with anyio.move_on_after(CLOSE_TIMEOUT_S, shield=True):
        async with anyio.create_task_group() as tasks:
            for adapter in adapters:
                tasks.start_soon(adapter.aclose)
