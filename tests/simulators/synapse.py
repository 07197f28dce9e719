"""A real Synapse on loopback, and people who use it through matrix-nio."""

import atexit
import hmac
import io
import itertools
import json
import subprocess
import tempfile
import time
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import anyio
import httpx
import nio

from tests.peers import free_port, peer_environment

SECRET = "test-only"
PASSWORD = "test-only-password"
VOICE = "org.matrix.msc3245.voice"
LIFTED = {"per_second": 10_000, "burst_count": 10_000}


class Account(NamedTuple):
    user_id: str
    token: str


class Synapse:
    """Use as a context manager. Messages have Synapse's default limit unless it is lifted."""

    def __init__(self, *, rate_limited=False):
        self._rate_limited = rate_limited
        self._port = free_port()
        self._serial = itertools.count(1)
        self.url = f"http://127.0.0.1:{self._port}"

    def __enter__(self):
        python = peer_environment("synapse", "matrix-synapse==1.163.2")
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="synapse-")))
            (folder / "config.yaml").write_text(json.dumps(self._config(folder)))
            log = stack.enter_context((folder / "log").open("w"))
            self._http = stack.enter_context(
                httpx.Client(base_url=self.url, trust_env=False, timeout=60)
            )
            command = [python, "-m", "synapse.app.homeserver", "-c", folder / "config.yaml"]
            process = stack.enter_context(
                subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
            )
            stack.callback(process.kill)
            self._wait_until_up(process, folder / "log")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _config(self, folder):
        listener = {"port": self._port, "bind_addresses": ["127.0.0.1"], "type": "http"}
        database = {"name": "sqlite3", "args": {"database": ":memory:"}}
        return {
            "server_name": "localhost",
            "report_stats": False,
            "signing_key": f"ed25519 a_test {'A' * 43}",
            "media_store_path": str(folder / "media"),
            "registration_shared_secret": SECRET,
            "macaroon_secret_key": SECRET,
            "trusted_key_servers": [],  # the default is a public server
            "federation_domain_whitelist": [],
            "send_federation": False,
            "bcrypt_rounds": 4,
            "database": database,
            "listeners": [listener | {"resources": [{"names": ["client"]}]}],
            "rc_login": {"address": LIFTED, "account": LIFTED},
        } | ({} if self._rate_limited else self._lifted_limits())

    @staticmethod
    def _lifted_limits():
        return {
            "rc_message": LIFTED,
            "rc_room_creation": LIFTED,
            "rc_joins": {"local": LIFTED},
            "rc_joins_per_room": LIFTED,
            "rc_invites": {"per_room": LIFTED, "per_user": LIFTED, "per_issuer": LIFTED},
        }

    def _wait_until_up(self, process, log):
        deadline = time.monotonic() + 150
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if self._http.get("/health").is_success:
                    return
            time.sleep(0.1)
        raise RuntimeError(f"Synapse did not start:\n{log.read_text()[-3000:]}")

    def register(self, name):
        """A new account that shows as `name`. Its id is unique, so tests can share a server."""
        username = f"{name.lower().replace(' ', '')}{next(self._serial)}"
        path = "/_synapse/admin/v1/register"
        nonce = self._http.get(path).json()["nonce"]
        signed = "\0".join([nonce, username, PASSWORD, "notadmin"])
        mac = hmac.new(SECRET.encode(), signed.encode(), "sha1").hexdigest()
        fields = {"username": username, "displayname": name, "password": PASSWORD}
        return self._account(path, fields | {"nonce": nonce, "mac": mac})

    def log_in_again(self, account):
        """The same user on a new device."""
        identifier = {"type": "m.id.user", "user": account.user_id}
        fields = {"type": "m.login.password", "identifier": identifier, "password": PASSWORD}
        return self._account("/_matrix/client/v3/login", fields)

    def _account(self, path, fields):
        reply = self._http.post(path, json=fields).raise_for_status().json()
        return Account(reply["user_id"], reply["access_token"])

    @asynccontextmanager
    async def person(self, who):
        """A person with a new account of this name, or with this Account."""
        person = Person(self.url, self.register(who) if isinstance(who, str) else who)
        try:
            yield person
        finally:
            await person.client.close()


@cache
def shared_synapse(*, rate_limited=False):
    """One server of each kind for the whole test process."""
    server = Synapse(rate_limited=rate_limited).__enter__()
    atexit.register(server.__exit__)
    return server


@dataclass
class Shown:
    """A message as a client shows it."""

    id: str
    sender: str
    versions: list[str]  # every text that it has had; deleting it erases the first
    html: str | None
    thread: str
    reply_to: str
    deleted: bool
    content: dict  # as first sent

    @property
    def text(self):
        return self.versions[-1]


class Person:
    def __init__(self, url, account):
        self.id = account.user_id
        self.client = nio.AsyncClient(url, config=nio.AsyncClientConfig(max_timeouts=0))
        self.client.user_id = account.user_id
        self.client.access_token = account.token
        self._syncs = itertools.count(1)

    async def create_room(self, *invited, direct=False, encrypted=False, history="shared"):
        state = [{"type": "m.room.history_visibility", "content": {"history_visibility": history}}]
        if encrypted:
            state.append(nio.EnableEncryptionBuilder().as_dict())
        created = self.client.room_create(invite=invited, is_direct=direct, initial_state=state)
        return _ok(await created).room_id

    async def invite(self, room, user_id):
        _ok(await self.client.room_invite(room, user_id))

    async def join(self, room):
        _ok(await self.client.join(room))

    async def leave(self, room):
        _ok(await self.client.room_leave(room))

    async def kick(self, room, user_id):
        _ok(await self.client.room_kick(room, user_id))

    async def set_state(self, room, event_type, content):
        _ok(await self.client.room_put_state(room, event_type, content))

    async def send(self, room, content, event_type="m.room.message"):
        return _ok(await self.client.room_send(room, event_type, content)).event_id

    async def write(self, room, text, *, mention=None, reply_to=None, thread=None):
        """Send what a current client would, and return the event id."""
        mentions = {"user_ids": [mention]} if mention else {}
        content = {"msgtype": "m.text", "body": text, "m.mentions": mentions}
        if reply_to or thread:
            content["m.relates_to"] = {"m.in_reply_to": {"event_id": reply_to or thread}}
        if thread:
            threaded = {"rel_type": "m.thread", "event_id": thread, "is_falling_back": not reply_to}
            content["m.relates_to"] |= threaded
        return await self.send(room, content)

    async def send_file(self, room, name, media_type, data, voice=False, **more):
        upload = self.client.upload(io.BytesIO(data), media_type, name, filesize=len(data))
        kind = media_type.partition("/")[0]
        content = {
            "msgtype": f"m.{kind}" if kind in ("image", "audio", "video") else "m.file",
            "body": name,
            "url": _ok((await upload)[0]).content_uri,
            "info": {"mimetype": media_type, "size": len(data)},
        }
        return await self.send(room, content | ({VOICE: {}} if voice else {}) | more)

    async def download(self, mxc):
        return _ok(await self.client.download(mxc)).body

    async def edit(self, room, event_id, text):
        new = {"msgtype": "m.text", "body": text}
        relation = {"rel_type": "m.replace", "event_id": event_id}
        fields = {"body": f"* {text}", "m.new_content": new, "m.relates_to": relation}
        return await self.send(room, new | fields)

    async def react(self, room, event_id, emoji):
        relation = {"rel_type": "m.annotation", "event_id": event_id, "key": emoji}
        return await self.send(room, {"m.relates_to": relation}, "m.reaction")

    async def delete(self, room, event_id):
        _ok(await self.client.room_redact(room, event_id))

    async def events(self, room):
        """The room's raw events, oldest first."""
        events, start = [], None
        while True:
            page = _ok(await self.client.room_messages(room, start, limit=500))
            events += [event.source for event in page.chunk]
            if not (start := page.end):
                return events[::-1]

    async def ever_saw(self, room, sender=None):
        """Every message that the room has shown, deleted ones included, oldest first."""
        messages = {}
        for event in await self.events(room):
            if event["type"] != "m.room.message" or sender not in (None, event["sender"]):
                continue
            content = event["content"]
            relation = content.get("m.relates_to", {})
            if relation.get("rel_type") != "m.replace":
                messages[event["event_id"]] = _shown(event, relation)
            elif (old := messages.get(relation["event_id"])) and old.sender == event["sender"]:
                old.versions.append(content["m.new_content"]["body"])
                old.html = content["m.new_content"].get("formatted_body")
        return list(messages.values())

    async def sees(self, room, sender=None):
        """The messages that the room shows now."""
        return [shown for shown in await self.ever_saw(room, sender) if not shown.deleted]

    async def reads(self, room, sender=None):
        return [shown.text for shown in await self.sees(room, sender)]

    async def waits_for(self, room, text, sender=None, timeout_s=60):
        """The first message that shows this text, once there is one."""
        with anyio.fail_after(timeout_s):
            while True:
                for shown in await self.sees(room, sender):
                    if text in shown.text:
                        return shown
                await anyio.sleep(0.1)

    async def members(self, room):
        return {member.user_id for member in _ok(await self.client.joined_members(room)).members}

    async def sees_typing(self, room):
        events = (await self._glance(room)).ephemeral
        return [
            user
            for event in events
            if isinstance(event, nio.TypingNoticeEvent)
            for user in event.users
        ]

    async def highlights(self, room):
        """How many unread messages count as mentions of this person."""
        return (await self._glance(room)).unread_notifications.highlight_count

    async def _glance(self, room):
        # A first sync each time, with a new filter so that Synapse's cache does not answer it.
        self.client.next_batch = None
        only = {"room": {"rooms": [room], "timeline": {"limit": next(self._syncs)}}}
        return _ok(await self.client.sync(sync_filter=only)).rooms.join[room]


def _shown(event, relation):
    threaded = relation.get("rel_type") == "m.thread"
    reply = {} if relation.get("is_falling_back") else relation.get("m.in_reply_to", {})
    return Shown(
        id=event["event_id"],
        sender=event["sender"],
        versions=[event["content"].get("body", "")],
        html=event["content"].get("formatted_body"),
        thread=relation["event_id"] if threaded else "",
        reply_to=reply.get("event_id", ""),
        deleted="redacted_because" in event.get("unsigned", {}),
        content=event["content"],
    )


def _ok(response):
    assert not isinstance(response, nio.ErrorResponse), response
    return response
