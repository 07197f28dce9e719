"""What a person notices while the gateway is busy: last words, stop, approval, another tenant."""

import socket
import time
from itertools import count
from statistics import median

from benchmarks.rig import open_sink, percentile, post
from benchmarks.sink import HOOK_HEADERS, update

CHATS_PER_BOT = 100  # Telegram lets one bot make 30 calls a second
PROBES = 100
PROBER = 1000  # the first of the chats that this process asks in


def paced_bots(sink, chats, **more):
    numbers = range(1, chats // CHATS_PER_BOT + 1)
    return {f"tg{n}": sink.channel(n, webhook=True, pacing=True, **more) for n in numbers}


def streaming(rig, chats=2000):
    """They begin within 20 s, and each streams 30 tokens a second for 30 s."""
    channels = paced_bots(rig.sink, chats)
    with rig.postgate(channels=channels) as running:
        hooks = [f"{running.addresses[0]}/hooks/{name}" for name in channels]
        rig.sink.start(chats, chats=chats, hooks=hooks, ramp_s=20, tokens=900, slot_s=1)
        acks, until = [], time.monotonic() + 50
        # From here, since the sink is too busy to keep time.
        while (began := time.monotonic()) < until:
            number = len(acks)
            post(hooks[number % len(hooks)], update(1, PROBER + number, "/whoami"), HOOK_HEADERS)
            acks.append(time.monotonic() - began)
            time.sleep(0.1)
        seen = rig.sink.complete()
        assert seen["most_streams"] == chats, f"only {seen['most_streams']} streamed at once"
        return {
            "last_ms": 1000 * max(seen["latencies"]),
            "ack_ms": 1000 * percentile(acks, 99),
            "memory_mb": running.memory_mb(),
        }


async def probe(turn):
    """An agent that reports, to the port that it is told, when it waits and when it is woken."""
    wanted, port = turn.text.split()
    with socket.socket(type=socket.SOCK_DGRAM) as line:
        line.connect(("127.0.0.1", int(port)))
        line.send(b"waiting")
        try:
            return str(await turn.approve(wanted))
        finally:
            line.send(str(time.monotonic()).encode())


def control(rig, chats=500):
    """Each probe runs on one replica, and its command goes to the other."""
    channels = paced_bots(rig.sink, chats, agent="main")
    channels["probed"] = rig.sink.channel(99, webhook=True, agent="probe")
    agents = {"main": rig.sink.agent, "probe": {"kind": "python", "target": f"{__name__}:probe"}}
    with (
        rig.postgate(processes=2, channels=channels, agents=agents) as running,
        socket.socket(type=socket.SOCK_DGRAM) as line,
    ):
        line.bind(("127.0.0.1", 0))
        line.settimeout(30)
        names = [name for name in channels if name != "probed"]
        hooks = [f"{address}/hooks/{name}" for name in names for address in running.addresses]
        rig.sink.start(chats, chats=chats, hooks=hooks, ramp_s=2, tokens=30 * 600)
        time.sleep(4)
        ids, times_ms = count(1), {"/stop": [], "/approve": []}

        def say(replica, chat, text):
            url = f"{running.addresses[replica % 2]}/hooks/probed"
            post(url, update(next(ids), chat, text), HOOK_HEADERS)

        for number in range(PROBES):
            for chat, (command, times) in enumerate(times_ms.items(), PROBER + 2 * number):
                say(number, chat, f"go {line.getsockname()[1]}")
                assert line.recv(64) == b"waiting"
                time.sleep(0.15)  # a person would first see the prompt
                began = time.monotonic()
                say(number + 1, chat, command)
                times.append(1000 * (float(line.recv(64)) - began))
        assert rig.sink.result(0)["most_streams"] == chats
    return {command[1:]: percentile(times, 99) for command, times in times_ms.items()}


def neighbour(rig, **limits):
    """One tenant's latency alone, and while 1,000 chats of another ask as fast as they can."""
    with open_sink() as quiet:
        settings = {
            "tenants": {"noisy": {"limits": limits}},
            "channels": {"quiet": quiet.channel(2), "tg1": rig.sink.channel(tenant="noisy")},
            "agents": {"own": quiet.agent, "main": rig.sink.agent | {"tenant": "noisy"}},
        }

        def latencies_ms():
            seen = quiet.run(50, chats=1, first_bot=2, gap_s=0.025)
            return [1000 * each for each in seen["latencies"]]

        with rig.postgate(**settings):
            alone = latencies_ms()
            rig.sink.start(10**9, chats=1000)
            time.sleep(3)
            beside = latencies_ms()
            flood = rig.sink.result(0)
        rig.sink.start(0)
    assert not flood["faults"]
    return {
        "alone": median(alone),
        "beside": median(beside),
        "worst": max(beside),
        "flood": flood["arrived"] / (flood["last_at"] - flood["began_at"]),
    }
