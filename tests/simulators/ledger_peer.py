import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

import anyio

from tests.simulators.sdk_peers import Peer


class LedgerPeer(Peer):
    """A peer that is no single process: the gateway starts it, or it runs inside the test."""

    def __init__(self, folder):
        super().__init__({}, folder, None)
        self.folder = folder
        self.reset()

    def note(self, what, detail=""):
        with (self.folder / "ledger").open("a") as ledger:
            ledger.write(json.dumps([what, detail]) + "\n")

    def released(self):
        return (self.folder / "released").exists()

    async def until(self, name, times=1):
        with anyio.fail_after(120):
            await _once(lambda: len(self.seen(name)) >= times)

    async def until_released(self):
        self.note("waiting")
        await _once(self.released)


@contextmanager
def ledger_peer(kind=LedgerPeer):
    with tempfile.TemporaryDirectory() as folder:
        yield kind(Path(folder))


async def _once(condition):
    while not condition():
        await anyio.sleep(0.01)
