"""ManiSkill, RoboTwin and ALOHA, from their folders to the files of a dataset."""

import h5py
import numpy as np
import pytest

from sim_assets_tests import readback
from sim_assets_tests.episodes.reading import has_true_colours
from sim_assets_tests.factories import read_code, video_frames
from sim_assets_tests.trajectories import numbers, write_aloha, write_maniskill, write_robotwin


def test_with_no_settings_each_folder_becomes_a_dataset(platform):
    source = platform.source
    write_maniskill(source / "pick/trajectory.h5", {1: True, 9: False})
    write_robotwin(source / "lift_pot/demo_clean", 2)
    write_robotwin(source / "lift_pot/aloha_agilex", 3, new=True, marked=True)
    write_aloha(source / "insertion/episode_0.hdf5", 4)
    write_aloha(source / "wipe/episode_0.hdf5", 5, compress=True, mobile=True)
    platform.update()
    assert platform.failed_checks() == set()
    expected = {
        "pick": (20, -numbers(1, 5, 8)),
        "lift_pot_demo_clean": (17, numbers(2, 6, 14)[1:]),
        "lift_pot_aloha_agilex": (17, numbers(3, 6, 14)[1:]),
        "insertion": (50, -numbers(4, 5, 14)),
        "wipe": (50, np.hstack([-numbers(5, 5, 14), numbers(75, 5, 2)])),
    }
    for mark, (family, (fps, actions)) in enumerate(expected.items(), 1):
        (episode,) = readback.episodes(platform.dataset(family))
        assert readback.info(platform.dataset(family))["fps"] == fps
        assert np.allclose(episode["observation.state"][:, :9], numbers(mark, 5, 9))
        assert np.allclose(episode["action"], actions)
        assert len(episode["videos"]) == (1 if family == "pick" else 2)
        for frames in map(video_frames, episode["videos"].values()):
            assert [read_code(frame)[:2] for frame in frames] == [(mark, step) for step in range(5)]
            assert all(map(has_true_colours, frames))
    assert platform.update() == {}


@pytest.mark.parametrize("damaged", ["wipe/episode_1.hdf5", "pick/trajectory.h5", "pick/trajectory.json"])
def test_damage_withdraws_nothing(platform, damaged):
    for mark in (1, 2):
        write_aloha(platform.source / f"wipe/episode_{mark}.hdf5", mark)
    write_maniskill(platform.source / "pick/trajectory.h5", {3: True, 4: True})
    platform.update()
    path = platform.source / damaged
    whole = path.read_bytes()
    path.write_bytes(whole[:100])
    platform.update()
    assert platform.failed_checks() and any(path.name in (reason or "") for reason in platform.reasons())
    assert (platform.marks("wipe"), platform.marks("pick"), len(platform.states())) == ([1, 2], [3, 4], 4)
    path.write_bytes(whole)
    platform.update()
    assert platform.failed_checks() == set()


def test_export_with_a_colour_order(tmp_path, cli):
    write_aloha(tmp_path / "wipe/episode_3.hdf5", 3, compress=True)
    write_aloha(tmp_path / "wipe/episode_4.hdf5", 4).write_bytes(b"cut")
    result = cli("export", "wipe", "out", "--accepted-datagen", "--colour-order", "rgb", "--fps", "30")
    assert result.code == 1 and "episode_4.hdf5" in result.out
    folder = tmp_path / "out/wipe/wipe/traj_episode_3"
    assert not any(map(has_true_colours, video_frames(folder / "top.mp4")))
    with h5py.File(folder / "traj.hdf5") as table:
        assert np.array_equal(table["state"], numbers(3, 5, 14))


def test_folders_of_one_name_stay_apart(platform):
    write_aloha(platform.source / "monday/wipe/episode_0.hdf5", 1)
    write_aloha(platform.source / "tuesday/wipe/episode_0.hdf5", 2)
    platform.update()
    assert (platform.marks("monday_wipe"), platform.marks("tuesday_wipe")) == ([1], [2])
