"""Content as a mail that keeps its thread and invites no automatic answer."""

import re
from email import policy
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formatdate

from postgate.adapters.bodies import media_type_of
from postgate.adapters.html import to_html
from postgate.adapters.platforms.email.reading import MESSAGE_ID, OUR_MARK, Latest
from postgate.adapters.platforms.email.settings import EmailSettings
from postgate.adapters.platforms.shared.markup import Dialect
from postgate.domain.content import Content, File

SUBJECT_CHARS = 70
_PLAIN = Dialect(escape=str, escape_code=str, delimiters={"code": "`"})
# Seven bits pass every server. Folding would turn a long id into an encoded word.
_POLICY = policy.SMTP.clone(cte_type="7bit", refold_source="none")


def message_id(settings: EmailSettings, key: str) -> str:
    return f"{key}{OUR_MARK}{settings.domain}"


def compose(
    settings: EmailSettings, to: str, latest: Latest | None, content: Content, key: str
) -> EmailMessage:
    mail = EmailMessage(_POLICY)
    mail["From"] = Address(settings.name, addr_spec=settings.address)
    mail.set_raw("To", to)
    mail["Subject"] = _header_text(_subject(latest, content))
    mail["Date"] = formatdate(usegmt=True)
    mail.set_raw("Message-ID", f"<{message_id(settings, key)}>")
    ids = MESSAGE_ID.findall(f"<{latest.thread}> <{latest.message_id}>") if latest else []
    if ids:
        mail.set_raw("In-Reply-To", f"<{ids[-1]}>")
        mail.set_raw("References", " ".join(f"<{each}>" for each in dict.fromkeys(ids)))
    mail["Auto-Submitted"] = "auto-replied" if latest else "auto-generated"  # RFC 3834
    mail["X-Auto-Response-Suppress"] = "OOF, AutoReply"  # Exchange's own
    mail.set_content(_PLAIN.render(content))
    if content.spans:
        mail.add_alternative(to_html(content), subtype="html")
    return mail


def attach(mail: EmailMessage, file: File, data: bytes) -> None:
    maintype, subtype = media_type_of(file).lower().split("/")
    if maintype in ("multipart", "message"):  # these may not be sent in base64
        maintype, subtype = "application", "octet-stream"
    mail.add_attachment(data, maintype, subtype, filename=_header_text(file.name))


def _subject(latest: Latest | None, content: Content) -> str:
    if latest is None:
        opening = content.file.name if content.file else content.text.strip().partition("\n")[0]
        return opening[:SUBJECT_CHARS]
    return latest.subject if latest.subject.lower().startswith("re:") else f"Re: {latest.subject}"


def _header_text(text: str) -> str:
    """The email package would decode an encoded word, line breaks and all."""
    return " ".join(re.sub(r"[\x00-\x1f]", " ", text).split()).replace("=?", "= ?")
