"""Files that people send."""

import base64
import hmac
import json
import mimetypes
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any
from urllib.parse import urlsplit

from cryptography.fernet import Fernet, InvalidToken
from msgspec import Struct

from postgate.adapters.platforms.shared.calls import for_operator
from postgate.adapters.platforms.shared.downloads import Downloads
from postgate.adapters.platforms.teams.connector import Connector
from postgate.adapters.platforms.teams.settings import TeamsSettings
from postgate.domain.errors import PostgateError
from postgate.domain.inbound import FileRef

HOSTS = (
    "smba.trafficmanager.net",
    "*.asm.skype.com",
    "*.teams.microsoft.com",
    "*.teams.microsoft.us",
    "*.sharepoint.com",
    "*.sharepoint.us",
)
_DOCUMENT = "application/vnd.microsoft.teams.file.download.info"
_MEDIA = ("image/", "audio/", "video/")


class Attachment(Struct, rename="camel"):
    content_type: str
    content_url: str | None = None
    name: str | None = None
    content: Any = None


class Files:
    """A reference is a sealed address, since a document's address is all it takes to read it."""

    def __init__(self, connector: Connector, settings: TeamsSettings) -> None:
        self._connector = connector
        self._downloads = Downloads(settings.api_base, HOSTS)
        key = hmac.digest(settings.app_secret.get_secret_value().encode(), b"files", "sha256")
        self._seal = Fernet(base64.urlsafe_b64encode(key))

    def reference(self, attachment: Attachment, service_url: str) -> FileRef | None:
        kind, url = attachment.content_type, attachment.content_url
        name = attachment.name or "file"
        match attachment.content:
            case {"downloadUrl": str(address)} if kind == _DOCUMENT:
                kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
                return FileRef(self._sealed(address, with_token=False), name, kind)
        # Stickers and emoji are pictures too, on other sites.
        if not (url and kind.startswith(_MEDIA) and self._downloads.allows(url)):
            return None
        # The signature does not cover this address, so it earns no token by itself.
        service = urlsplit(service_url)
        proved = url.startswith(f"{service.scheme}://{service.netloc}/")
        kind = "image/png" if kind == "image/*" else kind  # a pasted picture has no stated type
        return FileRef(self._sealed(url, with_token=proved), name, kind)

    def _sealed(self, address: str, *, with_token: bool) -> str:
        return self._seal.encrypt(json.dumps([address, with_token]).encode()).decode()

    async def download(self, file: FileRef) -> AsyncGenerator[bytes, None]:
        try:
            address, with_token = json.loads(self._seal.decrypt(file.ref))
        except InvalidToken:
            raise PostgateError("the file arrived under another app_secret") from None
        credentials = None
        if with_token:
            with for_operator("Teams"):
                credentials = await self._connector.credentials()
        chunks = self._downloads.stream(address, credentials)
        async with aclosing(chunks):
            async for chunk in chunks:
                yield chunk

    async def aclose(self) -> None:
        await self._downloads.aclose()
