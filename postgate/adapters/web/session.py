"""Signing a browser in and out."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from postgate.adapters.web.auth import COOKIE, SESSION_S
from postgate.adapters.web.site import json_response, site_of


async def who(request: Request) -> Response:
    return json_response(site_of(request).auth.require(request)._asdict())


async def sign_in(request: Request) -> Response:
    auth = site_of(request).auth
    response = json_response(auth.require(request, write=False)._asdict())
    response.set_cookie(
        COOKIE,
        auth.open_session(request),
        max_age=SESSION_S,
        httponly=True,
        samesite="strict",
        secure=request.headers.get("origin", "").startswith("https:"),  # a proxy ends TLS
    )
    return response


async def sign_out(request: Request) -> Response:
    site_of(request).auth.check_origin(request)
    response = Response(status_code=204)
    response.delete_cookie(COOKIE, httponly=True, samesite="strict")
    return response


routes = [
    Route("/session", who),
    Route("/session", sign_in, methods=["POST"]),
    Route("/session", sign_out, methods=["DELETE"]),
]
