"""Reaching a server that speaks its own protocol over TCP."""

import ssl
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, FilePath

from postgate.domain.errors import Misconfigured, PostgateError, Unreachable
from postgate.domain.policy import ChannelSettings, Seconds, Section


class Server(Section):
    host: Annotated[str, Field(pattern=r"^[\w.:-]+$")]
    port: Annotated[int, Field(ge=1, le=65535)] | None = None  # None: the usual one
    # starttls never falls back to plain text.
    security: Literal["tls", "starttls", "none"] = "tls"


class ServerSettings(ChannelSettings):
    ca_file: FilePath | None = None  # trusted in place of the system's authorities
    heartbeat_s: Seconds = 60
    timeout_s: Seconds = 30


@cache
def tls_context(ca_file: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError:
        raise Misconfigured(f"ca_file: {ca_file} holds no PEM certificate") from None


def connection_error(server: str, error: BaseException) -> PostgateError:
    """What a broken or refused connection means to the operator."""
    for cause in (error, error.__cause__):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return Misconfigured(
                f"{server} has a certificate that cannot be trusted ({cause.verify_message}); "
                "for a private authority, set ca_file"
            )
        if isinstance(cause, ssl.SSLError) and cause.reason == "WRONG_VERSION_NUMBER":
            return Misconfigured(f"{server} does not speak TLS on this port; check security")
    reason = "no reply in time" if isinstance(error, TimeoutError) else str(error)
    return Unreachable(f"{server} is not available: {reason or 'the connection was closed'}")
