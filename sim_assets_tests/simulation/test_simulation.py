import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image
from rerun.chunk import RrdReader

from sim_assets.api import SimAssetsError, collect, find_episodes, read_episode, render, validate
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.episodes.rotations import transforms_of_poses
from sim_assets.media import jpeg
from sim_assets.simulation.backends.mujoco.worker.opengl import install_command, load_mujoco
from sim_assets.simulation.backends.mujoco.worker.tasks import FAMILIES
from sim_assets.simulation.scenes.mjcf import MjcfScene
from sim_assets_tests.factories import CAMERAS, edit_json, record_episode, tree, video_frames


def play(family, draw, seed=0, grip=True):
    """The built-in controller with no cameras."""
    load_mujoco()
    from sim_assets.simulation.backends.mujoco.worker.blame import Blame
    from sim_assets.simulation.backends.mujoco.worker.driver import Driver, make_controller
    from sim_assets.simulation.backends.mujoco.worker.world import World

    script = {"family": family, "task": 0, "draw": draw, "seed": seed, "controller": None}
    controller = make_controller(script)
    driver = Driver(World(MjcfScene(controller.layout.mjcf, "").located()), controller, Blame(script))
    driver.set_rate(30)
    for part in controller.plan():
        for command in getattr(part, "actions", ()):
            driver.step(command if grip else np.append(command[:7], 1))
    return driver.outcome() | {"end": driver.world.data.qpos.tolist()}


@pytest.mark.parametrize("family", FAMILIES)
def test_most_attempts_succeed_and_some_really_fail(family):
    assert 11 <= sum(play(family, draw)["success"] for draw in range(20)) < 20


def test_only_the_gripper_carries_the_cube_and_the_seed_decides_the_rest():
    assert play("cube_transport", 0)["success"]
    assert play("cube_transport", 0, grip=False)["subtasks"] == {"lifted": False, "placed": False}
    assert play("cube_transport", 0) == play("cube_transport", 0) != play("cube_transport", 0, seed=1)


def test_a_script_that_moves_the_tray_leaves_a_boundary(episode):
    (boundary,) = Recording(episode).boundaries()
    with h5py.File(episode / "trajectory.hdf5") as file:
        tray, named = file["objects/pose_world"][:, -1], file["commands/source_boundary_id"][()]
        assert file["safety/monitor_valid"][()].all() and file["safety/ap_valid"].shape == (106, 3)
    assert np.flatnonzero(named == 0).tolist() == [49] and boundary["reason"] == "scripted segment carry"
    assert np.array_equal(boundary["observation"]["objects"]["pose_world"][-1], tray[50])
    assert np.linalg.norm(tray[50] - tray[49]) > 0.07


def test_depth_segmentation_and_the_preview_show_the_same_frame(episode):
    report = render(episode, "out", observations=[3, 4], profile="preview", cameras=["image_right", "wrist_image"])
    assert report["overrides"]["resolution"] == {"original": [64, 64], "replacement": [256, 256]}
    rgb, classes = (
        np.asarray(Image.open(f"out/image_right/{kind}/{kind}_0004.png")) for kind in ("rgb", "semantic_segmentation")
    )
    depth = np.load("out/image_right/distance_to_image_plane/distance_to_image_plane_0004.npy")
    labels = json.loads(
        Path("out/image_right/semantic_segmentation/semantic_segmentation_labels_0004.json").read_text()
    )
    masks = {label["class"]: (classes == ast.literal_eval(colour)).all(axis=2) for colour, label in labels.items()}
    assert np.sum(list(masks.values()), axis=0).tolist() == np.ones((256, 256)).tolist()
    assert np.array_equal(masks["BACKGROUND"], np.isposinf(depth)) and 0.8 < depth[masks["red_cube"]].mean() < 1
    assert np.mean(rgb[masks["red_cube"], 0] > 3 * rgb[masks["red_cube"], 1].astype(int)) > 0.95
    frames = video_frames("out/preview.mp4")
    assert len(frames) == 2 and np.abs(frames[1][:, :256] - rgb.astype(int)).mean() < 3


def test_debug_views_make_a_sheet_and_a_rerun_recording(episode, cli):
    report = cli("debug-views", episode, "--png", "sheet.png", "--rrd", "views.rrd", "--json").json
    assert len(report["views"]) == 9 and "barycentrics" in report["unavailable"] and len(report["observations"]) == 11
    for view in ("targetMotion", "targetMotionArrows"):
        assert len(report["views"][view]["changed_pixels"]) == 10 and max(report["views"][view]["changed_pixels"]) > 10
    assert np.asarray(Image.open("sheet.png")).std() > 30
    chunks = list(RrdReader("views.rrd").stream())
    rows = {
        path: sum(each.num_rows for each in chunks if each.entity_path == path)
        for path in ("/views/depth", "/views/targetMotion")
    }
    assert rows == {"/views/depth": 1, "/views/targetMotion": 11}
    lacking = cli("debug-views", episode, "--views", "depth", "tangentu", "--observation", 105)
    assert lacking.code == 1 and "Not available from this back end: tangentu" in lacking.out
    assert "Choose among: depth" in cli("debug-views", episode, "--views", "deep").err


def test_the_recording_shows_a_pick_and_place(episode):
    assert validate(episode).findings == []
    manifest = json.loads((episode / "episode.json").read_text())
    assert manifest["camera_keys"] == list(CAMERAS)
    assert manifest["runtime"]["renderer"]["kind"] in ("mesa", "gpu") and manifest["runtime"]["renderer"]["device"]
    with h5py.File(episode / "trajectory.hdf5") as file:
        poses, state = file["objects/pose_world"][()], file["robot/policy_state"][()]
        commands, issued = file["commands/applied"][()], file["commands/issued"][()]
    cube, tray = (poses[:, manifest["object_names"].index(name)] for name in ("red_cube", "tray"))
    assert cube[:, 2].max() > 0.1
    assert np.linalg.norm(cube[0, :2] - tray[0, :2]) > 0.15 > 0.03 > np.linalg.norm(cube[-1, :2] - tray[-1, :2])
    assert np.allclose(tray[0, 3:], [0, 0, 0, 1])  # x y z w
    assert np.ptp(state, axis=0).min() > 0.01
    assert np.abs(state[1:, :7] - commands[:, :7]).mean() < np.abs(state[:-1, :7] - commands[:, :7]).mean()
    assert not issued[-5:].any() and manifest["result"]["n_steps"] == issued.sum()


def test_the_calibration_projects_the_cube_onto_its_pixels(episode, tmp_path):
    render(episode, tmp_path / "out", observations=[0], profile="preview")
    recording = Recording(episode)
    with h5py.File(recording.trajectory) as file:
        cube = file["objects/pose_world"][0, recording.document["object_names"].index("red_cube"), :3]
    for camera, stated in next(recording.observation_records([0]))["camera_metadata"].items():
        *axis, w = stated["orientation_world_xyzw"]
        offset = cube - stated["position_world_m"]
        x, y, z = offset + 2 * np.cross(axis, np.cross(axis, offset) - w * offset)
        u, v, _ = 4 * np.array(stated["intrinsic_matrix"]) @ [x, -y, -z] / -z
        red, green, _ = Image.open(tmp_path / f"out/{camera}/rgb/rgb_0000.png").getpixel((int(u), int(v)))
        assert red > 3 * green, camera


def test_a_render_equals_the_recorded_frame_of_that_very_observation(episode, tmp_path, cli):
    before = tree(episode)
    assert cli("render", episode, "out", "--observations", 60, 0, 8).code == 0
    assert sorted(path.name for path in (tmp_path / "out/wrist_image/rgb").iterdir()) == [
        "rgb_0000.png",
        "rgb_0008.png",
        "rgb_0060.png",
    ]
    for camera in CAMERAS:
        recorded, following = Recording(episode).jpegs(camera, [60, 61])
        again = jpeg.encode(np.asarray(Image.open(tmp_path / f"out/{camera}/rgb/rgb_0060.png")), 95)
        assert again == recorded != following
    assert tree(episode) == before
    assert cli("render", episode, "out", "--observations", 1).code == 0
    assert [path.name for path in (tmp_path / "out/wrist_image/rgb").iterdir()] == ["rgb_0001.png"]


def test_render_refusals(episode, tmp_path, cli):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").write_text("keep")
    (tmp_path / "nose.yaml").write_text("camera_keys: [nose]")
    for arguments, cause in [
        ((episode, "out", "--observations", 999), "no snapshot of observation 999"),
        ((episode, "out", "--observations", -1), "no snapshot of observation -1"),
        ((episode, episode / "out"), "inside the source"),
        ((episode, "mine"), "already holds other files"),
        ((episode, "out", "--source-profile", "high_fidelity"), "RTX"),
        ((episode, "out", "--source-profile", "nose.yaml"), "camera `nose`"),
        ((episode, "out", "--backend", "blender"), "Choose among: mujoco"),
        ((record_episode(tmp_path / "e"), "out"), "OmniGibson"),
    ]:
        result = cli("render", *arguments)
        assert result.code == 2 and cause in result.err
    assert not (tmp_path / "out").exists() and (tmp_path / "mine/notes.txt").exists()


def test_collection_stops_at_its_limit_resumes_and_never_mixes(tmp_path, profile, cli):
    limited = cli("collect", "out", "--attempts", 1, "--source-profile", profile, "--recording-max-bytes", 90_000)
    assert limited.code == 1 and "90,000 bytes" in limited.out
    (first,) = collect("out", attempts=1, profile=profile)
    assert (first.status, first.resumed) == ("complete", False)
    before = tree("out")
    assert collect("out", attempts=1, profile=profile)[0].resumed
    for other, cause in (
        ({"profile": "preview"}, "another render profile"),
        ({"profile": profile, "seed": 1}, "seed 0"),
    ):
        with pytest.raises(SimAssetsError, match=cause):
            collect("out", attempts=2, **other)
    assert {name: content for name, (content, _) in tree("out").items()} == {
        name: content for name, (content, _) in before.items()
    }
    edit_json(first.path / "episode.json", status="partial")
    assert collect("out", attempts=1, profile=profile)[0].status == "complete"


@pytest.mark.parametrize("command", [["demo"], ["collect", "out"]])
def test_without_opengl_the_message_gives_the_install_command(tmp_path, command):
    no_driver = os.environ | {"MUJOCO_GL": "egl", "__EGL_VENDOR_LIBRARY_FILENAMES": str(tmp_path / "none.json")}
    result = subprocess.run(
        [sys.executable, "-m", "sim_assets", *command], env=no_driver, capture_output=True, text=True
    )
    assert result.returncode == 2
    assert install_command() in result.stderr and "Traceback" not in result.stderr


def test_no_command_takes_an_address_for_its_output(episode, cli):
    for command in (
        ("collect",),
        ("render", episode),
        ("replay", episode, "--output"),
        ("drift", episode, episode, "--plot"),
        ("debug-views", episode, "--png"),
        ("debug-views", episode, "--rrd"),
        ("to-usd", episode),
    ):
        result = cli(*command, "s3://bucket/x.usda")
        assert result.code == 2 and "s3://bucket/x.usda: is an address" in result.err
    assert not os.path.exists("s3:")


def test_a_collected_episode_names_its_joints_and_its_wrist_camera_rides_on_the_hand(episode):
    read = read_episode(find_episodes(episode)[0])
    assert read.state.recorded_names == read.action.recorded_names == (*(f"joint{n}" for n in range(1, 8)), "gripper")
    hand = transforms_of_poses(read.features["eef_pose/arm"].read())
    mount = np.linalg.inv(hand) @ read.features["extrinsics/wrist_image"].read()
    assert np.ptp(hand, axis=0).max() > 0.1 and np.ptp(mount, axis=0).max() < 1e-4
    assert mount[0, 2, 3] * mount[0, 2, 2] < 0  # it looks towards the fingertips
    assert len(set(read.features["subtask"].read())) > 2
