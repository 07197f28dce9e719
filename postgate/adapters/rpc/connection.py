"""One client, whatever carries its frames."""

from collections.abc import AsyncIterable, Awaitable, Callable, Mapping

import anyio

from postgate.adapters.rpc import wire
from postgate.adapters.rpc.dispatch import Dispatcher, Method
from postgate.adapters.rpc.outlet import Outlet
from postgate.adapters.rpc.sessions import Sessions
from postgate.adapters.web.auth import Principal
from postgate.gateway.gateway import Gateway
from postgate.tasks import background


async def converse(
    gateway: Gateway,
    caller: Principal,
    lines: AsyncIterable[bytes],
    write: Callable[[bytes], Awaitable[None]],
    *,
    mask: Callable[[str], str],
    more_methods: Mapping[str, Method] | None = None,
    linger_s: float = 0.0,
) -> None:
    """Once the input ends, every request is answered, and turns get `linger_s` to finish."""
    async with background() as tasks:
        outlet = Outlet(write)
        tasks.start_soon(outlet.run)
        outlet.put(wire.event_frame(wire.Event("gateway.ready", {"skin": {}})))
        sessions = Sessions(gateway, caller, outlet, tasks)
        await Dispatcher({**sessions.methods(), **(more_methods or {})}, outlet, mask).run(lines)
        with anyio.move_on_after(linger_s):
            for session in sessions.live.values():
                await session.settle()
        await outlet.drain()
