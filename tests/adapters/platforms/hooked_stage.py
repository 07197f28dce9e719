"""Steps that the tests of WhatsApp, Messenger, SMS and LINE share."""

import json
from pathlib import Path

from postgate.domain.content import Button, Content
from postgate.domain.splitting import split
from postgate.testing.conformance.proxy import Fault
from postgate.testing.conformance.stage import new_key
from tests.simulators import hooked
from tests.simulators.sdk_clients import sdk_client

APPROVAL = (
    Button("Allow once", "p1:once"),
    Button("Allow for this conversation", "p1:always"),
    Button("Deny", "p1:deny"),
)


def choices(count, label="Choice"):
    return tuple(Button(f"{label} {n}", f"p1:{n}") for n in range(1, count + 1))


async def heard(stage):
    """Everything that has been stored, once the simulator has delivered all its webhooks."""
    await stage.harness.sim.settled()
    return stage.inbox.items


async def outcome_of(stage, reply):
    """Of a create to which the platform gives this reply."""
    to = await stage.open(stage.chat())
    stage.harness.proxy.inject(Fault(forward=False, reply=reply), when=stage.harness.is_write)
    return await stage.create(to, Content("hello"), new_key())


async def post_whole(stage, content):
    """Split it as the gateway would, and return what the person then sees."""
    to = await stage.open(stage.chat())
    for part in split(content, stage.adapter.abilities.text):
        await stage.post(to, part)
    return await stage.harness.shown(stage.chat())


async def findings(stage, level):
    return [each.text for each in await stage.adapter.diagnose(None) if each.level == level]


async def told_by(requirement, stage, **given):
    """Run the script that uses the simulator through this SDK."""
    name = requirement.partition("==")[0].replace("-", "_")
    script = Path(hooked.__file__).parent / "hooked_clients" / f"with_{name}.py"
    harness = stage.harness
    webhooks = [(each.headers, each.body.decode()) for each in harness.sim.deliveries]
    known = {**harness.settings(), "url": harness.url, "person": harness.sender}
    async with sdk_client(
        requirement, script, json.dumps({**known, "webhooks": webhooks, **given})
    ) as told:
        return await told()
