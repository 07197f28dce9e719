"""Checks for a supervisor or a load balancer."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from postgate.adapters.web.site import json_response, site_of


async def alive(request: Request) -> Response:
    return json_response({"alive": True})


async def ready(request: Request) -> Response:
    site = site_of(request)
    # For a load balancer, which must not cut off every channel's webhooks because one is down.
    problems = site.gateway.problems(channels=request.query_params.get("exclude") != "channels")
    answer: dict[str, object] = {"ready": not problems}
    principal = site.auth.identify(request)
    if principal and principal.tenant is None:  # they name every tenant's channels
        answer["problems"] = problems
    return json_response(answer, 503 if problems else 200)


routes = [Route("/healthz", alive), Route("/readyz", ready)]
