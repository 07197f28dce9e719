"""The top-level settings. Those of channels and agents belong to their adapters."""

import ipaddress
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal, get_args

import platformdirs
from pydantic import AfterValidator, AnyHttpUrl, BaseModel, Field, SecretStr, SerializeAsAny

from postgate.adapters.standard_webhooks import SigningSecret
from postgate.domain.policy import DEFAULT_TENANT, AgentSettings, ChannelSettings, Limits, Section
from postgate.domain.requests import Settled

_SCHEME = re.compile(r"postgres(ql)?(\+\w+)?://", re.IGNORECASE)
_WRITTEN_PASSWORD = re.compile(r"^postgresql://[^:/@]*:([^/@]*)@|password=([^&]*)")


def _default_home() -> Path:
    if os.name == "posix" and os.geteuid() == 0:
        return Path("/var/lib/postgate")  # the server's account cannot enter root's own folder
    return platformdirs.user_data_path("postgate")


def _url_parts(url: str) -> dict[str, str]:
    import psycopg.conninfo  # slow to import, and only some commands need it

    try:
        return {key: str(value) for key, value in psycopg.conninfo.conninfo_to_dict(url).items()}
    except (psycopg.Error, UnicodeError):  # their text quotes the URL
        raise ValueError(
            "is not a valid Postgres URL; check the options after ?, "
            "and write % as %25 and a space as %20"
        ) from None


def _database_url(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip()
    if not (scheme := _SCHEME.match(text)):
        raise ValueError("must look like postgresql://user:password@host:5432/database")
    url = "postgresql://" + text[scheme.end() :]
    parts = _url_parts(url)
    # A part of the password would be taken for an address, and shown in connection errors.
    place = url.partition("?")[0].removeprefix("postgresql://")
    if place.count("@") > 1 or "@" in place.partition("/")[2]:
        raise ValueError("has @ or / in its user name or password; write them as %40 and %2F")
    for port in filter(None, parts.get("port", "").split(",")):
        if not (re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 65536):
            raise ValueError("has a port that is not a number from 1 to 65535")
    return SecretStr(url)


def _token(secret: SecretStr) -> SecretStr:
    value = secret.get_secret_value().strip()
    if not re.fullmatch("[!-~]+", value):
        raise ValueError("must be ASCII text without spaces, and not empty")
    return SecretStr(value)


def _host(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+", text):
        try:
            ipaddress.ip_address(text)
        except ValueError:
            raise ValueError("must be a host name or IP address, with no scheme or port") from None
    return text


Token = Annotated[SecretStr, AfterValidator(_token)]
Days = Annotated[float, Field(gt=0, le=36_500)]


class HttpSettings(Section):
    host: Annotated[str, AfterValidator(_host)] = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8470  # 0: any that is free
    token: Token | None = None
    read_tokens: tuple[Token, ...] = ()
    allowed_hosts: tuple[str, ...] = ()


class TenantSettings(Section):
    tokens: tuple[Token, ...] = ()
    read_tokens: tuple[Token, ...] = ()
    limits: Limits = Limits()
    retention_days: Days | None = None  # None: the top-level setting


class TranscriptionSettings(Section):
    base_url: AnyHttpUrl
    model: Annotated[str, Field(min_length=1)]
    api_key: Token | None = None


class TraceSettings(Section):
    endpoint: AnyHttpUrl
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    service: Annotated[str, Field(min_length=1)] = "postgate"
    sample: Annotated[float, Field(ge=0, le=1)] = 1


class CallbackSettings(Section):
    url: AnyHttpUrl
    secret: SigningSecret
    tenant: str = DEFAULT_TENANT
    events: tuple[Settled, ...] = get_args(Settled)


class Settings(Section):
    home: Path = Field(default_factory=_default_home)
    database_url: Annotated[SecretStr, AfterValidator(_database_url)] | None = None
    postgres_bin: Path | None = None
    http: HttpSettings = HttpSettings()
    transcription: TranscriptionSettings | None = None
    traces: TraceSettings | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["plain", "json"] = "plain"
    lease_s: Annotated[float, Field(ge=1, allow_inf_nan=False)] = 6
    shutdown_grace_s: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 20
    retention_days: Days | None = None
    channels: dict[str, SerializeAsAny[ChannelSettings]] = Field(default_factory=dict)
    agents: dict[str, SerializeAsAny[AgentSettings]] = Field(default_factory=dict)
    tenants: dict[str, TenantSettings] = Field(default_factory=dict)
    callbacks: dict[str, CallbackSettings] = Field(default_factory=dict)

    def secrets(self) -> list[str]:
        """Every secret value, longest first, so that masking one leaves no part of another."""
        found = set(_secrets_in(self))
        if self.database_url:
            url = self.database_url.get_secret_value()
            found.update(*_WRITTEN_PASSWORD.findall(url))
            found.update(value for key, value in _url_parts(url).items() if "password" in key)
        return sorted(found - {""}, key=lambda secret: (-len(secret), secret))


def _secrets_in(value: object) -> Iterator[str]:
    match value:
        case SecretStr():
            yield value.get_secret_value()
        case BaseModel():
            yield from _secrets_in(dict(value))
        case Mapping():
            yield from _secrets_in(list(value.values()))
        case list() | tuple() | set() | frozenset():
            for item in value:
                yield from _secrets_in(item)
