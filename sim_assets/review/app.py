"""The web application, to be mounted at `links.ROOT`."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from sim_assets.common.errors import SimAssetsError
from sim_assets.home.layout import Home
from sim_assets.review import dataset_page, episode_page, evaluation_page, files, overview_page, qa_page
from sim_assets.review.guard import Guard
from sim_assets.review.pages import render
from sim_assets.review.playable import PlayableCopies


def review_app(home: Home, beside_dagster: bool = True) -> Starlette:
    """The pages of `home`. Whoever serves them refuses unknown `Host` headers, and may have Dagster at the root."""
    routes = [
        Route("/", overview_page.show),
        Route("/dataset", dataset_page.show),
        Route("/dataset/current", dataset_page.current_version),
        Route("/episode", episode_page.show),
        Route("/episode/subtasks", episode_page.subtasks),
        Route("/episode/edit", episode_page.edit, methods=["POST"]),
        Route("/qa", qa_page.show),
        Route("/qa/promote", qa_page.promote, methods=["POST"]),
        Route("/evaluation", evaluation_page.show),
        Route("/files/{path:path}", files.serve),
        Route("/playable", PlayableCopies().serve),
        Mount("/static", StaticFiles(packages=[(__package__, "static")])),
    ]
    app = Starlette(
        routes=routes,
        middleware=[Middleware(Guard)],
        exception_handlers=dict.fromkeys((HTTPException, SimAssetsError, OSError), _explain),
    )
    app.state.home = home
    app.state.beside_dagster = beside_dagster
    return app


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status = error.status_code
        message = error.detail
    else:
        status = 409 if isinstance(error, SimAssetsError) else 500
        message = str(error)
    if request.method == "POST":
        return JSONResponse({"error": message.encode(errors="backslashreplace").decode()}, status)
    return render(request, "error.html", status, message=message, is_missing=status == 404)
