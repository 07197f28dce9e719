"""Files travel as links to an upload service (XEP-0363)."""

from postgate.adapters.bodies import media_type_of, raw
from postgate.adapters.http import Http
from postgate.adapters.platforms.shared.calls import (
    UPLOAD_TIMEOUT_S,
    Failed,
    classify,
    request,
    showing_nothing,
)
from postgate.adapters.platforms.shared.downloads import Downloads
from postgate.adapters.platforms.xmpp import stanzas as xml
from postgate.adapters.platforms.xmpp.render import legal
from postgate.adapters.platforms.xmpp.stream import Declined, Stream
from postgate.domain.outcomes import Refused
from postgate.domain.platform import Upload

ALLOWED_HEADERS = ("authorization", "cookie", "expires")


async def upload_service(stream: Stream) -> str | None:
    domain = stream.settings.domain
    reply = await stream.ask(domain, xml.element(f"{xml.DISCO_ITEMS}query"))
    items = [item.get("jid", "") for item in reply.iter(f"{xml.DISCO_ITEMS}item")]
    for candidate in (domain, *items):
        try:
            if xml.UPLOAD.strip("{}") in await stream.features(candidate):
                return candidate
        except Declined:
            continue
    return None


async def put(stream: Stream, http: Http, trusted: Downloads, upload: Upload) -> str:
    """The file's address."""
    file = upload.file
    if not (service := await upload_service(stream)):
        raise Failed(Refused("the XMPP server has no upload service"))
    wish = xml.element(f"{xml.UPLOAD}request", filename=legal(file.name), size=str(file.size))
    wish.set("content-type", media_type_of(file))
    slot = await stream.ask(service, wish)
    url = xml.attribute(slot, f"*/{xml.UPLOAD}put", "url")
    if not (url.startswith("https://") or trusted.allows(url)):
        raise Failed(Refused("the upload service does not use HTTPS; to allow it, set files_base"))
    headers = {
        name: "".join((header.text or "").splitlines())
        for header in slot.iter(f"{xml.UPLOAD}header")
        if (name := header.get("name", "").lower()) in ALLOWED_HEADERS
    }
    with showing_nothing():
        response, _ = await request(
            http, "PUT", url, body=raw(upload), headers=headers, timeout_s=UPLOAD_TIMEOUT_S
        )
        if not response.is_success:
            raise Failed(classify(response, "from the upload service"))
    return xml.attribute(slot, f"*/{xml.UPLOAD}get", "url")
