"""For tests that put the adapter straight against the simulator."""

from contextlib import aclosing, asynccontextmanager

from postgate.adapters.platforms.telegram import Telegram


def adapter(sim, **settings):
    return aclosing(Telegram(Telegram.Settings(**sim.settings(**settings))))


@asynccontextmanager
async def connected(sim, **settings):
    async with adapter(sim, **settings) as telegram:
        await telegram.identify()
        yield telegram
