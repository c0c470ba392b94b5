import av
import h5py
import numpy as np
import pytest

from sim_assets.api import SimAssetsError, find_episodes
from sim_assets_tests.episodes.reading import frames_of, has_true_colours, read_one, steps_shown, warns
from sim_assets_tests.trajectories import CAMERA_POSE, numbers, opencv_jpeg, pictures, rewrite, write_robotwin

both_layouts = pytest.mark.parametrize("new", [False, True])


def head(new):
    return "vision/cam_head/colors" if new else "observation/head_camera/rgb"


@both_layouts
def test_the_action_is_the_next_target_in_both_layouts(tmp_path, new):
    episode = read_one(write_robotwin(tmp_path, 1, new=new))
    assert np.array_equal(episode.state.values, numbers(1, 6, 14)[:-1])
    assert np.array_equal(episode.action.values, numbers(1, 6, 14)[1:])
    assert steps_shown(frames_of(episode)) == steps_shown(frames_of(episode, 1)) == [0, 1, 2, 3, 4]
    assert episode.state.names[5:8] == ("left_arm_5", "left_gripper", "right_arm_0") and episode.action.absolute
    assert (episode.instruction, episode.outcome.success, episode.fps) == ("Lift pot 1.", True, 17)
    assert warns(episode, "15 steps of 1/250 s", "--fps") and not warns(episode, "Not in the")


@both_layouts
def test_features(tmp_path, new):
    episode = read_one(write_robotwin(tmp_path, 1, new=new))
    camera = episode.cameras[0].name
    features = {key: series.read() for key, series in episode.features.items()}
    assert np.allclose(features[f"depth/{camera}"][:, 1, 1], [1, 1.001, 1.002, 1.003, 1.004])
    assert np.allclose(features[f"extrinsics/{camera}"], CAMERA_POSE)
    assert np.allclose(features["eef_pose/right"][1], [51.1, 51.11, 51.12, 0.6, 0, 0, 0.8])
    assert new or (features["segmentation/head_camera"] == 0x010203).all()
    assert {len(series.read()) for series in episode.signals.values()} == {5}


@pytest.mark.parametrize("is_fixed", [False, True])
def test_extrinsics_in_opencvs_convention(tmp_path, is_fixed):
    path = write_robotwin(tmp_path, 1, new=True)
    matrix = np.linalg.inv(CAMERA_POSE)
    rewrite(path, "vision/cam_head/extrinsics_matrix", lambda _: matrix if is_fixed else np.tile(matrix, (5, 1, 1)))
    extrinsics = read_one(path).features["extrinsics/cam_head"].read()
    assert len(extrinsics) == 5 and np.allclose(extrinsics, CAMERA_POSE, atol=1e-6)


@both_layouts
def test_colours_are_decided_for_each_picture_by_its_comment(tmp_path, new):
    path = write_robotwin(tmp_path, 1, new=new)
    stored = [opencv_jpeg(frame, marked=step % 2) for step, frame in enumerate(pictures(1, 5 if new else 6))]
    stored[2] = stored[2][:2] + b"\xff\xe9\x00\x0aXPL-RGB1" + stored[2][2:]  # the words, but in no comment
    rewrite(path, head(new), lambda _: np.array(stored))
    for order in (None, "bgr"):
        assert all(map(has_true_colours, frames_of(read_one(path, colour_order=order))))
    as_stored = frames_of(read_one(path, colour_order="rgb"))
    assert list(map(has_true_colours, as_stored)) == [False, True, False, True, False]


@pytest.mark.parametrize("is_swapped", [False, True])
def test_the_preview_confirms_the_colours(tmp_path, is_swapped):
    path = write_robotwin(tmp_path, 1)
    frames = pictures(1, 6)
    if not is_swapped:  # as from a fork that mended the writer, and marks nothing
        rewrite(path, head(False), lambda _: np.array([opencv_jpeg(frame[..., ::-1]) for frame in frames]))
    (tmp_path / "video").mkdir()
    with av.open(str(tmp_path / "video/episode1.mp4"), "w") as container:
        stream = container.add_stream("libx264", 30, width=48, height=32)
        for frame in [*(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame)) for frame in frames), None]:
            container.mux(stream.encode(frame))
    assert warns(read_one(path), "--colour-order rgb") != is_swapped


@pytest.mark.parametrize(
    ("folder", "names"),
    [
        ("lift_pot/demo_clean", ("lift_pot_demo_clean", "lift_pot")),
        ("lift_pot/aloha-agilex_randomized_500", ("lift_pot_aloha-agilex_randomized_500", "lift_pot")),
        ("demo_clean/lift_pot/aloha_agilex", ("lift_pot_demo_clean_aloha_agilex", "lift_pot")),
        ("mine", ("mine", "mine")),
    ],
)
def test_names(tmp_path, folder, names):
    for mark in (10, 2):
        write_robotwin(tmp_path / folder, mark, steps=1)
    found = [(location.family, location.task, location.name) for location in find_episodes(tmp_path)]
    assert found == [(*names, "episode2"), (*names, "episode10")]


def test_another_writer_of_the_new_layout(tmp_path):
    """RoboDojo stores a rate, one `instruction` and measured states. The layout allows for a mobile base."""
    path = write_robotwin(tmp_path, 1, new=True)
    rewrite(path, "additional_info/frequency", lambda _: 25)
    rewrite(path, "state/left_arm_joint_states", lambda values: values + 0.003)
    with h5py.File(path, "r+") as file:
        del file.attrs["source_format"], file["instructions"]
        file["instruction"] = "Stack the bowls."
        file["state/mobile/base_twists"] = numbers(1, 5, 6)
    episode = read_one(path)
    assert (episode.fps, episode.instruction) == (25, "Stack the bowls.")
    assert warns(episode, "state/mobile/base_twists", "`state`")


def test_a_new_file_that_was_not_shifted(tmp_path):
    path = write_robotwin(tmp_path, 1, new=True)
    with h5py.File(path, "r+") as file:
        for name in file["state"]:
            file["action"][name][...] = file["state"][name]
    with pytest.raises(SimAssetsError, match="each action is the state of its own row"):
        read_one(path)


def cut_short(jpegs):
    jpegs[3] = jpegs[3][:-40]
    return jpegs


@pytest.mark.parametrize(
    ("name", "change", "fault"),
    [
        ("joint_action/vector", lambda values: np.roll(values, 1, axis=0), "differs from the arms and grippers"),
        (head(False), lambda values: values[1:], "has 5 rows, and `joint_action/vector` has 6"),
        (head(False), cut_short, "frame 3 of `observation/head_camera/rgb` is a damaged JPEG"),
    ],
)
def test_damage(tmp_path, name, change, fault):
    path = write_robotwin(tmp_path, 1)
    rewrite(path, name, change)
    with pytest.raises(SimAssetsError, match=rf"episode1\.hdf5.*{fault}"):
        frames_of(read_one(path))


def test_instructions_that_are_damaged_or_missing(tmp_path):
    path = write_robotwin(tmp_path / "lift_pot/demo_clean", 1)
    instructions = path.parents[1] / "instructions/episode1.json"
    instructions.write_text('{"seen": [')
    with pytest.raises(SimAssetsError, match=r"episode1\.json: not valid JSON"):
        read_one(path)
    instructions.unlink()
    assert read_one(path).instruction == "lift_pot" and warns(read_one(path), "--prompt")


def test_hand_poses_as_the_action_are_shifted_too(tmp_path):
    episode = read_one(write_robotwin(tmp_path, 1), action=["endpose/left_endpose"])
    assert np.allclose(episode.action.values[0], [1.1, 1.11, 1.12, 0.6, 0, 0, 0.8])
