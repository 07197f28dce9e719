"""Checks for `postgate doctor`."""

from collections.abc import Iterator

from msgspec import Struct

from postgate.adapters.platforms.feishu import connection, history
from postgate.adapters.platforms.feishu.api import Api
from postgate.adapters.platforms.feishu.settings import FeishuSettings
from postgate.adapters.platforms.shared.calls import Failed
from postgate.domain.platform import Finding

_GRANTED = 1
_ALL_GROUP_MESSAGES = "im:message.group_msg"
# The least scope, others that also do, and what fails without any.
_NEEDED = (
    ("im:message:send_as_bot", ("im:message",), "the bot cannot answer"),
    ("im:message.p2p_msg:readonly", ("im:message.p2p_msg",), "direct messages do not arrive"),
)
_USEFUL = (
    (
        "im:message.group_at_msg:readonly",
        ("im:message.group_at_msg", _ALL_GROUP_MESSAGES),
        "mentions in groups do not arrive",
    ),
    (
        "im:message:readonly",
        ("im:message",),
        "quotes, received files, lost sends and missed messages cannot be read",
    ),
    ("im:resource", ("im:resource:upload",), "files cannot be sent"),
)


class _Scope(Struct):
    scope_name: str
    grant_status: int
    scope_type: str = "tenant"


class _Scopes(Struct):
    scopes: list[_Scope] = []


class _Reply(Struct):
    data: _Scopes


async def diagnose(api: Api, settings: FeishuSettings, chat: str | None) -> list[Finding]:
    findings = await _check_scopes(api, settings)
    if not settings.webhook:
        try:
            await connection.endpoint(api)
            findings.append(Finding("ok", "Feishu offers a long connection"))
        except Failed as failed:
            findings.append(Finding("problem", f"Feishu offers no long connection: {failed}"))
    if chat:
        try:
            await history.page(api, chat)
            findings.append(Finding("ok", f"the history of {chat} can be read"))
        except Failed as failed:
            text = (
                f"the history of {chat} cannot be read ({failed}). "
                f"The bot must be a member, and in a group it needs {_ALL_GROUP_MESSAGES}"
            )
            findings.append(Finding("warning", text))
    return findings


async def _check_scopes(api: Api, settings: FeishuSettings) -> list[Finding]:
    try:
        reply = await api.call("GET", "/open-apis/application/v6/scopes", _Reply)
    except Failed as failed:
        return [Finding("warning", f"the app's scopes cannot be listed: {failed}")]
    granted = {
        scope.scope_name
        for scope in reply.data.scopes
        if scope.grant_status == _GRANTED and scope.scope_type == "tenant"
    }
    return list(_missing(granted, settings)) or [Finding("ok", "the app has the scopes it needs")]


def _missing(granted: set[str], settings: FeishuSettings) -> Iterator[Finding]:
    for need in (*_NEEDED, *_USEFUL):
        scope, others, loss = need
        if granted.isdisjoint((scope, *others)):
            text = f"without the scope {scope}, {loss}: add it and publish a new version"
            yield Finding("problem" if need in _NEEDED else "warning", text)
    if settings.groups == "all" and _ALL_GROUP_MESSAGES not in granted:
        yield Finding("problem", f"`groups: all` needs the scope {_ALL_GROUP_MESSAGES}")
