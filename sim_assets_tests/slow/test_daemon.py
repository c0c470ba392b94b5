"""A home left to the real daemon and webserver."""

import json
import os
import re
import shutil
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from sim_assets.home.layout import Home
from sim_assets.stages.graph.assets import STAGES, create_home
from sim_assets_tests import readback
from sim_assets_tests.factories import record_attempt
from sim_assets_tests.slow.processes import SIM_ASSETS, graphql, kill_tree, runs, serving, stalling_collection, wait_for

pytestmark = pytest.mark.slow
BRISK = {"quiet_s": 1, "retry_wait_s": 1}


def configure(**settings):
    home = Home.locate()
    create_home(home)
    home.settings_path.write_text(json.dumps(settings))
    return home.root


def test_an_episode_that_is_dropped_in_and_an_edit_in_the_browser_reach_the_dataset():
    Path("in").mkdir()
    dataset = configure(sources=[{"path": "../in"}], automation=BRISK) / "datasets/jars"
    with serving(SIM_ASSETS, "ui") as address:
        record_attempt("in", 1)
        wait_for(lambda: dataset.exists() and readback.marks(dataset) == [1])
        record_attempt("in", 2, task=1)
        wait_for(lambda: readback.marks(dataset) == [1, 2])
        exports = [run["partition"] for run in runs(address) if run["jobName"] == "export_episodes"]
        assert sorted(exports) == ["jars|task_0000", "jars|task_0001"]

        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.set_default_timeout(180_000)
            page.goto(f"{address}/review/")
            page.get_by_role("link", name="jars").click()
            page.get_by_role("link", name="attempt_000002_g0").click()
            page.wait_for_load_state()
            page.locator("#instruction-text").fill("Raise the jar.")
            page.get_by_role("button", name="Save the instruction").click()
            page.get_by_role("link", name="Show it").click()
            expect(page.locator("#prompt")).to_have_text("Raise the jar.", timeout=60_000)
        prompts = [set(episode["prompts"]) for episode in readback.episodes(dataset)]
        assert prompts == [{"Lift the cube."}, {"Raise the jar."}]


def test_after_a_cancel_and_a_kill_of_everything_the_next_start_finishes_the_job():
    stall, started = Path("stall").resolve(), Path("started").resolve()
    home = configure(automation=BRISK, **stalling_collection(stall, started))
    with serving(SIM_ASSETS, "ui") as address:
        wait_for(started.exists)
        (cancelled,) = runs(address)
        simulator = Path("/proc", started.read_text())
        started.unlink()
        graphql(address, f'mutation {{terminateRun(runId: "{cancelled["id"]}") {{__typename}}}}')
        wait_for(lambda: runs(address)[-1]["status"] == "CANCELED" and not simulator.exists())
        wait_for(started.exists)
        (server,) = (child for child in psutil.Process().children() if "ui" in child.cmdline())
        kill_tree(server.pid)
    stall.unlink()
    with serving(SIM_ASSETS, "ui") as address:
        wait_for(lambda: list(home.glob("datasets/[!.]*")), 240)  # the pool has one slot, which the dead run held
        collections = [run["status"] for run in runs(address) if run["jobName"] == "collect_episodes"]
        assert collections == ["SUCCESS", "FAILURE", "CANCELED"]


def test_the_ui_in_a_browser(cli):
    """SCREENSHOTS=docs/pictures makes the README's pictures again."""
    assert cli("demo").code == 0
    settings = Home.locate().settings_path
    settings.write_text(settings.read_text() + "\nautomation: {enabled: false}\n")
    with serving(SIM_ASSETS, "ui") as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, earlier = browser.new_page(viewport={"width": 1600, "height": 900}), len(runs(address))
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)

        def screenshot(name, part):
            page.wait_for_timeout(4000)
            part.screenshot(path=Path(os.environ.get("SCREENSHOTS", "."), f"{name}.png"))

        def finished(count):
            new = runs(address)[:-earlier]
            assert all(run["status"] != "FAILURE" for run in new)
            return len(new) == count and all(run["status"] == "SUCCESS" for run in new) and new

        page.goto(f"{address}/asset-groups/")
        for asset in STAGES:
            expect(page.get_by_text(asset, exact=True).first).to_be_visible()
        screenshot("graph", page)

        page.goto(f"{address}/assets/diff_gifs?view=partitions&partition=cube_transport|task_0001")
        page.get_by_text("Show Markdown").last.click()
        preview = page.get_by_alt_text("preview")
        expect(preview).to_have_attribute("src", re.compile("^data:image/gif"))
        wait_for(lambda: preview.evaluate("image => image.naturalWidth") >= 160)
        screenshot("gif", page.get_by_role("dialog"))

        page.goto(f"{address}/assets/lerobot_datasets?view=partitions")
        page.get_by_role("button", name="Materialize").first.click()
        page.get_by_text("Select a partition or create one").click()
        page.get_by_text("cube_stack", exact=True).filter(visible=True).last.click()
        page.get_by_text("Launch runs to materialize").click()
        page.get_by_role("button", name="Launch 1 run").click()
        assert wait_for(lambda: finished(1))[0]["partition"] == "cube_stack"

        page.goto(f"{address}/assets/lerobot_datasets?view=partitions")
        page.get_by_role("button", name="Materialize").first.click()
        page.get_by_role("dialog").get_by_role("button", name="All", exact=True).click()
        page.get_by_role("button", name="Launch backfill").click()
        backfilled = [run["partition"] for run in wait_for(lambda: finished(4)) if run["backfill"]]
        assert sorted(backfilled) == ["cube_stack", "cube_stack_varied", "cube_transport"]
