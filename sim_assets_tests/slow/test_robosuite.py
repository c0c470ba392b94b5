"""Demos that robosuite's and robomimic's own scripts wrote: read, and rendered again by the built-in simulator."""

import json
import re
import shutil
import sys
from pathlib import Path

import dagster_pipes
import h5py
import numpy as np
import pytest
from PIL import Image

from sim_assets.api import ReadOptions, find_episodes, read_episode, trace
from sim_assets.episodes.rotations import transforms_of_poses
from sim_assets.qa.loading import through_jpeg
from sim_assets_tests import readback
from sim_assets_tests.factories import video_frames
from sim_assets_tests.slow.processes import checked, environment_python
from sim_assets_tests.stages import balls
from sim_assets_tests.stages.conftest import Platform

pytestmark = pytest.mark.slow
CAMERAS = ["agentview", "robot0_eye_in_hand"]


def errors(ours, theirs):
    """The mean difference of the same step, and of the next."""
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    return np.abs(ours - theirs).mean(), np.abs(ours[1:] - theirs[:-1]).mean()


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The folder of the demos, and that of robosuite's assets."""
    folder = tmp_path_factory.mktemp("robosuite")
    script = Path(__file__).with_name("record_with_robosuite.py")
    return folder, checked(environment_python("robosuite"), script, folder).splitlines()[-1]


def last(path, **options):
    return read_episode(find_episodes(path)[-1], ReadOptions(prompt="Lift.", **options))


@pytest.mark.parametrize("robot", ["panda", "baxter", "omron"])
def test_poses_calibration_and_joint_names_are_the_simulators(recorded, robot):
    folder = recorded[0] / robot
    converted = last(folder / "image.hdf5")
    for key, truth in np.load(folder / "truth.npz").items():
        if key.startswith("intrinsics/"):
            truth[:, :2, 2] -= 0.5  # robosuite counts from the picture's corner
        assert np.allclose(converted.features[key].read(), truth, atol=1e-6), key

    raw = last(folder / "demo.hdf5")
    assert (raw.location.format, converted.location.format, raw.fps) == ("robosuite", "robomimic", 20)
    hands = {key for key in converted.features if key.startswith("eef_pose/")}
    assert hands == ({"eef_pose/robot0_left", "eef_pose/robot0_right"} if robot == "baxter" else {"eef_pose/arm"})
    for key in hands:
        worked_out, observed = (transforms_of_poses(episode.features[key].read()) for episode in (raw, converted))
        assert np.allclose(worked_out, observed, atol=1e-6)
    columns = [raw.state.recorded_names.index(name) for name in converted.state.recorded_names]
    assert np.array_equal(raw.state.values[:, columns], converted.state.values)


def test_a_lifted_cube_is_a_success_and_is_seen_where_its_pose_says(recorded):
    episode = last(recorded[0] / "panda/image.hdf5")
    assert episode.outcome.success is True and episode.warnings == ()
    heights = episode.features["object_pose/cube"].read()[:, 2]
    assert np.array_equal(episode.features["reward"].read()[:-1], heights[1:] > 0.84)  # the table's 0.8 m, and 4 cm
    for camera in episode.cameras:
        pairs = zip(episode.frames(camera.name), cube_pixels(episode, camera.name), strict=True)
        for row, (frame, pixel) in enumerate(pairs):
            red_pixels = np.argwhere(frame[..., 0] > 1.5 * frame[..., 1])
            # Either demo may come last, as `os.listdir` has it. In one, a closed finger hides the cube's very centre.
            may_be_hidden = "eye_in_hand" in camera.name and row >= 12
            assert np.abs(red_pixels - pixel).max(axis=1).min() <= (3 if may_be_hidden else 0)


def test_the_mask_of_a_wrist_camera_is_upright_like_its_pictures(recorded):
    episode = last(recorded[0] / "omron/image.hdf5")
    masks = episode.features["segmentation/robot0_eye_in_hand_image"].read()
    frames = np.array(list(episode.frames("robot0_eye_in_hand_image")), float)

    def spread_within_ids(masks):
        return sum(frames[masks == id].var(axis=0).sum() * (masks == id).sum() for id in np.unique(masks))

    assert spread_within_ids(masks) < 0.6 * spread_within_ids(masks[:, ::-1])


@pytest.mark.parametrize(("robot", "part", "width"), [("baxter", "left_gripper_qpos", 18), ("omron", "base_pos", 16)])
def test_the_setting_that_a_warning_gives_takes_both_hands_or_the_base(recorded, robot, part, width):
    path = recorded[0] / robot / "image.hdf5"
    (warning,) = (warning for warning in last(path).warnings if f"leaves out `obs/robot0_{part}`" in warning)
    assert len(last(path, state=warning.rpartition("[")[2].rstrip("].").split(", ")).state.names) == width


def cube_pixels(episode, camera):
    keys = ("object_pose/cube", f"extrinsics/{camera}", f"intrinsics/{camera}")
    for pose, extrinsics, intrinsics in zip(*(episode.features[key].rows() for key in keys), strict=True):
        column, row, depth = intrinsics @ (np.linalg.inv(extrinsics) @ [*pose[:3], 1])[:3]
        yield round(row / depth), round(column / depth)


def test_our_pictures_are_robosuites_and_can_become_a_larger_dataset(recorded, tmp_path, cli):
    folder, assets = recorded
    shutil.copy(folder / "panda/image.hdf5", "lift.hdf5")
    with h5py.File("lift.hdf5", "r+") as file:
        theirs = {camera: file[f"data/demo_2/obs/{camera}_image"][()] for camera in CAMERAS}
        for demo in file["data"].values():
            demo.attrs["model_file"] = demo.attrs["model_file"].replace(assets, "/home/another/machine/robosuite")
    command = ("render", "lift.hdf5", "out", "--episode", 2, "--resolution", 128, 128, "--cameras", *CAMERAS)
    assert "/home/another/machine/robosuite" in cli(*command).err
    # MuJoCo 4 lays textures on planes differently from robosuite's MuJoCo 3, so only that one gives its very pixels.
    for python, limit in ((environment_python("robosuite"), 0.02), (sys.executable, 1.2)):
        assert cli(*command, "--asset-dir", assets, "--python", python).code == 0
        for camera in CAMERAS:
            same, following = errors(
                [Image.open(path) for path in sorted(Path("out", camera, "rgb").iterdir())], theirs[camera]
            )
            assert same < min(limit, following / 2)

    source = {
        "path": "../lift.hdf5",
        "rerender": {"cameras": ["agentview"], "resolution": [256, 256]},
    }
    (tmp_path / "sim-assets-home").mkdir()
    settings = {"sources": [source], "simulators": {"mujoco": {"asset_dirs": [assets]}}}
    (tmp_path / "sim-assets-home/sim_assets.yaml").write_text(json.dumps(settings))
    (dataset,) = cli("run", "--json").json["datasets"]
    frames = video_frames(readback.episodes(dataset["path"])[1]["videos"]["observation.images.agentview"])
    same, following = errors([Image.fromarray(frame).reduce(2) for frame in frames], theirs["agentview"])
    assert frames[0].shape == (256, 256, 3) and same < min(3, following)
    assert trace(dataset["path"], 1)["options"]["rerendered"]["profile"]["resolution"] == [256, 256]


def test_a_raw_demo_gets_robosuites_pictures_and_variants_whose_cube_stays_red(recorded, tmp_path):
    folder, assets = recorded
    platform = Platform(tmp_path)
    platform.source = folder / "panda/demo.hdf5"
    recipe = {"where": '.episode.name == "demo_2"', "fps": 4, "action": {"absolute": True}, "resize": [128, 128]}
    original, variant = balls.cook(
        platform,
        **recipe,
        variants={"count": 1, "materials": {"textured": 1}},
        features=["calibration", "segmentation", "object_poses"],
        render={"cameras": CAMERAS},
        source={"accept": "true"},
        settings={"simulators": {"mujoco": {"asset_dirs": [assets], "python": str(environment_python("robosuite"))}}},
    )
    with h5py.File(folder / "panda/image.hdf5") as file:
        same, following = errors(original["frames"]["agentview"], file["data/demo_2/obs/agentview_image"][::5])
    assert same < min(3, following) and errors(variant["frames"]["agentview"], original["frames"]["agentview"])[0] > 20

    traced = trace(platform.dataset("train"), 1)
    labels = traced["options"]["render"]["labels"]
    assert not [
        surface for surface in traced["variant"]["values"]["materials"] if "cube" in surface or "robot" in surface
    ]
    for camera in CAMERAS:
        pixels = balls.projected(variant, camera, variant["object_pose.cube"][:, :3]).round().astype(int)
        masks = balls.masks(variant, camera)
        assert not np.isin(masks, labels["UNLABELLED"]).any()
        for frame, mask, (column, row, _) in zip(variant["frames"][camera][:2], masks, pixels, strict=False):
            assert mask[row, column] == labels["cube_main"]  # later the hand hides its middle
            assert frame[row, column, 0] > 1.3 * frame[row, column, 1:].max()


def test_the_markers_that_a_model_shows_are_not_rendered(recorded, cli):
    path = recorded[0] / "libero/lift_the_cube_demo.hdf5"
    options = ("--resolution", 84, 84, "--observations", 4, "--kinds", "rgb")
    assert cli("render", path, "out", *options, "--python", environment_python("robosuite")).code == 0
    ours = np.asarray(Image.open("out/agentview/rgb/rgb_0004.png"), int)
    with h5py.File(path) as file:
        theirs = file["data/demo_0/obs/agentview_rgb"][3][::-1].astype(int)
    greenest = [(picture[..., 1] - picture[..., 0]).max() for picture in (ours, theirs)]
    assert greenest[0] < greenest[1] + 10  # the gripper's axis is a green rod


def test_the_simulator_that_recorded_the_demos_still_matches_them(recorded, cli):
    """LIBERO's are upside down, a row ahead, of two sizes, and lack the markers that its model shows."""
    folder, _ = recorded
    options = ("--python", environment_python("robosuite"), "--demos", 1, "--samples", 3, "--json")
    result = cli("qa-demos", folder, *options)
    assert result.code == 0 and len(result.json["skipped"]) == 3  # the raw demos
    reports = {Path(report["output_dir"]).parts[-3]: report for report in result.json["reports"]}
    assert reports.keys() == {"baxter", "libero", "omron", "panda"}
    for report in reports.values():
        assert report["summary"]["warnings"] == []
        assert max(entry["checks"]["local_difference"] for entry in report["frame_metrics"]) <= 2
    assert reports["panda"]["versions"] == {
        "recorded": {"robosuite": "1.5.2"},
        "today": {"robosuite": "1.5.2", "mujoco": "3.3.7"},
    }


def test_a_floor_that_has_darkened_by_three_percent_is_named_despite_compression(recorded, tmp_path, cli):
    folder, assets = recorded
    tiles = f"{assets}/models/assets/textures/light-gray-floor-tile.png"
    Image.open(tiles).convert("RGB").point(lambda level: level - 3).save("darker.png")
    shutil.copy(folder / "panda/image.hdf5", "lift.hdf5")
    with h5py.File("lift.hdf5", "r+") as file:
        for demo in file["data"].values():
            for camera in CAMERAS:
                demo[f"obs/{camera}_image"][...] = [through_jpeg(frame, {}) for frame in demo[f"obs/{camera}_image"]]
        darkened = file["data/demo_2"].attrs
        darkened["model_file"] = darkened["model_file"].replace(tiles, str(tmp_path / "darker.png"))
    (tmp_path / "sim-assets-home").mkdir()
    python = tmp_path / "python"  # robosuite's, with the package through which Dagster runs it
    (tmp_path / "dagster_pipes").symlink_to(Path(dagster_pipes.__file__).parent)
    python.write_text(f'#!/bin/sh\nPYTHONPATH="$PYTHONPATH:{tmp_path}" exec "{environment_python("robosuite")}" "$@"\n')
    python.chmod(0o755)
    settings = {
        "sources": [{"path": "../lift.hdf5"}],
        "renders": {"samples": 4},
        "simulators": {"mujoco": {"python": str(python)}},
    }
    (tmp_path / "sim-assets-home/sim_assets.yaml").write_text(json.dumps(settings))
    result = cli("run")
    assert result.code == 0 and re.search("warning qa_reports.demos_match .*`floor` is", result.out)
    same, darker = (json.loads(path.read_text()) for path in sorted(tmp_path.glob("*/qa/*/*/*/qa_report.json")))
    assert (same["verdict"], darker["verdict"]) == ("PASS", "FAIL")
    assert re.search(r"Today `floor` is \d\.\d levels \([234]%\) darker\.$", darker["causes"][0]["evidence"])
    assert len(list(tmp_path.glob("*/diff_gifs/*/*/demo_2/agentview_image/rgb/diff_animation.gif"))) == 1
