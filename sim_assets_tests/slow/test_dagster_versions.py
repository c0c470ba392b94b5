"""Both ends of the declared range of Dagster versions. The rest of the suite runs on the newest."""

import os
import shutil
import subprocess
import tomllib
import urllib.error
import urllib.request
from pathlib import Path

import dagster as dg
import pytest
from packaging.requirements import Requirement
from PIL import Image

from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.factories import damage_jpeg, picture, record_attempt
from sim_assets_tests.slow.processes import checked, environment_python, graphql, serving, standing, wait_for

pytestmark = pytest.mark.slow
OLDEST = "1.13.0"
RUN_TESTS = [
    "test_a_held_out_episode_is_a_warning_and_other_families_are_not_blamed",
    "test_after_a_kill_the_next_run_takes_the_gpu_slot_and_finishes[9]",
    "test_the_gpu_pool_works_again_after_the_history_is_wiped",
    "test_a_run_that_waits_for_the_gpu_sleeps_and_can_be_stopped",
]


def test_every_declared_range_ends_at_the_versions_that_are_tested():
    document = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    project = document["project"]
    lines = project["dependencies"] + project["optional-dependencies"]["cluster"]
    lines += document["dependency-groups"]["worker"]
    declared = {found.name: found.specifier for found in map(Requirement, lines) if found.name.startswith("dagster")}
    core = f">={OLDEST},<={dg.__version__}"
    libraries = core.replace("=1.13.", "=0.29.")
    assert declared == {
        "dagster": core,
        "dagster-webserver": core,
        "dagster-pipes": core,
        "dagster-celery": libraries,
        "dagster-postgres": libraries,
    }
    assert f"Dagster {OLDEST} to {dg.__version__}" in (CHECKOUT / "docs/reference/dagster.md").read_text()


def test_the_graph_works_on_the_oldest_dagster():
    python = environment_python(f"dagster-{OLDEST}")
    version = checked(python, "-c", "import dagster, sim_assets.deployment.cluster; print(dagster.__version__)")
    assert version.strip() == OLDEST
    tests = ["sim_assets_tests/defs", *(f"sim_assets_tests/cli/test_run.py::{name}" for name in RUN_TESTS)]
    checked(python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-n", "2", *tests, cwd=CHECKOUT)


def test_the_oldest_ui_shows_a_moved_home_of_the_release_and_a_failure_until_it_is_mended():
    command = [environment_python(f"dagster-{OLDEST}"), "-m", "sim_assets"]
    broken = record_attempt("in", 1, task=0, cameras=["front"])
    damage_jpeg(broken, "front", 1)
    record_attempt("in", 2, task=1, cameras=["front"])
    Path("frames/a/front").mkdir(parents=True)
    Image.fromarray(picture(1, 0, 0, -1, (64, 64))).save("frames/a/front/rgb_0000.png")
    Path("old place").mkdir()
    Path("old place/sim_assets.yaml").write_text(
        "{sources: [{path: ../in}], captures: [{path: ../frames}], automation: {enabled: false}}"
    )
    released = os.environ | {"PYTHONPATH": str(CHECKOUT / ".envs/released")}
    assert subprocess.run([*command, "run", "--home", "old place"], env=released).returncode == 1
    home = Path("old place").rename("new").resolve()

    with serving(*command, "ui", "--home", home) as address:
        query = """{assetNodeOrError(assetKey: {path: ["capture_qa_reports"]}) {... on AssetNode {
            assetMaterializations {metadataEntries {
                label ... on UrlMetadataEntry {url} ... on PathMetadataEntry {path}
            }}
        }}}"""
        (event,) = graphql(address, query)["assetNodeOrError"]["assetMaterializations"]
        entries = {entry["label"]: entry for entry in event["metadataEntries"]}
        assert entries["folder"]["path"] == str(home / "capture_qa")
        assert urllib.request.urlopen(address + entries["page (a)"]["url"]).read().lower().startswith(b"<!doctype html")
        assert b".dagster-markdown img" in urllib.request.urlopen(address).read()
        with pytest.raises(urllib.error.HTTPError, match="400"):
            urllib.request.urlopen(urllib.request.Request(f"{address}/server_info", headers={"Host": "other.example"}))
        wait_for(lambda: standing(address, "accepted_exports")[0] == "FAILED")

        backfill = [*command, "backfill", "source_episodes", "accepted_exports", "--home", home]
        assert subprocess.run(backfill).returncode == 1
        wait_for(lambda: standing(address, "accepted_exports") == ("FAILED", 1))
        shutil.rmtree(broken)
        record_attempt("in", 1, task=0, cameras=["front"])
        subprocess.run(backfill)
        wait_for(lambda: standing(address, "accepted_exports") == ("SUCCEEDED", 0))
