"""Two tenants, each with one of everything that the API can show or change."""

import secrets
from types import SimpleNamespace

from postgate.domain import events as e
from postgate.domain import posting
from postgate.domain.chat import channel_ref
from postgate.domain.inbound import Sender
from postgate.gateway import verbs
from postgate.store import pairings
from tests.stage import until

# The default tenant is one of them, since streams that belong to no tenant carry its name.
NAMES = ("default", "acme")


async def start_two_tenants(sites, stage):
    """Everything of a tenant's has its `mark` in it. The tokens are NAME-writes and NAME-reads."""
    marks = {name: f"m{secrets.token_hex(4)}" for name in NAMES}
    site = await sites.start(
        http={"read_tokens": ["all-reads"]},
        tenants={n: {"tokens": [f"{n}-writes"], "read_tokens": [f"{n}-reads"]} for n in NAMES},
        agents={mark: {"kind": "demo", "delay_s": 0, "tenant": n} for n, mark in marks.items()},
        channels={m: {"platform": "web", "tenant": n, "agent": m} for n, m in marks.items()},
    )
    return site, {name: await _fill(sites, stage, site, name, marks[name]) for name in NAMES}


async def _fill(sites, stage, site, name, mark):
    client, log = sites.client(site, f"{name}-writes"), site.gateway.log
    said = await client.post(f"/chats/{mark}/{mark}/messages", json={"id": mark, "text": mark})
    said.raise_for_status()
    [turn] = await until(lambda: [t for t in stage.turns() if t.channel == mark and t.delivered])
    sent = await client.post("/v1/posts?wait=20", json={"to": f"{mark}:{mark}", "text": mark})
    assert sent.json()["delivered"]

    await verbs.operate_channel(log, None, "pause", mark, mark, {mark: name})
    ref = site.gateway.channels[mark].ref(mark)
    owed = await log.change(ref, lambda chat: posting.tell(chat, "", mark))
    for each in (ref, channel_ref(mark)):
        await log.change(each, lambda chat: chat.record(e.FloodWaitImposed(chat.now + 3600)))
    code = await pairings.code_for(log.database, ref, Sender(mark, mark))
    return SimpleNamespace(
        name=name, mark=mark, turn=turn.id, sent=sent.json()["id"], owed=owed, code=code
    )


def requests_about(tenant):
    """For every operation, requests that name this tenant's things: (path, query, body)."""
    mark, everything = tenant.mark, [{}, {"channel": tenant.mark}]

    def asking(path, queries):
        return [(path, query, None) for query in queries]

    def at(*paths):
        return [(path, {}, None) for path in paths]

    sought = [*everything, {"chat": mark}, {"text": mark}]
    erasures = [
        {"of": "sender", "channel": mark, "sender": f"operator-of-{tenant.name}"},
        {"of": "conversation", "channel": mark, "chat": mark},
        {"of": "tenant", "tenant": tenant.name},
    ]
    return {
        "list_posts": asking("posts", sought),
        "list_turns": asking("turns", sought),
        "read_post": at(f"posts/{tenant.sent}", f"posts/{tenant.owed}"),
        "read_turn": at(f"turns/{tenant.turn}", f"turns/{tenant.turn[:9]}"),
        "read_timeline": at(f"timelines/{tenant.turn}", f"timelines/{tenant.owed}"),
        "find": asking("find", [{"id": tenant.turn[2:9]}, {"id": mark}]),
        "count": asking("counts/posts", everything) + asking("counts/turns", everything),
        "read_stats": asking("stats", everything),
        "read_activity": asking("activity", everything),
        "read_status": at("status"),
        "list_actions": at("actions"),
        "list_pairings": at("pairings"),
        "export_rows": at("exports/posts", "exports/turns", "exports/attempts"),
        "send": [("posts", {}, {"to": f"{mark}:{mark}", "text": "Hello"})],
        "revise": [(f"posts/{tenant.sent}", {}, {"text": "Changed"})],
        "operate": [
            ("verbs/pause", {}, {"ids": [tenant.owed]}),
            ("verbs/cancel", {}, {"filter": {"channel": mark}}),
        ],
        "operate_channel": at(f"channels/{mark}/resume"),
        "approve_pairing": [(f"pairings/{tenant.code}/approve", {}, {})],
        "erase": [("erasures", {}, body) for body in erasures],
    }
