"""The report page in a real browser."""

import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from sim_assets.api import qa
from sim_assets_tests.qa.pictures import capture, patched, scene

pytestmark = pytest.mark.slow
NAME = "<img src=x onerror=alert(1)> {{7*7}} &amp;"


def test_the_page_needs_nothing_else_and_its_slider_works(tmp_path):
    golden = capture(tmp_path / "golden", dict.fromkeys(range(4), scene()), [NAME])
    frames = {0: scene(), 1: patched(scene(), by=20), 2: patched(scene(), by=70), 3: scene()}
    for folder, changes in ((golden, None), (capture(tmp_path / "new", frames, [NAME]), [{"original": [1.25] * 30}])):
        recorded = {"runtime": {"render_settings": {"a_setting_with_a_very_long_name_indeed": changes}}, "gpu": "L40"}
        (folder / "capture_info.json").write_text(json.dumps(recorded))
    qa(tmp_path / "new", golden=golden)
    alone = shutil.move(tmp_path / "new/qa_report.html", tmp_path / "alone.html")
    shutil.rmtree(tmp_path / "new")
    with sync_playwright() as playwright:
        page, events = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
        for kind in ("dialog", "pageerror", "console"):
            page.on(kind, lambda event: events.append(event))
        page.goto(alone.as_uri())
        assert page.locator("h3").all_inner_texts() == [f"{NAME}, frame {at}, rgb: local change" for at in (2, 1)]
        assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [96] * 7
        heights = page.locator("#plot circle").evaluate_all("dots => dots.map(dot => dot.cy.baseVal.value)")
        assert heights[2] < heights[1] < heights[0] == heights[3]
        levels = []
        for share in ("0", "100"):
            page.locator("input").first.fill(share)
            shot = Image.open(io.BytesIO(page.locator(".stack").first.screenshot())).convert("RGB").resize((96, 72))
            levels.append(np.mean(shot.getpixel((42, 20))))
        assert levels[0] - levels[1] == pytest.approx(70, abs=5)
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert events == [alone.as_uri()]
