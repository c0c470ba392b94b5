"""USD in both directions, through the commands: Isaac Lab's real recording gets pictures, and MuJoCo's survive."""

import json
from itertools import product

import h5py
import numpy as np
import pytest
from pxr import Usd

from sim_assets.api import trace
from sim_assets.episodes.rotations import transforms_of_poses
from sim_assets_tests.simulation.staging import complaints, frame_in
from sim_assets_tests.slow.panda_stage import CUBE_M, CUBES, EEF_OFFSET, write_panda_stage
from sim_assets_tests.slow.processes import SIM_ASSETS, checked
from sim_assets_tests.slow.test_path_traced_robots import panda, workcell
from sim_assets_tests.stages import balls
from sim_assets_tests.stages.recipes import episodes

pytestmark = pytest.mark.slow

DEMO = "demo_9"
FINGERTIPS = {"name": "eef", "body": "panda_hand", "position": EEF_OFFSET, "look_at": [0, 0, 1], "up": [1, 0, 0]}
CHANNELS = {"cube_1": 2, "cube_2": 0, "cube_3": 1}


def box_in_picture(pose, intrinsics, extrinsics, size):
    """The depth at which each pixel's ray enters a cube with that recorded pose, or infinity."""
    rows, columns = np.indices(size)
    to_cube = np.linalg.inv(transforms_of_poses(pose[None])[0]) @ extrinsics
    rays = np.stack([columns, rows, np.ones(size)], axis=-1) @ np.linalg.inv(intrinsics).T @ to_cube[:3, :3].T
    near, far = np.sort([(side * CUBE_M / 2 - to_cube[:3, 3]) / rays for side in (-1, 1)], axis=0)
    return np.where(near.max(axis=-1) < far.min(axis=-1), near.max(axis=-1), np.inf)


def test_the_real_recording_gets_pictures_in_which_its_cubes_are_stacked(samples, tmp_path):
    recording = samples / "public/isaaclab-stack-cube/dataset.hdf5"
    home = tmp_path / "home"
    home.mkdir()
    recipe = {
        "families": "stack",
        "where": f'.episode.name | endswith("{DEMO}")',
        "render": {"backend": "mitsuba", "cameras": ["table_cam", FINGERTIPS], "resolution": [96, 128]},
        "features": ["depth", "segmentation", "calibration"],
    }
    settings = {
        "sources": [
            {
                "path": str(recording),
                "family": "stack",
                "fps": 20,
                "prompt": "Stack the cubes.",
                "stage": write_panda_stage(tmp_path),
            }
        ],
        "recipes": {"seen": recipe},
    }
    (home / "sim_assets.yaml").write_text(json.dumps(settings))
    checked(SIM_ASSETS, "run", "--home", home)

    root = (home / "datasets/seen").resolve()
    (episode,) = episodes(root)
    render = trace(root, 0)["options"]["render"]
    assert render["backend"] == "mitsuba" and render["settings"]["not_drawn"] == []
    with h5py.File(recording) as file:
        observed = {name: rows[()] for name, rows in file[f"data/{DEMO}/obs"].items()}
    misses_m = np.linalg.norm(episode["camera.eef.extrinsics"][:, :3, 3] - observed["eef_pos"], axis=1)
    print(f"The hand is {misses_m.max() * 1000:.4f} mm off at most, in {len(misses_m)} steps.")
    assert misses_m.max() < 0.005

    masks = balls.masks(episode, "table_cam")
    depths = balls.depths(root, "table_cam")
    frames = np.array(episode["frames"]["table_cam"], int)
    matrices = episode["camera.table_cam.intrinsics"], episode["camera.table_cam.extrinsics"]
    stray = missing = drawn = 0
    for row, (number, name) in product(range(len(masks)), enumerate(CUBES)):
        w, *xyz = observed["cube_orientations"][row, 4 * number :][:4]
        pose = np.array([*observed["cube_positions"][row, 3 * number :][:3], *xyz, w])
        expected = box_in_picture(pose, matrices[0][row], matrices[1][row], masks[row].shape)
        is_drawn = masks[row] == render["labels"][name]
        drawn += is_drawn.sum()
        stray += (is_drawn & ~np.isclose(depths[row], expected, atol=0.002)).sum()
        missing += (~is_drawn & (expected < depths[row] - 0.002)).sum()  # where nothing is in front of it
        if is_drawn.sum() > 20:  # at times the hand hides it
            assert frames[row][is_drawn].mean(axis=0).argmax() == CHANNELS[name], (row, name)
    print(f"Of {drawn} pixels of cubes, {stray} are astray, and {missing} more are missing.")
    assert drawn > 300 * len(masks) and stray + missing < 0.001 * drawn

    first, last = ([balls.middle(mask == render["labels"][name]) for name in CUBES] for mask in (masks[0], masks[-1]))
    assert np.ptp(first, axis=0)[0] > 10
    assert np.ptp(last, axis=0)[0] < 3 and (np.diff(last, axis=0)[:, 1] < -5).all()  # blue, red, green, upwards


@pytest.mark.parametrize("source", [workcell, panda])
def test_an_episode_looks_through_usd_as_it_does_directly(source, tmp_path, cli):
    path, options = source(tmp_path)
    cameras = options.get("cameras", ["image_left", "wrist_image"])
    chosen = ["--cameras", *cameras, "--observations", *options["observations"], "--resolution", 120, 120]
    assert cli("to-usd", path, "episode.usdc", "--cameras", *cameras, "--json").json["not_written"] == []
    assert complaints(Usd.Stage.Open("episode.usdc")) == []
    assert cli("render", path, "direct", "--backend", "mitsuba", *chosen).code == 0
    assert (
        cli("render", "episode.usdc", "staged", *chosen, "--json").json["runtime"]["render_settings"]["not_drawn"] == []
    )
    for camera in cameras:
        direct, staged = (frame_in(tmp_path / folder / camera) for folder in ("direct", "staged"))
        error = np.abs(direct.colour - staged.colour).mean()
        print(f"{source.__name__}, {camera}: the colours differ by {error:.2f} of 255.")
        assert error < 1.5
        assert (np.isclose(direct.depth, staged.depth, atol=1e-4) & (direct.classes == staged.classes)).mean() > 0.995
