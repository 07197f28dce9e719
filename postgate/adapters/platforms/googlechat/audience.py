"""Who signs a Chat app's webhooks, which depends on how the app is set up."""

from postgate.adapters.http import Http
from postgate.adapters.platforms.googlechat.settings import GoogleChatSettings
from postgate.adapters.platforms.shared.jwts import Proof, Verifier

CHAT = "chat@system.gserviceaccount.com"
_CHAT_KEYS = f"https://www.googleapis.com/service_accounts/v1/jwk/{CHAT}"
_GOOGLE_KEYS = "https://www.googleapis.com/oauth2/v3/certs"
_GOOGLE = ("https://accounts.google.com", "accounts.google.com")


def verifier(http: Http, settings: GoogleChatSettings) -> Verifier:
    if settings.endpoint_url:
        return Verifier(
            http, str(settings.keys_url or _GOOGLE_KEYS), _GOOGLE, settings.endpoint_url
        )
    return Verifier(
        http, str(settings.keys_url or _CHAT_KEYS), [CHAT], str(settings.project_number)
    )


def is_from_chat(proof: Proof, settings: GoogleChatSettings) -> bool:
    """Google gives any account an ID token for any audience, so whose it is decides."""
    if not settings.endpoint_url:
        return True
    add_on = f"service-{settings.project_number}@gcp-sa-gsuiteaddons.iam.gserviceaccount.com"
    expected = add_on if settings.add_on else CHAT
    return proof.claims.get("email") == expected and proof.claims.get("email_verified") is True
