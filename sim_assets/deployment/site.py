"""What answers on the UI's port: the review pages, with Dagster's UI beside them."""

import gc
from asyncio import CancelledError
from contextlib import suppress

import uvicorn
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.routing import Mount, Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from sim_assets.deployment.hosts import KnownHostsOnly
from sim_assets.home.layout import Home
from sim_assets.home.settings import load_settings
from sim_assets.review import links
from sim_assets.review.app import review_app

_LAST_ANSWERS_S = 5
"""A paused video holds its request open, and would keep the server from stopping."""


def serve_site(home: Home, dagster: ASGIApp | None, host: str, port: int, log_level: str) -> None:
    """Returns when it is told to stop."""
    app = site(home, dagster)
    gc.set_threshold(100_000)  # by default, a large dataset's page has it walk all of Dagster again and again
    uvicorn.run(app, host=host, port=port, log_level=log_level, timeout_graceful_shutdown=_LAST_ANSWERS_S)


def site(home: Home, dagster: ASGIApp | None = None) -> ASGIApp:
    """Without `dagster`, the root leads to the review pages."""
    entrances = [links.ROOT] if dagster else [links.ROOT, "/"]
    review = review_app(home, beside_dagster=dagster is not None)
    routes = [*(Route(path, _to_overview) for path in entrances), Mount(links.ROOT, review)]
    router = Router(routes, redirect_slashes=False, default=dagster)

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        answering = dagster if dagster and scope["type"] == "lifespan" else router
        if _is_query_from_elsewhere(scope):
            answering = PlainTextResponse("Only Dagster's own pages may use /graphql from a browser.", 403)
        with suppress(CancelledError):  # the server is stopping, and would print a traceback
            await answering(scope, receive, send)

    return KnownHostsOnly(answer, load_settings(home.settings_path).ui.known_hosts())


def _is_query_from_elsewhere(scope: Scope) -> bool:
    """Dagster runs a mutation that is given in the address, which any page can make a browser ask for."""
    if scope["type"] != "http" or not scope["path"].startswith("/graphql"):
        return False
    return Headers(scope=scope).get("sec-fetch-site") in ("cross-site", "same-site")


def _to_overview(request: Request) -> RedirectResponse:
    """Starlette's own redirection would name a scheme and a port, which are not those of a proxy."""
    return RedirectResponse(links.overview())
