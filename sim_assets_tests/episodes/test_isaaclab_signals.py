"""The signals and features of Isaac Lab, Mimic, Arena and teleop files."""

import json

import h5py
import numpy as np
import pytest

from sim_assets.api import EpisodeProblem, ReadOptions, Series, find_episodes, read_episode
from sim_assets_tests.factories import replace_dataset, state_at
from sim_assets_tests.isaac_recordings import (
    AFTER,
    BEFORE,
    MOMENTS,
    T,
    everything,
    frames,
    joints,
    poses,
    scene_state,
    w_first,
    write_demo,
)
from sim_assets_tests.recordings import write_teleop


def only(path, **options):
    (location,) = find_episodes(path)
    return read_episode(location, ReadOptions(**options))


@pytest.mark.parametrize("skipped", [0, 2])
def test_every_dataset_is_a_signal_in_step_with_the_rows(skipped):
    episode = only(write_demo("a.hdf5", everything()), skip_rows=skipped)
    per_step = {name for name in everything() if not name.startswith(("initial_state", "episode_id"))}
    assert set(episode.signals) == per_step | {"actions", "states/articulation/robot/joint_position"}
    for name, expected in {
        "states/articulation/robot/joint_position": joints(),
        "states/rigid_object/cube/root_pose": w_first(poses(1)),
        "obs/joint_pos": joints() - 0.5,
        "processed_actions": 2 * joints(7, 4),
        "camera_obs/head_cam_rgb": frames(),
        "contact_force": joints(5),
        "obs/note": np.array([f"größe {moment}" for moment in MOMENTS], object),
    }.items():
        series = episode.signals[name]
        assert isinstance(series, Series) and series.first == (name == "contact_force" and not skipped)
        assert np.array_equal(series.read(), expected[skipped + series.first : T]), name


def test_features_have_the_common_names_and_units():
    features = only(write_demo("a.hdf5", everything())).features
    cameras = {"depth/head_cam_rgb", "segmentation/head_cam_rgb"}
    assert set(features) == {"reward", "subtask", "eef_pose/arm", "object_pose/cube", "object_pose/tray"} | cameras
    assert np.allclose(features["reward"].read(), MOMENTS[AFTER] / 10)
    assert features["subtask"].read().tolist() == ["take"] * 3 + ["stack"] * 4 + ["after stack"] * 3
    for key, seed in {"object_pose/cube": 1, "eef_pose/arm": 2, "object_pose/tray": 3}.items():
        assert np.allclose(features[key].read(), poses(seed)[BEFORE], atol=1e-6) and features[key].names[-1] == "qw"
    depth = features["depth/head_cam_rgb"].read()
    assert depth.shape == (T, 16, 24) and np.isposinf(depth[:, 0, 0]).all()
    assert depth[:, 5, 5].tolist() == list(range(1, T + 1))
    assert np.unique(features["segmentation/head_cam_rgb"].read()).tolist() == [0, 0x010203]


def test_mirroring_takes_depth_along():
    depth = only(write_demo("a.hdf5", everything()), mirror=True).features["depth/head_cam_rgb"].read()
    assert np.isposinf(depth[:, 0, -1]).all() and np.isfinite(depth[:, 0, 0]).all()


@pytest.mark.parametrize(
    ("colour", "depth", "key"),
    [
        ("obs/table_cam", "obs/table_cam_depth", "depth/table_cam"),
        ("obs/front/rgb", "obs/front/depth", "depth/rgb"),
        ("obs/rgb/front", "obs/depth/front", "depth/front"),
        ("obs/table_cam", "obs/top_depth", "depth/top"),
    ],
)
def test_depth_has_the_name_of_its_camera(colour, depth, key):
    metres = np.ones((T, 16, 24), np.float32)
    others = {"obs/side_distance_to_camera": metres, "obs/raw_depth": metres.astype(np.uint16)}
    assert list(only(write_demo("a.hdf5", {colour: frames()[BEFORE], depth: metres} | others)).features) == [key]


def test_a_signal_is_read_only_when_asked_for():
    path = write_demo("a.hdf5", everything())
    series = only(path).signals["processed_actions"]
    replace_dataset(path, "data/demo_0/processed_actions", lambda values: values[:3])
    with pytest.raises(EpisodeProblem, match="changed while it was being read"):
        series.read()


@pytest.mark.parametrize("chunks", [None, (4,)])
def test_a_text_that_claims_gigabytes_is_refused_unread(chunks):
    path = write_demo("a.hdf5")
    with h5py.File(path, "r+") as file:
        file.create_dataset("data/demo_0/obs/note", data=["x" * 4321] * T, chunks=chunks)
        node = file["data/demo_0/obs/note"].id
        offset = node.get_chunk_info(1).byte_offset if chunks else node.get_offset()
    assert only(path).signals["obs/note"].read().tolist() == ["x" * 4321] * T
    data = bytearray(path.read_bytes())
    data[offset + 3] = 255
    path.write_bytes(data)
    with pytest.raises(EpisodeProblem, match="has a wrong length"):
        only(path).signals["obs/note"].read()


def test_arenas_frames_and_two_observed_hands():
    arena = {}
    for frame in ("end_effector", "tool_leftfinger"):
        arena |= scene_state(f"kinematics/{frame}/position", poses(len(frame))[:, :3])
        arena |= scene_state(f"kinematics/{frame}/orientation", poses(len(frame))[:, 3:])
    features = only(write_demo("arena.hdf5", arena, version=1)).features
    assert list(features) == ["eef_pose/arm"] and np.array_equal(features["eef_pose/arm"].read(), poses(12)[BEFORE])

    hands = {}
    for seed, side in enumerate(("left", "right")):
        hands[f"obs/{side}_eef_pos"] = poses(seed)[BEFORE, :3]
        hands[f"obs/{side}_eef_quat"] = w_first(poses(seed)[BEFORE, 3:])
    features = only(write_demo("hands.hdf5", hands)).features
    assert [np.array_equal(features[key].read(), poses(n)[BEFORE]) for n, key in enumerate(features)] == [True, True]
    assert list(features) == ["eef_pose/left", "eef_pose/right"]


@pytest.mark.parametrize("stored", [w_first, np.asarray], ids=["converted", "recorded"])
def test_an_objects_rotation_tells_the_order_of_observed_quaternions(stored):
    datasets = scene_state("rigid_object/cube/root_pose", poses(1)) | {
        "obs/cube_orientations": stored(poses(1)[BEFORE, 3:]),
        "obs/eef_pos": poses(2)[BEFORE, :3],
        "obs/eef_quat": stored(poses(2)[BEFORE, 3:]),
    }
    episode = only(write_demo("a.hdf5", datasets, version=1), state=["obs/eef_pos", "obs/eef_quat"], prompt="Go")
    assert np.array_equal(episode.state.values, poses(2)[BEFORE]) and not episode.warnings
    assert np.array_equal(episode.features["eef_pose/arm"].read(), poses(2)[BEFORE])
    assert np.array_equal(episode.features["object_pose/cube"].read(), poses(1)[BEFORE])

    untold = only(write_demo("b.hdf5", datasets | {"obs/cube_orientations": None}, version=1), state=["obs/eef_quat"])
    assert "still w x y z" in untold.warnings[0] and "converted" in untold.features["eef_pose/arm"].meaning


@pytest.mark.parametrize("stored", [list, json.dumps, lambda names: np.array(names, "S")])
def test_recorded_joint_names_are_offered(stored):
    names = ["pan", "lift", "elbow", "flex", "roll", "jaw"]
    path = write_demo("a.hdf5")
    assert only(path).state.recorded_names is None
    with h5py.File(path, "r+") as file:
        file["data"].attrs["joint_names"] = stored(names)
        file["data/demo_0"].attrs["joint_names"] = stored(names[:2])
    state = only(path).state
    assert (state.names[0], state.recorded_names) == ("joint_0", tuple(names))


def test_teleop_playback():
    path = write_teleop("a.hdf5", 1, steps=4)
    with h5py.File(path, "r+") as file:
        file["data"].attrs["controller_mode"] = "eef"
        file["data/demo_1/obs/state"][:, 3:6] = (0, 0, np.pi / 2)
        file["data/demo_1/reward"] = [0.0, 0, 0, 1]
        file["data/demo_1/state"] = joints()[:5]
    episode = only(path, fps=20)
    assert set(episode.signals) == {"action", "obs/image", "obs/state", "reward", "state"}
    assert np.array_equal(episode.signals["state"].read(), joints()[:4])
    assert episode.features["reward"].read().tolist() == [0, 0, 0, 1]
    expected = [[*state_at(1, step)[:3], 0, 0, 0.5**0.5, 0.5**0.5] for step in range(4)]
    assert np.allclose(episode.features["eef_pose/arm"].read(), expected)


def test_teleop_playback_that_has_lost_attributes_claims_no_meaning():
    path = write_teleop("a.hdf5", 1)
    with h5py.File(path, "r+") as file:
        del file["data"].attrs["controller_mode"], file["data"].attrs["action_source"]
    episode = only(path, fps=20)
    assert (episode.state.meaning, episode.action.names[0]) == ("obs/state", "action_0")
    assert "`controller_mode`" in episode.warnings[0] and "`action_source`" in episode.warnings[1]


def test_the_real_mimic_file_agrees_with_itself(samples):
    """Its poses are there as matrices, as observations before each action and as states after it."""
    for location in find_episodes(samples / "public/isaaclab-stack-cube/annotated_dataset.hdf5"):
        episode = read_episode(location, ReadOptions(fps=20, prompt="Stack"))
        assert not episode.warnings
        signals = {name: series.read() for name, series in episode.signals.items()}
        observed = {
            "eef_pose/arm": np.hstack([signals["obs/eef_pos"], signals["obs/eef_quat"]]),
            "object_pose/cube_2": np.hstack(
                [signals["obs/cube_positions"][:, 3:6], signals["obs/cube_orientations"][:, 4:8]]
            ),
        }
        for key, expected in observed.items():
            pose = episode.features[key].read()
            assert np.abs(pose[:, :3] - expected[:, :3]).max() < 1e-5
            assert np.abs((w_first(pose)[:, 3:] * expected[:, 3:]).sum(axis=1)).min() > 1 - 1e-5
        subtasks = list(dict.fromkeys(episode.features["subtask"].read()))
        assert subtasks == ["grasp_1", "stack_1", "grasp_2", "after grasp_2"]
