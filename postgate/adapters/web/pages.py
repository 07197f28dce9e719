"""The pages and their assets. They hold no data, so they need no token."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

STATIC = Path(__file__).parent / "static"


def page(path: str, file: str) -> Route:
    async def serve(request: Request) -> Response:
        return FileResponse(STATIC / file)

    return Route(path, serve)


routes = [
    page("/", "chat.html"),
    *(page(path, "console.html") for path in ("/overview", "/deliveries", "/deliveries/{id}")),
    Mount("/static", StaticFiles(directory=STATIC)),
]
