import json

import h5py
import numpy as np
import pytest

from sim_assets.api import SimAssetsError, find_episodes, read_episode
from sim_assets.episodes.acceptance import rejection
from sim_assets.episodes.formats import episode_fingerprint
from sim_assets_tests.episodes.reading import frames_of, read_one, steps_shown, warns
from sim_assets_tests.trajectories import CAMERA_POSE, numbers, rewrite, write_maniskill


@pytest.fixture
def path(tmp_path):
    return write_maniskill(tmp_path / "PickCube-v1/teleop/trajectory.h5", {1: True, 2: False})


def edit_json(path, change):
    document = json.loads(path.with_suffix(".json").read_text())
    change(document)
    path.with_suffix(".json").write_text(json.dumps(document))


def test_row_t_has_observation_t_and_the_last_is_dropped(path):
    first, second = map(read_episode, find_episodes(path))
    assert (first.location.family, first.location.task) == ("PickCube-v1_teleop", "PickCube-v1")
    assert np.array_equal(first.state.values, numbers(1, 5, 9))
    assert np.array_equal(first.action.values, -numbers(1, 5, 8))
    assert steps_shown(frames_of(first)) == [0, 1, 2, 3, 4]
    assert (first.state.names[7], first.action.names[0]) == ("panda_finger_joint1", "panda_joint1_cmd")
    assert rejection(first) is None and rejection(second) == "Unsuccessful."  # it had succeeded for a moment
    assert warns(first, "base_camera/depth", "base_camera/segmentation", "`features`")
    assert {len(series.read()) for series in [*first.signals.values(), *first.features.values()]} == {5}


def test_features_are_in_the_common_units(path):
    episode = read_one(path)
    features = {key: series.read() for key, series in episode.features.items()}
    assert np.allclose(features["depth/base_camera"][:, 1, 1], [1, 1.001, 1.002, 1.003, 1.004])
    assert np.isposinf(features["depth/base_camera"][:, 0, 0]).all()
    assert episode.signals["obs/sensor_data/base_camera/depth"].read()[1, 1, 1] == [1001]
    assert features["segmentation/base_camera"].shape == (5, 32, 48)
    assert np.allclose(features["extrinsics/base_camera"], CAMERA_POSE)
    assert np.allclose(features["intrinsics/base_camera"], [[24, 0, 23.5], [0, 24, 15.5], [0, 0, 1]])
    assert np.allclose(features["eef_pose/arm"][1], [1.1, 1.11, 1.12, 0.6, 0, 0, 0.8])
    assert {key for key in features if key.startswith("object")} == {"object_pose/cube", "object_pose/cabinet"}
    assert features["reward"].tolist() == [0, 1, 2, 3, 4]


def test_the_shaders_own_textures(tmp_path):
    """As `obs_mode="sensor_data"` records them."""
    path = write_maniskill(tmp_path / "a.h5", {1: True}, obs_mode="rgb+depth")
    with h5py.File(path, "r+") as file:
        camera = file["traj_0/obs/sensor_data/base_camera"]
        rgb, depth = camera.pop("rgb")[()], camera.pop("depth")[()]
        camera["Color"] = np.concatenate([rgb, np.full_like(rgb[..., :1], 255)], axis=3)
        camera["PositionSegmentation"] = np.concatenate([0 * depth, 0 * depth, -depth, 0 * depth + 17], axis=3)
    episode = read_one(path)
    assert np.array_equal(frames_of(episode), rgb[:5])
    assert np.allclose(episode.features["depth/base_camera"].read()[2, 1:], 1.002)
    assert (episode.features["segmentation/base_camera"].read() == 17).all()


def test_the_real_recording(samples):
    """Depth, masks, calibration and poses must all agree on where the cube is."""
    path = samples / "maniskill/rgb_depth_segmentation.h5"
    episodes = [read_episode(location) for location in find_episodes(path)]
    assert [(episode.length, episode.outcome.success) for episode in episodes] == [(5, False), (5, False)]
    for episode in episodes:
        with h5py.File(path) as file:
            stored = file[episode.location.group]
            assert np.array_equal(frames_of(episode), stored["obs/sensor_data/base_camera/rgb"][:5])
            assert np.array_equal(episode.state.values, stored["obs/agent/qpos"][:5])
        first = {key.removesuffix("/base_camera"): series.read()[0] for key, series in episode.features.items()}
        cube = (np.linalg.inv(first["extrinsics"]) @ [*first["object_pose/cube"][:3], 1])[:3]
        column, row = (first["intrinsics"] @ cube / cube[2])[:2].round().astype(int)
        assert 0 < cube[2] - first["depth"][row, column] < 0.035  # its sides are 4 cm
        red, green, _ = frames_of(episode)[0][row, column].astype(int)
        assert red > 3 * green
        assert 10 < (first["segmentation"] == first["segmentation"][row, column]).sum() < 100
        assert abs(first["eef_pose/arm"][3]) > 0.99  # half a turn about x: the hand points down

        # The table's top is at a height of 0. Half a pixel would make that 4 mm.
        rows, columns = np.nonzero(first["segmentation"] == np.bincount(first["segmentation"][64:].ravel()).argmax())
        points = (
            np.linalg.inv(first["intrinsics"]) @ [columns, rows, np.ones_like(rows)] * first["depth"][rows, columns]
        )
        heights = first["extrinsics"][2, :3] @ points + first["extrinsics"][2, 3]
        assert abs(np.median(heights)) < 0.001


@pytest.mark.parametrize("obs_mode", ["none", "state", "state_dict"])
def test_without_pictures_the_state_is_still_the_robots_joints(tmp_path, obs_mode):
    episode = read_one(write_maniskill(tmp_path / "a.h5", {1: True}, obs_mode=obs_mode))
    assert np.array_equal(episode.state.values, numbers(1, 5, 9)) and episode.provenance["robot"] == "panda"
    assert not episode.cameras and warns(episode, "replay_trajectory", "--obs-mode rgb")


def test_a_flat_observation_alone_is_the_state_with_a_warning(tmp_path):
    path = write_maniskill(tmp_path / "a.h5", {1: True}, obs_mode="state")
    with h5py.File(path, "r+") as file:
        del file["traj_0/env_states"]
    episode = read_one(path)
    assert episode.state.values.shape == (5, 25) and warns(episode, "all of `obs`")


@pytest.mark.parametrize("obs_mode", ["rgb", "none"])
def test_two_robots_and_a_dictionary_of_actions(tmp_path, obs_mode):
    episode = read_one(write_maniskill(tmp_path / "a.h5", {1: True}, obs_mode=obs_mode, robots=2))
    assert np.array_equal(episode.state.values, np.hstack([numbers(1, 5, 9), numbers(51, 5, 9)]))
    assert np.array_equal(episode.action.values, -np.hstack([numbers(1, 5, 8), numbers(51, 5, 8)]))
    assert (episode.state.names[9], episode.action.names[8]) == ("robot1_panda_joint1", "actions_panda-1_0")


@pytest.mark.parametrize(("mode", "absolute"), [("pd_joint_pos", True), ("pd_joint_delta_pos", False), ("own", None)])
def test_the_control_mode_says_what_an_action_is(tmp_path, mode, absolute):
    action = read_one(write_maniskill(tmp_path / "a.h5", {1: True}, control_mode=mode)).action
    assert (action.meaning, action.absolute) == (f"maniskill:{mode}", absolute)


def test_the_rate(path, tmp_path):
    assert read_one(path).fps == 20 and warns(read_one(path), "20 steps", "--fps")
    assert read_one(path, fps=30).fps == 30 and not warns(read_one(path, fps=30), "--fps")
    edit_json(path, lambda document: document["env_info"].update(env_id="PutSpoonOnTableClothInScene-v1"))
    assert read_one(path).fps == 5
    assert read_one(write_maniskill(tmp_path / "a.h5", {1: True}, sim_config={"control_freq": 25}), fps=30).fps == 25


def test_without_its_json(tmp_path):
    path = write_maniskill(tmp_path / "lift/trajectory.rgb.pd_joint_pos.physx_cpu.h5", {1: True, 2: None})
    before = read_one(path)
    path.with_suffix(".json").unlink()
    first, second = map(read_episode, find_episodes(path))
    assert first.location.family == "lift.rgb.pd_joint_pos.physx_cpu" and first.episode_id == before.episode_id
    assert (first.outcome.success, second.outcome.success, first.action.absolute) == (True, None, True)
    assert warns(first, "physx_cpu.json is missing")


@pytest.mark.parametrize("wrong", [{"elapsed_steps": 7}, {"success": False}])
def test_the_json_of_another_recording(path, wrong):
    edit_json(path, lambda document: document["episodes"][0].update(wrong))
    with pytest.raises(SimAssetsError, match=r"trajectory\.json says .* not of one recording"):
        read_one(path)


@pytest.mark.parametrize(
    ("name", "change", "fault"),
    [
        ("obs/agent/qpos", lambda values: np.roll(values, -1, axis=0), "one step off"),
        ("obs/agent/qpos", lambda values: np.vstack([values[:1], values[:-1]]), "one step off"),
        (
            "obs/sensor_data/base_camera/rgb",
            lambda values: values[1:],
            "5 rows for 5 actions, where ManiSkill writes 6",
        ),
        ("actions", lambda values: values * np.nan, "NaN"),
    ],
)
def test_damage(path, name, change, fault):
    rewrite(path, f"traj_0/{name}", change)
    with pytest.raises(SimAssetsError, match=rf"trajectory\.h5.*{fault}"):
        read_one(path)


def test_chosen_datasets(path):
    episode = read_one(path, state=["obs/extra/tcp_pose"], action=["obs/agent/qpos"])
    assert dict(zip(episode.state.names, episode.state.values[0], strict=True))["extra_tcp_pose_qw"] == np.float32(0.8)
    assert np.array_equal(episode.action.values, numbers(1, 6, 9)[1:])
    with pytest.raises(SimAssetsError, match=r"no dataset `qpos`.*obs/agent/qpos"):
        read_one(path, state=["qpos"])


def test_a_fingerprint_follows_its_own_trajectory_alone(path):
    before = [episode_fingerprint(read_episode(location)) for location in find_episodes(path)]
    write_maniskill(path, {1: True, 2: False, 3: True})
    rewrite(path, "traj_1/rewards", lambda values: values + 1)
    after = [episode_fingerprint(read_episode(location)) for location in find_episodes(path)]
    assert after[0] == before[0] and after[1] != before[1]
