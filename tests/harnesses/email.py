import secrets
from email import policy
from email.message import EmailMessage

from postgate.adapters.platforms.email import Email
from postgate.domain.platform import Destination
from postgate.testing.conformance import Attachment, Peer, Shown
from tests.simulators.mail import PASSWORD, Submission, deliver, dovecot
from tests.simulators.tcp import TcpHarness

PROOF = "mail.test; dmarc=pass (p=reject) header.from=people.test"


class EmailHarness(TcpHarness):
    adapter = Email
    tested_against = (Peer("real server", "Dovecot"), Peer("real server", "aiosmtpd"))
    lacks = frozenset({"group", "unaddressed", "mentions", "throttling", "voice"})
    sender = "direct1@people.test"
    address = "bot@mail.test"
    imap_port = smtp_port = 1

    async def start(self):
        self.address = f"bot{secrets.token_hex(6)}@mail.test"
        self.submission = Submission()
        self._roots, self._last = {}, {}
        self.imap_port = await self.relay(dovecot().imap)
        self.smtp_port = await self.relay(await self.submission.serve(self.stack))

    def settings(self):
        return {
            "platform": "email",
            "address": self.address,
            "password": PASSWORD,
            "imap": {"host": "127.0.0.1", "port": self.imap_port, "security": "none"},
            "smtp": {"host": "127.0.0.1", "port": self.smtp_port, "security": "none"},
            "authserv_id": "mail.test",
            "allow": [self.sender, "*"],
            "max_mails_per_hour": 100_000,
            "heartbeat_s": 0.05,  # Dovecot holds each IDLE notice back for half a second
            "timeout_s": 3,
        }

    def wrong_credentials(self):
        return {"password": "not-the-password"}

    def draft(self, text, headers=()):
        """A proven mail from `sender`. A header that is given as None is left out."""
        mail = EmailMessage(policy.SMTP.clone(refold_source="none"))
        usual = {
            "Authentication-Results": PROOF,
            "From": f"Ada <{self.sender}>",
            "To": self.address,
            "Message-ID": f"<{secrets.token_hex(8)}@people.test>",
        }
        for name, value in (usual | dict(headers)).items():
            if value is not None:
                mail.set_raw(name, value)
        mail.set_content(text)
        return mail

    async def post(self, mail):
        await deliver(self.sender, self.address, bytes(mail))

    async def say(self, chat, text, *, mention=True, file=None):
        root = self._roots.get(chat)
        mail = self.draft(text, {"From": _person(chat), "References": root})
        if file:
            mail.add_attachment(file.data, *file.media_type.split("/"), filename=file.name)
        self._last[chat] = mail
        await self.post(mail)
        root = self._roots.setdefault(chat, str(mail["Message-ID"]))
        return Destination(_person(chat), root[1:-1])

    async def send_file(self, chat, file):
        await self.say(chat, "", file=file)

    async def redeliver(self, chat):
        await self.post(self._last[chat])

    async def ever_shown(self, chat):
        root = self._roots.get(chat, "")
        return [
            _shown(mail)
            for recipient, mail in self.submission.sent
            if recipient == _person(chat) and mail.get("References", root).startswith(root)
        ]

    def is_write(self, data):
        return data.endswith(b"\r\n.\r\n")

    def refusal(self, data):
        return b"554 5.7.1 Message rejected\r\n", b""

    def breakdown(self):
        return f"Segmentation fault near {PASSWORD}\r\n".encode()


def _person(chat):
    return f"{chat.kind}{chat.number}@people.test"


def _shown(mail):
    files = [
        Attachment(part.get_filename(), part.get_content_type(), part.get_content())
        for part in mail.iter_attachments()
    ]
    text = mail.get_body(("plain",)).get_content().replace("\r\n", "\n").removesuffix("\n")
    return Shown([text], file=files[0] if files else None)
