"""Recordings at 640 × 640 that are made of real ray-traced pictures, from the reference samples."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from benchmarks import footage
from sim_assets.api import Observation
from sim_assets.episodes.formats.source.manifest import STANDARD_CAMERAS

SAMPLES = Path(__file__).resolve().parents[2] / "shared/samples"
_ROWS = 100
_SEEDS = ("golden_1", "golden_2", "golden_3", "clean_1", "clean_2")
_VIEWS = [f"{camera}/rgb/rgb_000{frame}.png" for camera in ("agentview", "robotview") for frame in (0, 1)]
_WOOD = "public/replicator-fruit/Apple/RenderProduct_Replicator/rgb/rgb_0000.png"
_SPEEDS = (0.3, 1.3, 3.3, 4.3, 2.3)
"""In pixels a frame, by camera."""

Painter = Callable[[int, int], np.ndarray]
"""From a camera's number and a step to its picture."""


def _read(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def _shifted(picture: np.ndarray, pixels: float) -> np.ndarray:
    shift = np.array([[1, 0, -pixels], [0, 1, -0.4 * pixels]])
    return cv2.warpAffine(picture, shift, (640, 640), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def _path_traced() -> Painter:
    """Mitsuba's pictures, tiled 3 × 3. Each frame has the next of five seeds' noise, and the wrist camera pans."""
    views = [[_read(SAMPLES / "path-traced" / seed / view) for seed in _SEEDS] for view in _VIEWS]

    def paint(camera: int, step: int) -> np.ndarray:
        tiles = [views[(camera + tile) % len(views)][step % len(_SEEDS)] for tile in range(9)]
        mosaic = np.vstack([np.hstack(tiles[first : first + 3]) for first in (0, 3, 6)])
        return _shifted(mosaic, _SPEEDS[camera] * step) if camera == 4 else mosaic[:640, :640]

    return paint


def _panned() -> Painter:
    """Isaac Sim's picture of fine wood grain, which every camera pans over."""
    wood = _read(SAMPLES / _WOOD)
    return lambda camera, step: _shifted(wood, _SPEEDS[camera] * step)


PAINTERS = {"path-traced": _path_traced, "panned": _panned}


def record(kind: str, root: Path) -> None:
    """A collection as large as the simulator's, whose episodes are alike. Does nothing if it is there."""
    if root.exists():
        return
    paint = PAINTERS[kind]()
    original = root.with_name(f".{root.name}")
    state = np.zeros(8, np.float32)
    with footage.new_recorder(footage.attempt_folder(original, 0)) as recorder:
        for step in range(_ROWS + 1):
            if step:
                recorder.command(state)
            images = {name: paint(camera, step) for camera, name in enumerate(STANDARD_CAMERAS)}
            recorder.observe(Observation(step / 30, step, images, {"policy_state": state}))
        recorder.finish({"success": True})
    footage.repeat(original, root, footage.EPISODES)
