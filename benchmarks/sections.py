"""What is measured, beside what, and against which target."""

from functools import partial

import anyio

from benchmarks import audit, growth, load, posts, rpc, soak, turns
from benchmarks.rig import ANSWERS
from benchmarks.table import Results

SYSTEMS = ("postgate", *posts.PEERS)
FAR_S = 0.002
GROWTH = 1.3


def _race(table, work, measure, systems=SYSTEMS, **target):
    figures = table.measure(**{name: partial(measure, name) for name in systems})
    table.beside(work, figures.pop("postgate"), figures, **target)


def sending(table, rig):
    for total in (5000, 50_000):
        measure = partial(posts.posts_per_second, rig, total=total)
        _race(table, f"{total:,} posts over 500 chats, a second", measure, at_least=2)
    for name, text in ANSWERS.items():
        measure = partial(posts.long_posts_per_second, rig, text=text)
        _race(table, f"Posts of {name}, a second", measure, SYSTEMS[:2], at_least=2)
    measure = partial(posts.enqueues_per_second, rig)
    _race(table, "Enqueue from 64 producers, a second", measure, at_least=5)
    measure = partial(posts.idle_latency_ms, rig)
    _race(table, "Enqueue to arrival when idle, p50 ms", measure, at_most=0.5)
    ways = {"http": "`POST /v1/posts`", "transaction": "`enqueue` in a transaction"}
    figures = table.measure(**{way: partial(posts.through, rig, way) for way in ways})
    for way, name in ways.items():
        table.alone(f"{name}: 5,000 posts, a second", figures[way]["sent"])
        table.alone(f"{name}: to arrival when idle, p50 ms", figures[way]["idle"])


def answering(table, rig):
    figures = table.measure(
        ours=partial(turns.of_postgate, rig),
        relay=partial(turns.of_relay, rig),
        idle=partial(turns.footprint, rig),
    )
    ours, relay, idle = figures.values()
    for work, key, target in (
        ("Turns over 1,000 chats, a second", "turns", {"at_least": 0.6}),
        *((f"Turns with {name}, a second", name, {"at_least": 0.6}) for name in ANSWERS),
        ("Message to answer when idle, p50 ms", "idle", {"at_most": 5}),
    ):
        table.beside(work, ours[key], {"relay": relay[key]}, **target)
    table.alone("Memory after the turns over 1,000 chats, MB", idle["loaded_mb"], under=120)
    table.alone("The same if that process created the schema, MB", ours["loaded_mb"], under=120)
    table.alone("Memory when idle, MB", idle["idle_mb"], under=100)
    table.alone("CPU when idle, % of a core", idle["idle_cpu"], under=1)
    table.alone("Start to ready, s", idle["ready_s"], under=1.5)
    table.alone("`postgate --help`, s", idle["help_s"], under=0.2)


def busy(table, rig):
    def calls():
        with rig.database() as (url, _):
            return anyio.run(rpc.measure, url)

    floods = table.measure(
        free=partial(load.neighbour, rig), held=partial(load.neighbour, rig, concurrent_turns=20)
    )
    for work, name in (("with no limits", "free"), ("held to 20 turns at once", "held")):
        work = f"A turn beside a flooding tenant {work}, p50 ms"
        table.beside(work, floods[name]["beside"], {"alone": floods[name]["alone"]})
    [control] = table.measure(control=partial(load.control, rig)).values()
    for name in ("stop", "approve"):
        table.alone(f"`/{name}` across replicas, 500 streams, p99 ms", control[name], under=250)
    [called] = table.measure(calls=calls).values()
    for name in ("terminal.resize", "session.interrupt", "approval.respond"):
        table.alone(f"`{name}` behind 40 slow calls, p50 ms", called[f"{name} p50 ms"], under=20)
        table.alone(f"`{name}` behind 40 slow calls, p99 ms", called[f"{name} p99 ms"], under=20)
    [streams] = table.measure(streams=partial(load.streaming, rig)).values()
    table.alone("2,000 streams: slowest final answer, ms", streams["last_ms"], under=1000)
    table.alone("2,000 streams: webhook reply, p99 ms", streams["ack_ms"], under=100)
    table.alone("2,000 streams: memory, MB", streams["memory_mb"])


def layouts(table, rig):
    far = {"delay_s": FAR_S}
    for work, measure, target in (
        ("5,000 posts, a second", partial(posts.posts_per_second, total=5000), {"at_least": 2}),
        ("enqueue, a second", posts.enqueues_per_second, {"at_least": 5}),
        ("enqueue to arrival, p50 ms", posts.idle_latency_ms, {"at_most": 0.5}),
    ):
        _race(table, f"2 ms away: {work}", partial(measure, rig, **far), SYSTEMS[:2], **target)
    setups = {"2 ms away": far, "2 processes": {"processes": 2}, "4 processes": {"processes": 4}}
    for name, setup in setups.items():
        figures = table.measure(turns=partial(turns.of_postgate, rig, **setup))["turns"]
        table.alone(f"{name}: turns a second", figures["turns"])
        table.alone(f"{name}: message to answer, p50 ms", figures["idle"])
        if setup is not far:
            sent = partial(posts.posts_per_second, rig, "postgate", 5000, **setup)
            table.alone(f"{name}: 5,000 posts, a second", table.measure(sent=sent)["sent"])


def _grown(table, name, usual, large, costs):
    """`usual` and `large` give the costs, and then the memory."""
    for index, cost in enumerate([*costs, "memory, MB"]):
        target = {"at_most": GROWTH} if index < len(costs) else {}
        table.beside(f"{name}: {cost}", large[index], {"a tenth": usual[index]}, **target)


def growing(table, rig):
    waiting = ["µs to take one in", "µs for each other post"]
    for name, measure, size, costs in (
        (
            "100,000 scheduled posts",
            partial(growth.waiting_posts, throttled=False),
            100_000,
            waiting,
        ),
        (
            "100,000 in a flood wait",
            partial(growth.waiting_posts, throttled=True),
            100_000,
            waiting,
        ),
        ("A 1 MB answer", growth.long_answer, 1_000_000, ["CPU µs a kB", "bytes stored a kB"]),
        ("200 channels", growth.many_channels, 200, ["µs a turn"]),
    ):
        both = table.measure(
            usual=partial(measure, rig, size // 10), large=partial(measure, rig, size)
        )
        _grown(table, name, *both.values(), costs)
    both = table.measure(both=lambda: sum(growth.long_conversation(rig), ()))["both"]
    _grown(table, "10,000 turns in a chat", [both[0], both[1]], [both[2], both[3]], ["ms a turn"])
    bloat = table.measure(bloat=partial(growth.behind_an_old_snapshot, rig))["bloat"]
    work = "A turn after 50,000 posts behind an old snapshot, p50 ms"
    table.beside(work, bloat[1], {"before": bloat[0]})


def stored(table, rig):
    with growth.stored(rig, 100_000) as usual, growth.stored(rig, 1_000_000) as large:
        times = table.measure(times=partial(anyio.run, audit.time_queries, large))["times"]
        both = table.measure(
            usual=partial(growth.turns_beside_stored, rig, usual),
            large=partial(growth.turns_beside_stored, rig, large),
        )
    _grown(table, "A million stored turns", *both.values(), ["µs a turn"])
    names = list(times.values[0])
    for work, first, under in (
        ("`audit delivered`", ("delivered",), 50),
        ("a timeline", ("timeline",), 50),
        ("the slowest list's first page", ("posts", "turns"), 50),
        ("the slowest overview", ("overview",), 200),
    ):
        among = [name for name in names if name.startswith(first)]
        slowest = max(among, key=lambda name: times[name].median)
        table.alone(f"A million stored turns: {work}, ms", times[slowest], under=under)


def soaking(table, rig):
    """One run, whose windows are the rounds."""
    windows = list(soak.windows(rig))
    half = len(windows) // 2
    first, second = Results(windows[:half]), Results(windows[half:])
    for name in windows[0]:
        work = f"Soak, second half: {name}"
        table.beside(work, second[name], {"first half": first[name]}, at_most=GROWTH)


SECTIONS = {
    each.__name__: each for each in (sending, answering, busy, layouts, growing, stored, soaking)
}
