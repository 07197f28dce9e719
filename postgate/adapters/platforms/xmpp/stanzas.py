"""The XML that this adapter speaks."""

from xml.etree.ElementTree import Element

CLIENT = "{jabber:client}"
CORRECTION = "{urn:xmpp:message-correct:0}"
DELAY = "{urn:xmpp:delay}"
DISCO_INFO = "{http://jabber.org/protocol/disco#info}"
DISCO_ITEMS = "{http://jabber.org/protocol/disco#items}"
ENCRYPTION = "{urn:xmpp:eme:0}"
FORM = "{jabber:x:data}"
FORWARD = "{urn:xmpp:forward:0}"
HINTS = "{urn:xmpp:hints}"
IDS = "{urn:xmpp:sid:0}"
LINK = "{jabber:x:oob}"
MAM = "{urn:xmpp:mam:2}"
MUC = "{http://jabber.org/protocol/muc}"
MUC_USER = "{http://jabber.org/protocol/muc#user}"
OCCUPANT = "{urn:xmpp:occupant-id:0}"
PAGING = "{http://jabber.org/protocol/rsm}"
PING = "{urn:xmpp:ping}"
RECEIPTS = "{urn:xmpp:receipts}"
STATES = "{http://jabber.org/protocol/chatstates}"
STYLING = "{urn:xmpp:styling:0}"
UPLOAD = "{urn:xmpp:http:upload:0}"


def element(tag: str, *children: Element, text: str | None = None, **attributes: str) -> Element:
    made = Element(tag, attributes)
    made.text = text
    made.extend(children)
    return made


def attribute(stanza: Element, path: str, name: str) -> str:
    found = stanza.find(path)
    return "" if found is None else found.get(name, "")


def origin(stanza: Element) -> tuple[str, str]:
    """The bare address that it is from, and the resource or nickname."""
    bare, _, resource = stanza.get("from", "").partition("/")
    return bare.lower(), resource


def condition(stanza: Element) -> str:
    """An error's defined name. Its free text is left out, since it may quote the message."""
    names = (each.tag.rpartition("}")[2] for each in stanza.iterfind(f"{CLIENT}error/*"))
    return next((name[:60] for name in names if name != "text"), "undefined-condition")


def is_temporary(stanza: Element) -> bool:
    waits = attribute(stanza, f"{CLIENT}error", "type") == "wait"
    return waits or condition(stanza).startswith("remote-server-")
