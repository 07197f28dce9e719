"""The audit queries and operator verbs under /v1, and the OpenAPI document of all of /v1."""

from functools import cache

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from postgate.adapters.web.api import audit, openapi, sending, verbs
from postgate.adapters.web.api.operation import route
from postgate.adapters.web.site import json_response

_SERVED = [*audit.operations, *verbs.operations]


@cache
def document() -> dict[str, object]:
    return openapi.document([*sending.operations, *_SERVED])


async def _describe(request: Request) -> Response:
    """It holds no data, so it needs no token."""
    return json_response(document())


routes = [Route("/v1/openapi.json", _describe), *map(route, _SERVED)]
