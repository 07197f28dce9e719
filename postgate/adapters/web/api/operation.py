"""One function is one operation. Its annotations both check requests and write the document."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta, timezone
from typing import Annotated, Any, NamedTuple, TypeVar, get_origin, get_type_hints

import msgspec
from msgspec import Meta, Struct
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from postgate.adapters.web.site import Site, json_response, read_json, site_of
from postgate.projections.views import BadQuery, NotFound, reader_zone
from postgate.store.database import Database

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])

_ZONE = "Minutes east of UTC, for times in sentences or without a zone. Default: the gateway's."
UtcOffset = Annotated[int, Meta(ge=-1439, le=1439, description=_ZONE)]


class Query(Struct, kw_only=True, forbid_unknown_fields=True):
    """A misspelt name is refused, since ignoring a filter would match everything."""


class Caller(NamedTuple):
    site: Site
    tenant: str | None
    name: str

    @property
    def database(self) -> Database:
        return self.site.gateway.log.database

    @property
    def configured(self) -> dict[str, str]:
        """This process's channels, with their tenants."""
        return {name: each.settings.tenant for name, each in self.site.gateway.channels.items()}


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    name: str
    description: str
    takes: Mapping[str, Any]  # the types of `query`, `body` and the path's parameters
    gives: Mapping[int, Any]  # by status: a type, or the media types of a download
    headers: Mapping[str, Any] = field(default_factory=dict)
    errors: tuple[int, ...] = ()  # beyond the usual ones
    handler: Callable[..., Awaitable[Any]] | None = None


class Operations(list[Operation]):
    def at(self, method: str, path: str, *media_types: str) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            takes = get_type_hints(handler, include_extras=True)
            del takes["caller"]
            reply = takes.pop("return")
            name, text = handler.__name__, inspect.getdoc(handler) or ""
            gives = {200: media_types or reply}
            self.append(Operation(method, path, name, text, takes, gives, handler=handler))
            return handler

        return add


def route(operation: Operation) -> Route:
    takes, handler = operation.takes, operation.handler
    assert handler

    async def endpoint(request: Request) -> Response:
        site = site_of(request)
        who = site.auth.require(request)
        given = {n: _checked(value, takes[n], n) for n, value in request.path_params.items()}
        query = _query(request.query_params, takes.get("query", Query))
        if (offset := request.query_params.get("utc_offset")) is not None:
            reader_zone.set(timezone(timedelta(minutes=_checked(offset, UtcOffset, "utc_offset"))))
        else:
            reader_zone.set(None)
        if "query" in takes:
            given["query"] = query
        if "body" in takes:
            given["body"] = await read_json(request, takes["body"])
        try:
            async with site.api_calls:
                reply = await handler(Caller(site, who.tenant, who.name), **given)
        except BadQuery as error:
            raise HTTPException(400, str(error)) from None
        except NotFound as error:
            raise HTTPException(404, str(error)) from None
        return reply if isinstance(reply, Response) else json_response(reply)

    return Route(operation.path, endpoint, methods=[operation.method])


def _query(written: QueryParams, shape: type[Query]) -> Query:
    """A list may be repeated, or written with commas."""
    lists = {each.name for each in msgspec.structs.fields(shape) if get_origin(each.type) is tuple}
    given = {
        name: ",".join(written.getlist(name)).split(",") if name in lists else value
        for name, value in written.items()
        if name != "utc_offset"
    }
    query: Query = _checked(given, shape, "The query")
    return query


def _checked(value: object, shape: Any, what: str) -> Any:
    try:
        return msgspec.convert(value, shape, strict=False)
    except msgspec.ValidationError as error:
        raise HTTPException(400, f"{what} is not valid: {str(error)[:300]}") from None
