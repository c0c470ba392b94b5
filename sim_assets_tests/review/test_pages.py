"""The overview and the pages of a dataset, of QA and of evaluations, in Chromium."""

import os
import re
import shutil
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from sim_assets.api import promote_golden
from sim_assets.home.context import Context
from sim_assets.review import dataset_page, links
from sim_assets_tests.qa.pictures import capture, patched, scene
from sim_assets_tests.review.browsing import codes_at, pixels_of
from sim_assets_tests.review.conftest import HOSTILE, ODD_FAMILY, jar
from sim_assets_tests.simulation.conftest import CONTROLLER, SCENE, TINY

pytestmark = pytest.mark.slow
POLICY = """
import numpy as np

class Forward:
    def act(self, observation):
        return observation["state"] + {speed} * np.arange(1, 5)[:, None]
"""


def expect_draws(page, *draws):
    expect(page.locator("#episodes .named a")).to_have_text([f"attempt_{draw:06d}_g0" for draw in draws])


def assert_fits_in_both_schemes(page, name):
    """SCREENSHOTS=FOLDER keeps the pictures."""
    page.wait_for_load_state()
    for width, scheme in ((390, "dark"), (1440, "light")):
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("document.documentElement.scrollWidth") == width
        path = Path(os.environ.get("SCREENSHOTS", "."), f"{name}_{width}_{scheme}.png")
        page.screenshot(path=path, full_page=True)
        assert (Image.open(path).convert("L").getpixel((3, 100)) < 128) == (scheme == "dark")


def test_the_overview_leads_to_each_dataset_and_each_failure(jars, visit):
    page = visit(jars.home, links.overview())
    expect(page.locator(".dataset h3 a")).to_have_text([ODD_FAMILY, "jars", "long"])
    card = page.locator(".dataset").nth(1)
    expect(card.locator("dd")).to_have_text(["4", "95", "57%"])
    expect(card.locator(".key li")).to_have_text(["4 in the dataset", "1 excluded", "1 rejected", "1 invalid"])
    expect(card.locator("footer")).to_contain_text("v0002")
    assert_fits_in_both_schemes(page, "overview")

    page.locator("#attention").get_by_role("link", name=jar(6, task=1)).click()
    expect(page.locator("#reason")).to_contain_text("trajectory.hdf5")
    assert_fits_in_both_schemes(page, "invalid")
    page.get_by_role("link", name="Overview").click()
    card.get_by_role("link", name="1 rejected").click()
    expect_draws(page, 5)
    page.get_by_role("link", name="Overview").click()
    expect(page.locator("#attention h3").first).to_contain_text("Expected: No episode is damaged or inconsistent.")
    page.get_by_role("link", name=ODD_FAMILY).click()
    page.get_by_role("link", name="attempt_000008_g0").click()
    assert codes_at(page, 0) == [(8, 0, 0), (8, 0, 1)]


def test_a_dataset_is_sorted_filtered_and_gone_through_in_that_order(jars, visit, monkeypatch):
    page = visit(jars.home, links.dataset("jars"), permissions=["clipboard-read", "clipboard-write"])
    expect_draws(page, 1, 2, 3, 4, 5, 6, 7)
    assert_fits_in_both_schemes(page, "dataset")
    page.get_by_role("button", name="Copy path").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == str(jars.dataset())

    page.get_by_role("link", name="Outcome").click()
    expect_draws(page, 1, 2, 3, 4, 7, 5, 6)
    page.get_by_role("link", name="Rows").click()
    expect_draws(page, 5, 7, 3, 1, 4, 2, 6)
    page.get_by_role("link", name="Rows").click()
    expect_draws(page, 2, 1, 4, 3, 5, 7, 6)
    monkeypatch.setattr(dataset_page, "_PAGE_ROWS", 4)
    page.reload()
    page.get_by_role("link", name="Next").click()
    expect_draws(page, 5, 7, 6)
    page.wait_for_load_state()
    page.get_by_label("Task").select_option("jars/task_0001")
    expect_draws(page, 4, 5, 7, 6)
    page.wait_for_load_state()
    page.get_by_label("Outcome").select_option("Unsuccessful")
    expect_draws(page, 5)
    page.get_by_label("Search").fill("nothing like it")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="show all episodes").click()
    page.get_by_label("Score").select_option("Rows")
    page.get_by_label("At least").fill("12")
    page.get_by_label("At most").fill("23")
    page.get_by_role("button", name="Filter").click()
    expect_draws(page, 1, 3, 4)
    page.get_by_role("link", name="Index").click()
    expect_draws(page, 1, 4, 3)

    page.get_by_role("link", name="attempt_000001_g0").click()
    codes_at(page, 0)
    page.keyboard.press("j")
    expect(page.locator("#prompt")).to_have_text(HOSTILE)
    codes_at(page, 0)
    expect(page.locator("#instruction-text")).to_have_value(HOSTILE)
    assert_fits_in_both_schemes(page, "episode")
    page.keyboard.press("j")
    expect(page.locator(".stepper")).to_contain_text("3 of 3")
    assert codes_at(page, 0)[0] == (3, 0, 0)


def test_duplicates_and_what_changed_between_versions(jars, visit):
    page = visit(jars.home, links.dataset("jars"))
    page.get_by_role("link", name="Duplicates").click()
    closest = page.locator("#duplicates tbody tr").first
    expect(closest.get_by_role("link")).to_have_text(["attempt_000001_g0", "attempt_000004_g0"])
    expect(page.get_by_text("same motion")).to_have_count(1)
    assert_fits_in_both_schemes(page, "duplicates")

    page.get_by_role("link", name="Versions").click()
    expect(page.locator("#added a")).to_have_text([jar(3)])
    expect(page.locator("#removed a")).to_have_text([jar(7, task=1)])
    expect(page.locator("#edited li")).to_contain_text(["Instruction: Raise the jar.", "Excluded"])
    expect(page.locator("#changed li")).to_contain_text(["Index 0, edited as below"])
    assert_fits_in_both_schemes(page, "versions")
    page.locator("#removed a").click()
    assert codes_at(page, 0)[0] == (7, 0, 0)
    page.go_back()
    page.locator("#versions").get_by_role("link", name="v0001").click()
    expect(page.locator("#path")).to_have_value(str(jars.dataset().with_name("v0001")))
    page.get_by_role("link", name="Episodes", exact=True).click()
    expect_draws(page, 1, 2, 4, 7)


def test_failures_come_worst_first_and_only_the_run_that_was_shown_is_promoted(platform, visit, tmp_path):
    def run(name, by, changed):
        frames = {frame: patched(scene(), by=by) if frame < changed else scene() for frame in range(4)}
        return capture(tmp_path / "runs" / name, frames)

    promote_golden(
        capture(tmp_path / "golden", dict.fromkeys(range(4), scene())), name="nightly", home=platform.home.root
    )
    run("a_sound", 0, 0)
    mild = run("b_mild", 30, 1)
    worst = run("c_worst", 70, 3)
    platform.configure(sources=[], captures=[{"path": str(tmp_path / "runs"), "golden": "nightly"}])
    platform.update()
    page = visit(platform.home, links.overview())
    page.locator("#attention").get_by_role("link", name="b_mild").click()
    expect(page.locator("#report h2").first).to_contain_text("b_mild")
    page.get_by_role("link", name="QA", exact=True).click()
    expect(page.locator("#reports strong")).to_have_text(["c_worst", "b_mild", "a_sound"])
    expect(page.locator("#reason")).to_contain_text("3 of 4 frames failed")
    assert_fits_in_both_schemes(page, "qa")

    page.locator(".thumbnails button").nth(1).click()
    wipe = page.locator(".frame:visible .wipe")
    levels = []
    for share in (0.05, 0.95):
        wipe.click(position={"x": wipe.bounding_box()["width"] * share, "y": 20})
        pixels = pixels_of(wipe)
        levels.append(pixels[len(pixels) * 20 // 72, pixels.shape[1] * 42 // 96].mean())
    assert levels[0] - levels[1] == pytest.approx(70, abs=5)
    gif = page.locator("#gifs img")
    gif.scroll_into_view_if_needed()
    expect(gif).to_have_js_property("naturalWidth", 96)
    assert gif.bounding_box()["width"] == 96
    page.get_by_role("link", name="Full report").click()
    page.wait_for_url(re.compile(r"\.html"))  # and for its script, which comes last
    page.locator("input").first.fill("7")
    expect(page.locator(".stack").first).to_have_attribute("style", "--at: 7%;")
    assert page.evaluate("origin") == "null"
    page.go_back()

    def promote():
        page.get_by_role("button", name="Promote to golden").click()
        page.get_by_role("button", name="Promote", exact=True).click()

    run("c_worst", 71, 3)
    for words in ("no longer those that the report judged", "has changed since it was shown"):
        promote()
        expect(page.get_by_role("alert")).to_contain_text(words)
        page.get_by_role("button", name="Cancel").click()
        platform.update()
    page.keyboard.press("j")
    expect(page.locator("#report h2").first).to_contain_text("b_mild")
    page.wait_for_load_state()
    promote()
    expect(page.locator("#promoted")).to_contain_text("nightly is at v0002")
    golden = Context(platform.home).goldens.versions("nightly")[-1].path
    frame = "front/rgb/rgb_0.png"
    assert (golden / frame).read_bytes() == (mild / frame).read_bytes() != (worst / frame).read_bytes()


def test_the_report_of_an_episode_is_promoted_too(platform, visit, ball_recordings):
    shutil.copytree(ball_recordings, platform.source, ignore=shutil.ignore_patterns("attempt_000001*"))
    name = "balls/task_0000/attempt_000000_g0"
    platform.configure(renders={"samples": 2}, replays={"enabled": False}, debug_views={"episodes": 0})
    platform.update()
    page = visit(platform.home, links.episode(name))
    page.get_by_role("link", name="Open the report").click()
    expect(page.locator("#report")).to_contain_text("2 frames with the recording")
    page.wait_for_load_state()
    page.get_by_role("button", name="Promote to golden").click()
    page.get_by_role("button", name="Promote", exact=True).click()
    expect(page.locator("#promoted")).to_contain_text(f"{name} is at v0001")
    platform.update()
    page.reload()
    expect(page.locator("#report")).to_contain_text("2 frames with golden set v0001")
    page.get_by_role("link", name="Open the episode").click()
    expect(page.locator("#prompt")).to_have_text("Roll the red ball.")


def test_checkpoints_are_compared_and_a_failed_rollout_plays(platform, visit):
    Path("train").mkdir()
    files = {"push.xml": SCENE, "push.py": CONTROLLER, "tiny.yaml": TINY, "train/step_300.py": "no python"}
    files |= {f"train/step_{step}.py": POLICY.format(speed=speed) for step, speed in ((20, 0), (100, 0.02))}
    for name, text in files.items():
        Path(name).write_text(text)
    watched = {"path": "../train", "scene": "../push.xml", "controller": "../push.py", "profile": "../tiny.yaml"}
    platform.configure(sources=[], checkpoints=[watched | {"episodes": 2, "max_steps": 30}])
    platform.update()
    page = visit(platform.home, links.overview())
    page.locator("#attention").get_by_role("link", name="train@step_300").click()
    expect(page.locator("#reason")).to_contain_text("step_300.py")
    rows = page.locator("#checkpoints tbody tr")
    expect(rows.locator("td:nth-child(3)")).to_have_text(["0% 0 of 2", "100% 2 of 2", "No result"])

    page.get_by_role("link", name="train@step_20").click()
    rows.nth(1).get_by_role("link", name="Compare").click()
    expect(page.locator("#comparison dd").first).to_have_text("-100 points")
    expect(page.locator("#comparison dd").last).to_have_text("2")
    page.locator("#rollouts .list a").last.click()
    expect(page.locator("#rollout .stepper")).to_contain_text("2 of 2")
    expect(page.locator("#rollout h3 .badge")).to_have_text(["failure", "success"])
    page.wait_for_load_state()
    page.get_by_role("button", name="Play both").click()
    for video, step in zip(page.locator("video").all(), (20, 100), strict=True):
        expect(video).to_have_js_property("ended", True)
        assert f"step_{step}/videos/" in video.get_attribute("src")
        assert video.evaluate("video => video.getVideoPlaybackQuality().totalVideoFrames") > 5
    assert_fits_in_both_schemes(page, "evaluation")
