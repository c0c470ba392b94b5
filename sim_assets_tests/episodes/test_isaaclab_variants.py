"""Isaac Lab files as teams have them: other cameras, robots, timings and actions."""

import json
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from sim_assets.api import ReadOptions, find_episodes, read_episode
from sim_assets.common.errors import InvalidEpisode, RejectedEpisode
from sim_assets.simulation.motion import read_motion
from sim_assets_tests.factories import read_code, replace_dataset, video_frames
from sim_assets_tests.isaac_recordings import AFTER, BEFORE, T, frames, joints, poses, scene_state, write_demo

JOINTS = "articulation/robot/joint_position"


def only(path, **options):
    (location,) = find_episodes(path)
    return read_episode(location, ReadOptions(prompt="Go", **options))


def read(datasets, **options):
    return only(write_demo("a.hdf5", datasets), **options)


def moments(episode):
    return [read_code(frame)[1] for frame in episode.frames(episode.cameras[0].name)]


def with_the_advised_state(episode):
    (advice,) = re.findall(r"`\[(.*)\]`", episode.warnings[0])
    return only(episode.location.path, state=advice.split(", "))


def test_arenas_cameras_are_exported(cli):
    result = cli("export", write_demo("a.hdf5", {"camera_obs/pov_rgb": frames()[BEFORE]}), "out", "--prompt", "Go")
    assert (result.code, result.err) == (0, "")
    assert [read_code(frame)[1] for frame in video_frames("out/pov_rgb.mp4")] == list(range(T))


@pytest.mark.parametrize(
    "stored",
    [
        lambda rgb: rgb.transpose(0, 3, 1, 2),
        lambda rgb: rgb.astype(np.float32),
        lambda rgb: rgb[:, None],
        lambda rgb: rgb.transpose(0, 3, 1, 2)[:, None] / 255,
        lambda rgb: rgb.astype(np.uint16) * 257,
        lambda rgb: (rgb.astype(np.uint16) << 8 | rgb).astype(">u2"),
        lambda rgb: rgb.transpose(0, 3, 1, 2) / np.float32(255),
        lambda rgb: np.concatenate([rgb, rgb[..., :1]], axis=3).astype(np.int32),
    ],
)
def test_channel_first_and_float_pictures_are_the_same_pictures(stored):
    episode = read({"obs/cam": stored(frames()[BEFORE])})
    assert np.array_equal(list(episode.frames("cam")), frames()[BEFORE]) and not episode.warnings


@pytest.mark.parametrize(
    ("name", "values", "said"),
    [
        ("obs/cam", frames()[BEFORE] / 255 - 0.4, "without normalising"),
        ("obs/cam", frames()[BEFORE, None].repeat(2, axis=1), "one picture per step"),
        ("obs/cam", np.array([b"\xff\xd8" * 100] * T), "one picture per step"),
        ("obs/cam", frames()[BEFORE].astype(np.uint16) * 16, "10, 12 or 14 bits"),
        ("obs/cam", frames()[BEFORE, :, :, :1].astype(np.uint16) * 257, "no colour picture"),
        ("obs/cam_semantic", frames()[BEFORE, :, :, :1], "no colour picture"),
        ("obs/depth/cam", frames()[BEFORE, :, :, 0], "no colour picture"),
        ("obs/voxels", frames()[BEFORE] / 255, "no colour picture"),
        ("obs/cam_depth", np.ones((T, 16, 24, 1), np.float32), "A recipe's `features` takes depth"),
        ("states/camera/front/rgb", frames()[AFTER], "A recipe's `extra` takes it"),
        ("goal_obs/cam", frames()[AFTER], "A recipe's `extra` takes it"),
        ("next_obs/cam", frames()[AFTER], "A recipe's `extra` takes it"),
        ("extra/cam", frames()[:4], "a frame for each action"),
    ],
)
def test_pictures_that_are_left_out_are_named(name, values, said):
    episode = read({name: values})
    assert not episode.cameras and f"`{name}` is left out" in episode.warnings[0] and said in episode.warnings[0]


GREY = frames()[BEFORE, :, :, 1]


@pytest.mark.parametrize(
    ("name", "stored"),
    [("cam", GREY), ("cam", GREY[..., None]), ("cam", GREY[:, None]), ("left_ir", GREY.astype(np.uint16) * 257)],
)
def test_a_grey_camera_is_taken_with_a_warning(name, stored):
    episode = read({f"obs/{name}": stored})
    assert np.array_equal(list(episode.frames(name)), np.stack([GREY] * 3, axis=3))
    assert "grey camera" in episode.warnings[0] and not only("a.hdf5", cameras=[name]).warnings


WHOLE_STATES = {f"states/{JOINTS}": joints()}


@pytest.mark.parametrize(
    ("datasets", "first"),
    [
        (WHOLE_STATES | {"obs/cam": frames()[BEFORE]}, 0),
        (WHOLE_STATES | {"camera_obs/cam": frames()}, 0),
        (WHOLE_STATES | {f"initial_state/{JOINTS}": None, "obs/joint_pos": joints()[BEFORE], "obs/cam": frames()}, 0),
        (WHOLE_STATES | {"obs/joint_pos": joints()[AFTER], "obs/cam": frames()[AFTER]}, 1),
        ({"obs/joint_pos": joints(), "camera_obs/cam": frames()}, 0),
    ],
)
def test_an_extra_row_that_is_shown_to_be_the_last_is_dropped(datasets, first):
    episode = read(datasets)
    assert moments(episode) == list(range(first, T))
    assert np.array_equal(episode.state.values, joints()[first:T])
    assert np.array_equal(episode.signals[f"states/{JOINTS}"].read(), joints()[first:T])
    assert np.array_equal(episode.action.values, joints(7, 4)[first:T])


@pytest.mark.parametrize(
    "datasets",
    [
        {"camera_obs/cam": frames()},
        {"camera_obs/cam": frames(), "obs/joint_pos": joints()[BEFORE]},
        {"obs/cam": frames(), "obs/joint_pos": joints()[[0, *range(T)]]},
        WHOLE_STATES | {f"initial_state/{JOINTS}": None},
        {f"states/{JOINTS}": joints()[[*range(1, T + 1), T]], "obs/joint_pos": joints()[BEFORE]},
    ],
)
def test_any_other_extra_row_is_refused_with_its_cause(datasets):
    with pytest.raises(InvalidEpisode, match="11 rows for 10 actions, and the demo does not show that the extra one"):
        read(datasets)


def test_a_camera_of_another_length_can_be_left_out():
    episode = read({"obs/cam": frames()[BEFORE], "camera_obs/top": frames()}, cameras=["cam"])
    assert moments(episode) == list(range(T))


def test_a_depth_cameras_colours_are_a_camera_and_next_observations_are_not_mentioned():
    episode = read({"obs/depth_cam_rgb": frames()[BEFORE], "next_obs/depth_cam_rgb": frames()[AFTER]})
    assert moments(episode) == list(range(T)) and not episode.warnings


def test_pictures_in_a_group_of_a_teams_own_are_taken_with_a_warning():
    episode = read({"sensors/top": frames()[BEFORE]})
    assert moments(episode) == list(range(T)) and "set `cameras`" in episode.warnings[0]
    assert np.array_equal(episode.signals["sensors/top"].read(), frames()[BEFORE])


@pytest.mark.parametrize(
    ("names", "taken"),
    [
        (("cabinet", "left_arm", "right_arm"), (1, 2)),
        (("robot", "robot_2"), (0, 1)),
        (("allegro_hand", "microwave", "robot"), (0, 2)),
        (("alice", "bob"), (0, 1)),
    ],
)
def test_every_robot_is_in_the_state_and_furniture_is_named(names, taken):
    datasets = {f"initial_state/{JOINTS}": None, f"states/{JOINTS}": None}
    for seed, name in enumerate(names):
        datasets |= scene_state(f"articulation/{name}/joint_position", joints(seed))
    episode = read(datasets)
    assert np.array_equal(episode.state.values, np.hstack([joints(seed)[BEFORE] for seed in taken]))
    assert all(f"`{name}`" in episode.warnings[0] for name in names)
    if len(taken) < len(names):
        assert with_the_advised_state(episode).state.values.shape == (T, 18)


@pytest.mark.parametrize(
    ("datasets", "width"),
    [
        (scene_state("articulation/robot/root_pose", poses(1)), 13),
        (scene_state("gripper/suction/position", joints(1, 1)), 7),
        (
            {
                f"states/{JOINTS}": None,
                "obs/robot_joint_pos": joints()[BEFORE],
                "obs/hand_joint_state": joints(1)[BEFORE],
            },
            12,
        ),
    ],
    ids=["base", "suction", "hands"],
)
def test_a_part_that_is_left_out_is_named_with_the_setting_that_takes_it(datasets, width):
    episode = read(datasets)
    assert episode.state.values.shape == (T, 6)
    whole = with_the_advised_state(episode)
    assert whole.state.values.shape == (T, width) and not whole.warnings


def test_a_base_that_stands_still_is_not_mentioned():
    still = np.tile(poses(1)[:1], (T + 1, 1))
    still[5:, 3:] *= -1
    assert not read(scene_state("articulation/robot/root_pose", still)).warnings


OBSERVED = {
    "as they are": lambda values: values,
    "less a default pose": lambda values: values - np.arange(6),
    "some, in another order": lambda values: values[:, [3, 0, 1]],
    "with noise": lambda values: values + np.random.default_rng(0).normal(0, 0.01, values.shape),
}


@pytest.mark.parametrize("observed", OBSERVED.values(), ids=list(OBSERVED))
@pytest.mark.parametrize(("states", "observations"), [(AFTER, BEFORE), (BEFORE, BEFORE), (AFTER, AFTER)])
def test_state_and_picture_are_those_before_the_action_whenever_they_were_taken(observed, states, observations):
    episode = read(
        {
            f"states/{JOINTS}": joints()[states],
            "obs/joint_pos": observed(joints())[observations],
            "obs/cam": frames()[observations],
        }
    )
    first = observations.start
    assert np.array_equal(episode.state.values, joints()[first:T]) and moments(episode) == list(range(first, T))
    assert np.array_equal(episode.action.values, joints(7, 4)[first:T])
    assert np.array_equal(episode.signals[f"states/{JOINTS}"].read(), joints()[first:T])
    assert np.array_equal(episode.signals["obs/joint_pos"].read(), observed(joints())[first:T])
    assert bool(episode.warnings) == (states == observations)


@pytest.mark.parametrize("name", ["obs/policy", "obs/joints", "obs"])
@pytest.mark.parametrize(("states", "observations"), [(AFTER, BEFORE), (BEFORE, BEFORE), (AFTER, AFTER)])
def test_joints_among_the_columns_of_any_observation_tell_the_timing(name, states, observations):
    terms = np.hstack([joints(3, 12) ** 3, joints() - np.float32(0.5)])
    episode = read(
        {f"states/{JOINTS}": joints()[states], name: terms[observations], "cam_obs/a": frames()[observations]}
    )
    assert np.array_equal(episode.state.values, joints()[observations.start : T])
    assert bool(episode.warnings) == (states == observations)


@pytest.mark.parametrize(("states", "last"), [(AFTER, T), (BEFORE, T - 1), (slice(None), T)])
def test_renders_and_drift_take_the_states_as_the_reader_does(states, last):
    path = write_demo("demo.hdf5", {f"states/{JOINTS}": joints()[states], "obs/joint_pos": joints()[BEFORE]})
    motion = read_motion(path)
    assert np.array_equal(motion.start[JOINTS], joints()[0])
    assert np.array_equal(motion.fields[JOINTS], joints()[1 : last + 1])


def test_an_observation_that_only_resembles_the_joints_tells_nothing():
    episode = read({"obs/policy": 1.01 * joints()[AFTER]})
    assert np.array_equal(episode.state.values, joints()[BEFORE]) and not episode.warnings


def test_an_object_tells_the_timing_too():
    cube = {"states/rigid_object/cube/root_pose": poses(4)[BEFORE], "obs/cube_position": poses(4)[BEFORE, :3]}
    episode = read(cube | {f"states/{JOINTS}": joints()[BEFORE]})
    assert np.array_equal(episode.state.values, joints()[BEFORE]) and "`obs/cube_position`" in episode.warnings[0]


def test_other_signs_of_wrong_timing_are_warnings():
    assert "at row t-2" in read({"obs/joint_pos": joints()[[0, *range(T - 1)]]}).warnings[0]
    assert "is exactly `initial_state`" in read({f"states/{JOINTS}": joints()[BEFORE]}).warnings[0]
    assert "own action" in read({"obs/actions": joints(7, 4)[BEFORE]}).warnings[0]
    assert not read({"obs/joint_pos_target": joints()[AFTER], "obs/joint_pos": np.full((T, 6), np.nan)}).warnings


def test_the_real_recording_is_found_out_when_its_states_are_moved(samples):
    path = Path(shutil.copyfile(samples / "public/isaaclab-stack-cube/dataset.hdf5", "real.hdf5"))
    options = ReadOptions(fps=20, prompt="Stack")
    sound = [read_episode(location, options) for location in find_episodes(path)]
    for episode in sound:
        assert not episode.warnings
        replace_dataset(path, f"data/{episode.location.name}/states/{JOINTS}", lambda _, e=episode: e.state.values)
        with h5py.File(path, "r+") as file:
            del file[f"data/{episode.location.name}/states/rigid_object"]
        moved = read_episode(episode.location, options)
        assert np.array_equal(moved.state.values, episode.state.values) and "not one step after" in moved.warnings[0]


@pytest.mark.parametrize("leading", [0, 1, 2])
def test_of_several_resets_the_one_that_leads_to_the_first_state_is_the_start(leading):
    cubes = np.vstack([poses(5)[:1], poses(8)[:1], poses(9)[:1]])
    cubes[leading] = poses(1)[0]
    datasets = scene_state("rigid_object/cube/root_pose", poses(1)) | {
        f"initial_state/{JOINTS}": joints()[[0, 0, 0]],
        "initial_state/rigid_object/cube/root_pose": cubes,
    }
    episode = read(datasets, state=["states/rigid_object/cube/root_pose"])
    assert np.array_equal(episode.state.values[:, :3], poses(1)[BEFORE, :3])
    assert np.array_equal(episode.features["object_pose/cube"].read(), episode.state.values)
    assert np.array_equal(read_motion(Path("a.hdf5")).start["rigid_object/cube/root_pose"], poses(1)[0])


@pytest.mark.parametrize(
    ("name", "datasets", "success"),
    [
        ("a.hdf5", {}, None),
        ("a_failed.hdf5", {}, False),
        ("a.hdf5", {"success": [True]}, True),
        ("Failed-demos.hdf5", {}, False),
        ("failures/a.hdf5", {}, False),
        ("a_not_successful.hdf5", {}, False),
        ("a_success.hdf5", {}, True),
        ("a_success.hdf5", {"success": [False]}, False),
        ("failure_recovery.hdf5", {}, None),
        ("a_no_failures.hdf5", {}, None),
    ],
)
def test_an_outcome_is_what_the_file_or_its_name_gives(name, datasets, success):
    assert only(write_demo(name, datasets, success=None)).outcome.success is success


@pytest.mark.parametrize(("stored", "success"), [("False", False), (np.bytes_("true"), True), ("maybe", None)])
def test_an_outcome_may_be_stored_as_text(stored, success):
    assert only(write_demo("a.hdf5", success=stored)).outcome.success is success


def test_another_dataset_can_be_the_action(cli):
    path = write_demo("a.hdf5", {"actions": None, "processed_actions": joints(3)[BEFORE]})
    refused = cli("export", path, "out")
    assert refused.code and "--action-source" in refused.err and "processed_actions" in refused.err
    assert cli("export", path, "out", "--action-source", "processed_actions").code == 0
    with h5py.File("out/traj.hdf5") as table:
        assert np.array_equal(table["actions"], joints(3)[BEFORE])
    assert json.loads(Path("out/meta.json").read_text())["action_source"] == "processed_actions"


def test_a_chosen_action_keeps_the_id_and_must_exist():
    path = write_demo("a.hdf5", {"action/left": joints(3)[BEFORE], "action/right": joints(4, 2)[BEFORE]})
    chosen = only(path, action=["action/left", "action/right"])
    assert np.array_equal(chosen.action.values, np.hstack([joints(3), joints(4, 2)])[BEFORE])
    assert chosen.episode_id == only(path).episode_id and chosen.action.meaning != only(path).action.meaning
    with pytest.raises(InvalidEpisode, match=r"has no dataset `acts`.*action/left"):
        only(path, action=["acts"])


def test_a_demo_that_ended_before_its_first_step_is_empty():
    with pytest.raises(RejectedEpisode, match="Empty"):
        read({"actions": None, f"states/{JOINTS}": None, "episode_id/env_id": [0]})


def test_a_file_without_attributes_is_read_by_its_structure():
    path = write_demo("a.hdf5", {"obs/cam": frames()[BEFORE]})
    with h5py.File(path, "r+") as file:
        file["data"].attrs.clear()
        file["data/demo_0"].attrs.clear()
    episode = only(path, fps=20)
    assert (episode.location.format, episode.outcome.success, moments(episode)) == ("isaaclab", None, list(range(T)))
