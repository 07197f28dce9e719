"""What `postgate doctor` checks of a Twilio number."""

from msgspec import Struct

from postgate.adapters.platforms.shared.calls import Failed
from postgate.adapters.platforms.sms.api import Api
from postgate.domain.platform import Finding


class Account(Struct):
    status: str
    type: str = ""


class _Number(Struct):
    phone_number: str
    sms_url: str | None = None
    sms_method: str | None = None


class _Numbers(Struct):
    incoming_phone_numbers: list[_Number]


async def diagnose(api: Api, number: str, address: str) -> list[Finding]:
    try:
        account = await api.get("", Account)
        owned = await api.get("/IncomingPhoneNumbers", _Numbers, PhoneNumber=number)
    except Failed as failed:
        return [Finding("problem", f"cannot check the number: {failed}")]
    findings = [_routing(owned, number, address)]
    if account.type == "Trial":
        findings.append(Finding("warning", "a trial account can text only verified numbers"))
    return findings


def _routing(owned: _Numbers, number: str, address: str) -> Finding:
    if not number.startswith("+"):
        return Finding("warning", "a short code's webhook is not checked")
    ours = next((n for n in owned.incoming_phone_numbers if n.phone_number == number), None)
    if ours is None:
        return Finding("problem", f"{number} is not a number of this account")
    if (ours.sms_url or "").partition("#")[0] == address and ours.sms_method == "POST":
        return Finding("ok", f"messages to {number} are posted to {address}")
    return Finding(
        "warning",
        f"the number's webhook is not a POST to {address}; "
        "unless its Messaging Service has that one, messages arrive only by catching up",
    )
