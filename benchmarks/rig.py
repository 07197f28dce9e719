"""What every benchmark runs on: one Postgres with fsync on, a sink, and real processes."""

import json
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from statistics import quantiles
from typing import NamedTuple

import psutil

from benchmarks.sink import SECRET
from postgate.store import embedded
from tests.peers import free_port
from tests.postgres import create_database, drop_database, query

START_S = 60
MB = 2**20
# Markdown at its densest: 80 spans in 1,500 characters, and three scripts.
RICH = " ".join(
    ["**Straße** und `код` \n- see [this](https://example.org/a_b) or _那个_ one,"] * 20
)
# An input that nothing was tuned to: what a model might answer.
REPORT = """Der Nachtlauf ist fertig ✅

## 概要

Three of the **twelve** jobs were slower than usual. The cause is the same in each: the index on
`orders.placed_at` was rebuilt at 02:10, while they were reading it.

| Job | Usual | Last night |
|---|--:|--:|
| invoices | 4 min | 19 min |
| отгрузки | 2 min | 11 min |
| refunds | 1 min | 6 min |

1. Move the rebuild to Sunday, as in [the runbook](https://example.org/runbook#indexes).
2. Or build it without a lock:

```sql
REINDEX INDEX CONCURRENTLY orders_by_time;
```

> Nothing was lost, and no customer was affected.

Shall I open a ticket?"""
ANSWERS = {"dense Markdown": RICH, "a typical answer": REPORT}


def percentile(values, share):
    return quantiles(values, n=100, method="inclusive")[share - 1]


def post(url, body, headers=None):
    request = urllib.request.Request(url, json.dumps(body).encode(), headers or {})
    with urllib.request.urlopen(request) as reply:
        return json.loads(reply.read() or "null")


class Sink:
    """Controls a process of `benchmarks.sink`."""

    def __init__(self, url):
        self.url = url
        self.agent = {"kind": "openai", "base_url": f"{url}/v1", "model": "instant"}
        self._total = 0

    def channel(self, bot=1, *, webhook=False, **more):
        hooked = {"webhook_url": "https://bot.example.org", "webhook_secret": SECRET}
        own = {"platform": "telegram", "api_base": self.url, "token": f"{bot}:{'x' * 35}"}
        return own | {"allow": ["*"], "pacing": False} | (hooked if webhook else {}) | more

    def start(self, total, **job):
        self._total = total
        post(f"{self.url}/start", {"total": total, **job})

    def result(self, within_s):
        return post(f"{self.url}/result", {"within_s": within_s})

    def complete(self, within_s=120):
        """What the sink saw, which must be every message once and in order."""
        seen = self.result(within_s)
        counts = f"{seen['arrived']} of {self._total} arrived, {seen['faults']} wrongly"
        assert (seen["arrived"], seen["faults"]) == (self._total, 0), counts
        return seen

    def run(self, total, within_s=120, **job):
        self.start(total, **job)
        return self.complete(within_s)


class Running(NamedTuple):
    url: str  # the database, as far away as the gateway has it
    direct_url: str
    processes: list[psutil.Popen]
    addresses: list[str]

    @property
    def process(self):
        return self.processes[0]

    def memory_mb(self):
        return self.process.memory_info().rss / MB

    def cpu_s(self):
        return sum(sum(process.cpu_times()[:2]) for process in self.processes)


class Rig:
    def __init__(self, folder, postgres, sink):
        self.folder, self.postgres, self.sink = folder, postgres, sink

    @contextmanager
    def database(self, delay_s=0):
        """Yields its URL behind a round trip of `delay_s`, and its own."""
        with ExitStack() as stack:
            stack.callback(query, self.postgres, "CHECKPOINT")  # no run pays for the one before
            url = create_database(self.postgres)
            stack.callback(drop_database, url)
            yield stack.enter_context(helper("far_database", url, delay_s)) if delay_s else url, url

    def command(self, database_url, *arguments, **settings):
        settings = {
            "home": str(self.folder / "home"),
            "database_url": database_url,
            "log_level": "warning",
            "channels": {"tg1": self.sink.channel()},
            "agents": {"main": self.sink.agent},
            **settings,
        }
        with tempfile.NamedTemporaryFile("w", dir=self.folder, delete=False) as file:
            json.dump(settings, file)
        return [sys.executable, "-m", "postgate", "--config", file.name, *arguments]

    def migrate(self, database_url):
        subprocess.run(self.command(database_url, "migrate"), check=True, capture_output=True)

    @contextmanager
    def gateway(self, database_url, **settings):
        """Yields a `postgate run` and its address, from the moment that it is ready."""
        port = free_port()
        http = {"port": port, "token": SECRET}
        with running(self.command(database_url, "run", http=http, **settings)) as process:
            deadline = time.monotonic() + START_S
            while not _is_ready(port):
                assert process.poll() is None, "postgate has exited"
                assert time.monotonic() < deadline, "postgate did not get ready"
                time.sleep(0.01)
            yield process, f"http://127.0.0.1:{port}"

    @contextmanager
    def postgate(self, delay_s=0, processes=1, **settings):
        """Gateways on a database of their own."""
        with ExitStack() as stack:
            urls = stack.enter_context(self.database(delay_s))
            each = [
                stack.enter_context(self.gateway(urls[0], **settings)) for _ in range(processes)
            ]
            yield Running(*urls, *map(list, zip(*each, strict=True)))


def _is_ready(port):
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/readyz"):
        return True
    return False


@contextmanager
def running(command, **options):
    process = psutil.Popen(command, stdin=subprocess.DEVNULL, **options)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            process.kill()
        process.wait()


@contextmanager
def helper(module, *arguments):
    """One of this package's programs. Yields its first line, which says that it is ready."""
    command = [sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)]
    with running(command, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().strip()


@contextmanager
def open_sink():
    with helper("sink", port := free_port()):
        yield Sink(f"http://127.0.0.1:{port}")


@contextmanager
def open_rig():
    with ExitStack() as stack:
        # The server's account must be able to reach it, which TMPDIR does not promise.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        folder.chmod(0o711)
        stack.callback(embedded.stop, folder / "home")
        postgres = embedded.ensure_running(folder / "home")
        yield Rig(folder, postgres, stack.enter_context(open_sink()))
