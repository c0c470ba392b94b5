"""Robots that others modelled for a rasteriser, drawn by both renderers: robosuite's Panda and gym-aloha's ALOHA."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sim_assets.api import collect, render
from sim_assets.simulation.worker.messages import DEPTH, RGB, SEGMENTATION
from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.simulation.tracing import agreement
from sim_assets_tests.slow.processes import checked, environment_python

pytestmark = pytest.mark.slow


def panda(folder):
    script = CHECKOUT / "benchmarks/record_panda.py"
    checked("env", "MUJOCO_GL=egl", environment_python("robosuite"), script, folder, 3)
    return folder / "demo.hdf5", {"cameras": ["frontview", "agentview", "robot0_eye_in_hand"], "observations": [2]}


def aloha(folder):
    where = "import importlib.util; print(importlib.util.find_spec('gym_aloha').origin)"
    package = Path(checked(environment_python("robosuite"), "-c", where).strip()).parent
    scene = package / "assets/bimanual_viperx_transfer_cube.xml"
    return scene, {"cameras": ["top", "angle", "left_wrist"], "frames": 1}


def workcell(folder):
    (folder / "tiny.yaml").write_text("{resolution: [16, 16], shadow_size: 0}")
    return collect(folder / "collection", attempts=1, profile=folder / "tiny.yaml")[0].path, {"observations": [40]}


def frame(folder):
    (colour,), (depth,), (mask,), (labels,) = (
        list(folder.glob(pattern))
        for pattern in (f"{RGB}/*", f"{DEPTH}/*", f"{SEGMENTATION}/*.png", f"{SEGMENTATION}/*.json")
    )
    assert len(json.loads(labels.read_text())) > 3
    return np.array(Image.open(colour), float), np.load(depth), np.array(Image.open(mask)).view(np.uint32)[..., 0]


@pytest.mark.parametrize("source", [panda, aloha, workcell])
def test_it_looks_like_the_rasterisers_picture_and_has_its_depth_and_masks(source, tmp_path):
    path, options = source(tmp_path)
    for backend in ("mujoco", "mitsuba"):
        report = render(path, tmp_path / backend, backend=backend, resolution=[120, 160], **options)
    assert report["runtime"]["render_settings"]["not_drawn"] == []
    for camera in report["cameras"]:
        (traced, *found), (raster, *known) = (frame(tmp_path / backend / camera) for backend in ("mitsuba", "mujoco"))
        assert agreement(*found, *known) >= 0.99, camera
        seen = np.isfinite(known[0])
        assert traced[seen].mean(axis=0) == pytest.approx(raster[seen].mean(axis=0), rel=0.15), camera
        assert np.corrcoef(traced.ravel(), raster.ravel())[0, 1] > 0.7, camera  # shadows are new
