"""A mail as a Message, and a bounce as a Receipt."""

import re
from collections.abc import Iterator
from email import message_from_bytes, policy
from email.message import EmailMessage
from typing import NamedTuple, cast

import msgspec

from postgate.adapters.platforms.email import text
from postgate.adapters.platforms.email.screening import addresses, raw
from postgate.adapters.platforms.shared.commands import as_command
from postgate.domain.inbound import FileRef, Message, Quote, Receipt, Sender
from postgate.domain.text import storable

MESSAGE_ID = re.compile(r"<([!-;=?-~]{1,250})>")
OUR_MARK = ".postgate@"  # in the Message-ID of each mail that we send
_FORWARD = re.compile(r"(fwd?|wg|tr|rv):", re.IGNORECASE)
_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime")


class Latest(NamedTuple):
    """What a reply needs to stay in its thread. It travels as the chat's context."""

    thread: str
    message_id: str
    subject: str


def parse(data: bytes) -> EmailMessage:
    return message_from_bytes(data, policy=policy.default)


def _ids(mail: EmailMessage, *names: str) -> list[str]:
    return MESSAGE_ID.findall(" ".join(value for name in names for value in raw(mail, name)))


def latest_of(mail: EmailMessage, fallback_id: str) -> Latest:
    own = [*_ids(mail, "message-id"), fallback_id][0]
    root = [*_ids(mail, "references", "in-reply-to"), own][0]
    return Latest(root, own, storable(str(mail.get("subject", ""))).strip()[:500])


def envelope(mail: EmailMessage, place: str, unreadable: str = "") -> Message:
    """All that the headers say. `place` is where the mail is in the mailbox."""
    latest = latest_of(mail, f"{place}@imap.invalid")
    author = mail["from"].addresses[0]
    sender = Sender(author.addr_spec.lower(), storable(author.display_name))
    return Message(
        chat=sender.id,
        thread=latest.thread,
        id=latest.message_id,
        sender=sender,
        text="",
        unreadable=unreadable,
        context=msgspec.json.encode(latest).decode(),
    )


def message(mail: EmailMessage, place: str) -> Message:
    if mail.get_content_type() in _ENCRYPTED:
        return envelope(mail, place, "I cannot read encrypted mail.")
    subject = latest_of(mail, "").subject
    words, history = text.body_of(mail), ""
    parents = _ids(mail, "in-reply-to", "references")
    is_reply = parents and not _FORWARD.match(subject)
    if is_reply:
        words, history = text.split_history(words)
    words = text.without_signature(words)
    if command := as_command(words):
        words = command.partition("\n")[0]  # what follows is "Sent from my phone"
    elif not is_reply and not words.startswith(subject):
        words = f"{subject}\n\n{words}".strip()
    files = tuple(
        FileRef(f"{place}.{index}", _name(part), part.get_content_type(), len(content_of(part)))
        for index, part in enumerate(attachments(mail))
    )
    # A mail of ours that opened a thread is in no conversation's history.
    answers_our_opening = history and len(set(parents)) == 1 and OUR_MARK in parents[0]
    return msgspec.structs.replace(
        envelope(mail, place, "" if words or files else "I found no new text in your mail."),
        text=storable(words),
        files=files,
        quote=Quote(storable(history.strip()), ours=True) if answers_our_opening else None,
    )


def attachments(part: EmailMessage) -> Iterator[EmailMessage]:
    if part.get_content_maintype() == "multipart":
        for each in part.iter_parts():
            yield from attachments(cast(EmailMessage, each))
    elif not part.get_content_subtype().endswith("-signature") and (
        part.is_attachment() or part.get_filename() or part.get_content_maintype() != "text"
    ):
        yield part


def content_of(part: EmailMessage) -> bytes:
    if part.is_multipart():  # an attached mail
        return cast(EmailMessage, part.get_payload(0)).as_bytes()
    return cast(bytes, part.get_payload(decode=True))


def _name(part: EmailMessage) -> str:
    return storable(part.get_filename() or "attachment")


def is_report(mail: EmailMessage) -> bool:
    return mail.get_content_type() == "multipart/report"


def bounce(report: EmailMessage) -> Receipt | None:
    """From a delivery status notification (RFC 3464). Knowing our Message-ID is its proof."""
    parts = cast(list[EmailMessage], list(report.iter_parts()))
    if len(parts) < 3 or parts[1].get_content_type() != "message/delivery-status":
        return None
    failures = [each for each in parts[1].walk() if each.get("action", "").lower() == "failed"]
    original = parse(content_of(parts[2]))
    ids, recipients = _ids(original, "message-id"), addresses(original, "to")
    if not (failures and recipients and ids and OUR_MARK in ids[0]):
        return None
    status = re.search(r"\d\.\d{1,3}\.\d{1,3}", failures[0].get("status", ""))
    detail = f"bounced with status {status[0]}" if status else "bounced"
    return Receipt(chat=recipients[0], message_id=ids[0], status="failed", detail=detail)
