"""One gateway with every platform, while some of them fail."""

import re

import anyio
import pytest

from tests.adapters.platforms import gateway_stage
from tests.adapters.platforms.gateway_stage import CHAT, eventually
from tests.harnesses.discovery import PLATFORMS

pytestmark = pytest.mark.timeout(600)
platforms = gateway_stage.platforms

SHORT = "Is 1 < 2, café?"
# No platform fails in both rounds, so each has to answer in at least one.
ROUNDS = {
    "first": (["discord", "irc", "whatsapp"], ["feishu", "xmpp"], ["email", "slack", "sms"]),
    "second": (["matrix", "teams", "zulip"], ["mattermost", "ntfy"], ["line", "telegram"]),
}
SECTION = """## {0}

Some **{1} in bold**, `{2}` as code and a [{3} link](https://example.com/docs), & 1 < 2 🦊.

- {4} {prose}
- {5} {prose}

```python
print("{6}")
```

"""


def long_answer(size):
    """Markdown whose text is longer than `size`, with numbered words by which to follow it."""
    prose = "and plain words " * min(size // 150, 20)
    sections = []
    while len(sections) * (90 + 2 * len(prose)) <= size:
        words = [f"w{len(sections) * 7 + n}w" for n in range(7)]
        sections.append(SECTION.format(*words, prose=prose))
    return sections


def numbered(texts):
    return re.findall(r"w\d+w", " ".join(texts))


async def agent(turn):
    if not turn.text.isdigit():
        yield f"You asked: {turn.text}"
        return
    first, *others = long_answer(int(turn.text))
    yield first
    await anyio.sleep(1)  # for a preview, where there are any
    yield "".join(others)


@pytest.mark.parametrize(("locked_out", "down", "refusing"), ROUNDS.values(), ids=ROUNDS)
async def test_failing_platforms_hold_up_no_other(stage, platforms, locked_out, down, refusing):
    async def audit_says(expected):
        async def states():
            rows = stage.sql(
                "SELECT channel, array_agg(state ORDER BY opened_at) FROM postgate.posts "
                "WHERE kind = 'answer' GROUP BY channel"
            )
            return dict(rows)

        await eventually(states, expected)

    for name in PLATFORMS:
        await platforms.add(name)
    for name in down:
        await platforms[name].go_down()
    await platforms.serve(
        {"kind": "python", "target": f"{__name__}:agent"},
        **{name: platforms[name].wrong_credentials() for name in locked_out},
    )
    await platforms.ready(but=locked_out + down)
    reachable = [name for name in PLATFORMS if name not in locked_out + down]
    well = [name for name in reachable if name not in refusing]

    for name in refusing:
        platforms[name].fail_randomly({"refuse": 1})
    for name in reachable:
        await platforms[name].say(CHAT, SHORT)
    states = {name: ["delivered" if name in well else "failed"] for name in reachable}
    await audit_says(states)
    for name in reachable:
        await platforms.shows(name, *([f"You asked: {SHORT}"] if name in well else []))

    channels = platforms.gateway.channels
    sizes = {name: channels[name].platform.abilities.text.size for name in well}
    for name in well:
        await platforms[name].say(CHAT, str(sizes[name]))
        states[name].append("delivered")
    await audit_says(states)

    async def long_answers_that_are_wrong():
        found = {name: faults_of((await platforms.read(name))[1:], sizes[name]) for name in well}
        return {name: faults for name, faults in found.items() if faults}

    await eventually(long_answers_that_are_wrong, {})

    status = platforms.gateway.status().channels
    assert all(status[name].trouble for name in locked_out + down)
    for name in down:
        await platforms[name].come_back()
    await platforms.ready(but=locked_out)
    for name in down:
        await platforms[name].say(CHAT, "Back?")
        await platforms.shows(name, "You asked: Back?")
    await audit_says(states | {name: ["delivered"] for name in down})

    for turn in stage.turns():
        audited = await platforms.audit(turn.id)
        assert audited.delivered == (turn.channel not in refusing), audited
        assert audited.delivered or audited.reason
        assert (audited.post.in_doubt, audited.post.possible_repeat) == (False, False), audited


def faults_of(texts, size):
    faults = {
        "not split": len(texts) < 2,
        "words lost, repeated or out of order": numbered(texts) != numbered(long_answer(size)),
        "raw markup": any("**" in text or "](" in text for text in texts),
        "a cursor": any("▍" in text for text in texts),
    }
    return [fault for fault, found in faults.items() if found]
