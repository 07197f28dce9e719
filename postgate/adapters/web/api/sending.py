"""The description of the routes in `web.posts`."""

from typing import Annotated

from msgspec import Meta

from postgate.adapters.web.api.operation import Operation, Query
from postgate.adapters.web.posts import MAX_WAIT_S, NewPost, Queued, Revision
from postgate.projections.verdict import Verdict

_WAIT = "Seconds to wait for the post to be delivered or to end. The reply is then its verdict."
_KEY = "A request that repeats a key and its content does nothing new. Other content gets 409."
_KEYED = {"Idempotency-Key": Annotated[str, Meta(description=_KEY)]}


class Waiting(Query):
    wait: Annotated[float, Meta(ge=0, le=MAX_WAIT_S, description=_WAIT)] = 0


operations = [
    Operation(
        "POST",
        "/v1/posts",
        "send",
        "Send a message to CHANNEL:CHAT, now or at a set time.",
        {"query": Waiting, "body": NewPost},
        {200: Verdict, 202: Queued},
        headers=_KEYED,
        errors=(409,),
    ),
    Operation(
        "PATCH",
        "/v1/posts/{id}",
        "revise",
        "Have a message that was sent show other text.",
        {"id": str, "query": Waiting, "body": Revision},
        {200: Verdict, 202: Queued},
        headers=_KEYED,
        errors=(409,),
    ),
    Operation(
        "GET",
        "/v1/posts/{id}",
        "read_post",
        "Say whether a post was delivered, and if not, why.",
        {"id": str, "query": Waiting},
        {200: Verdict},
    ),
]
