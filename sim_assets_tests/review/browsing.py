"""Serving the review pages alone, and reading what Chromium shows."""

import io
import re
import socket
import threading
from contextlib import contextmanager

import numpy as np
import uvicorn
from PIL import Image
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

from sim_assets.review import links
from sim_assets.review.app import review_app
from sim_assets_tests.factories import read_code

_CANVASES = """() => ({
    row: Number(document.getElementById("timeline").ariaValueNow),
    pixels: [...document.querySelectorAll("canvas")].map(canvas => {
        const centres = side => [...Array(8).keys()].map(cell => Math.floor((cell + 0.5) * side / 8));
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        const pixel = start => [...data.slice(4 * start, 4 * start + 3)];
        return centres(canvas.height).map(y => centres(canvas.width).map(x => pixel(y * canvas.width + x)));
    }),
})"""


def mounted(home):
    return Starlette(routes=[Mount(links.ROOT, review_app(home))])


@contextmanager
def serving_review(home):
    """Yields its address."""
    server = uvicorn.Server(uvicorn.Config(mounted(home), log_level="warning", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def assert_same_frames(review_page, stored_page):
    """Of a report with one local change: its title, its three pictures and the box around the change."""
    patterns = {"<h3>(.*)</h3>": 1, 'src="(data:[^"]*)"': 3, '<svg (viewBox="[^"]*"><rect(?: \\w+="\\d+"){4})': 1}
    for pattern, count in patterns.items():
        shown, stored = (
            re.findall(pattern, re.search("<article.*?</article>", page, re.DOTALL)[0])
            for page in (review_page, stored_page)
        )
        assert shown == stored and len(shown) == count


def seen(page):
    """The cursor's row and, at the same instant, the mark, step and camera that each picture encodes."""
    found = page.evaluate(_CANVASES)
    return found["row"], [read_code(np.array(pixels))[:3] for pixels in found["pixels"]]


def codes_at(page, row):
    """Once the cursor has arrived there."""
    expect(page.locator("#clock")).not_to_be_empty()
    expect(page.locator("#timeline")).to_have_attribute("aria-valuenow", str(row))
    return seen(page)[1]


def click_row(page, track, row, rows):
    box = track.bounding_box()
    track.click(position={"x": box["width"] * (row + 0.5) / rows, "y": box["height"] / 2})


def pixels_of(element):
    return np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("RGB")).astype(int)
