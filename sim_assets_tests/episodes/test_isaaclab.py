import h5py
import numpy as np
import pytest

from sim_assets.api import ReadOptions, SimAssetsError, find_episodes, read_episode
from sim_assets.common.errors import InvalidEpisode, RejectedEpisode
from sim_assets.episodes.acceptance import rejection
from sim_assets_tests.factories import action_at, joints_after, read_code, record_attempt, replace_dataset, write_demos


def test_each_action_is_paired_with_the_state_and_picture_before_it(tmp_path):
    (location,) = find_episodes(write_demos(tmp_path / "stack.hdf5", {4: (5, True)}, camera=True))
    episode = read_episode(location)
    assert (location.family, location.task, location.name, episode.fps) == ("stack", "Stack-v0", "demo_4", 20)
    assert np.array_equal(episode.state.values, [joints_after(4, step) for step in range(5)])
    assert np.array_equal(episode.action.values, [action_at(4, step)[:7] for step in range(5)])
    assert [read_code(frame)[:2] for frame in episode.frames("table_cam")] == [(4, step) for step in range(5)]


def test_row_0_is_dropped_where_its_state_is_unknown(tmp_path):
    path = write_demos(tmp_path / "a.hdf5", {0: (5, True)}, camera=True)
    replace_dataset(path, "data/demo_0/initial_state/articulation/robot/joint_position", lambda values: values[:, :7])
    episode = read_episode(find_episodes(path)[0])
    assert np.array_equal(episode.state.values, [joints_after(0, step) for step in range(1, 5)])
    assert np.array_equal(episode.action.values[0], action_at(0, 1)[:7])
    assert [read_code(frame)[1] for frame in episode.frames("table_cam")] == [1, 2, 3, 4]
    assert episode.columns["source_observation_id"].tolist() == [1, 2, 3, 4]
    assert "Row 0 is dropped" in episode.warnings[0]


def test_order_outcomes_and_the_failed_sibling(tmp_path):
    write_demos(tmp_path / "a.hdf5", {12: (3, True), 2: (3, None), 0: (0, True)})
    write_demos(tmp_path / "a_failed.hdf5", {0: (3, False)})
    empty, unknown, good, failed = locations = find_episodes(tmp_path)
    assert [(each.family, each.name) for each in locations] == [("a", f"demo_{number}") for number in (0, 2, 12, 0)]
    with pytest.raises(RejectedEpisode, match="Empty"):
        read_episode(empty)
    assert "Outcome unknown" in rejection(read_episode(unknown))
    assert rejection(read_episode(good)) is None
    assert rejection(read_episode(failed)) == "Unsuccessful."


def test_a_missing_rate_is_never_guessed(tmp_path):
    (location,) = find_episodes(write_demos(tmp_path / "a.hdf5", {0: (3, True)}, rate=False))
    with pytest.raises(InvalidEpisode, match=r"a.hdf5: the file holds no rate.*--fps"):
        read_episode(location)
    assert read_episode(location, ReadOptions(fps=15)).fps == 15


@pytest.mark.parametrize("name", ["actions", "states/articulation/robot/joint_position", "obs/images/table_cam"])
def test_rows_that_do_not_line_up_are_invalid(tmp_path, name):
    path = write_demos(tmp_path / "a.hdf5", {0: (5, True)}, camera=True)
    replace_dataset(path, f"data/demo_0/{name}", lambda values: values[1:])
    with pytest.raises(InvalidEpisode, match=r"a\.hdf5.*4"):
        read_episode(find_episodes(path)[0])


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"), (b"\x89HDF\r\n", "damaged")],
)
def test_an_unreadable_file_is_one_invalid_episode(tmp_path, content, cause):
    (tmp_path / "a.hdf5").write_bytes(content)
    (location,) = find_episodes(tmp_path)
    with pytest.raises(InvalidEpisode, match=cause):
        read_episode(location)


def test_paths_without_episodes_say_what_they_hold(tmp_path):
    with h5py.File(tmp_path / "weights.h5", "w") as file:
        file["layer"] = [1]
    with pytest.raises(SimAssetsError, match=r"no episodes found.*weights.h5 is ignored"):
        find_episodes(tmp_path)
    with pytest.raises(SimAssetsError, match="no such file"):
        find_episodes(tmp_path / "absent")


def test_a_mixed_tree_with_a_link_loop_is_searched_once(tmp_path):
    record_attempt(tmp_path / "deep er", 0, family="größe|1")
    write_demos(tmp_path / "x/a.b.hdf5", {0: (3, True)})
    (tmp_path / "x/loop").symlink_to(tmp_path)
    first, second = find_episodes(tmp_path)
    assert first.family.startswith("größe_1_")
    assert second.family == "a.b"


def test_the_real_recording_agrees_with_its_own_observations(samples):
    path = samples / "public/isaaclab-stack-cube/dataset.hdf5"
    with h5py.File(path) as file:
        for location in find_episodes(path):
            # `obs/joint_pos` is taken before each action, as an offset from one fixed pose.
            offsets = (
                read_episode(location, ReadOptions(fps=20)).state.values - file[f"data/{location.name}/obs/joint_pos"]
            )
            assert np.ptp(offsets, axis=0).max() < 1e-5
