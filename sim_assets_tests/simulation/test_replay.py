import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from sim_assets.api import replay
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.simulation.replay.env_config import lay_over
from sim_assets_tests.factories import edit_json, tree, video_frames, write_demos


@pytest.fixture
def copy(episode, tmp_path):
    return Path(shutil.copytree(episode, tmp_path / "tray_shift/task_0000/attempt_000000_g0"))


def edit_config(episode, change):
    configuration = json.loads((episode / "env_cfg.json").read_text())
    change(configuration)
    (episode / "env_cfg.json").write_bytes(b"\xef\xbb\xbf" + json.dumps(configuration, indent=1).encode())


def test_a_replay_and_the_replay_of_that_have_no_drift(episode, cli):
    before = tree(episode)
    report = cli("replay", episode, "--output", "first", "--validate-states", "--json").json
    assert (report["recorded_success"], report["replayed_success"], report["warnings"]) == (True, True, [])
    assert report["subtasks"] == {"lifted": True, "placed": True} and report["drift"]["max_drift"] == 0
    assert tree(episode) == before

    recording = Recording(episode)
    with h5py.File("first/tray_shift/run_0.hdf5") as file, h5py.File(recording.trajectory) as source:
        demo, joints = file["data/demo_0"], source["robot/q"][()]
        assert np.array_equal(demo["initial_state/articulation/robot/joint_position"], joints[:1])
        assert np.array_equal(demo["states/articulation/robot/joint_position"], joints[1:])
        assert np.array_equal(demo["actions"], source["commands/applied"]) and demo.attrs["success"]
        tray = demo["states/rigid_object/tray/root_pose"][()]
        assert np.flatnonzero(np.diff(tray[:, 1])).tolist() == [48] and tray[0, 3:].tolist() == [1, 0, 0, 0]
        assert np.unique(demo["subtask/score"]).tolist() == [0, 0.5, 1]
    frames = video_frames("first/tray_shift/video_0.mp4")
    errors = [
        np.abs(frames[60] - recording.decode(each, "").astype(int)).mean()
        for each in recording.jpegs("image_left", [60, 61, 62])
    ]
    assert len(frames) == 105 and np.argmin(errors) == 1  # RoboLab's frame t is taken after action t
    assert json.loads(Path("first/episode_results.jsonl").read_text())["success"] is True

    flags = ("--task", "tray_shift", "--recorded-data-folder", "first", "--file", "run_0.hdf5", "--episode", 0)
    second = cli(
        "replay", *flags, "--headless", "--device", "cpu", "--num_envs", 2, "--disable-subtask", "--tolerance", 0
    )
    assert second.code == 0 and "There is no drift" in second.out and "Subtasks" not in second.out
    assert "number of environments was 1 and is now 2" in second.err
    found = cli("drift", episode, "output/playback_first_tray_shift", "--replay-episode", 1, "--json").json
    assert (found["diverged"], found["max_drift"], found["steps"], len(found["fields"])) == (False, 0, 105, 10)


def test_the_recorded_configuration_is_in_effect_unless_it_is_ignored(copy, cli):
    def change(configuration):
        configuration["scene"]["red_cube"]["mass"] = 30
        configuration["terminations"]["success"]["func"] = "antigravity:fly"
        configuration["sim"] |= {"device": "cuda:7", "gravity": [0, -9.81], "physx": {}}

    edit_config(copy, change)
    result = cli("replay", copy, "--validate-states", "--json")
    report = result.json
    assert (result.code, report["recorded_success"], report["replayed_success"]) == (1, True, False)
    assert report["drift"]["diverged"] and report["env_config"]["changed"] == ["/scene/red_cube/mass"]
    assert set(report["env_config"]["skipped"]) == {"/sim/physx", "/sim/gravity", "/terminations/success/func"}
    assert "not fully in effect" in result.err and "never imported" in result.err
    assert cli("replay", report["output"], "--output", "again", "--tolerance", 0).code == 0

    current = cli("replay", copy, "--env-config", "current", "--validate-states")
    assert current.code == 0 and "is ignored as asked" in current.err
    (copy / "env_cfg.json").unlink()
    assert "env_cfg.json is missing" in cli("replay", copy).err


def test_the_recorded_configuration_undoes_a_change_to_the_scene(episode, tmp_path):
    (tmp_path / "now.xml").write_text((episode / "task_scene.xml").read_text().replace('kp="3000"', 'kp="900"'))
    recorded, current = (
        replay(episode, "out", scene="now.xml", env_config=mode, validate_states=True)
        for mode in ("recorded", "current")
    )
    assert recorded["drift"]["max_drift"] == 0 and current["drift"]["diverged"]


def test_a_scene_or_commands_that_do_not_fit_are_bad_input(copy, tmp_path, cli):
    (tmp_path / "other.xml").write_text((copy / "task_scene.xml").read_text().replace("red_cube", "brick"))
    result = cli("replay", copy, "--scene", "other.xml")
    assert result.code == 2 and "other.xml: the recording does not fit this scene (it has no `red_cube`)" in result.err
    with h5py.File(copy / "trajectory.hdf5", "r+") as file:
        file["commands/applied"][3, 0] = np.nan
    result = cli("replay", copy)
    assert result.code == 2 and "`commands/applied`" in result.err and "NaN" in result.err


def test_another_simulator_version_or_gpu_is_noticed(copy):
    runtime = Recording(copy).document["runtime"]
    runtime["packages"]["mujoco"], runtime["renderer"]["device"] = "1.0", "Old GPU"
    edit_json(copy / "episode.json", runtime=runtime)
    version, gpu = replay(copy)["warnings"]
    assert "simulator version was 1.0 and is now" in version and "GPU was Old GPU and is now" in gpu


def test_refusals(episode, tmp_path, cli):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").touch()
    for arguments, cause in [
        ((), "Name the episode once"),
        ((episode, "--output", episode / "out"), "inside the source"),
        ((episode, "--output", "mine"), "already holds other files"),
        (("-t", "none"), "no such file or folder"),
        ((write_demos("demos.hdf5", {0: (3, True)}),), "needs Isaac Lab"),
        (("demos.hdf5", "--episode", 4), "no `demo_4`. Name one, such as --episode 0"),
    ]:
        result = cli("replay", *arguments)
        assert result.code == 2 and cause in result.err


@pytest.mark.parametrize(
    ("current", "recorded", "value"),
    [(8, 4.0, 4), (0.5, 1, 1.0), (None, "a", "a"), ([1.0, 2.0], [3, 4], [3.0, 4.0])]
    + [(8, each, None) for each in (8.5, True, "4", None, [4], {}, float("nan"))]
    + [([1.0], ["slice(None)"], None), ({}, 3, None)],
)
def test_a_recorded_value_is_taken_only_in_the_present_type(current, recorded, value):
    overlay = lay_over({"key": current}, {"key": recorded})
    assert repr(overlay.configuration["key"]) == repr(current if value is None else value)
    assert list(overlay.skipped) == ["/key"] * (value is None)
