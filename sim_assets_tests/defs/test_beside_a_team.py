"""The definitions beside a team's own assets, jobs, executor and failed checks, and beside a second home."""

import json
import time
from pathlib import Path
from types import SimpleNamespace

import dagster as dg
import pytest

from sim_assets.api import SimAssetsError
from sim_assets.definitions import DatasetVersion, build_definitions, partitions_definitions
from sim_assets.defs.jobs import OWN_RUN_TAG
from sim_assets.deployment import recovery
from sim_assets_tests import readback
from sim_assets_tests.defs.conftest import QUIET, webhook
from sim_assets_tests.factories import damage_jpeg, record_attempt


@dg.asset(check_specs=[dg.AssetCheckSpec("fresh", asset="sales")])
def sales():
    return dg.MaterializeResult(check_results=[dg.AssetCheckResult(passed=False)])


@dg.op
def _divide():
    return 1 / 0


@dg.job
def crashing():
    _divide()


def write_home(name, **settings):
    Path(name).mkdir()
    Path(name, "sim_assets.yaml").write_text(json.dumps({"sources": [{"path": f"../{name}_in"}]} | settings))


def test_two_homes_and_a_team_share_one_code_location(daemon):
    @dg.asset(
        ins={"dataset": dg.AssetIn(["arm", "lerobot_datasets"])}, partitions_def=partitions_definitions("arm").families
    )
    def trained(dataset: DatasetVersion):
        return dataset

    @dg.asset(ins={"datasets": dg.AssetIn(["arm", "lerobot_datasets"])})
    def mixed(datasets: dict[str, DatasetVersion]):
        return datasets

    team = dg.Definitions(
        [sales, trained, mixed], jobs=[crashing], resources={"home": "their own"}, executor=dg.multiprocess_executor
    )
    for mark, name in enumerate(("arm", "hand"), 1):
        write_home(name)
        record_attempt(f"{name}_in", mark, task=mark, cameras=["front"])
    merged = dg.Definitions.merge(team, build_definitions("arm", "arm"), build_definitions("hand", ["lab", "hand"]))
    dg.Definitions.validate_loadable(merged)
    assert merged.resolve_job_def("arm_export_episodes").executor_def.name == "multiprocess"
    assert not any(node.tags for node in merged.resolve_job_def("arm_export_episodes").graph.node_defs)

    daemon.definitions = merged
    assert daemon.settle("arm_keep_current")[:2] == ["arm_export_episodes jars|task_0001", "arm_build_datasets jars"]
    assert daemon.settle("lab_hand_keep_current")[0] == "lab_hand_export_episodes jars|task_0002"
    assert [readback.marks(Path(name, "datasets/jars")) for name in ("arm", "hand")] == [[1], [2]]

    def value_of(asset, **options):
        job = merged.resolve_implicit_global_asset_job_def()
        result = job.execute_in_process(QUIET, daemon.instance, asset_selection=[asset.key], **options)
        return result.output_for_node(asset.op.name)

    version = DatasetVersion("jars", "v0001", Path("arm/datasets/jars").resolve(), "v3.0", 1, 6)
    assert value_of(trained, partition_key="jars") == version
    assert value_of(mixed) == {"jars": version}


def test_an_asset_takes_the_datasets_by_name(daemon, cli):
    record_attempt("in", 1, cameras=["front"])
    cli("run")

    @dg.asset
    def trained(lerobot_datasets):
        return lerobot_datasets.path

    for ours in (daemon.definitions, build_definitions(daemon.home.root)):
        job = dg.Definitions.merge(ours, dg.Definitions([trained])).resolve_implicit_global_asset_job_def()
        result = job.execute_in_process(QUIET, daemon.instance, asset_selection=[trained.key])
        assert result.output_for_node("trained") == (daemon.home.root / "datasets/jars").resolve()


def test_only_our_own_failures_are_reported(daemon):
    with webhook([]) as (address, posts):
        daemon.configure(automation={"webhook": address})
        daemon.evaluate("report_failures")
        dg.materialize([sales], instance=daemon.instance, run_config=QUIET)
        for name in ("crashing", "build_datasets", "verify_outputs"):  # another code location may use our names
            crashing.graph.to_job(name).execute_in_process(QUIET, daemon.instance, raise_on_error=False)
        damage_jpeg(record_attempt("in", 1, cameras=["front"]), "front", 1)
        daemon.settle()
        assert daemon.evaluate("report_failures").skip_message == "Posted 1 to the webhook."
    assert [post["check"] for post in posts] == ["all_exported"]


def test_only_our_own_runs_are_ever_ended(daemon, monkeypatch):
    def started(**tags):
        return daemon.instance.create_run_for_job(crashing, status=dg.DagsterRunStatus.STARTED, tags=tags).run_id

    runs = [started(), started(**{OWN_RUN_TAG: "arm_sim_assets"}), started(**{OWN_RUN_TAG: "sim_assets"})]
    monkeypatch.setattr(recovery, "time", SimpleNamespace(time=lambda: time.time() + recovery.START_LIMIT_S + 1))
    daemon.tick()
    assert [daemon.instance.get_run_by_id(run).status.value for run in runs] == ["STARTED", "STARTED", "FAILURE"]


def test_a_prefix_that_dagster_cannot_use_is_refused():
    with pytest.raises(SimAssetsError, match="letters, digits and underscores"):
        build_definitions("home", "my robots")
