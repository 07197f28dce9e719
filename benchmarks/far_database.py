"""A relay that adds a round-trip delay in front of Postgres, and prints its own URL."""

import asyncio
import sys

import uvloop

from tests.simulators.database_link import Link


async def main(url, round_trip_s):
    async with Link(url, delay_s=round_trip_s / 2) as link:
        print(link.url, flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1], float(sys.argv[2])))
