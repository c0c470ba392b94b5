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
from sim_assets_tests.slow.processes import (
    SIM_ASSETS,
    command_of,
    graphql,
    kill_tree,
    runs,
    serving,
    stalling_collection,
    standing,
    tunnel,
    wait_for,
)

pytestmark = pytest.mark.slow
PLANTED_TASK = "cube_transport|task_0001"
PLANTED = "cube_transport/task_0001/attempt_000000_g0"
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
        (server,) = (child for child in psutil.Process().children() if "ui" in command_of(child))
        kill_tree(server.pid)
    stall.unlink()
    with serving(SIM_ASSETS, "ui") as address:
        wait_for(lambda: list(home.glob("datasets/[!.]*")), 240)  # the pool has one slot, which the dead run held
        collections = [run["status"] for run in runs(address) if run["jobName"] == "collect_episodes"]
        assert collections == ["SUCCESS", "FAILURE", "CANCELED"]


def open_partition(page, address, asset, partition):
    page.goto(f"{address}/assets/{asset}?view=partitions&partition={partition}")


def entry(page, label):
    return page.get_by_role("row").filter(has=page.get_by_text(label, exact=True)).first


def dialog_of(page, label):
    entry(page, label).get_by_text("Show Markdown").click()
    return page.get_by_role("dialog")


def right_edge(element):
    box = element.bounding_box()
    return box["x"] + box["width"]


def follow_the_failure(page, address):
    """From the lineage graph, which is open, to the episode's QA page."""
    wait_for(lambda: standing(address, "qa_reports") == ("FAILED", 1))
    node = page.get_by_text("qa_reports", exact=True).filter(visible=True).last
    node.click(force=True)
    page.get_by_role("link", name="View all check details").click()
    expect(page.get_by_role("listitem").filter(has_text=PLANTED)).to_contain_text("40 of 40 frames failed")
    page.screenshot(path="check.png")
    page.get_by_role("link", name=PLANTED).click()
    page.wait_for_url(f"{address}/review/qa?*")
    expect(page.get_by_role("main")).to_contain_text("40 of 40 frames failed")

    open_partition(page, address, "qa_reports", PLANTED_TASK)
    expect(page.get_by_text("Failed (1)")).to_be_visible()
    reason = entry(page, "reasons").get_by_role("listitem")
    assert reason.bounding_box()["width"] > 450 and right_edge(reason) < 1440
    page.screenshot(path="partition.png")
    with page.context.expect_page() as report:
        entry(page, "page (attempt_000000_g0)").get_by_role("link").first.click()
    expect(report.value).to_have_title(re.compile(f"^FAIL.*{PLANTED}"))
    report.value.close()


def read_a_dataset(page, address, old_place, new_place):
    open_partition(page, address, "lerobot_datasets", "cube_transport")
    expect(entry(page, "contents")).to_contain_text("3 episodes")
    expect(entry(page, "reasons")).to_contain_text("(rejected in source_episodes): Unsuccessful: grasp_missed.")
    expect(entry(page, "path")).to_contain_text(f"{new_place}/datasets/.versions/cube_transport/v0001")
    assert str(old_place) not in page.content()
    page.screenshot(path="dataset.png")
    with page.context.expect_page() as review:
        entry(page, "review").get_by_role("link").first.click()
    expect(review.value.get_by_role("heading", level=1)).to_contain_text("cube_transport")
    review.value.close()
    entry(page, "episode_table").get_by_role("link").first.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("attempt_000000_g0 in the dataset")
    expect(page.get_by_role("button", name="larger or smaller").first).to_be_visible()


def test_the_ui_in_a_browser(cli):
    """SCREENSHOTS=docs/pictures makes the README's pictures again."""
    assert cli("demo").code == 0
    passing_later = cli("backfill", "qa_reports", "--partition", "cube_stack", "--force", "--json")
    assert passing_later.json["runs"] == 1
    old_place = Home.locate().root
    home = Home.locate(old_place.rename("moved"))
    home.settings_path.write_text(home.settings_path.read_text() + "\nautomation: {enabled: false}\n")
    with (
        serving(SIM_ASSETS, "ui", "--home", home.root) as served,
        tunnel(served) as address,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_context(viewport={"width": 1440, "height": 900}).new_page()
        earlier = len(runs(address))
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
        expect(page.get_by_role("img", name="check_failed")).to_have_count(1)
        screenshot("graph", page)

        follow_the_failure(page, address)
        read_a_dataset(page, address, old_place, home.root)

        open_partition(page, address, "debug_views", PLANTED_TASK)
        sheet = dialog_of(page, "preview").get_by_alt_text("preview")
        wait_for(lambda: sheet.evaluate("image => image.naturalWidth") > 1000)
        assert right_edge(sheet) <= right_edge(page.get_by_role("dialog"))

        open_partition(page, address, "diff_gifs", PLANTED_TASK)
        gifs = dialog_of(page, "files").locator("img")
        expect(gifs).to_have_count(5)
        wait_for(lambda: gifs.evaluate_all("all => all.every(gif => gif.naturalWidth == 256 && gif.width == 256)"))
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

        with page.expect_websocket(lambda socket: socket.url.endswith("/graphql")) as opened:
            page.goto(f"{address}/runs/{runs(address)[0]['id']}")
        expect(page.get_by_text("RUN_SUCCESS")).to_be_visible()  # a run's log comes by the WebSocket
        assert not opened.value.is_closed()
