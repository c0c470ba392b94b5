"""What Dagster is told to show: standing failures, what a dataset left out, and links. Chromium clicks through the
same in `slow/test_daemon.py`."""

import re
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import dagster as dg
import pytest
from starlette.testclient import TestClient

from sim_assets.common.errors import SimulationFailed
from sim_assets.definitions import TASKS, build_definitions
from sim_assets.defs import standing
from sim_assets.deployment.failing import FailingPartitions
from sim_assets.deployment.instance import open_instance
from sim_assets.deployment.places import Relocation
from sim_assets.deployment.site import site
from sim_assets.home.layout import Home
from sim_assets_tests.factories import damage_jpeg, record_attempt


def shown(instance, *asset):
    made = instance.get_latest_materialization_event(dg.AssetKey(asset)).asset_materialization
    return made.metadata


def addresses(text):
    return re.findall(r"(?<!\\)\]\(([^)]+)\)", text)


@pytest.fixture
def told(daemon, monkeypatch):
    """One tick of `show_failures`, a moment later: its results by asset."""
    monkeypatch.setattr(standing, "time", SimpleNamespace(time=lambda: time.time() + 1))
    return lambda: {event.asset_key.path[0]: event for event in daemon.evaluate("show_failures").asset_events}


def test_a_failure_stands_while_later_partitions_pass_and_until_it_is_mended(daemon, cli, told):
    failing = FailingPartitions()
    exports = dg.AssetKey("accepted_exports")
    broken = record_attempt("in", 1, task=0, cameras=["front"])
    damage_jpeg(broken, "front", 1)
    record_attempt("in", 2, task=1, cameras=["front"])
    cli("backfill", "source_episodes", "accepted_exports")
    results = told()
    assert {asset: result.passed for asset, result in results.items()} == {
        "source_episodes": True,
        "accepted_exports": False,
    }
    fault = results["accepted_exports"]
    assert fault.severity == dg.AssetCheckSeverity.ERROR and fault.partition is None
    assert "1 fault in 1 partition" in fault.description and "front" in fault.description
    page = TestClient(site(daemon.home), "http://localhost").get(addresses(fault.description)[-1])
    assert page.status_code == 200 and broken.name in page.text
    assert failing(daemon.instance, exports) == ["jars|task_0000"]
    assert told() == {}

    shutil.rmtree(broken)
    cli("backfill", "source_episodes", "accepted_exports")
    assert told()["accepted_exports"].passed and failing(daemon.instance, exports) == []


def test_a_failed_run_has_the_check_reported_again_only_if_it_left_that_without_a_result(daemon, cli, told):
    @dg.op
    def fail():
        raise dg.Failure

    @dg.job
    def of_another_team():
        fail()

    record_attempt("in", 1, cameras=["front"])
    cli("backfill", "source_episodes", "accepted_exports")
    assert len(told()) == 2
    assert not of_another_team.execute_in_process(instance=daemon.instance, raise_on_error=False).success
    assert told() == {}

    daemon.configure(export={"cameras": ["mistyped"]})
    from_the_ui = daemon.definitions.resolve_implicit_global_asset_job_def().execute_in_process(
        instance=daemon.instance,
        asset_selection=[dg.AssetKey("accepted_exports")],
        partition_key="jars|task_0000",
        raise_on_error=False,
    )
    assert not from_the_ui.success and list(told()) == ["accepted_exports"]
    assert told() == {}


def test_a_failed_run_is_cleared_although_its_cause_left_nothing_to_do(daemon, cli):
    def status():
        return daemon.instance.get_status_by_partition(dg.AssetKey("accepted_exports"), [task], TASKS)[task].value

    task = "jars|task_0000"
    backfill = ("backfill", "source_episodes", "accepted_exports")
    record_attempt("in", 1, cameras=["front"])
    cli(*backfill)
    daemon.configure(export={"cameras": ["mistyped"]})
    assert cli(*backfill).code == 2 and status() == "FAILED"
    daemon.configure()
    assert not any(cli(*backfill, "--json").json["redone"].values()) and status() == "MATERIALIZED"


def test_the_check_of_all_partitions_sorts_first_and_is_in_none_of_our_runs(daemon, cli):
    for node in daemon.definitions.resolve_asset_graph().asset_nodes:
        assert not node.is_partitioned or min(key.name for key in node.check_keys) == standing.STANDING
    record_attempt("in", 1, cameras=["front"])
    cli("backfill", "source_episodes")
    cli("backfill", "source_episodes", "accepted_exports")
    steps = [
        [step.step_key for step in daemon.instance.get_run_step_stats(run.run_id)] for run in daemon.instance.get_runs()
    ]
    assert steps == [["source_episodes", "accepted_exports"], ["source_episodes"]]


def test_a_dataset_lists_what_any_step_left_out_also_in_a_copied_home(daemon, cli):
    record_attempt("in", 1, cameras=["front"])
    damage_jpeg(record_attempt("in", 2, cameras=["front"]), "front", 1)
    record_attempt("in", 3, cameras=["front"], fps=10)
    cli("run")
    record_attempt("in", 4, cameras=["front"], success=False)
    assert not cli("run", "--json").json["redone"]["lerobot_datasets"]
    dataset = shown(daemon.instance, "lerobot_datasets")
    assert dataset["contents"].value == "jars v0001 has 1 episode with 6 frames, from 1 task."
    assert dataset["left_out"].value == (
        "1 invalid in accepted_exports, 1 rejected in source_episodes, 1 rejected in lerobot_datasets."
    )
    lines = dataset["reasons"].value.splitlines()
    assert "attempt_000004_g0" in lines[1] and "Unsuccessful" in lines[1] and "fps" in lines[2]

    copy = Home.locate(shutil.copytree(daemon.home.root, "a copy", symlinks=True))
    version = str(copy.root / "datasets/.versions/jars/v0001")
    assert Relocation(copy)(dataset)["path"].value == version
    browser = TestClient(site(copy), "http://localhost")
    for address in [dataset["review"].value, *addresses(dataset["reasons"].value + dataset["episode_table"].value)]:
        assert browser.get(address).status_code == 200
    assert not any(cli("run", "--home", copy.root, "--json").json["redone"].values())
    with open_instance(copy) as instance:
        assert shown(instance, "lerobot_datasets")["path"].value == version


def test_only_the_outputs_of_an_earlier_place_are_shown_as_moved(tmp_path):
    home = Home(tmp_path / "new_1")
    home.dagster.mkdir(parents=True)
    (home.dagster / "places.json").write_text('{"places": ["/old/_h"]}')
    stored = {
        "reasons": dg.MetadataValue.md(r"/old/\_h/goldens/a: is damaged."),
        "source": dg.MetadataValue.path("/old/_h/recordings/a"),
        "elsewhere": dg.MetadataValue.path("/mnt/old/_h/exports"),
    }
    served = Relocation(home)(stored)
    assert served.pop("reasons").value.replace("\\", "") == f"{home.root}/goldens/a: is damaged."
    assert served == {label: stored[label] for label in ("source", "elsewhere")}


def test_in_a_team_s_dagster_links_come_once_the_settings_say_where_the_pages_are(daemon):
    record_attempt("in", 1, cameras=["front"], success=False)
    daemon.definitions = build_definitions(Path("sim-assets-home"), "arm")
    daemon.settle("arm_keep_current")
    before = shown(daemon.instance, "arm", "source_episodes")
    assert "review" not in before and "Unsuccessful" in before["reasons"].value
    assert not addresses(before["reasons"].value)

    daemon.configure(ui={"review_url": "https://robots.example.com/"})
    daemon.settle("arm_keep_current")
    assert addresses(shown(daemon.instance, "arm", "source_episodes")["reasons"].value) == [
        "https://robots.example.com/review/episode?name=jars%2Ftask_0000%2Fattempt_000001_g0"
    ]


def test_an_attempt_that_left_no_episode_is_named_without_a_link(daemon, cli, told, monkeypatch):
    def crash(*arguments):
        raise SimulationFailed("The simulator crashed.")

    monkeypatch.setattr("sim_assets.simulation.collect.collect_attempt", crash)
    daemon.configure(collect=[{"attempts": 1}])
    cli("backfill", "collected_episodes")
    description = told()["collected_episodes"].description
    assert "attempt" in description and "crashed" in description and addresses(description) == ["/review/"]
