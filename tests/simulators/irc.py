"""InspIRCd, the services that log people in to it, and a person's client."""

import asyncio
import signal
import socket
import threading
from base64 import b64decode, b64encode
from contextlib import suppress
from functools import cache
from types import SimpleNamespace

from irctokens import tokenise

from tests.peers import free_port
from tests.simulators.daemons import launch, program, server_folder

PASSWORD = "account-secret"
MODULES = (
    "botmode cap chanhistory ircv3 ircv3_accounttag ircv3_batch ircv3_ctctags ircv3_msgid "
    "ircv3_servertime sasl services_account spanningtree ssl_gnutls"
)
CONFIGURATION = """
<server name="irc.test" id="001" description="test" network="Test">
<admin name="test" nick="test" email="test@irc.test">
<sslprofile name="main" provider="gnutls" certfile="{folder}/tls.crt" keyfile="{folder}/tls.key"
    dhfile="" requestclientcert="no">
<bind address="127.0.0.1" port="{plain}" type="clients">
<bind address="127.0.0.1" port="{tls}" type="clients" sslprofile="main">
<bind address="127.0.0.1" port="{link}" type="servers">
<connect allow="127.0.0.1" resolvehostnames="no" useident="no" localmax="1000" globalmax="1000"
    threshold="1000" commandrate="1000000" fakelag="no" recvq="65536" hardsendq="1M">
<link name="services.test" ipaddr="127.0.0.1" port="{link}" sendpass="link" recvpass="link">
<uline server="services.test">
<sasl target="services.test" requiressl="no">
<dns sourceip="127.0.0.1" server="127.0.0.1" timeout="1">
<path datadir="{folder}" logdir="{folder}" runtimedir="{folder}">
"""


@cache
def inspircd():
    command, folder = program("inspircd"), server_folder()
    ports = {name: free_port() for name in ("plain", "tls", "link")}
    modules = "".join(f'<module name="{name}">\n' for name in MODULES.split())
    (folder / "irc.conf").write_text(CONFIGURATION.format(folder=folder, **ports) + modules)
    options = ["--nofork", "--nopid", "--runasroot", "--config", folder / "irc.conf"]
    # With ssl_gnutls loaded, its own shutdown ends in a segmentation fault and a core dump.
    launch([command, *options], folder, *ports.values(), stop=signal.SIGKILL)
    linked = threading.Event()
    threading.Thread(target=_services, args=(ports["link"], linked), daemon=True).start()
    assert linked.wait(20), (folder / "output").read_text()
    return SimpleNamespace(folder=folder, **ports)


def _services(port, linked):
    """A linked server that logs in to any account with PASSWORD."""
    with socket.create_connection(("127.0.0.1", port)) as link, suppress(OSError):

        def send(*lines):
            link.sendall("".join(f"{line}\r\n" for line in lines).encode())

        send("CAPAB START 1205", "CAPAB END", "SERVER services.test link 0 0SV :services")
        for line in map(tokenise, link.makefile("rb")):
            match [line.command, *line.params]:
                case ["SERVER", *_]:
                    send(":0SV BURST", ":0SV METADATA * saslmechlist PLAIN", ":0SV ENDBURST")
                case ["ENDBURST"]:
                    linked.set()
                case ["PING", *_]:
                    send(":0SV PONG 001")
                case ["ENCAP", _, "SASL", user, _, "S", *_]:
                    send(f":0SV ENCAP 001 SASL 0SV {user} C +")
                case ["ENCAP", _, "SASL", user, _, "C", proof]:
                    _, account, password = b64decode(proof).decode().split("\0")
                    if right := password == PASSWORD:
                        send(f":0SV METADATA {user} accountname {account}")
                    send(f":0SV ENCAP 001 SASL 0SV {user} D {'S' if right else 'F'}")


class Person:
    """Connects in the background, since the server admits clients only once a second."""

    def __init__(self, nick, account=None):
        self.nick = nick
        self.heard = []  # PRIVMSG lines
        self._online = []
        self._ready, self._pong = asyncio.Event(), asyncio.Event()
        self._turn = asyncio.Lock()
        self._task = asyncio.create_task(self._run(account))

    async def send(self, *lines):
        """Returns once the server has dealt with them."""
        async with asyncio.timeout(20), self._turn:
            await self._ready.wait()
            self._pong.clear()
            self._write(*lines, "PING done")
            await self._pong.wait()

    async def wait_for(self, nick):
        """IRC keeps nothing for those who are away, so people wait a while for them."""
        for _ in range(500):
            await self.send(f"ISON {nick}")
            if nick in self._online:
                return
            await asyncio.sleep(0.02)

    async def aclose(self):
        self._task.cancel()
        await asyncio.wait([self._task])

    def _write(self, *lines):
        text = "".join(f"{line}\r\n" for line in lines)
        self._writer.write(text.encode(errors="surrogateescape"))

    async def _run(self, account):
        reader, self._writer = await asyncio.open_connection("127.0.0.1", inspircd().plain)
        opening = ["CAP REQ sasl", "AUTHENTICATE PLAIN"] if account else []
        self._write(*opening, f"NICK {self.nick}", "USER person 0 * person")
        proof = b64encode(f"\0{account}\0{PASSWORD}".encode()).decode()
        actions = {
            "AUTHENTICATE": lambda line: self._write(f"AUTHENTICATE {proof}"),
            "903": lambda line: self._write("CAP END"),
            "303": lambda line: setattr(self, "_online", line.params[-1].split()),
            "001": lambda line: self._ready.set(),
            "PING": lambda line: self._write(f"PONG :{line.params[-1]}"),
            "PONG": lambda line: self._pong.set(),
            "PRIVMSG": self.heard.append,
        }
        try:
            async for data in reader:
                line = tokenise(data)
                actions.get(line.command, id)(line)
        finally:
            self._writer.close()
