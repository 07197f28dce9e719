"""Prometheus metrics, for any token. A tenant's token gets that tenant's alone."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from postgate.adapters.web.site import site_of


async def metrics(request: Request) -> Response:
    site = site_of(request)
    tenant = site.auth.require(request).tenant
    from postgate.adapters.telemetry.metrics import MEDIA_TYPE, scrape  # not until the first scrape

    return Response(await scrape(site.gateway, site.tally, tenant), media_type=MEDIA_TYPE)


routes = [Route("/metrics", metrics)]
