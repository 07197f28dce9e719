"""What a Webex channel can be told."""

import hmac

from pydantic import AnyHttpUrl

from postgate.adapters.platforms.shared.credentials import Credential
from postgate.domain.policy import ChannelSettings, Seconds


class WebexSettings(ChannelSettings):
    token: Credential
    webhook_url: AnyHttpUrl
    api_base: AnyHttpUrl = AnyHttpUrl("https://webexapis.com")
    catch_up_s: Seconds = 300

    def webhook_secret(self) -> str:
        """Every replica arrives at the same one."""
        key = self.token.get_secret_value().encode()
        return hmac.new(key, b"postgate webex webhook", "sha256").hexdigest()
