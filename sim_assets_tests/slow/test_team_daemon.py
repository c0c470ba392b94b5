"""Two homes in a team's own Dagster, under the real daemon and webserver, with `defs` as a second code location."""

import json
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import dagster as dg
import pytest

from sim_assets.definitions import defs
from sim_assets_tests import readback
from sim_assets_tests.conftest import INTERRUPTIBLE
from sim_assets_tests.defs.conftest import webhook
from sim_assets_tests.factories import damage_jpeg, record_attempt
from sim_assets_tests.slow.processes import TOOLS, ending, graphql, launch, serving, wait_for
from sim_assets_tests.slow.team_project import team_environment, write, write_project

pytestmark = pytest.mark.slow
PATIENCE_S = 600
PREFIXES = {"robots": "robots_", "hands": "lab_hands_", "alone": ""}
LIMIT_S = 5
IMPATIENT_LOCATION = f"""
from sim_assets.definitions import defs
from sim_assets.deployment import recovery

recovery.START_LIMIT_S = {LIMIT_S}
"""
WORKSPACE = {
    "load_from": [
        {"python_module": {"module_name": "team.definitions", "working_directory": ".", "location_name": "team"}},
        {"python_file": {"relative_path": "impatient.py", "location_name": "alone"}},
    ]
}


@dataclass
class Deployment:
    folder: Path
    address: str
    instance: dg.DagsterInstance
    posts: dict
    """What the webhook of each home has received."""

    def runs_of(self, job):
        return self.instance.get_runs(dg.RunsFilter(job_name=job))

    def status(self, run_id):
        return self.instance.get_run_by_id(run_id).status.value


def sensors_that_have_ticked(address):
    query = "{repositoriesOrError {... on RepositoryConnection {nodes {sensors {name sensorState {%s}}}}}}"
    nodes = graphql(address, query % "ticks(limit: 1, statuses: [SKIPPED]) {id}")["repositoriesOrError"]["nodes"]
    return {sensor["name"] for node in nodes for sensor in node["sensors"] if sensor["sensorState"]["ticks"]}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """The team's own failures come first, so a webhook that has heard of ours has had its chance to hear of those."""
    folder = tmp_path_factory.mktemp("team")
    project = write_project(folder)
    write(project / "impatient.py", IMPATIENT_LOCATION)
    write(project / "workspace.yaml", json.dumps(WORKSPACE))
    environment = team_environment(folder) | {"SIM_ASSETS_HOME": str(folder / "alone")}
    with ExitStack() as stack:
        posts = {}
        for home in PREFIXES:
            hook, posts[home] = stack.enter_context(webhook([]))
            automation = {"enabled": home != "alone", "quiet_s": 1, "webhook": hook}
            settings = {"sources": [{"path": f"../{home}_in"}], "automation": automation}
            write(folder / home / "sim_assets.yaml", json.dumps(settings))
            (folder / f"{home}_in").mkdir()
        instance = stack.enter_context(dg.DagsterInstance.from_config(environment["DAGSTER_HOME"]))
        command = [*INTERRUPTIBLE, TOOLS / "dagster", "dev", "--host", "127.0.0.1", "--workspace", "workspace.yaml"]
        address = stack.enter_context(serving(*command, cwd=project, env=environment))
        reporting = {f"{prefix}report_failures" for prefix in PREFIXES.values()}
        wait_for(lambda: reporting <= sensors_that_have_ticked(address), PATIENCE_S)

        crashed = launch(address, "team", "crashing")
        checked = launch(address, "team", asset="sales")
        assert [ending(address, crashed), ending(address, checked)] == ["FAILURE", "SUCCESS"]
        (check,) = instance.all_logs(checked, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
        assert not check.dagster_event.event_specific_data.passed

        record_attempt(folder / "robots_in", 1, cameras=["front"])
        damage_jpeg(record_attempt(folder / "robots_in", 2, cameras=["front"]), "front", 1)
        record_attempt(folder / "hands_in", 3, family="cups", cameras=["front"])
        yield Deployment(folder, address, instance, posts)


def wait_for_dataset(team, home):
    job = f"{PREFIXES[home]}build_datasets"
    (run,) = wait_for(lambda: team.runs_of(job), PATIENCE_S)
    assert ending(team.address, run.run_id) == "SUCCESS"
    return run


def test_a_foreign_run_outlasts_the_limit_that_ends_an_orphan_of_ours(team):
    foreign = launch(team.address, "team", "lasting")
    wait_for(lambda: team.instance.all_logs(foreign, dg.DagsterEventType.STEP_START), PATIENCE_S)
    # As if its machine had gone down at the launch. It is the younger run, so both are past the limit when it is.
    job = defs.resolve_job_def("verify_outputs")
    orphan = team.instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTING, tags=job.run_tags).run_id
    assert ending(team.address, orphan) == "FAILURE"
    (failure,) = team.instance.all_logs(orphan, dg.DagsterEventType.RUN_FAILURE)
    assert "died without finishing" in failure.message

    assert team.status(foreign) == "STARTED"
    (team.folder / "leave").touch()
    assert ending(team.address, foreign) == "SUCCESS"
    assert not team.instance.all_logs(foreign, dg.DagsterEventType.RUN_FAILURE)


@pytest.mark.parametrize(("home", "family", "mark"), [("robots", "jars", 1), ("hands", "cups", 3)])
def test_the_sensor_of_each_home_builds_its_dataset_on_the_teams_executor(team, home, family, mark):
    run = wait_for_dataset(team, home)
    assert run.tags["dagster/sensor_name"] == f"{PREFIXES[home]}keep_current"
    assert any("multiprocess executor" in entry.message for entry in team.instance.all_logs(run.run_id))
    assert [path.name for path in (team.folder / home).glob("datasets/[!.]*")] == [family]
    assert readback.marks(team.folder / home / "datasets" / family) == [mark]
    assert team.instance.get_dynamic_partitions(f"{PREFIXES[home]}family") == [family]


def test_a_downstream_asset_receives_the_version(team):
    wait_for_dataset(team, "robots")
    version = (team.folder / "robots/datasets/jars").resolve()
    assert version.name == "v0001"
    run_id = launch(team.address, "team", asset="trained_policy", partition="jars")
    assert ending(team.address, run_id) == "SUCCESS"
    printed = [path.read_text() for path in team.folder.glob(f"instance/storage/{run_id}/compute_logs/*.out")]
    assert f"Training on 1 episodes at {version}\n" in printed

    latest = team.instance.get_latest_materialization_event(dg.AssetKey(["robots", "lerobot_datasets"]))
    assert latest.asset_materialization.metadata["path"].value == str(version)


def test_each_webhook_gets_the_failures_of_its_home_and_no_others(team):
    def heard(home):
        return {(post["event"], post["job"], post.get("check")) for post in team.posts[home]}

    team.instance.add_dynamic_partitions("lab_hands_family_task", ["mistyped"])
    failed = launch(team.address, "team", "lab_hands_export_episodes", "mistyped")
    assert ending(team.address, failed) == "FAILURE"
    wait_for(lambda: heard("robots") and heard("hands"), PATIENCE_S)
    assert heard("robots") == {("check_failed", "robots_export_episodes", "all_exported")}
    assert heard("hands") == {("run_failed", "lab_hands_export_episodes", None)}
    assert heard("alone") <= {("run_failed", "verify_outputs", None)}  # the orphan
