from contextlib import aclosing

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from postgate.adapters import bodies
from postgate.adapters.http import Http
from postgate.testing.conformance import Attachment
from postgate.testing.conformance.stage import upload_of


async def as_received(**payload):
    fields = {}

    async def handle(request):
        for name, value in (await request.post()).items():
            if isinstance(value, web.FileField):
                with value.file:
                    value = value.filename, dict(value.headers).keys(), value.file.read()
            fields[name] = value
        return web.Response()

    async with RawTestServer(handle) as server, aclosing(Http()) as http:
        await http.fetch("POST", str(server.make_url("")), timeout_s=30, **payload)
    return fields


async def test_a_form_keeps_its_text():
    assert await as_received(form={"text": "a&b=é +"}) == {"text": "a&b=é +"}


async def test_a_files_name_and_type_cannot_add_headers():
    file = Attachment('a"\r\nX-Name: 1', "text/plain\r\nX-Type: 1", b"--\r\n" * 50_000)
    received = await as_received(body=bodies.multipart({"to": "Ada"}, "file", upload_of(file)))
    headers = {"Content-Disposition", "Content-Type"}
    assert received == {"to": "Ada", "file": ("a%22%0D%0AX-Name: 1", headers, file.data)}
