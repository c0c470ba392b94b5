import io

import h5py
import numpy as np
import pytest
from PIL import Image

from sim_assets.api import ReadOptions, SimAssetsError, find_episodes, read_episode
from sim_assets.episodes.acceptance import rejection
from sim_assets.episodes.formats import episode_fingerprint
from sim_assets_tests.episodes.reading import frames_of, has_true_colours, read_one, steps_shown, warns
from sim_assets_tests.trajectories import millimetres, numbers, padded_jpegs, pictures, rewrite, write_aloha

TOP = "observations/images/top"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "sim_insertion/episode_0.hdf5"


@pytest.mark.parametrize("compress", [False, True])
def test_rows_are_as_stored(path, compress):
    episode = read_one(write_aloha(path, 1, compress=compress))
    assert np.array_equal(episode.state.values, numbers(1, 5, 14))
    assert np.array_equal(episode.action.values, -numbers(1, 5, 14)) and episode.action.absolute
    assert (episode.state.names[6], episode.action.names[7]) == ("left_gripper", "right_waist_cmd")
    assert steps_shown(frames_of(episode)) == [0, 1, 2, 3, 4] and all(map(has_true_colours, frames_of(episode)))
    assert episode.outcome.success is None and rejection(episode) is None and warns(episode, "failed attempts")
    assert episode.fps == 50 and warns(episode, "--fps") and not warns(episode, "compress_len")
    assert warns(episode, "--colour-order") == compress
    assert set(episode.signals) == {"action", "observations/qpos", "observations/qvel"}


def test_the_colour_order_is_a_setting(path):
    write_aloha(path, 1, compress=True)
    assumed, bgr, rgb = (read_one(path, colour_order=order) for order in (None, "bgr", "rgb"))
    assert [has_true_colours(frames_of(episode)[0]) for episode in (assumed, bgr, rgb)] == [True, True, False]
    assert not warns(bgr, "--colour-order") and not warns(rgb, "--colour-order")
    assert episode_fingerprint(assumed) == episode_fingerprint(bgr) != episode_fingerprint(rgb)


@pytest.mark.parametrize("container", ["strings", "arrays"])
def test_jpegs_as_derived_writers_store_them(path, container):
    write_aloha(path, 1)
    jpegs = padded_jpegs(pictures(1, 5))
    with h5py.File(path, "r+") as file:
        del file[TOP]
        if container == "strings":
            file[TOP] = jpegs
        else:
            node = file.create_dataset(TOP, (5,), h5py.vlen_dtype(np.uint8))
            for row, data in enumerate(jpegs):
                node[row] = np.frombuffer(data, np.uint8)
    episode = read_one(path, cameras=["top"])
    assert steps_shown(frames_of(episode)) == [0, 1, 2, 3, 4]
    assert episode.content_digest() == read_one(path).content_digest()


@pytest.mark.parametrize(("kind", "mode"), [("PNG", "RGB"), ("PNG", "L"), ("JPEG", "L")])
def test_pngs_and_grey_jpegs_are_cameras_and_their_damage_is_found(path, kind, mode):
    def read_with(files):
        with h5py.File(write_aloha(path, 1), "r+") as file:
            del file[TOP]
            file[TOP] = np.array(files)
        return np.array(frames_of(read_one(path, cameras=["top"], colour_order="rgb")))

    images = [Image.fromarray(picture).convert(mode) for picture in pictures(1, 5)]
    files = []
    for image in images:
        image.save(buffer := io.BytesIO(), kind, quality=100)
        files.append(buffer.getvalue())
    expected = np.array([image.convert("RGB") for image in images], int)
    assert np.abs(read_with(files) - expected).max() <= (2 if kind == "JPEG" else 0)
    with pytest.raises(SimAssetsError, match=f"frame 4 of `{TOP}` is a damaged {kind}"):
        read_with([*files[:4], files[4][:-40]])


def test_a_mobile_base_is_part_of_the_action(path):
    episode = read_one(write_aloha(path, 1, mobile=True))
    assert np.array_equal(episode.action.values, np.hstack([-numbers(1, 5, 14), numbers(71, 5, 2)]))
    assert episode.action.names[14:] == ("base_linear_velocity", "base_angular_velocity")
    assert episode.action.absolute is False and read_one(path, action=["action"]).action.values.shape == (5, 14)


def test_what_derived_writers_add_is_taken_or_named(path):
    with h5py.File(write_aloha(path, 1), "r+") as file:
        file.attrs["fps"] = 30
        file["language_raw"] = ["Fold the towel."]
        file["observations/images_depth/top"] = millimetres(5).astype(np.uint16)
        file["observations/hand_qpos"] = file["hand_action"] = numbers(1, 5, 6)
        file["observations/side"] = pictures(1, 5)
        file["observations/images_depth/side"] = padded_jpegs(pictures(1, 5))
        file["short"] = numbers(1, 3, 2)
    episode = read_one(path)
    assert (episode.fps, episode.instruction) == (30, "Fold the towel.")
    assert np.allclose(episode.features["depth/top"].read()[:, 1, 1], [1, 1.001, 1.002, 1.003, 1.004])
    assert warns(episode, "observations/hand_qpos", "`state`") and warns(episode, "hand_action", "`action`")
    assert warns(episode, "images_depth/top") and warns(episode, "`short`")
    assert [camera.name for camera in episode.cameras] == ["cam_left_wrist", "top", "side"]
    assert warns(episode, "images_depth/side", "left out")


def test_names_and_the_outcomes_in_them(path):
    for mark, name in enumerate(["episode_10", "episode_2", "episode_3_failed", "failed/episode_2"]):
        write_aloha(path.parent / f"{name}.hdf5", mark, steps=1)
    found = find_episodes(path.parent)
    assert {(location.family, location.task) for location in found} == {("sim_insertion", "sim_insertion")}
    assert [(location.name, read_episode(location).outcome.success) for location in found] == [
        ("episode_2", None),
        ("episode_3_failed", False),
        ("episode_10", None),
        ("episode_2_failed", False),
    ]


def test_a_copy_is_the_same_episode_unless_its_pictures_differ(path):
    first, copy, repainted = (write_aloha(path.with_name(f"episode_{index}.hdf5"), 1) for index in range(3))
    rewrite(repainted, TOP, lambda frames: 255 - frames)
    assert read_one(first).episode_id == read_one(copy).episode_id != read_one(repainted).episode_id


def test_what_the_file_holds_twice_is_compared(path):
    write_aloha(path, 1, compress=True)
    rewrite(path, TOP, lambda frames: np.roll(frames, 1, axis=0))
    rewrite(path, "action", lambda values: -values)
    assert warns(read_one(path), TOP, "compress_len") and warns(read_one(path), "stand still")


@pytest.mark.parametrize("name", [TOP, "observations/qpos"])
@pytest.mark.parametrize("rows", [[0, 1, 2, 3], [0, 1, 2, 3, 4, 4]])
def test_a_dataset_of_another_length(path, name, rows):
    rewrite(write_aloha(path, 1), name, lambda values: values[rows])
    with pytest.raises(SimAssetsError, match=rf"episode_0\.hdf5: `{name}` has {len(rows)} \w+ for 5 actions"):
        read_one(path)


def test_a_recorder_that_stopped_before_filling_its_datasets(path):
    with h5py.File(write_aloha(path, 1), "r+") as file:
        del file["action"]
        file.create_dataset("action", (5, 14), "f4")
    with pytest.raises(SimAssetsError, match="`action` was laid out, but never written"):
        read_one(path)


def test_other_names_for_the_datasets_need_the_format_and_the_settings(path):
    with h5py.File(write_aloha(path, 1), "r+") as file:
        file.move("observations/qpos", "observations/joints")
        file.move("action", "targets")
    with pytest.raises(SimAssetsError, match="--format"):
        find_episodes(path)
    (location,) = find_episodes(path, format="aloha")
    with pytest.raises(SimAssetsError, match=r"For `action` in the settings, choose among: .*targets"):
        read_episode(location)
    assert read_episode(location, ReadOptions(state=["observations/joints"], action=["targets"])).length == 5
