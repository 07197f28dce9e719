"""Which addresses may become links, and how they are spelled there."""

import re
from urllib.parse import quote, unquote

_MAX_ADDRESS = 2048
_MAX_HOST = 253
_RESERVED = ";/?:@&=+$,!*'()#"

_ADDRESS = re.compile(
    r"(?i:https?)://(?:[^/?#]*@)?(?P<host>\[[0-9A-Fa-f:.]+\]|[^/?#:@]+)|(?i:mailto):.", re.ASCII
)
# Matrix clients show links to this host as mentions.
_MENTION_HOST = re.compile(r"\.matrix\.to\b")
_NEEDS_ENCODING = re.compile(rf"[^A-Za-z0-9_.~{_RESERVED}-](?<!%(?=[0-9A-Fa-f]{{2}}))")
_DOT = re.compile("[.。．｡]")


def linkable(address: str) -> str:
    """The address in ASCII, or nothing if it is not safe to link to."""
    found = _ADDRESS.match(address) if len(address) <= _MAX_ADDRESS else None
    if not found or len(host := found["host"] or "") > _MAX_HOST:
        return ""
    if not host.isascii():
        host = ".".join(map(_ascii_label, _DOT.split(host)))
    if _MENTION_HOST.search(f".{unquote(host).lower()}"):
        return ""
    if not _NEEDS_ENCODING.search(address):
        return address
    start, end = found.span("host") if host else (0, 0)
    is_ipv6 = host.startswith("[") and ":" in host
    spelled = _encoded(address[:start]) + (host if is_ipv6 else _encoded(host))
    spelled += _encoded(address[end:])
    return spelled if len(spelled) <= _MAX_ADDRESS else ""


def _ascii_label(label: str) -> str:
    return label if label.isascii() else f"xn--{label.encode('punycode').decode()}"


def _encoded(text: str) -> str:
    return _NEEDS_ENCODING.sub(lambda found: quote(found[0]), text)
