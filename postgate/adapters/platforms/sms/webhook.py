"""One address takes both incoming messages and the statuses of ours."""

import base64
import hmac
from urllib.parse import parse_qsl, urlsplit

from postgate.adapters.platforms.shared.webhooks import FORGED, MALFORMED, matches
from postgate.adapters.platforms.sms import items
from postgate.adapters.platforms.sms.settings import SMSSettings
from postgate.domain.inbound import Inbound
from postgate.domain.platform import Inbox, Webhook, WebhookReply

MAX_FIELDS = 200
MAX_MEDIA = 20
# Twilio would text any other body to the sender.
_NO_ANSWER = WebhookReply(200, b"<Response/>", "text/xml")


class Hook:
    def __init__(self, settings: SMSSettings) -> None:
        self._settings = settings
        self._url = url = urlsplit(str(settings.webhook_url))
        self.address = url._replace(fragment="").geturl()
        # Twilio may sign the address with or without its port.
        host = url.netloc.rpartition(":")[0] if url.port else url.netloc
        self._signed_as = [
            f"{url.scheme}://{place}{url.path}"
            for place in (host, f"{host}:{settings.webhook_url.port}")
        ]

    def status_callback(self, key: str) -> str:
        return self._url._replace(query=f"key={key}").geturl()

    async def receive(self, request: Webhook, inbox: Inbox) -> WebhookReply:
        try:
            body = request.body.decode()
            fields = parse_qsl(body, keep_blank_values=True, max_num_fields=MAX_FIELDS)
        except ValueError:
            return MALFORMED
        if not self._is_signed(request, fields):
            return FORGED
        if item := self._read(dict(fields), dict(parse_qsl(request.query)).get("key", "")):
            await inbox.store([item])
        return _NO_ANSWER

    def _is_signed(self, request: Webhook, fields: list[tuple[str, str]]) -> bool:
        token = self._settings.auth_token.get_secret_value().encode()
        query = request.query and f"?{request.query}"
        rest = query + "".join(name + value for name, value in sorted(set(fields)))
        given = request.headers.get("x-twilio-signature", "")
        digests = (
            hmac.digest(token, (url + rest).encode(errors="replace"), "sha1")
            for url in self._signed_as
        )
        return any(matches(given, base64.b64encode(digest).decode()) for digest in digests)

    def _read(self, form: dict[str, str], key: str) -> Inbound | None:
        sid, sender, to = (form.get(name, "") for name in ("MessageSid", "From", "To"))
        if sid and key:
            return items.receipt(sid, to, form.get("MessageStatus", ""), form.get("ErrorCode"), key)
        if not (sid and sender and to == self._settings.number):
            return None
        media = (
            (url.rpartition("/")[2], form.get(f"MediaContentType{n}", "application/octet-stream"))
            for n in range(MAX_MEDIA)
            if (url := form.get(f"MediaUrl{n}"))
        )
        return items.message(sid, sender, form.get("Body", ""), media)
