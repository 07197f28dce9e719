"""The OpenAPI document, from the operations' types."""

from collections.abc import Iterator, Sequence
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import msgspec
from msgspec import Struct

from postgate.adapters.web.api.operation import Operation, UtcOffset

Json = dict[str, Any]

ERRORS = {
    400: "The request is malformed or ambiguous.",
    401: "A valid token is needed.",
    403: "The token may only read.",
    404: "It does not exist, or it is another tenant's.",
    409: "The key has been used for other content.",
    413: "The body is too large.",
    503: "The database cannot be reached.",
}


class Error(Struct):
    error: str


def document(operations: Sequence[Operation]) -> Json:
    types = list({Error, *(each for operation in operations for each in _types(operation))})
    written, components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    schemas = dict(zip(types, written, strict=True))
    paths: dict[str, Json] = {}
    for operation in operations:
        paths.setdefault(operation.path, {})[operation.method.lower()] = {
            "operationId": operation.name,
            "summary": operation.description,
            "parameters": list(_parameters(operation)),
            **_body(operation, schemas),
            "responses": dict(_responses(operation, schemas)),
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "postgate", "version": version("postgate")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": dict(sorted(components.items())),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _types(operation: Operation) -> Iterator[Any]:
    yield from (each for each in operation.gives.values() if not isinstance(each, tuple))
    if "body" in operation.takes:
        yield operation.takes["body"]


def _parameters(operation: Operation) -> Iterator[Json]:
    for name, shape in operation.takes.items():
        if name == "query":
            for each in msgspec.structs.fields(shape):
                yield _parameter(each.name, "query", each.type, each.required, each.default)
        elif name != "body":
            yield _parameter(name, "path", shape, required=True)
    for name, shape in operation.headers.items():
        yield _parameter(name, "header", shape)
    if operation.handler:
        yield _parameter("utc_offset", "query", UtcOffset)


def _parameter(
    name: str, place: str, shape: Any, required: bool = False, default: object = None
) -> Json:
    schema = msgspec.json.schema(shape)
    schema = schema.get("anyOf", [schema])[0]  # a parameter is left out, never null
    if isinstance(default, str | int):
        schema["default"] = default
    described = {"description": schema.pop("description")} if "description" in schema else {}
    return {"name": name, "in": place, "required": required, **described, "schema": schema}


def _body(operation: Operation, schemas: dict[Any, Json]) -> Json:
    if "body" not in operation.takes:
        return {}
    return {"requestBody": {"required": True, "content": _json(schemas[operation.takes["body"]])}}


def _responses(operation: Operation, schemas: dict[Any, Json]) -> Iterator[tuple[str, Json]]:
    for status, reply in operation.gives.items():
        content = (
            {name: {} for name in reply} if isinstance(reply, tuple) else _json(schemas[reply])
        )
        yield str(status), {"description": HTTPStatus(status).phrase, "content": content}
    writing = () if operation.method == "GET" else (403, 413)
    for status in sorted({400, 401, 404, 503, *writing, *operation.errors}):
        yield str(status), {"description": ERRORS[status], "content": _json(schemas[Error])}


def _json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}
