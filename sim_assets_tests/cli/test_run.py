"""`run` and `status`, through a real Dagster instance."""

import json
import os
import signal
import subprocess
import sys
import time

import dagster as dg
import h5py
import numpy as np
import psutil
import pytest

from sim_assets.api import validate
from sim_assets.definitions import TASKS, defs
from sim_assets.deployment.instance import open_instance
from sim_assets.exports import writer
from sim_assets.home.layout import Home
from sim_assets.stages.graph.assets import create_home
from sim_assets_tests import readback
from sim_assets_tests.conftest import without_progress
from sim_assets_tests.factories import damage_jpeg, picture, record_attempt, tree, write_demos
from sim_assets_tests.simulation.conftest import TINY
from sim_assets_tests.slow.processes import wait_for


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "sim-assets-home")


def test_runs_checks_and_metadata_reach_the_instance(tmp_path, home, cli):
    record_attempt("in", 1, prompt="<b>Lift</b>")
    damage_jpeg(record_attempt("in", 2), "image_left", 1)
    record_attempt("in", 3, family="lids größe", task=1)
    first = cli("run", "in", "--json")
    assert (first.code, first.json["runs"]) == (1, 6)
    assert without_progress(first.err) == []
    again = cli("run", "in")
    assert again.code == 1 and "nothing was redone" in again.out and "damaged JPEG" in again.out

    status = cli("status", "--json").json
    assert [(each["family"], each["task"], each["name"], each["state"]) for each in status["episodes"]] == [
        ("jars", "task_0000", "attempt_000001_g0", "accepted"),
        ("jars", "task_0000", "attempt_000002_g0", "invalid"),
        ("lids größe", "task_0001", "attempt_000003_g0", "accepted"),
    ]
    version = str((home.root / "datasets/jars").resolve())
    assert (
        status["datasets"][0].items()
        >= {"family": "jars", "path": version, "format": "v3.0", "episodes": 1, "frames": 6}.items()
    )

    with open_instance(home) as instance:
        assert [run.status for run in instance.get_runs()] == [dg.DagsterRunStatus.SUCCESS] * 6
        tasks = {"jars|task_0000", "lids größe|task_0001"}
        assert set(instance.get_dynamic_partitions(TASKS.name)) == tasks
        materialized = {
            spec.key.path[0]: [record.partition_key for record in instance.fetch_materializations(spec.key, 99).records]
            for spec in defs.resolve_all_asset_specs()
        }
        assert sorted(materialized.pop("lerobot_datasets")) == ["jars", "lids größe"]
        assert materialized.pop("published_datasets") == materialized.pop("variant_renders") == []
        assert materialized.pop("policy_evaluations") == []
        holding_nothing = ["collected_episodes", "golden_sets", "captures", "capture_qa_reports", "capture_diff_gifs"]
        assert [materialized.pop(asset) for asset in holding_nothing] == [[]] * 5
        assert all(sorted(keys) == sorted(tasks) for keys in materialized.values())
        chosen = dg.AssetRecordsFilter(dg.AssetKey("lerobot_datasets"), asset_partitions=["jars"])
        dataset = instance.fetch_materializations(chosen, 1).records[0].asset_materialization
        assert dataset.metadata["tasks"].value == ["jars|task_0000"]
        chosen = dg.AssetRecordsFilter(dg.AssetKey("accepted_exports"), asset_partitions=["jars|task_0000"])
        event = instance.fetch_materializations(chosen, 1).records[0]
        metadata = event.asset_materialization.metadata
        assert (metadata["exported"].value, metadata["invalid"].value) == (1, 1)
        assert "attempt_000002_g0) | invalid |" in metadata["episode_table"].value
        assert "damaged JPEG" in metadata["reasons"].value
        assert "(data:image/jpeg;base64,/9j/" in metadata["preview"].value
        assert len(event.asset_materialization.tags["dagster/data_version"]) == 32
        logged = instance.all_logs(event.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
        checks = {
            each.dagster_event.event_specific_data.check_name: each.dagster_event.event_specific_data.passed
            for each in logged
        }
        assert checks == {
            "no_invalid_episodes": True,
            "acceptance_rule": True,
            "all_exported": False,
            "frame_screen": True,
        }


def test_a_missing_rate_is_refused_then_remembered(tmp_path, home, cli):
    write_demos("a.hdf5", {0: (0, True), 1: (4, True)}, rate=False)
    refused = cli("run", "a.hdf5")
    assert refused.code == 2 and "a.hdf5: the file holds no rate" in refused.err and "--fps" in refused.err
    assert not home.root.exists()
    assert cli("run", "a.hdf5", "--fps", 15, "--prompt", "no: #1").code == 0
    home.settings_path.write_text(home.settings_path.read_text() + "# mine\n")
    assert cli("run", "--json").json["runs"] == cli("run", "a.hdf5", "--json").json["runs"] == 0
    assert readback.episodes(home.root / "datasets/a")[0]["prompts"] == ["no: #1"] * 4
    assert cli("run", "a.hdf5", "--fps", 10).code == 0
    assert readback.info(home.root / "datasets/a")["fps"] == 10
    assert "# mine" in home.settings_path.read_text()


def test_a_held_out_episode_is_a_warning_and_other_families_are_not_blamed(cli):
    record_attempt("bad", 1, family="lids", state_mode="eef_7d")
    record_attempt("in", 1, paint=lambda *_: picture(0, 0, 0))
    assert cli("run", "bad").code == 1
    result = cli("run", "in")
    assert result.code == 0 and "warning accepted_exports.frame_screen" in result.out and "frozen" in result.out


def test_a_broken_machine_is_one_message_and_a_failed_run(home, cli, monkeypatch):
    record_attempt("in", 1)
    with monkeypatch.context() as patch:
        patch.setattr(writer, "meta_document", lambda *_: (_ for _ in ()).throw(OSError(28, "No space left on device")))
        result = cli("run", "in")
    assert result.code == 2 and "No space left" in result.err and "Traceback" not in result.err
    assert cli("run").code == 0
    assert readback.marks(home.root / "datasets/jars") == [1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "absent"], "no such file"),
        (["run"], "no sim_assets home"),
        (["status"], "no sim_assets home"),
        (["run", "in", "--home", "in"], "both the source and the home"),
        (["run", "in", "--home", "in/jars/task_0000/attempt_000001_g0/h"], "inside the source"),
        (["run", "in", "--home", "project"], "already holds `datasets`"),
    ],
)
def test_refusals_write_nothing(tmp_path, cli, arguments, cause):
    record_attempt("in", 1)
    (tmp_path / "project/datasets").mkdir(parents=True)
    before = set(tmp_path.rglob("*"))
    result = cli(*arguments)
    assert result.code == 2 and cause in result.err
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_after_a_kill_the_next_run_takes_the_gpu_slot_and_finishes(home, cli, stop):
    create_home(home)
    (home.root / "tiny.yaml").write_text(TINY)
    home.settings_path.write_text("collect: [{attempts: 1, profile: tiny.yaml}]\nrenders: {samples: 2}")
    process = subprocess.Popen(
        ["env", "--ignore-signal=INT", sys.executable, "-m", "sim_assets", "run"],  # as in a background job
        stderr=subprocess.PIPE,
        text=True,
    )
    while not list(home.root.glob("collected/*/*/*/events.jsonl")):
        assert process.poll() is None
        time.sleep(0.02)
    os.kill(process.pid, stop)
    assert "Traceback" not in process.communicate()[1] and process.returncode != 0
    assert not (home.root / "datasets").exists()
    assert cli("run").code == 0
    assert validate(home.root / "datasets/cube_transport").findings == []
    with open_instance(home) as instance:
        assert all(run.is_finished for run in instance.get_runs())


def test_the_gpu_pool_works_again_after_the_history_is_wiped(home, cli):
    record_attempt("in", 1)
    cli("run", "in")
    with open_instance(home) as instance:
        instance.wipe()
    command = [sys.executable, "-m", "sim_assets", "run", "--json"]
    done = json.loads(subprocess.run(command, capture_output=True, timeout=120).stdout)
    assert done["runs"] == 3 and not any(done["redone"].values())


def test_a_run_that_waits_for_the_gpu_sleeps_and_can_be_stopped(home):
    create_home(home)
    record_attempt("in", 1)
    with open_instance(home) as instance:
        storage = instance.event_log_storage
        storage.set_concurrency_slots("gpu", 0)
        with subprocess.Popen([sys.executable, "-m", "sim_assets", "run", "in"], stderr=subprocess.PIPE) as process:
            try:
                wait_for(lambda: storage.get_concurrency_info("gpu").pending_steps)
                wait_for(lambda: all(psutil.Process(process.pid).status() == "sleeping" for _ in range(200)), 60)
                process.terminate()
                assert b"Traceback" not in process.communicate(timeout=60)[1] and process.returncode == 130
            finally:
                process.kill()
        assert all(run.is_finished for run in instance.get_runs())
        assert not storage.get_concurrency_info("gpu").pending_steps


def test_the_sample_collection(samples, home, cli):
    source = samples / "source-collection"
    before = tree(source)
    result = cli("run", source, "--json")
    assert result.code == 0 and result.json["failed_checks"] == []
    episodes = result.json["episodes"]
    assert [each["state"] for each in episodes] == [
        "accepted",
        "accepted",
        "rejected",
        "incomplete",
        "accepted",
        "accepted",
        "rejected",
        "accepted",
    ]
    assert all("OmniGibson" in each["render"]["reason"] for each in episodes if each["state"] != "incomplete")
    assert [(each["family"], each["episodes"], each["frames"]) for each in result.json["datasets"]] == [
        ("clutter_pickup", 1, 2),
        ("jar_transport", 2, 37),
        ("lid_transport", 1, 18),
        ("stack_retrieve", 1, 5),
    ]
    for table in (samples / "source-collection-export").glob("*/*/*/traj.hdf5"):
        with h5py.File(table) as theirs, h5py.File(home.root.joinpath("exports", *table.parts[-4:])) as ours:
            assert all(np.array_equal(ours[name], theirs[name]) for name in theirs)
    names = readback.info(home.root / "datasets/stack_retrieve")["features"]["observation.state"]["names"]
    assert names == ["eef_x", "eef_y", "eef_z", "eef_rotvec_x", "eef_rotvec_y", "eef_rotvec_z", "finger_0", "finger_1"]
    assert "| Unsuccessful: unsafe | 1 |" in (home.root / "datasets/jar_transport/README.md").read_text()
    assert cli("run", source, "--json").json["runs"] == 0
    assert tree(source) == before


def test_the_real_isaac_lab_recording(samples, home, cli):
    path = samples / "public/isaaclab-stack-cube/dataset.hdf5"
    assert "holds no rate" in cli("run", path).err
    (dataset,) = cli("run", path, "--fps", 20, "--json").json["datasets"]
    assert (dataset["episodes"], dataset["frames"], dataset["warnings"]) == (10, 2163, [])
    with h5py.File(path) as file:
        for number, episode in zip((0, 1, 2, 6, 8, 9, 12, 13, 14, 16), readback.episodes(dataset["path"]), strict=True):
            demo, joints = file[f"data/demo_{number}"], "articulation/robot/joint_position"
            assert np.array_equal(
                episode["observation.state"], [demo[f"initial_state/{joints}"][0], *demo[f"states/{joints}"][:-1]]
            )
            assert np.array_equal(episode["action"], demo["actions"])
