"""What `postgate doctor` checks of a LINE channel."""

from msgspec import Struct

from postgate.adapters.platforms.line.api import Api
from postgate.adapters.platforms.shared.calls import Failed
from postgate.domain.platform import Finding


class _Endpoint(Struct):
    endpoint: str
    active: bool


class _Quota(Struct):
    value: int | None = None


class _Usage(Struct, rename="camel"):
    total_usage: int


async def diagnose(api: Api) -> list[Finding]:
    try:
        return [await _webhook(api), await _quota(api)]
    except Failed as failed:
        return [Finding("problem", f"cannot check the channel: {failed}")]


async def _webhook(api: Api) -> Finding:
    try:
        webhook = await api.call("GET", "channel/webhook/endpoint", _Endpoint)
    except Failed as failed:
        if failed.status == 404:
            return Finding("problem", "the channel has no webhook URL, so the bot hears nothing")
        raise
    if not webhook.active:
        return Finding("problem", '"Use webhook" is off, so the bot hears nothing')
    return Finding("ok", f"webhooks go to {webhook.endpoint.partition('?')[0]}")


async def _quota(api: Api) -> Finding:
    most = (await api.call("GET", "message/quota", _Quota)).value
    if most is None:
        return Finding("ok", "the account has no monthly limit on messages")
    used = (await api.call("GET", "message/quota/consumption", _Usage)).total_usage
    text = f"{used} of this month's {most} messages are spent"
    if used >= most:
        return Finding("problem", f"{text}, so the bot cannot answer")
    return Finding("warning" if used >= 0.9 * most else "ok", text)
