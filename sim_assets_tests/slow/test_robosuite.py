"""Demos that the real robosuite recorded and rendered, rendered again by the built-in simulator."""

import json
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from sim_assets.api import trace
from sim_assets_tests import readback
from sim_assets_tests.factories import video_frames
from sim_assets_tests.slow.processes import checked, environment_python

pytestmark = pytest.mark.slow
CAMERAS = ["agentview", "robot0_eye_in_hand"]


def errors(ours, theirs):
    """The mean difference of the same step, and of the next."""
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    return np.abs(ours - theirs).mean(), np.abs(ours[1:] - theirs[:-1]).mean()


def test_our_pictures_are_robosuites_and_can_become_a_larger_dataset(tmp_path, cli):
    script = Path(__file__).with_name("record_with_robosuite.py")
    assets = checked(environment_python("robosuite"), script, tmp_path).splitlines()[-1]
    with h5py.File("lift.hdf5") as file:
        theirs = {camera: file[f"data/demo_1/obs/{camera}_image"][()] for camera in CAMERAS}
    command = ("render", "lift.hdf5", "out", "--episode", 1, "--resolution", 128, 128, "--cameras", *CAMERAS)
    assert "/home/another/machine/robosuite" in cli(*command).err
    # MuJoCo 4 lays textures on planes differently from robosuite's MuJoCo 3, so only that one gives its very pixels.
    for python, limit in ((environment_python("robosuite"), 0.02), (sys.executable, 1.2)):
        assert cli(*command, "--asset-dir", assets, "--python", python).code == 0
        for camera in CAMERAS:
            same, following = errors(
                [Image.open(path) for path in sorted(Path("out", camera, "rgb").iterdir())], theirs[camera]
            )
            assert same < limit < following / 3

    source = {
        "path": "../lift.hdf5",
        "keep_failed": True,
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
