"""Prosody, and a person's client that shares no code with the adapter."""

import asyncio
import secrets
from base64 import b64encode
from functools import cache
from types import SimpleNamespace
from xml.etree.ElementTree import XMLPullParser

from tests.peers import free_port
from tests.simulators.daemons import launch, program, server_folder

PASSWORD = "jabber-secret"
OPENING = (
    "<stream:stream to='localhost' version='1.0' xmlns='jabber:client' "
    "xmlns:stream='http://etherx.jabber.org/streams'>"
)
CONFIGURATION = """
data_path = "{folder}/data"
certificates = "{folder}"
ssl = {{ certificate = "{folder}/tls.crt", key = "{folder}/tls.key" }}
run_as_root = true
interfaces = {{ "127.0.0.1" }}
http_interfaces = {{ "127.0.0.1" }}
c2s_ports = {{ {plain} }}
c2s_direct_tls_ports = {{ {tls} }}
http_ports = {{ {http} }}
https_ports = {{ }}
http_external_url = "http://127.0.0.1:{http}/"
http_default_host = "upload.localhost"
network_settings = {{ nagle = false }}
modules_enabled = {{ "disco", "roster", "saslauth", "tls", "ping", "mam" }}
modules_disabled = {{ "s2s", "s2s_auth_certs" }}
c2s_require_encryption = false
c2s_stanza_size_limit = 10000
allow_unencrypted_plain_auth = true
authentication = "internal_plain"
default_archive_policy = false
log = {{ warn = "*console" }}
VirtualHost "localhost"
VirtualHost "bare.localhost"
    modules_disabled = {{ "s2s", "s2s_auth_certs", "tls", "mam" }}
Component "rooms.localhost" "muc"
    modules_enabled = {{ "muc_mam" }}
    muc_room_locking = false
    muc_room_default_public_jids = true
Component "upload.localhost" "http_file_share"
    http_host = "127.0.0.1"
    http_file_share_size_limit = 1000000
"""


@cache
def prosody():
    command, folder = program("prosody"), server_folder()
    ports = {name: free_port() for name in ("plain", "tls", "http")}
    (folder / "data").mkdir()
    (folder / "prosody.cfg.lua").write_text(CONFIGURATION.format(folder=folder, **ports))
    launch([command, "-F", "--config", folder / "prosody.cfg.lua"], folder, *ports.values())
    return SimpleNamespace(folder=folder, **ports)


def register(name, host="localhost"):
    accounts = prosody().folder / "data" / host.replace(".", "%2e") / "accounts"
    accounts.mkdir(parents=True, exist_ok=True)
    (accounts / f"{name}.dat").write_text(f'return {{ password = "{PASSWORD}" }};')
    return f"{name}@{host}"


class Person:
    def __init__(self, name):
        self.name, self.jid = name, register(name)
        self.messages = []
        self._stanzas = asyncio.Queue()
        self._turn = asyncio.Lock()

    async def __aenter__(self):
        reader, self._writer = await asyncio.open_connection("127.0.0.1", prosody().plain)
        self._task = asyncio.create_task(self._read(reader))
        proof = b64encode(f"\0{self.name}\0{PASSWORD}".encode()).decode()
        await self._restart()
        sasl = "urn:ietf:params:xml:ns:xmpp-sasl"
        self._writer.write(f"<auth xmlns='{sasl}' mechanism='PLAIN'>{proof}</auth>".encode())
        await self._stanzas.get()
        await self._restart()
        await self.ask("<bind xmlns='urn:ietf:params:xml:ns:xmpp-bind'/>", "set")
        await self.send("<presence/>")
        return self

    async def __aexit__(self, *_):
        self._writer.close()
        await self._task

    async def send(self, xml=""):
        """Returns once the server has dealt with it."""
        self._writer.write(xml.encode())
        await self.ask("<ping xmlns='urn:xmpp:ping'/>")

    async def ask(self, payload, kind="get", to="localhost"):
        name = secrets.token_hex(4)
        async with asyncio.timeout(20), self._turn:
            self._writer.write(f"<iq id='{name}' type='{kind}' to='{to}'>{payload}</iq>".encode())
            while (reply := await self._stanzas.get()).get("id") != name:
                pass
        assert reply.get("type") == "result", [each.tag for each in reply.iter()]
        return reply

    async def _restart(self):
        self._parser, self._depth = XMLPullParser(("start", "end")), 0
        self._writer.write(OPENING.encode())
        await self._stanzas.get()

    async def _read(self, reader):
        while data := await reader.read(1 << 16):
            self._parser.feed(data)
            for event, element in self._parser.read_events():
                self._depth += 1 if event == "start" else -1
                if event == "end" and self._depth == 1:
                    is_message = element.tag == "{jabber:client}message"
                    (self.messages.append if is_message else self._stanzas.put_nowait)(element)
