"""Which mail may be answered: written to us, by a person, from an address that is proven."""

import re
from email.message import EmailMessage

from postgate.adapters.platforms.email.settings import ADDRESS, EmailSettings

_AUTOMATIC_HEADERS = ("list-id", "list-unsubscribe", "x-autoreply", "x-autorespond")
_ROBOT = re.compile(r"(mailer-daemon|postmaster|(do[._-]?not|no)[._-]?reply)([+-].*)?@")
_TOKEN = re.compile(r'\\.|[()"]|[^\\()"]+', re.DOTALL)


def raw(mail: EmailMessage, name: str) -> list[str]:
    """A header's values, topmost first. Decoding them would let a value pose as syntax."""
    return [str(value) for key, value in mail.raw_items() if key.lower() == name]


def addresses(mail: EmailMessage, *names: str) -> list[str]:
    headers = [header for name in names for header in mail.get_all(name, ())]
    return [each.addr_spec.lower() for header in headers for each in header.addresses]


def objection(mail: EmailMessage, settings: EmailSettings) -> str | None:
    """Why this mail gets no answer, not even a refusal: that would go to a forged address."""
    senders = addresses(mail, "from")
    if len(senders) != 1 or not ADDRESS.fullmatch(senders[0]):
        return "it does not have exactly one plain From address"
    if senders[0] == settings.address or _ROBOT.match(senders[0]) or _is_automatic(mail):
        return "it is automatic"
    # A signed mail to somebody else stays signed when that reader passes it on.
    if settings.address not in addresses(mail, "to", "cc"):
        return f"{settings.address} is not in To or Cc"
    if settings.verify_senders and not _is_proven(mail, senders[0], settings.authserv_id):
        return f"{settings.authserv_id} does not vouch for its From address"
    return None


def _is_automatic(mail: EmailMessage) -> bool:
    def words(name: str) -> set[str]:
        return {re.split(r"[\s;(]", value.strip().lower())[0] for value in raw(mail, name)}

    return bool(
        words("auto-submitted") - {"no"}
        or words("precedence") & {"bulk", "list", "junk", "auto_reply"}
        or "<>" in words("return-path")
        or any(name in mail for name in _AUTOMATIC_HEADERS)
        or mail.get_content_type() == "multipart/report"
    )


def verdicts(mail: EmailMessage) -> list[tuple[str, list[list[str]]]]:
    """Each Authentication-Results header (RFC 8601): who wrote it, and each result's words."""
    found = []
    for header in raw(mail, "authentication-results"):
        author, *results = (part.split() for part in _bare(header).lower().split(";"))
        found.append(("".join(author[:1]), [words for words in results if words]))
    return found


def _is_proven(mail: EmailMessage, sender: str, authserv_id: str) -> bool:
    # A server puts its header on top. Any further one in its name may be the sender's work.
    results = next((each for author, each in verdicts(mail) if author == authserv_id.lower()), [])
    domain = sender.partition("@")[2]
    proofs = {
        "dmarc=pass": {f"header.from={domain}"},
        "dkim=pass": {f"header.d={domain}", f"header.i=@{domain}"},
    }
    failed = any(result == "dmarc=fail" for result, *_ in results)
    return not failed and any(proofs.get(result, set()) & set(about) for result, *about in results)


def _bare(header: str) -> str:
    """Without comments and quoted strings, in which a server repeats what the sender said."""
    kept, depth, quoted = [], 0, False
    for token in _TOKEN.findall(header):
        if token == '"' and not depth:
            quoted = not quoted
        elif token in "()" and not quoted:
            depth = max(0, depth + (1 if token == "(" else -1))
            kept.append(" ")
        elif not (depth or quoted):
            kept.append(token)
    return "".join(kept)
