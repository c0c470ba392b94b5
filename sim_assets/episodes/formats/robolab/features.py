"""The features of a RoboLab demo that need its `env_cfg.json`: subtasks and the cameras' calibration."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import h5py
import numpy as np

from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.alignment import Pictures
from sim_assets.episodes.formats.demos.lags import leading_rows
from sim_assets.episodes.formats.isaaclab.features import features_of_demo
from sim_assets.episodes.formats.isaaclab.sensors import sensor_features
from sim_assets.episodes.formats.robolab.layout import Configuration
from sim_assets.episodes.model import Camera
from sim_assets.episodes.rotations import transforms_of_poses
from sim_assets.episodes.signals import SOLE_ARM, Feature, Series, opencv_intrinsics

# For each of Isaac Lab's conventions, OpenCV's three axes in that convention's own, as columns.
_OPENCV_AXES = {
    "ros": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "opengl": [[1, 0, 0], [0, -1, 0], [0, 0, -1]],
    "world": [[0, 0, 1], [-1, 0, 0], [0, -1, 0]],
}
_FROM_ORIGIN = "from the environment's origin"


@dataclass(frozen=True)
class RoboLabFeatures:
    """The `FeatureRule` of one demo."""

    configuration: Configuration
    pictures: Sequence[Pictures]
    steps: int
    start_row: int

    def __call__(self, group: h5py.Group, signals: Mapping[str, Series]) -> dict[str, Series]:
        features = features_of_demo(group, signals) | sensor_features(signals, self.pictures)
        if subtasks := self._subtasks(signals.get("subtask/completed")):
            features[Feature.SUBTASK] = subtasks
        hand = features.get(Feature.EEF_POSE.of(SOLE_ARM)) if "ee_pose/position" in signals else None
        for view in self.pictures:
            name = view.camera.name
            sensor = self.configuration.sensor_of(name)
            if intrinsics := self._intrinsics(sensor, view.camera):
                features[Feature.INTRINSICS.of(name)] = intrinsics
            if extrinsics := self._fixed_pose(group, sensor) or self._carried_pose(sensor, hand):
                features[Feature.EXTRINSICS.of(name)] = extrinsics
        return features

    def _subtasks(self, completed: Series | None) -> Series | None:
        """`completed` counts the subtasks that are done, which is none at the start."""
        listed = self.configuration.at("subtasks")
        if completed is None or completed.shape or completed.dtype.kind not in "iu":
            return None
        if not (isinstance(listed, list) and listed and all(isinstance(subtask, dict) for subtask in listed)):
            return None
        names = [str(subtask.get("name") or f"subtask_{index}") for index, subtask in enumerate(listed)]

        def blocks() -> Iterator[np.ndarray]:
            counts = np.concatenate([np.zeros(completed.first, np.int64), completed.read().astype(np.int64)])
            yield np.array(names, object)[counts.clip(0, len(names) - 1)]

        return Series((), np.dtype(object), blocks, meaning="the name of the first subtask that is not done")

    def _intrinsics(self, sensor: str, camera: Camera) -> Series | None:
        """Isaac Sim renders square pixels around the middle of the picture, whatever else the lens states."""
        lens = [self.configuration.at("scene", sensor, "spawn", key) for key in ("focal_length", "horizontal_aperture")]
        ratios = self.configuration.aspect_ratios([sensor])
        is_pinhole = self.configuration.at("scene", sensor, "spawn", "projection_type") == "pinhole"
        if not (is_pinhole and ratios and _are_numbers(lens, 2) and min(lens) > 0):
            return None
        focal_widths = lens[0] / lens[1]
        matrix = [
            [focal_widths * camera.width, 0, camera.width / 2],
            [0, focal_widths * ratios[0] * camera.height, camera.height / 2],
            [0, 0, 1],
        ]
        return self._constant(opencv_intrinsics(np.array(matrix)), "for the pictures as they are stored")

    def _fixed_pose(self, group: h5py.Group, sensor: str) -> Series | None:
        """A camera's pose is recorded only at the reset, so it holds only for one that nothing carries."""
        if not self._parent_of(sensor).startswith("env_"):
            return None
        parts = []
        for name, width in (("position", 3), ("orientation", 4)):
            node = hdf5.find(group, f"initial_state/cameras/{sensor}/{name}")
            rows = leading_rows(node) if isinstance(node, h5py.Dataset) else np.empty((0, 0))
            if rows.shape[1] != width or len(rows) <= self.start_row:
                return None
            parts.append(rows[self.start_row].tolist())
        pose = _transform(parts[0], parts[1], "ros")
        return None if pose is None else self._constant(pose, _FROM_ORIGIN)

    def _carried_pose(self, sensor: str, hand: Series | None) -> Series | None:
        """For a camera on the very body whose pose `ee_pose` records."""
        body = self.configuration.at("recorders", "record_ee_pose", "ee_body_name")
        if hand is None or self._parent_of(sensor) != body:
            return None
        mount = _transform(
            *(self.configuration.at("scene", sensor, "offset", key) for key in ("pos", "rot", "convention"))
        )
        if mount is None:
            return None
        poses = hand.converted(lambda block: transforms_of_poses(block) @ mount)
        return replace(poses, names=None, meaning=_FROM_ORIGIN)

    def _parent_of(self, sensor: str) -> str:
        path = str(self.configuration.at("scene", sensor, "prim_path"))
        return path.rpartition("/")[0].rpartition("/")[2]

    def _constant(self, value: np.ndarray, meaning: str) -> Series:
        return Series.holding(np.broadcast_to(value, (self.steps, *value.shape)), meaning=meaning)


def _transform(position: Any, wxyz: Any, convention: Any) -> np.ndarray | None:
    """From a camera's pose in one of Isaac Lab's conventions; None if the values are no pose."""
    if not (_are_numbers(position, 3) and _are_numbers(wxyz, 4) and any(wxyz) and str(convention) in _OPENCV_AXES):
        return None
    (transform,) = transforms_of_poses(np.array([[*position, *wxyz[1:], wxyz[0]]], np.float64))
    transform[:3, :3] = transform[:3, :3] @ _OPENCV_AXES[convention]
    return transform


def _are_numbers(values: Any, count: int) -> bool:
    if not isinstance(values, list) or len(values) != count:
        return False
    return all(type(value) in (int, float) and abs(value) < 1e9 for value in values)
