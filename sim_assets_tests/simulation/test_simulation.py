import json
import os
import subprocess
import sys
from collections import Counter

import h5py
import numpy as np
import pytest
from PIL import Image

from sim_assets import jpeg
from sim_assets.api import SimAssetsError, collect, render, validate
from sim_assets.episodes.source.recording import Recording
from sim_assets.simulation.builtin.opengl import install_command, load_mujoco
from sim_assets_tests.factories import CAMERAS, edit_json, record_episode, tree

TINY = "resolution: [64, 64]\nshadow_size: 256\nantialiasing_samples: 0\n"


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    path = tmp_path_factory.mktemp("profile") / "tiny.yaml"
    path.write_text(TINY)
    return str(path)


@pytest.fixture(scope="module")
def episode(tmp_path_factory, profile):
    return collect(tmp_path_factory.mktemp("collection"), attempts=1, profile=profile)[0].path


def play(family, draw, seed=0, grip=True):
    load_mujoco()
    from sim_assets.simulation.builtin.attempt import Script

    script = Script(family, 0, draw, seed)
    for segment in script.segments():
        for command in segment.commands:
            script.step(command if grip else np.append(command[:7], 1))
    return script.result()


@pytest.mark.parametrize("family", ["cube_transport", "cube_stack"])
def test_most_attempts_succeed_and_some_really_fail(family):
    reasons = Counter(play(family, draw)["termination_reason"] for draw in range(20))
    assert 12 <= reasons["success"] < 20


def test_only_the_gripper_carries_the_cube_and_the_seed_decides_the_rest():
    assert play("cube_transport", 0)["success"]
    assert play("cube_transport", 0, grip=False)["termination_reason"] == "grasp_missed"
    assert play("cube_transport", 0) == play("cube_transport", 0) != play("cube_transport", 0, seed=1)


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
