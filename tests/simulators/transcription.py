"""An OpenAI-compatible transcription server on loopback."""

from aiohttp import web

from tests.simulators.model import Model, error_body

FORMATS = ("flac", "m4a", "mp3", "mp4", "mpeg", "mpga", "oga", "ogg", "wav", "webm")
KEY = "sk-for-the-transcriber"


class TranscriptionServer(Model):
    def __init__(self, words):
        super().__init__(api_key=KEY)
        self.words = words
        self.failures = []  # statuses to answer with first
        self.heard = []

    def settings(self, **more):
        return {"base_url": self.base_url, "model": "ears", "api_key": KEY, **more}

    def routes(self):
        return [web.post("/v1/audio/transcriptions", self._transcribe)]

    async def _transcribe(self, request):
        form = await request.post()
        if self.failures:
            return web.json_response(error_body("Not now"), status=self.failures.pop(0))
        if form["model"] != "ears" or not form["file"].filename.endswith(FORMATS):
            return web.json_response(error_body("Invalid model or file format"), status=400)
        self.heard.append(form["file"].file.read())
        return web.json_response({"text": self.words})
