"""What source episodes and RAW folders offer beside their state, action and pictures."""

import h5py
import numpy as np
import pytest

from sim_assets.api import Observation, ReadOptions, Recorder, SimAssetsError, find_episodes, read_episode
from sim_assets.episodes import rotations
from sim_assets_tests.factories import BOUNDARY_SHIFT, action_at, record_episode, replace_dataset, state_at
from sim_assets_tests.recordings import write_raw

QUARTER_TURN = np.sqrt(0.5)


def read(folder, **options):
    return read_episode(find_episodes(folder)[0], ReadOptions(**options))


def record_scene(folder, blind_at=None):
    """Everything lies at x = step, but for a boundary at observation 2, which moves it on by a half."""

    def observation(step, x):
        camera = {
            "position_world_m": [x, 0, 1],
            "orientation_world_xyzw": [QUARTER_TURN, 0, 0, QUARTER_TURN],  # it looks along y, with z up
            "intrinsic_matrix": [[20 + x, 0, 8], [0, 20, 8], [0, 0, 1]],
        }
        details = {
            "linear_velocity": {"valid": False, "error": "asleep"} if step == 1 else {"valid": True, "value": [x] * 3},
            "contacts": {"valid": True, "value": ["table"] * step},
        }
        pose = np.array([x, 0, 0, 0, 0, 0, 1], np.float32)
        return Observation(
            step / 20,
            step,
            {"front": np.zeros((16, 16, 3), np.uint8)},
            robot={"policy_state": pose[:2], "eef_pose_world": pose},
            objects={"pose_world": np.stack([pose, -pose])},
            metadata={"camera_metadata": {} if step == blind_at else {"front": camera}, "details": {"jar": details}},
        )

    manifest = {"object_names": ["jar", "lid"]}
    with Recorder(folder, resolution=(16, 16), action_hz=20, cameras=["front"], manifest=manifest) as recorder:
        recorder.observe(observation(0, 0))
        for step, segment in enumerate(["reach", None, "lift", None]):
            if step == 2:
                recorder.boundary(observation(step, 2.5), "snap")
            if segment:
                recorder.event("scripted_segment", name=segment, source_observation_id=step)
            recorder.command(np.array([step]))
            recorder.observe(observation(step + 1, step + 1))
        recorder.finish({"success": True})
    return folder


def test_every_column_is_lined_up_with_the_rows_and_follows_boundaries():
    signals = read(record_episode("e", mark=3, boundaries=[2], holds=[4]), skip_rows=1).signals
    shifts = [0, BOUNDARY_SHIFT, 0, 0, 0]
    assert np.allclose(signals["robot/q"].read()[:, :8], [state_at(3, 1 + row) + shifts[row] for row in range(5)])
    assert signals["robot/q"].names[0] == "panda_joint1"
    assert np.array_equal(signals["commands/raw"].read(), [action_at(3, step)[:7] * 2 for step in range(1, 6)])
    assert signals["commands/issued"].read().tolist() == [True, True, True, False, True]
    assert signals["observation_metadata/render_metadata/step"].read().tolist() == [1, 2, 3, 4, 5]


def test_poses_subtasks_and_calibration_follow_boundaries_too():
    episode = read(record_scene("e"))
    features = {key: series.read() for key, series in episode.features.items()}
    places = [0, 1, 2.5, 3]
    assert features["subtask"].tolist() == ["reach", "reach", "lift", "lift"]
    assert features["eef_pose/arm"][:, 0].tolist() == features["object_pose/jar"][:, 0].tolist() == places
    assert (-features["object_pose/lid"][:, 0]).tolist() == (features["intrinsics/front"][:, 0, 0] - 20).tolist()
    assert np.allclose(features["extrinsics/front"][2], [[1, 0, 0, 2.5], [0, 0, 1, 0], [0, -1, 0, 1], [0, 0, 0, 1]])
    velocity = episode.signals["observation_metadata/details/jar/linear_velocity"].read()
    assert np.array_equal(velocity[:, 0], [0, np.nan, 2.5, 3], equal_nan=True)
    assert episode.signals["observation_metadata/details/jar/contacts"].read()[:2].tolist() == ["[]", '["table"]']


def test_a_gap_in_the_calibration_is_an_error_only_for_who_reads_it():
    episode = read(record_scene("e", blind_at=3))
    with pytest.raises(SimAssetsError, match=r"trajectory\.hdf5: not every observation has the `intrinsic_matrix`"):
        episode.features["intrinsics/front"].read()


def test_joints_are_named_only_where_the_recording_shows_which_they_are():
    episode = read(folder := record_episode("e"))
    arm = tuple(f"panda_joint{number}" for number in range(1, 8))
    assert episode.state.recorded_names == episode.action.recorded_names == (*arm, "gripper")
    assert episode.state.names[0] == "arm_q0" and episode.provenance["robot"] == "FrankaPanda"
    replace_dataset(folder / "trajectory.hdf5", "robot/q", lambda rows: rows[:, ::-1])
    assert read(folder).state.recorded_names is None and read(folder).action.recorded_names is None
    declared = record_episode("f", state_mode="eef_8d", manifest={"joint_groups": {"arm": [6, 5, 4, 3, 2, 1, 0]}})
    assert read(declared).action.recorded_names == (*arm[::-1], "gripper")


def test_all_that_maniguards_recorder_wrote_is_read(samples):
    episode = read(samples / "source-collection/jar_transport/task_0000/attempt_000000_g0")
    for series in [*episode.signals.values(), *episode.features.values()]:
        assert series.read().shape == (24, *series.shape)
    assert episode.features["subtask"].read().tolist() == ["approach"] * 8 + ["lift"] * 8 + ["to_goal"] * 8
    assert episode.signals["safety/ap_values"].names == ("target_dropped", "target_upright")
    jar = np.append(episode.features["object_pose/jar_1"].read()[0, :3], 1)
    in_camera = np.linalg.inv(episode.features["extrinsics/image_left"].read()[0]) @ jar
    column, row, depth = episode.features["intrinsics/image_left"].read()[0] @ in_camera[:3]
    assert 0 < column < 64 * depth and 0 < row < 64 * depth


def test_raw_offers_its_other_datasets_and_warns_of_actions_that_are_out_of_step():
    folder = write_raw("raw", 1)
    with h5py.File(folder / "traj.hdf5", "r+") as file:
        file["datagen_info/gripper_action"] = np.arange(6)
    episode = read(folder)
    assert episode.signals["datagen_info/gripper_action"].read().tolist() == list(range(6)) and not episode.warnings
    replace_dataset(folder / "traj.hdf5", "actions", lambda rows: np.roll(rows, 1, axis=0))
    assert "out of step" in read(folder).warnings[0]


def test_the_forms_of_a_rotation_agree():
    half_turns = np.pi * np.eye(3)
    vectors = np.vstack([[0, 0, np.pi / 2], np.zeros(3), half_turns, np.random.default_rng(0).normal(size=(50, 3))])
    quaternions = rotations.quaternions_of_axis_angles(vectors)
    matrices = rotations.matrices_of(quaternions)
    assert np.allclose(matrices[0] @ [1, 0, 0], [0, 1, 0])
    assert np.allclose(np.abs((rotations.quaternions_of_matrices(matrices) * quaternions).sum(axis=1)), 1)
