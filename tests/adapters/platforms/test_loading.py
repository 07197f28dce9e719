"""What a fresh process imports, with and without the extras."""

import json
import subprocess
import sys

from anyio import to_thread

from postgate.adapters.registry import platform_names
from tests.harnesses.discovery import PLATFORMS, harnesses_of

EXTRAS = {"email": ["aiosmtplib", "imapclient"], "irc": ["ircstates"], "xmpp": ["slixmpp"]}
LIBRARIES = [module for modules in EXTRAS.values() for module in modules]

A_GATEWAY = """
import anyio, postgate.serving
from postgate.app import open_gateway
from postgate.settings import parse_settings

async def main():
    async with open_gateway(parse_settings(given)) as gateway:
        with anyio.fail_after(60):
            while gateway.problems():
                await anyio.sleep(0.05)
        print(json.dumps(list(sys.modules)))

anyio.run(main)
"""

WITHOUT_EXTRAS = """
sys.modules.update(dict.fromkeys(given["absent"]))
from postgate.adapters.registry import platform_class
from postgate.domain.errors import Misconfigured

errors = {}
for name, settings in given["channels"].items():
    kind = platform_class(name)
    parsed = kind.Settings(**settings)
    try:
        kind(parsed)
    except Misconfigured as error:
        errors[name] = str(error)
print(json.dumps(errors))
"""


def run(program, given):
    command = [sys.executable, "-c", f"import json, sys; given = json.load(sys.stdin)\n{program}"]
    return json.loads(subprocess.check_output(command, input=json.dumps(given), text=True))


async def test_a_running_gateway_has_imported_only_its_own_platform(stage):
    modules = await to_thread.run_sync(run, A_GATEWAY, stage.settings())
    prefix = "postgate.adapters.platforms."
    folders = {name.split(".")[3] for name in modules if name.startswith(prefix)}
    assert folders == {"telegram", "shared", "local"}  # the last serves `postgate chat`
    assert not set(modules) & set(LIBRARIES)


def test_without_extras_every_platform_loads_and_those_that_need_one_name_it():
    channels = {name: harnesses_of(name)[0]().settings() for name in PLATFORMS}
    channels["web"] = {"platform": "web"}
    assert sorted(channels) == platform_names()
    errors = run(WITHOUT_EXTRAS, {"absent": LIBRARIES, "channels": channels})
    assert errors.keys() == EXTRAS.keys()
    for extra, error in errors.items():
        assert f"[{extra}]" in error
