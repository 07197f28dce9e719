"""Submitting one mail on a connection of its own. Only a failure after DATA leaves doubt."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

import anyio
from aiosmtplib import SMTP, SMTPException, SMTPResponseException

from postgate.adapters.platforms.email.settings import EmailSettings
from postgate.adapters.platforms.shared.calls import redact
from postgate.adapters.platforms.shared.servers import connection_error, tls_context
from postgate.domain.errors import Misconfigured, PostgateError, Unreachable
from postgate.domain.outcomes import Accepted, NotSent, Outcome, Refused, Unknown

PORTS = {"tls": 465, "starttls": 587, "none": 25}
# A server may scan a mail before it answers, and giving up early is how duplicates are made.
DATA_PATIENCE = 10
LOGIN_REQUIRED = 530
TOO_LARGE = 552


@asynccontextmanager
async def session(settings: EmailSettings) -> AsyncIterator[SMTP]:
    """Logged in, or Misconfigured or Unreachable."""
    server = settings.smtp
    client = SMTP(
        hostname=server.host,
        port=server.port or PORTS[server.security],
        use_tls=server.security == "tls",
        start_tls=server.security == "starttls",
        tls_context=tls_context(settings.ca_file),
        local_hostname=settings.domain,
        timeout=settings.timeout_s,
    )
    with closing(client):
        try:
            await client.connect()
            await client.ehlo()
            if client.supports_extension("auth"):  # a relay may go by our address instead
                await client.login(settings.login, settings.password.get_secret_value())
        except OSError as error:
            raise connection_error("the SMTP server", error) from None
        except SMTPResponseException as error:
            kind = Misconfigured if error.code >= 500 else Unreachable
            raise kind(f"the SMTP server refused the login: {_said(error, settings)}") from None
        except SMTPException as error:
            raise Misconfigured(f"the SMTP server cannot be used: {error}") from None
        yield client
        with anyio.move_on_after(1), suppress(SMTPException, OSError):
            await client.quit()


async def submit(settings: EmailSettings, to: str, data: bytes, message_id: str) -> Outcome:
    try:
        async with session(settings) as client:
            return await _transact(client, settings, to, data) or Accepted(message_id)
    except PostgateError as error:
        return NotSent(str(error))


async def _transact(client: SMTP, settings: EmailSettings, to: str, data: bytes) -> Outcome | None:
    step = "MAIL"
    try:
        size = [f"SIZE={len(data)}"] if client.supports_extension("size") else []
        await client.mail(settings.address, options=size)
        step = "RCPT"
        await client.rcpt(to)
        step = "DATA"
        await client.data(data, timeout=settings.timeout_s * DATA_PATIENCE)
    except (SMTPException, OSError) as error:
        if not (isinstance(error, SMTPResponseException) and 400 <= error.code < 600):
            lost = Unknown if step == "DATA" else NotSent
            return lost(f"no valid reply to {step}: {type(error).__name__}")
        # What is wrong with the account is not the mail's fault, and an operator can mend it.
        about_us = error.code == LOGIN_REQUIRED or (step == "MAIL" and error.code != TOO_LARGE)
        failure = NotSent if error.code < 500 or about_us else Refused
        return failure(f"{step}: {_said(error, settings)}")
    return None


def _said(error: SMTPResponseException, settings: EmailSettings) -> str:
    return redact(f"{error.code} {error.message}", settings.password)
