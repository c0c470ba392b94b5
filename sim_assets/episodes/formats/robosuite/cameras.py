"""The depth, masks and calibration of a demo's cameras."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import h5py
import numpy as np

from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.alignment import Demo
from sim_assets.episodes.formats.demos.attributes import json_attribute
from sim_assets.episodes.formats.robosuite.skeleton import Skeleton
from sim_assets.episodes.hdf5_pictures import is_image_stack
from sim_assets.episodes.model import Camera
from sim_assets.episodes.rotations import OPENGL_TO_OPENCV
from sim_assets.episodes.signals import Feature, Series, opencv_intrinsics

_MASKS = ("segmentation_instance", "segmentation_class", "segmentation_element", "segmentation", "seg")
_LIBERO_CAMERAS = {"eye_in_hand": "robot0_eye_in_hand"}
# Where nothing is hit, MuJoCo gives its far plane: 50 times the size of the scene.
_FAR_M = 40
# In OpenGL's depth buffer, all that is further than ten times the near plane lies between this and 1.
_BUFFER_FLOOR = 0.9


@dataclass(frozen=True)
class Views:
    """What reading a demo has shown about its cameras."""

    cameras: list[Camera]
    steps: int
    upside_down: bool
    metric_depths: list[str]
    """The datasets that hold depth in metres."""
    renders_masks: bool
    """Whether the environment was made with `camera_segmentations`."""

    def features(
        self, group: h5py.Group, signals: Mapping[str, Series], skeleton: Skeleton | None
    ) -> dict[str, Series]:
        stated = json_attribute(group, "camera_info")
        features = {}
        for camera in self.cameras:
            stem = camera.name.removesuffix("_image").removesuffix("_rgb")
            depth = f"obs/{stem}_depth"
            if depth in self.metric_depths and depth in signals:
                metres = _pixels(signals[depth], self.upside_down).converted(_with_infinity)
                features[Feature.DEPTH.of(camera.name)] = metres
            if mask := self._mask(stem, signals):
                features[Feature.SEGMENTATION.of(camera.name)] = mask
            name = _LIBERO_CAMERAS.get(stem, stem)
            if skeleton:
                features |= _from_model(camera, name, skeleton, signals["states"])
            features |= _as_stated(camera, name, stated.get(name), self.steps)
        return features

    def _mask(self, stem: str, signals: Mapping[str, Series]) -> Series | None:
        for kind in _MASKS:
            series = signals.get(f"obs/{stem}_{kind}")
            if series and _is_one_channel(series.shape) and series.dtype.kind in "iu":
                # robomimic turns only pictures and depth upright. It keeps the masks of a robot's own cameras as
                # robosuite renders them, and drops all others.
                masks = [name for name in signals if name.startswith("obs/") and "_segmentation_" in name]
                is_as_rendered = self.renders_masks and all(name.startswith("obs/robot") for name in masks)
                return replace(_pixels(series, self.upside_down or is_as_rendered), meaning=kind)
        return None


def find_metric_depths(demo: Demo) -> list[str]:
    """robomimic converts depth to metres. LIBERO and robosuite do not, which a warning tells."""
    found = []
    for name in (f"obs/{member}" for member in hdf5.members(demo.group, "obs") if member.endswith("_depth")):
        node = hdf5.find(demo.group, name)
        if not (
            isinstance(node, h5py.Dataset) and is_image_stack(node) and _is_one_channel(node.shape[1:]) and len(node)
        ):
            continue
        hdf5.require_stored(node, f"{demo.root}/{name}")
        if node.dtype.kind != "f":
            demo.warnings.append(f"`{name}` is no `depth` feature: its unit is unknown. A recipe's `extra` takes it.")
        elif _is_depth_buffer(node[0]):
            demo.warnings.append(
                f"`{name}` is no `depth` feature: it holds OpenGL's values from 0 to 1, and the file lacks the planes "
                "that turn them into metres. A recipe's `extra` takes it as stored."
            )
        else:
            found.append(name)
    return found


def _is_depth_buffer(frame: np.ndarray) -> bool:
    return bool(frame.max() <= 1 and np.median(frame) > _BUFFER_FLOOR)


def _is_one_channel(shape: tuple[int, ...]) -> bool:
    return len(shape) >= 2 and shape[2:] in ((), (1,))


def _pixels(series: Series, upside_down: bool) -> Series:
    return series.converted(lambda block: block.reshape(block.shape[:3])[:, :: -1 if upside_down else 1])


def _with_infinity(metres: np.ndarray) -> np.ndarray:
    return np.where(metres < _FAR_M, metres, np.inf).astype(np.float32)


def _from_model(camera: Camera, name: str, skeleton: Skeleton, states: Series) -> dict[str, Series]:
    element = skeleton.named("camera").get(name)
    if element is None or not skeleton.can_place(element):
        return {}
    extrinsics = states.converted(lambda block: skeleton.transforms(element, block) @ OPENGL_TO_OPENCV)
    calibration = {Feature.EXTRINSICS.of(camera.name): replace(extrinsics, names=None)}
    if focal := skeleton.focal_length(element, camera.height):
        matrix = np.array([[focal, 0, camera.width / 2], [0, focal, camera.height / 2], [0, 0, 1]])
        calibration[Feature.INTRINSICS.of(camera.name)] = replace(
            states.converted(partial(_repeated, opencv_intrinsics(matrix))), names=None
        )
    return calibration


def _as_stated(camera: Camera, name: str, stated: Any, steps: int) -> dict[str, Series]:
    """robomimic's `camera_info` is of the first step, so it does not place a camera that a robot carries."""
    if not isinstance(stated, dict):
        return {}
    calibration = {}
    for kind, side in ((Feature.INTRINSICS, 3), (Feature.EXTRINSICS, 4)):
        try:
            matrix = np.array(stated.get(kind), np.float64)
        except (TypeError, ValueError, OverflowError):
            continue
        is_carried = kind == Feature.EXTRINSICS and name.startswith("robot")
        if matrix.shape == (side, side) and np.isfinite(matrix).all() and not is_carried:
            if kind == Feature.INTRINSICS:
                matrix = opencv_intrinsics(matrix)
            calibration[kind.of(camera.name)] = Series.holding(np.broadcast_to(matrix, (steps, side, side)))
    return calibration


def _repeated(matrix: np.ndarray, block: np.ndarray) -> np.ndarray:
    return np.tile(matrix, (len(block), 1, 1))
