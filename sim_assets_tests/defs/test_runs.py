"""Runs as the UI launches them: their partitions, configuration and tags."""

import shutil

import dagster as dg
import pytest

from sim_assets.definitions import TASKS, Rebuild, defs
from sim_assets.defs.wiring import HomeResource
from sim_assets_tests import readback
from sim_assets_tests.factories import record_attempt


def redone(result):
    events = result.get_asset_materialization_events()
    return {event.asset_key.path[-1]: event.materialization.metadata["redone"].value for event in events}


def test_force_and_sample_are_run_configuration_and_tags(daemon):
    for draw in range(3):
        record_attempt("in", draw, cameras=["front"])
    daemon.tick()
    daemon.tick()

    def exported(**options):
        result = daemon.execute("export_episodes", dg.RunRequest(partition_key="jars|task_0000", **options))
        return list(redone(result).values())

    assert exported() == [0, 0]
    assert exported(run_config=dg.RunConfig(ops={"accepted_exports": Rebuild(force=True, sample=2)})) == [0, 2]
    assert exported(tags={"sim_assets/force": "true", "sim_assets/sample": "1"}) == [1, 1]
    assert exported(tags={"sim_assets/force": "source_episodes"}) == [3, 0]
    with pytest.raises(dg.DagsterInvalidConfigError):
        exported(run_config={"ops": {"accepted_exports": {"config": {"force": "yes"}}}})


@pytest.mark.parametrize("key", ["a/b", "a/b|c", "..|x", "a|b|c", "no|such_task"])
def test_a_partition_made_up_in_the_ui_leaves_no_trace(daemon, cli, key):
    daemon.instance.add_dynamic_partitions(TASKS.name, [key])
    result = daemon.execute("export_episodes", dg.RunRequest(partition_key=key))
    if key != "no|such_task":
        (failure,) = result.get_step_failure_events()
        assert "is not a partition of the form `family|task`" in failure.step_failure_data.user_failure_data.description
    assert not (daemon.home.root / "manifests").exists()
    assert cli("run", "--json").json["runs"] == 0 and cli("status").code == 0 and daemon.settle() == []


def test_a_family_named_like_a_manifest_and_what_a_made_up_partition_once_left(daemon, cli):
    record_attempt("in", 1, family="x.json", cameras=["front"])
    assert cli("run").code == 0
    manifests = daemon.home.root / "manifests/source_episodes"
    shutil.copytree(manifests / "x.json", manifests / "a/b")
    assert cli("run", "--json").json["runs"] == 0
    assert [episode["family"] for episode in cli("status", "--json").json["episodes"]] == ["x.json"]
    assert readback.marks(daemon.home.root / "datasets/x.json") == [1]


def test_part_of_a_job_can_be_backfilled(cli):
    record_attempt("in", 1, cameras=["front"])
    cli("run", "in")
    result = cli("backfill", "accepted_exports", "diff_gifs", "--force", "--json")
    assert (result.code, result.json["redone"]) == (0, {"accepted_exports": 1, "diff_gifs": 0})


def test_the_executor_takes_the_home_from_the_resource(daemon, tmp_path):
    elsewhere = tmp_path / "elsewhere"
    configured = {"resources": {"home": {"config": {"path": str(elsewhere)}}}}
    for target, run_config in ((verifying_job, configured), (verifying_job_with_a_path, {})):
        with dg.execute_job(dg.reconstructable(target), daemon.instance, run_config) as result:
            assert result.success
        assert (elsewhere / "locks/runs").is_dir() and not (daemon.home.root / "locks/runs").exists()
        shutil.rmtree(elsewhere)


def verifying_job():
    return defs.resolve_job_def("verify_outputs")


def verifying_job_with_a_path():
    resources = {**defs.resources, "home": HomeResource(path="elsewhere")}
    moved = dg.Definitions(defs.assets, jobs=defs.jobs, resources=resources, executor=defs.executor)
    return moved.resolve_job_def("verify_outputs")
