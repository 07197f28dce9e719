"""A logged-in stream. slixmpp negotiates it; it is never allowed to reconnect by itself."""

import asyncio
import logging
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal
from xml.etree.ElementTree import Element

import anyio
from slixmpp import ClientXMPP
from slixmpp.exceptions import IqError, IqTimeout
from slixmpp.jid import JID, InvalidJID
from slixmpp.xmlstream import StanzaBase

from postgate.adapters.platforms.shared.servers import connection_error, tls_context
from postgate.adapters.platforms.xmpp import stanzas as xml
from postgate.adapters.platforms.xmpp.settings import XMPPSettings
from postgate.domain.errors import Misconfigured, PostgateError, Unreachable

# At DEBUG it would log the password and every message.
logging.getLogger("slixmpp").setLevel(logging.INFO)

SERVER = "the XMPP server"
MECHANISMS = {"SCRAM-SHA-512", "SCRAM-SHA-256", "SCRAM-SHA-1", "PLAIN"}
STREAM_ERROR = "{http://etherx.jabber.org/streams}error"
OUR_OWN_PRESENCE = f"{xml.MUC_USER}x/{xml.MUC_USER}status[@code='110']"


class Declined(PostgateError):
    """A request was answered with an error."""

    def __init__(self, reply: Element) -> None:
        super().__init__(xml.condition(reply))
        self.temporary = xml.is_temporary(reply)


class Stream:
    def __init__(self, settings: XMPPSettings) -> None:
        self.settings = settings
        self.failure: PostgateError | None = None
        self.on_message: Callable[[Element], None] = lambda message: None
        self.on_close: Callable[[], None] = lambda: None
        self.rooms: set[str] = set()  # those that we are in
        self.occupants: defaultdict[str, set[str]] = defaultdict(set)
        self._collecting: dict[str, list[Element]] = {}
        self._pending: set[asyncio.Future[Any]] = set()
        self._settled = anyio.Event()
        self._obstacle: PostgateError | None = None
        self._client = client = _client(settings)
        client.add_filter("in", self._take)
        client.add_event_handler("session_start", lambda _: self._settled.set())
        client.add_event_handler("connection_failed", self._note_connection_error)
        client.add_event_handler("ssl_invalid_chain", self._break)
        client.add_event_handler("failed_auth", self._note_refused_login)
        client.add_event_handler("failed_all_auth", self._give_up_login)
        client.add_event_handler("disconnected", self._break)

    @classmethod
    async def open(cls, settings: XMPPSettings) -> "Stream":
        stream, server = cls(settings), settings.server
        address: tuple[Any, ...] = ()
        if server:
            address = server.host, server.port or (5223 if server.security == "tls" else 5222)
        try:
            with anyio.move_on_after(settings.timeout_s):
                await asyncio.wait([attempt := stream._client.connect(*address)])
                if not attempt.cancelled() and attempt.result():  # the result is its next attempt
                    stream._fail(stream._obstacle or Unreachable(f"{SERVER} was not found"))
                await stream._settled.wait()
        finally:
            if not stream._settled.is_set():
                stream._break(TimeoutError())
        if stream.failure:
            raise stream.failure
        return stream

    @property
    def is_open(self) -> bool:
        return self.failure is None

    def send(self, stanza: Element) -> None:
        self._client.send(StanzaBase(self._client, stanza))

    async def ask(self, to: str, payload: Element, kind: Literal["get", "set"] = "get") -> Element:
        """The reply, which comes after `to` has dealt with all that we sent it before."""
        if self.failure:
            raise self.failure
        request = self._client.make_iq(ito=JID(to), itype=kind)
        request.xml.append(payload)
        reply = request.send(timeout=self.settings.timeout_s)  # type: ignore[no-untyped-call]
        self._pending.add(reply)
        try:
            answer: Element = (await reply).xml
        except IqError as error:
            raise Declined(error.iq.xml) from None
        except IqTimeout:
            if to in (self.settings.jid, self.settings.domain):
                self._break(TimeoutError())
            raise connection_error(to, TimeoutError()) from None
        finally:
            self._pending.remove(reply)
        return answer

    async def features(self, of: str) -> frozenset[str]:
        reply = await self.ask(of, xml.element(f"{xml.DISCO_INFO}query"))
        return frozenset(each.get("var", "") for each in reply.iter(f"{xml.DISCO_INFO}feature"))

    @contextmanager
    def collecting(self, name: str) -> Iterator[list[Element]]:
        """Gathers the errors about a stanza with this id, and the results of such a query."""
        try:
            yield self._collecting.setdefault(name, [])
        finally:
            del self._collecting[name]

    async def aclose(self) -> None:
        self._break(ConnectionError())

    def _take(self, stanza: StanzaBase) -> StanzaBase | None:
        """slixmpp keeps only the negotiation and requests."""
        found = stanza.xml
        if found.tag == STREAM_ERROR:
            reason = "".join(each.tag.rpartition("}")[2] for each in found[:1])
            kind = Misconfigured if reason == "host-unknown" else Unreachable
            self._fail(kind(f"{SERVER} closed the stream: {reason}"))
        elif found.tag in (f"{xml.CLIENT}message", f"{xml.CLIENT}presence"):
            self._route(found)
        else:
            return stanza
        return None

    def _route(self, stanza: Element) -> None:
        kind, (sender, nick) = stanza.get("type"), xml.origin(stanza)
        query = xml.attribute(stanza, f"{xml.MAM}result", "queryid")
        name = stanza.get("id", "") if kind == "error" else query
        if name in self._collecting:
            self._collecting[name].append(stanza)
        elif stanza.tag == f"{xml.CLIENT}message":
            self.on_message(stanza)
        elif kind == "subscribe":  # some servers let only contacts write
            self.send(xml.element(f"{xml.CLIENT}presence", to=sender, type="subscribed"))
        elif sender in self.settings.join and kind is None:
            self.occupants[sender].add(nick.casefold())
        elif sender in self.settings.join and kind == "unavailable":
            self.occupants[sender].discard(nick.casefold())
            if stanza.find(OUR_OWN_PRESENCE) is not None:
                self.rooms.discard(sender)

    def _note_connection_error(self, error: OSError | str) -> None:
        cause = OSError(error) if isinstance(error, str) else error
        self._obstacle = connection_error(SERVER, cause)

    def _note_refused_login(self, failure: StanzaBase) -> None:
        reason = failure["condition"]
        kind = Unreachable if reason == "temporary-auth-failure" else Misconfigured
        self._fail(kind(f"{SERVER} refused the login: {reason}"))

    def _give_up_login(self, _: object) -> None:
        self._fail(Misconfigured(f"{SERVER} offers no login that the security setting allows"))

    def _break(self, reason: object) -> None:
        error = reason if isinstance(reason, OSError) else ConnectionError()
        self._fail(connection_error(SERVER, error))

    def _fail(self, error: PostgateError) -> None:
        if self.failure:
            return
        self.failure = error
        self._client.cancel_connection_attempt()
        self._client.abort()
        if sending := self._client._run_out_filters:  # slixmpp leaves this task to the collector
            sending.cancel()
        for reply in self._pending:
            if not reply.done():
                reply.set_exception(error)
        self._settled.set()
        self.on_close()


def _client(settings: XMPPSettings) -> ClientXMPP:
    security = settings.server.security if settings.server else None
    try:
        client = ClientXMPP(
            f"{settings.jid}/postgate-{secrets.token_hex(4)}",
            settings.password.get_secret_value(),
            ssl_context=tls_context(settings.ca_file),
        )
    except InvalidJID:
        raise Misconfigured("jid is not a valid XMPP address") from None
    client.enable_direct_tls = security in ("tls", None)
    client.enable_starttls = security in ("starttls", None)
    client.enable_plaintext = security == "none"
    # Unless told otherwise, none of these mechanisms is used without TLS.
    client.plugin["feature_mechanisms"].config.update(
        use_mechs=MECHANISMS,
        unencrypted_plain=security == "none",
        unencrypted_scram=security == "none",
    )
    return client
