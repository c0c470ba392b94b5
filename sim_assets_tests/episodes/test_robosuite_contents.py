"""What the robosuite family holds beside its rows, and the files that differ from the usual."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from sim_assets.api import ReadOptions, SimAssetsError, find_episodes, read_episode, render
from sim_assets.episodes.acceptance import rejection
from sim_assets_tests.episodes.robosuite_files import (
    MODEL,
    STEPS,
    frames_at,
    joints_at,
    states_at,
    write_mimicgen,
    write_oldest_robosuite,
    write_regenerated_libero,
    write_robomimic,
)
from sim_assets_tests.recordings import write_robosuite

ALL = np.arange(STEPS)
HALF = np.sqrt(0.5)


def only(path, **options):
    return read_episode(find_episodes(path)[0], ReadOptions(**{"prompt": "Go."} | options))


def test_poses_and_calibration_are_worked_out_from_the_states_and_the_model():
    episode = only(write_robomimic("a.hdf5", {"obs/robot0_eye_in_hand_image": frames_at(ALL), "rewards": ALL / 10}))
    at_quarter_turn = {key: series.read()[4] for key, series in episode.features.items()}
    assert episode.warnings == () and at_quarter_turn["reward"] == 0.4
    assert np.allclose(at_quarter_turn["eef_pose/arm"], [1, 1, 0.4, 0, 0, HALF, HALF])
    assert np.allclose(at_quarter_turn["object_pose/cube"], [2, 0, 0, 0, 0, 0.6, 0.8])
    assert np.allclose(at_quarter_turn["intrinsics/agentview_image"], [[8, 0, 11.5], [0, 8, 7.5], [0, 0, 1]])
    looking_down = [[0, 1, 0, 1], [1, 0, 0, 1], [0, 0, -1, 0.4], [0, 0, 0, 1]]
    assert np.allclose(at_quarter_turn["extrinsics/robot0_eye_in_hand_image"], looking_down)
    assert episode.state.recorded_names == ("robot0_joint1", "robot0_joint2", "gripper0_finger")
    assert episode.signals["states"].names[:5] == ("time", *episode.state.recorded_names, "cube_joint0_x")


@pytest.mark.parametrize(
    "change",
    [
        ('<body pos="1 0 0">', '<body pos="1 0 0" euler="0 0 1">'),
        ('<body pos="1 0 0">', '<body pos="one">'),
        ("<worldbody>", '<default><joint axis="1 0 0"/></default><worldbody>'),
        ('<freejoint name="cube_joint0"/>', ""),
        ("</mujoco>", ""),
    ],
)
def test_no_pose_is_guessed_from_a_model_that_is_not_understood(change):
    assert "eef_pose/arm" not in only(write_robomimic("a.hdf5", model_file=MODEL.replace(*change))).features


def test_mimicgens_annotations_depth_and_masks_become_features():
    episode = only(write_mimicgen("a.hdf5"), skip_rows=1)
    features = {key: series.read() for key, series in episode.features.items()}
    assert features["subtask"].tolist() == ["reach", "lift", "lift", "lift", "after lift", "after lift", "after lift"]
    assert np.allclose(features["object_pose/nut"][2], [3, 0, 0, 0, 0, HALF, HALF])
    assert features["depth/agentview_image"][2, :3, 0].tolist() == [np.inf, 5, 6]
    assert features["segmentation/agentview_image"][2, :7, 1].tolist() == [1, 1, 1, 1, 1, 0, 0]
    assert features["intrinsics/robot0_eye_in_hand_image"][2, 0].tolist() == [9, 0, 11.5]
    assert np.ptp(features["extrinsics/robot0_eye_in_hand_image"][:, 2, 3]) == pytest.approx(0.6)
    assert "src_demo_inds" not in episode.signals


def test_depth_that_is_not_in_metres_is_named_and_is_no_feature():
    buffer = np.full((STEPS, 16, 24, 1), 0.99, np.float32)
    episode = only(write_regenerated_libero("a.hdf5", {"obs/agentview_depth": buffer}))
    assert "depth/agentview_rgb" not in episode.features and "obs/agentview_depth" in episode.signals
    assert any("values from 0 to 1" in warning for warning in episode.warnings)
    buffer[:, :4] = 3
    in_metres = only(write_regenerated_libero("a.hdf5", {"obs/agentview_depth": buffer})).features
    assert in_metres["depth/agentview_rgb"].read()[0, -1, 0] == 3


def test_observations_that_the_states_show_to_be_late_are_moved_to_their_row():
    episode = only(write_robomimic("a.hdf5", {"rewards": ALL / 10}, obs_lead=1))
    assert "`obs` is a step ahead" in episode.warnings[0]
    assert episode.action.values[:, 0].tolist() == ALL[1:].tolist()
    assert np.allclose(episode.state.values, joints_at(ALL[1:]))
    assert np.array_equal(list(episode.frames("agentview_image")), frames_at(ALL[1:]))
    assert np.allclose(episode.signals["states"].read(), states_at(ALL[1:]))
    assert np.allclose(episode.features["reward"].read(), ALL[1:] / 10)


def test_states_that_are_late_are_moved_and_give_no_pictures():
    episode = only(write_robomimic("a.hdf5", states_lead=1))
    assert "`states` is a step ahead" in episode.warnings[0] and "follow each" in episode.provenance["unrenderable"]
    cube = episode.features["object_pose/cube"]
    assert episode.length == STEPS and cube.first == 1 and np.allclose(cube.read()[:, 0], ALL[1:] / 2)


@pytest.mark.parametrize(
    ("more", "settings", "warning"),
    [
        ({"states": None, "next_obs/robot0_joint_pos": joints_at(ALL)[:, :2]}, {}, "one of them is a step off"),
        ({"next_obs/robot0_joint_pos": joints_at(ALL + 0.5)[:, :2]}, {}, "steps are missing"),
        ({}, {"control_freq": 40}, "shows 20 steps per second"),
    ],
)
def test_a_file_that_contradicts_itself_gets_a_warning(more, settings, warning):
    (given,) = only(write_robomimic("a.hdf5", more, settings=settings)).warnings
    assert warning in given


@pytest.mark.parametrize("part", ["robot0_left_gripper_qpos", "robot0_base_pos", "robot2_joint_pos", "robot1_eef_pos"])
def test_a_part_of_the_robot_that_the_state_leaves_out_is_named_with_the_setting(part):
    path = write_robomimic("a.hdf5", {f"obs/{name}": joints_at(ALL) for name in (part, "robot0_eef_pos")})
    datasets = ["obs/robot0_joint_pos", "obs/robot0_gripper_qpos", f"obs/{part}"]
    assert f"`state` to [{', '.join(datasets)}]" in only(path).warnings[0]
    assert only(path, state=datasets).warnings == ()


def test_regenerated_libero_is_known_by_its_structure_and_keeps_its_first_row():
    episode = only(write_regenerated_libero("KITCHEN_SCENE3_turn_on_the_stove_demo.hdf5"), prompt=None)
    assert (episode.location.format, episode.fps, episode.instruction) == ("libero", 20, "turn on the stove")
    assert np.array_equal(list(episode.frames("agentview_rgb")), frames_at(ALL))
    assert np.allclose(episode.state.values, joints_at(ALL)) and episode.outcome.success is None
    assert np.allclose(episode.features["eef_pose/arm"].read()[:, 3:], [0, 0, 1, 0])


def test_robomimic_without_attributes_is_known_by_its_observations_and_bare_states_need_the_flag():
    with h5py.File(write_robomimic("a.hdf5"), "r+") as file:
        del file["data"].attrs["env_args"]
    assert (only("a.hdf5").location.format, only("a.hdf5").fps) == ("robomimic", 20)
    with h5py.File("a.hdf5", "r+") as file:
        del file["data/demo_0/obs"]
    with pytest.raises(SimAssetsError, match="--format"):
        only("a.hdf5")
    assert read_episode(find_episodes("a.hdf5", format="robosuite")[0]).length == STEPS


def test_mimicgens_failures_stay_out_when_unknown_outcomes_are_taken(cli):
    write_mimicgen("in/demo.hdf5")
    for number, name in enumerate(("demo_failed", "demo_failed_im84", "tmp_failed/date_01")):
        path = write_mimicgen(f"in/{name}.hdf5", {"actions": np.full((STEPS, 3), number)})
        assert only(path).outcome.success is False
    result = cli("export", "in", "out", "--accepted-datagen", "--accept", ".episode.success != false")
    (export,) = Path("out").rglob("sim_assets.json")
    assert result.code == 0 and json.loads(export.read_text())["origin"]["path"].endswith("in/demo.hdf5")


def test_rewards_of_zero_mean_failure_except_in_robocasa():
    zeros = {"rewards": np.zeros(STEPS), "dones": np.eye(STEPS)[-1]}
    plain = only(write_robomimic("a.hdf5", zeros))
    assert plain.outcome.success is False and "all rewards are 0" in rejection(plain)
    for marks in ({"settings": {"robots": "PandaMobile"}}, {"ep_meta": '{"layout_id": 3}'}):
        kitchen = only(write_robomimic("b.hdf5", zeros, **marks))
        assert kitchen.outcome.success is None and "all rewards are 0" in rejection(kitchen)


def test_absolute_actions_can_be_chosen():
    action = only(write_robomimic("a.hdf5", {"actions_abs": joints_at(ALL)}), action_source="actions_abs").action
    assert action.source == "actions_abs" and np.array_equal(action.values, joints_at(ALL))


def test_joint_commands_have_the_joints_names():
    path = write_robomimic("a.hdf5", settings={"controller_configs": {"type": "JOINT_POSITION"}})
    assert only(path).action.recorded_names == ("robot0_joint1", "robot0_joint2", "gripper")
    assert only(write_robomimic("b.hdf5")).action.recorded_names is None


def test_the_oldest_robosuite_has_its_action_in_two_datasets():
    episode = only(write_oldest_robosuite("a.hdf5"))
    assert np.array_equal(episode.action.values, np.column_stack([joints_at(ALL)[:, :2], -ALL]))
    assert set(episode.signals) == {"states", "joint_velocities", "gripper_actuations"}


def test_numbers_in_brackets_render_as_plain_ones():
    for name, position in (("plain", "0.5 0 2"), ("bracketed", "[5e-1, 0, 2.]")):
        with h5py.File(write_robosuite(f"{name}.hdf5", "robosuite", {1: 1}), "r+") as file:
            attributes = file["data/demo_1"].attrs
            attributes["model_file"] = attributes["model_file"].replace('pos="0 0 2"', f'pos="{position}"')
        render(f"{name}.hdf5", name, resolution=[32, 32], observations=[2])
    plain, bracketed = (Path(name, "agentview/rgb/rgb_0002.png").read_bytes() for name in ("plain", "bracketed"))
    assert plain == bracketed


def test_a_model_without_visual_geoms_shows_the_others():
    with h5py.File(write_robosuite("a.hdf5", "robosuite", {1: 1}), "r+") as file:
        attributes = file["data/demo_1"].attrs
        attributes["model_file"] = attributes["model_file"].replace('group="1"', "")
    render("a.hdf5", "out", resolution=[32, 32], observations=[2])
    assert np.asarray(Image.open("out/agentview/rgb/rgb_0002.png"))[16, 16, :3].min() > 50


@pytest.mark.parametrize(
    ("name", "datasets", "success"),
    [
        ("failed_demos.hdf5", {}, False),
        ("demo-failed.hdf5", {}, False),
        ("demo_success.hdf5", {}, True),
        ("demo.hdf5", {"success": ALL > 2}, True),
        ("demo.hdf5", {"success": ALL < 0}, False),
    ],
)
def test_without_rewards_the_name_or_a_dataset_gives_the_outcome(name, datasets, success):
    path = write_robosuite(name, "robosuite", {0: 0}, STEPS)
    with h5py.File(path, "r+") as file:
        file["data/demo_0"].update(datasets)
    assert only(path).outcome.success is success


@pytest.mark.parametrize(
    ("settings", "noted", "success"),
    [({"layout_ids": -1}, {}, None), ({"robots": ["PandaOmron"]}, {"lang": "Open."}, None), ({}, {}, False)],
)
def test_zero_rewards_are_no_failure_in_robocasas_later_files(settings, noted, success):
    path = write_robosuite("a.hdf5", "robomimic", {0: 0})
    with h5py.File(path, "r+") as file:
        file["data"].attrs["env_args"] = json.dumps({"env_name": "OpenDrawer", "type": 1, "env_kwargs": settings})
        file["data/demo_0"].attrs["ep_meta"] = json.dumps(noted)
    assert only(path).outcome.success is success
