"""All that needs slixmpp, behind one lasting stream."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from xml.etree.ElementTree import Element

from slixmpp.jid import JID, InvalidJID

from postgate.adapters.http import Http
from postgate.adapters.platforms.shared.calls import Failed
from postgate.adapters.platforms.shared.downloads import Downloads
from postgate.adapters.platforms.shared.lasting import Lasting
from postgate.adapters.platforms.shared.nicknames import without_highlights
from postgate.adapters.platforms.xmpp import archive, files, render, rooms
from postgate.adapters.platforms.xmpp import stanzas as xml
from postgate.adapters.platforms.xmpp.listener import Listener
from postgate.adapters.platforms.xmpp.reading import Reader
from postgate.adapters.platforms.xmpp.settings import BARE_JID, XMPPSettings
from postgate.adapters.platforms.xmpp.stream import Declined, Stream
from postgate.domain.content import Content
from postgate.domain.errors import Misconfigured, PostgateError, Unreachable
from postgate.domain.outcomes import Accepted, Looked, NotSent, Outcome, Refused, Unknown
from postgate.domain.platform import Finding, Inbox, Search, Upload


class Session:
    def __init__(self, settings: XMPPSettings, downloads: Downloads) -> None:
        self._settings = settings
        self._downloads = downloads
        self._http = Http()
        self._stream = Lasting(lambda: Stream.open(settings))

    async def prepare_archive(self) -> None:
        """Some servers archive nothing, or only contacts, until they are told otherwise."""
        stream, jid = await self._stream.get(), self._settings.jid
        with suppress(Declined):  # a server need not offer the choice
            lists = (xml.element(f"{xml.MAM}{name}") for name in ("always", "never"))
            await stream.ask(jid, xml.element(f"{xml.MAM}prefs", *lists, default="always"), "set")
        try:
            await archive.newest(stream, jid)
        except Declined as error:
            kind = Unreachable if error.temporary else Misconfigured
            raise kind(f"the XMPP account needs a message archive (mod_mam): {error}") from None

    async def listen(self, inbox: Inbox) -> None:
        reader = Reader(self._settings, self._downloads.allows)
        await Listener(await self._stream.get(), reader, inbox).run()

    async def say(self, chat: str, content: Content, key: str, *extras: Element) -> Outcome:
        stream = await self._reach(chat)
        body = render.body_of(content)
        if present := stream.occupants.get(chat):
            body = without_highlights(body, lambda n: n.casefold() in present, render.SPARE_BYTES)
        return await self._post(stream, chat, body, key, *render.styling_of(content), *extras)

    async def share(self, chat: str, upload: Upload, key: str) -> Outcome:
        stream = await self._reach(chat)
        with _before_sending("the upload"):
            url = await files.put(stream, self._http, self._downloads, upload)
        link = xml.element(f"{xml.LINK}x", xml.element(f"{xml.LINK}url", text=url))
        return await self._post(stream, chat, url, key, link)

    async def typing(self, chat: str) -> Outcome:
        stream = await self._reach(chat)
        hint = xml.element(f"{xml.STATES}composing"), xml.element(f"{xml.HINTS}no-store")
        stream.send(self._message(chat, *hint))
        return Accepted()

    async def _reach(self, chat: str) -> Stream:
        if not _is_address(chat):
            raise Failed(Refused("the chat is not an XMPP address"))
        with _before_sending("the room"):
            stream = await self._stream.get()
            if chat in self._settings.join:
                await rooms.enter(stream, chat)
        return stream

    def _message(self, chat: str, *children: Element) -> Element:
        kind = "groupchat" if chat in self._settings.join else "chat"
        return xml.element(f"{xml.CLIENT}message", *children, to=chat, type=kind)

    async def _post(
        self, stream: Stream, chat: str, body: str, key: str, *extras: Element
    ) -> Outcome:
        if stream.failure:
            return NotSent(str(stream.failure))
        # Each attempt has its own id, or the archived bounce of one would fail the next.
        name, in_room = f"{key}.{secrets.token_hex(3)}", chat in self._settings.join
        message = self._message(
            chat,
            xml.element(f"{xml.CLIENT}body", text=body),
            xml.element(f"{xml.IDS}origin-id", id=name),
            xml.element(f"{xml.STATES}active"),
            *([] if in_room else [xml.element(f"{xml.RECEIPTS}request")]),
            *extras,
        )
        message.set("id", name)
        with stream.collecting(name) as errors:
            stream.send(message)
            try:
                await self._catch_up_with(stream, chat if in_room else self._settings.domain)
            except PostgateError as error:
                if not errors:
                    return Unknown(str(error))
        if not errors:
            return Accepted(name)
        reason = xml.condition(errors[0])
        if left_room := in_room and reason == "not-acceptable":
            stream.rooms.discard(chat)
        return (NotSent if left_room or xml.is_temporary(errors[0]) else Refused)(reason)

    async def _catch_up_with(self, stream: Stream, handler: str) -> None:
        """Stanzas are handled in order (RFC 6120, 10.1), so any refusal precedes this reply."""
        if handler != self._settings.domain:
            await stream.features(handler)
            return
        with suppress(Declined):  # from our own server, an error is as good a sign
            await stream.ask(handler, xml.element(f"{xml.PING}ping"))

    async def find(self, search: Search) -> Looked:
        try:
            return await archive.look(await self._stream.get(), search)
        except PostgateError as error:
            for_good = isinstance(error, Declined) and not error.temporary
            return Looked(
                "blind" if for_good else "partial", cursor=search.cursor, detail=str(error)
            )

    async def diagnose(self) -> list[Finding]:
        stream, findings = await self._stream.get(), []
        for room in self._settings.join:
            try:
                await rooms.enter(stream, room)
                if rooms.SHOWS_ADDRESSES not in await stream.features(room):
                    text = f"{room} hides addresses, so those in allow match nobody there"
                    findings.append(Finding("warning", text))
            except PostgateError as error:
                findings.append(Finding("problem", f"cannot use the room {room}: {error}"))
        if not await files.upload_service(stream):
            findings.append(Finding("warning", "no upload service: files cannot be sent"))
        return findings

    async def aclose(self) -> None:
        await self._stream.aclose()
        await self._http.aclose()


def _is_address(chat: str) -> bool:
    try:
        return bool(BARE_JID.fullmatch(chat) and JID(chat))
    except InvalidJID:
        return False


@contextmanager
def _before_sending(subject: str) -> Iterator[None]:
    try:
        yield
    except Declined as error:
        failure = NotSent if error.temporary else Refused
        raise Failed(failure(f"{subject} was refused: {error}")) from None
    except PostgateError as error:
        raise Failed(NotSent(str(error))) from None
