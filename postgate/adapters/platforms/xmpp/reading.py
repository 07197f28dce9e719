"""An archived stanza as a Message or a Receipt."""

import mimetypes
from collections.abc import Callable
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from postgate.adapters.platforms.shared.commands import as_command
from postgate.adapters.platforms.shared.nicknames import addressing
from postgate.adapters.platforms.xmpp import rooms
from postgate.adapters.platforms.xmpp import stanzas as xml
from postgate.adapters.platforms.xmpp.archive import Entry
from postgate.adapters.platforms.xmpp.settings import XMPPSettings
from postgate.domain.inbound import FileRef, Message, Receipt, Sender

ENCRYPTED = "I cannot read encrypted messages. Please turn encryption off for this chat."


def receipt(stanza: Element) -> Receipt | None:
    chat, _ = xml.origin(stanza)
    if stanza.get("type") == "error" and (failed := stanza.get("id")):
        return Receipt(chat=chat, message_id=failed, status="failed", detail=xml.condition(stanza))
    if delivered := xml.attribute(stanza, f"{xml.RECEIPTS}received", "id"):
        return Receipt(chat=chat, message_id=delivered, status="delivered")
    return None


class Reader:
    def __init__(self, settings: XMPPSettings, can_fetch: Callable[[str], bool]) -> None:
        self._settings = settings
        self._can_fetch = can_fetch

    def direct(self, entry: Entry) -> Message | Receipt | None:
        stanza = entry.message
        sender, _ = xml.origin(stanza)
        # A private message through a room bears the room's address, not the person's.
        by_room = sender in self._settings.join or stanza.find(f"{xml.MUC_USER}x") is not None
        if by_room or sender == self._settings.jid or "@" not in sender:
            return None
        if stanza.get("type", "normal") not in ("chat", "normal") or not _is_new_text(stanza):
            return receipt(stanza)
        return self._message(entry, sender, Sender(sender, sender.partition("@")[0]))

    def in_room(self, entry: Entry, room: str, features: frozenset[str]) -> Message | None:
        stanza = entry.message
        _, nick = xml.origin(stanza)
        if rooms.SHOWS_ADDRESSES in features:
            # The room's own note comes last, after any that the sender made up.
            items = stanza.findall(f"{xml.MUC_USER}x/{xml.MUC_USER}item")
            sender = items[-1].get("jid", "").partition("/")[0].lower() if items else ""
        else:
            number = xml.attribute(stanza, f"{xml.OCCUPANT}occupant-id", "id")
            sender = number and f"{room}/{number}"
        ours = sender == self._settings.jid or nick == self._settings.room_nick
        if ours or not (sender and nick and _is_new_text(stanza)):
            return None
        return self._message(entry, room, Sender(sender, nick))

    def _message(self, entry: Entry, chat: str, sender: Sender) -> Message:
        stanza, direct = entry.message, chat == sender.id
        text = stanza.findtext(f"{xml.CLIENT}body", "")
        link = stanza.findtext(f"{xml.LINK}x/{xml.LINK}url")
        files = (_file(text),) if link == text and self._can_fetch(text) else ()
        if direct:
            text, addressed = as_command(text) or text, True
        else:
            nick = self._settings.room_nick.casefold()
            text, addressed = addressing(text, lambda name: name.casefold() == nick)
        encrypted = stanza.find(f"{xml.ENCRYPTION}encryption") is not None
        return Message(
            chat=chat,
            id=entry.id,
            sender=sender,
            text="" if files or encrypted else text,
            direct=direct,
            addressed=addressed,
            files=files,
            unreadable=ENCRYPTED if encrypted else "",
        )


def _is_new_text(stanza: Element) -> bool:
    corrects = stanza.find(f"{xml.CORRECTION}replace") is not None
    return bool(stanza.findtext(f"{xml.CLIENT}body", "").strip()) and not corrects


def _file(url: str) -> FileRef:
    name = unquote(url.partition("?")[0].rpartition("/")[2]) or "file"
    return FileRef(url, name, mimetypes.guess_type(name)[0] or "application/octet-stream")
