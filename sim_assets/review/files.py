"""Serving the files in a home's folders of outputs, and no others."""

import os
import re
from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import FileResponse

from sim_assets.common.paths import real_path
from sim_assets.home.layout import Home
from sim_assets.review.pages import home_of, missing
from sim_assets.stages.graph.assets import output_folders

# A stored page, such as a QA report, runs its script as a stranger to this origin.
_STORED_PAGE_POLICY = (
    "sandbox allow-scripts; default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"
)
_MEDIA = (".mp4", ".gif", ".png", ".jpg")
_VIDEO_RANGE_BYTES = 2 << 20


def output_path(home: Home, path: Path | str) -> Path:
    """`path`, from the home, with its links followed. Answers 404 unless that is in a folder of outputs."""
    root = real_path(home.root)
    if "\0" not in str(path):
        real = real_path(root / path)
        if any(real.is_relative_to(root / folder) for folder in output_folders()) and os.path.exists(real):
            return real
    raise missing(f"{path}: is not among the outputs of this home. It may have been withdrawn or pruned since.")


def output_file(home: Home, path: Path | str) -> Path:
    real = output_path(home, path)
    if not real.is_file():
        raise missing(f"{path}: is not a file. Name one of the files in it.")
    return real


def serve(request: Request) -> FileResponse:
    return file_response(request, output_file(home_of(request), request.path_params["path"]))


def file_response(request: Request, path: Path) -> FileResponse:
    """Answers ranges. A video player's open range is cut short: it would keep its connection to a long file, and a
    browser has only six."""
    headers = MutableHeaders(scope=request.scope)
    open_range = re.fullmatch(r"bytes=([0-9]{1,18})-", headers.get("range", ""))
    if open_range and headers.get("sec-fetch-dest") == "video":
        headers["range"] += str(int(open_range[1]) + _VIDEO_RANGE_BYTES - 1)
    policy = {} if path.suffix in _MEDIA else {"Content-Security-Policy": _STORED_PAGE_POLICY}
    return FileResponse(path, headers=policy)
