"""Voice notes into words, through an OpenAI-compatible /audio/transcriptions."""

import mimetypes
from collections.abc import AsyncIterator
from pathlib import PurePath

import httpx
import msgspec
from pydantic import SecretStr

from postgate.adapters.bodies import multipart
from postgate.adapters.http import Http
from postgate.domain.agent import Attachment
from postgate.domain.content import File
from postgate.domain.errors import Misconfigured, Unreachable
from postgate.domain.platform import Upload

SILENCE_S = 100.0


class _Transcript(msgspec.Struct):
    text: str


class Transcriber:
    def __init__(self, base_url: str, model: str, key: SecretStr | None) -> None:
        base = httpx.URL(base_url)
        self._http = Http({"authorization": f"Bearer {key.get_secret_value()}"} if key else {})
        self._url = base.copy_with(path=f"{base.path.rstrip('/')}/audio/transcriptions")
        self._model = model

    async def transcribe(self, audio: Attachment) -> str:
        """Errors quote nothing from the server, which might repeat the key or the words."""

        async def chunks() -> AsyncIterator[bytes]:
            yield audio.data

        # Servers tell the format by the name's ending.
        ending = PurePath(audio.name).suffix or mimetypes.guess_extension(audio.media_type) or ""
        file = File("", f"voice{ending}", audio.media_type, len(audio.data))
        body = multipart({"model": self._model}, "file", Upload(file, chunks))
        try:
            reply, data = await self._http.fetch("POST", self._url, body=body, timeout_s=SILENCE_S)
        except httpx.TransportError as error:
            raise Unreachable(f"transcription.base_url cannot be reached: {error}") from None
        answered = f"the transcription server answered {reply.status_code}"
        if reply.status_code == 429 or reply.is_server_error:
            raise Unreachable(answered)
        try:
            return msgspec.json.decode(data, type=_Transcript).text.strip()
        except (msgspec.DecodeError, UnicodeError):
            raise Misconfigured(
                f"{answered} without a transcript; check transcription.base_url, model and api_key"
            ) from None

    async def aclose(self) -> None:
        await self._http.aclose()
