"""`skip_rows`, `mirror` and `colour_order`, from the flag to the files."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from sim_assets.api import ReadOptions, SimAssetsError, find_episodes, read_episode
from sim_assets.common.errors import InvalidEpisode
from sim_assets.simulation.rerendered import with_rendered_pictures
from sim_assets_tests import readback
from sim_assets_tests.factories import (
    action_at,
    cell_centres,
    damage_jpeg,
    joints_after,
    picture,
    read_code,
    record_episode,
    video_frames,
    write_demos,
)
from sim_assets_tests.recordings import write_robosuite

FLAGS = ("--skip-rows", 2, "--mirror", "--colour-order", "bgr")


def assert_shows_steps_mirrored_and_swapped(video, steps):
    restored = [frame[:, ::-1, ::-1] for frame in video_frames(video)]
    assert [read_code(frame)[:2] for frame in restored] == [(3, step) for step in steps]
    assert np.abs(cell_centres(restored[0]) - cell_centres(picture(3, steps[0], 0))).max() < 40


@pytest.mark.parametrize("stored_as", ["arrays", "jpegs"])
def test_export_drops_rows_mirrors_and_swaps_colours(cli, stored_as):
    if stored_as == "arrays":
        source = write_demos("a.hdf5", {3: (6, True)}, camera=True)
    else:
        source = "episode"
        record_episode(source, mark=3, cameras=["table_cam"])
    assert cli("export", source, "out", *FLAGS).code == 0
    assert_shows_steps_mirrored_and_swapped("out/table_cam.mp4", range(2, 6))
    with h5py.File("out/traj.hdf5") as table:
        assert table["source_observation_id"][:].tolist() == [2, 3, 4, 5]
        assert np.array_equal(table["actions"][:, 0], [action_at(3, step)[0] for step in range(2, 6)])
    options = json.loads(Path("out/sim_assets.json").read_text())["options"]
    assert options.items() >= {"skip_rows": 2, "mirror": True, "colour_order": "bgr"}.items()
    assert "--update" in cli("export", source, "out", *FLAGS[:3]).err


def test_run_remembers_them_and_rebuilds_when_they_change(cli):
    write_demos("in/a.hdf5", {3: (6, True)}, camera=True)
    assert cli("run", "in").code == 0
    assert cli("run", "in", *FLAGS).code == 0
    assert "nothing was redone" in cli("run").out
    (episode,) = readback.episodes("sim-assets-home/datasets/a")
    assert np.allclose(episode["observation.state"], [joints_after(3, step) for step in range(2, 6)])
    assert_shows_steps_mirrored_and_swapped(*episode["videos"].values(), range(2, 6))


def test_rendered_pictures_are_mirrored_too():
    (location,) = find_episodes(write_robosuite("a.hdf5", "robomimic", {3: 1}, steps=3))
    Path("render/front/rgb").mkdir(parents=True)
    for step in range(3):
        Image.fromarray(picture(3, step, 0)).save(f"render/front/rgb/rgb_{step:04d}.png")
    runtime = {"packages": {}, "renderer": {"device": "cpu"}}
    report = {"backend": "mujoco", "runtime": runtime, "profile": {"resolution": [64, 64]}, "cameras": ["front"]}
    Path("render/render_report.json").write_text(json.dumps(report))
    episode = read_episode(location, ReadOptions(cameras=[], mirror=True, skip_rows=1))
    frames = with_rendered_pictures(episode, Path("render")).frames("front")
    assert [read_code(frame[:, ::-1])[:2] for frame in frames] == [(3, 1), (3, 2)]


def test_what_cannot_be_adjusted_is_refused(cli):
    record_episode("episode", steps=3, cameras=["front"])
    assert "`skip_rows` drops 3 rows, and it has 3" in cli("export", "episode", "out", "--skip-rows", 3).err
    (location,) = find_episodes("episode")
    with pytest.raises(SimAssetsError, match="from 0 up"):
        read_episode(location, ReadOptions(skip_rows=-1))
    damage_jpeg(Path("episode"), "front", 1)
    with pytest.raises(InvalidEpisode, match="frame 1 of `front`"):
        list(read_episode(location, ReadOptions(mirror=True)).frames("front"))
