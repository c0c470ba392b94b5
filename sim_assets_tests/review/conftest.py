import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from sim_assets.stages.graph.editing import edit_episode
from sim_assets_tests.factories import record_attempt
from sim_assets_tests.review.browsing import serving_review
from sim_assets_tests.stages.conftest import Platform, ball_recordings, platform  # noqa: F401

HOSTILE = "</script><img src=x onerror=alert(1)> {{7*7}} &amp; `a"
ODD_FAMILY = '<b>50% & "more" #1?'
TWO_CAMERAS = ("front", "wrist")
STEPS = {1: 23, 2: 37, 3: 12}


def record(into, draw, **options):
    return record_attempt(into.source, draw, **{"cameras": TWO_CAMERAS, "fps": 30} | options)


def jar(draw, task=0):
    return f"jars/task_{task:04d}/attempt_{draw:06d}_g0"


@pytest.fixture(scope="session")
def jars(tmp_path_factory):
    """A home to be read only. In the second version of `jars`, 3 is added, 1 reworded and 7 excluded.

    4 moves as 1 does, 5 is unsuccessful, and 6 is damaged.
    """
    shared = Platform(tmp_path_factory.mktemp("review"))
    shared.configure(recipes={"long": {"families": "jars", "where": ".episode.length > 20"}})
    for draw in (1, 2):
        record(shared, draw, steps=STEPS[draw])
    record(shared, 4, task=1, mark=1, steps=STEPS[1], prompt=HOSTILE)
    record(shared, 5, task=1, success=False)
    (record(shared, 6, task=1) / "trajectory.hdf5").write_bytes(b"not HDF5")
    record(shared, 7, task=1)
    record(shared, 8, family=ODD_FAMILY)
    shared.update()
    record(shared, 3, steps=STEPS[3])
    edit_episode(shared.home, jar(1), {"instruction": "Raise the jar."}, undo=False)
    edit_episode(shared.home, jar(7, task=1), {"exclude": True}, undo=False)
    shared.update()
    return shared


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        yield chromium
        chromium.close()


@pytest.fixture
def visit(browser):
    """Opens an address of a home. The test fails if the page raises, alerts, or asks for anything from elsewhere."""
    surprises = []
    with ExitStack() as stack:

        def open_page(home, address, **options):
            origin = stack.enter_context(serving_review(home))
            options = {"viewport": {"width": 1440, "height": 900}} | options
            page = stack.enter_context(browser.new_context(base_url=origin, **options)).new_page()
            page.on("request", lambda asked: asked.url.startswith((f"{origin}/", "data:")) or surprises.append(asked))
            page.on("console", lambda said: "Content Security Policy" in said.text and surprises.append(said.text))
            for kind in ("dialog", "pageerror"):
                page.on(kind, lambda event: surprises.append(event))
            page.goto(address)
            return page

        yield open_page
    assert surprises == []
