"""Dovecot holds the mailboxes, and aiosmtpd takes submissions."""

import asyncio
import grp
import os
import pwd
import smtplib
import ssl
from email import message_from_bytes, policy
from functools import cache
from types import SimpleNamespace

from aiosmtpd.smtp import SMTP, AuthResult

from tests.peers import free_port
from tests.simulators.daemons import launch, program, server_folder

PASSWORD = "mailbox-secret"
CONFIGURATION = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = /dev/stderr
hostname = mail.test
listen = 127.0.0.1
protocols = imap lmtp
ssl_cert = <{folder}/tls.crt
ssl_key = <{folder}/tls.key
auth_failure_delay = 0
default_internal_user = {user.pw_name}
default_internal_group = {group}
default_login_user = {login_user}
first_valid_uid = 1
mail_location = maildir:~/Maildir
mail_fsync = never
mail_max_userip_connections = 100
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={user.pw_uid} gid={user.pw_gid} home={folder}/home/%n
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  service_count = 0
  inet_listener imap {{
    port = {imap}
  }}
  inet_listener imaps {{
    port = {imaps}
  }}
}}
service lmtp {{
  inet_listener lmtp {{
    address = 127.0.0.1
    port = {lmtp}
  }}
}}
"""


@cache
def dovecot():
    command, folder = program("dovecot"), server_folder()
    ports = {name: free_port() for name in ("imap", "imaps", "lmtp")}
    user = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")
    (folder / "home").mkdir()
    os.chown(folder / "home", user.pw_uid, user.pw_gid)
    configuration = CONFIGURATION.format(
        folder=folder,
        user=user,
        group=grp.getgrgid(user.pw_gid).gr_name,
        login_user=user.pw_name if os.getuid() else "dovenull",
        password=PASSWORD,
        **ports,
    )
    (folder / "dovecot.conf").write_text(configuration)
    launch([command, "-F", "-c", folder / "dovecot.conf"], folder, *ports.values())
    return SimpleNamespace(folder=folder, **ports)


async def deliver(sender, recipient, data):
    def by_lmtp():
        with smtplib.LMTP("127.0.0.1", dovecot().lmtp, "mail.test") as client:
            client.sendmail(sender, [recipient], data)

    await asyncio.to_thread(by_lmtp)


class Submission:
    """An aiosmtpd handler that passes mail to Dovecot, and keeps a parsed copy."""

    def __init__(self):
        self.sent = []  # (recipient, mail)
        self.replies = {}  # by command, in place of 250

    async def serve(self, stack, security="none", **options):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(dovecot().folder / "tls.crt", dovecot().folder / "tls.key")
        server = await asyncio.get_running_loop().create_server(
            lambda: SMTP(
                self,
                hostname="mail.test",
                authenticator=self._authenticate,
                auth_require_tls=security == "starttls",
                tls_context=context if security == "starttls" else None,
                **options,
            ),
            "127.0.0.1",
            0,
            ssl=context if security == "tls" else None,
        )
        stack.callback(server.close)
        return server.sockets[0].getsockname()[1]

    def _authenticate(self, server, session, envelope, mechanism, given):
        return AuthResult(success=given.password == PASSWORD.encode(), handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        envelope.rcpt_tos.append(address)
        return self.replies.get("RCPT", "250 OK") if session.authenticated else "530 Log in first"

    async def handle_DATA(self, server, session, envelope):
        if "DATA" in self.replies:
            return self.replies["DATA"]
        for recipient in envelope.rcpt_tos:
            await deliver(envelope.mail_from, recipient, envelope.content)
            mail = message_from_bytes(envelope.content, policy=policy.default)
            self.sent.append((recipient, mail))
        return "250 OK"
