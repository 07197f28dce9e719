"""Group chats (XEP-0045)."""

import secrets

from postgate.adapters.platforms.xmpp import stanzas as xml
from postgate.adapters.platforms.xmpp.stream import Declined, Stream
from postgate.domain.errors import Misconfigured

SHOWS_ADDRESSES = "muc_nonanonymous"
NUMBERS_OCCUPANTS = xml.OCCUPANT.strip("{}")


async def enter(stream: Stream, room: str) -> None:
    """Join unless we are in it. A missing room is not created."""
    if room in stream.rooms:
        return
    features = await stream.features(room)
    if xml.MAM.strip("{}") not in features:
        raise Misconfigured("it keeps no archive (XEP-0313)")
    if not features & {SHOWS_ADDRESSES, NUMBERS_OCCUPANTS}:
        raise Misconfigured("it proves no sender; let it show addresses to everyone")
    request = xml.element(f"{xml.MUC}x", xml.element(f"{xml.MUC}history", maxstanzas="0"))
    name, to = secrets.token_hex(8), f"{room}/{stream.settings.room_nick}"
    with stream.collecting(name) as errors:
        stream.send(xml.element(f"{xml.CLIENT}presence", request, to=to, id=name))
        await stream.features(room)
    if errors:
        raise Declined(errors[0])
    stream.rooms.add(room)
