"""All that a source episode holds per step, as the `signals` and `features` of its episode.

Where a command names a boundary, its row has the boundary's values, as its state and pictures do.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np

from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.source import meanings
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.episodes.hdf5 import require
from sim_assets.episodes.hdf5_series import holds_rows, series_of
from sim_assets.episodes.rotations import OPENGL_TO_OPENCV, transforms_of_poses
from sim_assets.episodes.signals import POSE_NAMES, SOLE_ARM, Feature, Series, joined, opencv_intrinsics

_GROUPS = ("time", "robot", "objects", "safety", "commands")
_CHANGED_BY_BOUNDARIES = ("robot", "objects")
_RECORDS = "observation_metadata"
_CAMERAS = f"{_RECORDS}/camera_metadata"
_MAX_DEPTH = 8
_IN_THE_WORLD = "in the world's frame"

Keys = tuple[Any, ...]


@dataclass(frozen=True)
class Contents:
    recording: Recording
    boundary_ids: np.ndarray
    """The boundary in force before each command, or -1."""

    @cached_property
    def _signals(self) -> dict[str, Series]:
        return self._columns() | self._record_fields()

    def signals(self) -> dict[str, Series]:
        """Each column by its path, and each field of the first observation's record by its keys."""
        return self._signals

    def features(self) -> dict[str, Series]:
        signals = self._signals
        features = self._subtask()
        for name, frame in (("robot/eef_pose_robot", "in the robot's frame"), ("robot/eef_pose_world", _IN_THE_WORLD)):
            if name in signals and signals[name].shape == (7,):
                features[Feature.EEF_POSE.of(SOLE_ARM)] = replace(signals[name], names=POSE_NAMES, meaning=frame)
        poses = signals.get("objects/pose_world")
        if poses and poses.shape[1:] == (7,):
            names = self._listed("object_names", poses.shape[0]) or map("object_{}".format, range(poses.shape[0]))
            for index, name in enumerate(names):
                pose = poses.converted(itemgetter((slice(None), index)))
                features[Feature.OBJECT_POSE.of(name)] = replace(pose, names=POSE_NAMES, meaning=_IN_THE_WORLD)
        for camera in self.recording.manifest.camera_keys:
            features |= self._calibration(camera)
        return features

    def _columns(self) -> dict[str, Series]:
        trajectory = self.recording.trajectory
        columns = {}
        with hdf5.opened(trajectory) as file:
            for group in _GROUPS:
                for field in hdf5.members(file, group):
                    path = f"{group}/{field}"
                    node = hdf5.dataset(file, path)
                    if not holds_rows(node):
                        continue
                    series = series_of(trajectory, path, node, range(len(self.boundary_ids)))
                    if group in _CHANGED_BY_BOUNDARIES:
                        series = replace(series, blocks=partial(self._at_boundaries, series, group, field))
                    columns[path] = self._described(series, group, field)
        return columns

    def _at_boundaries(self, series: Series, group: str, field: str) -> Iterator[np.ndarray]:
        with hdf5.blaming(self.recording.trajectory):
            yield with_boundaries(series.read(), self.recording, self.boundary_ids, group, field)

    def _described(self, series: Series, group: str, field: str) -> Series:
        if len(series.shape) != 1:
            return series
        (width,) = series.shape
        manifest = self.recording.manifest
        configuration = manifest.configuration or {}
        if group == "robot":
            meaning = meanings.state_meaning(configuration, field)
            names = meanings.state_names(meaning, width, manifest.joint_names or ())
            return replace(series, names=names if len(names) == width else None, meaning=meaning)
        if group == "commands":
            meaning = meanings.action_meaning(configuration, field)
            return replace(series, names=meanings.action_names(meaning, width), meaning=meaning)
        if field in ("ap_values", "ap_valid"):
            return replace(series, names=self._listed("ap_names", width))
        return series

    def _listed(self, key: str, count: int) -> tuple[str, ...] | None:
        """The names under that key of the manifest, if they are `count` distinct ones."""
        names = self.recording.document.get(key)
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            return None
        return tuple(names) if len(set(names)) == len(names) == count else None

    def _records(self) -> Iterator[dict[str, Any]]:
        records = self.recording.observation_records(range(len(self.boundary_ids)))
        boundaries = self.recording.boundaries(self.boundary_ids[self.boundary_ids >= 0].tolist())
        for boundary, record in zip(self.boundary_ids, records, strict=True):
            yield record if boundary < 0 else record | next(boundaries)["observation"]

    def _record_fields(self) -> dict[str, Series]:
        (first,) = self.recording.observation_records([0])
        fields = {}
        for keys, value in _leaves(first, ()):
            name = "/".join([_RECORDS, *map(str, keys)])
            numbers = _as_numbers(value)
            if numbers is not None:
                fields[name] = Series(numbers.shape, numbers.dtype, partial(self._numbers, keys, numbers.shape))
            elif value is not None:
                fields[name] = Series((), np.dtype(object), partial(self._texts, keys))
        return fields

    def _numbers(self, keys: Keys, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
        """NaN stands for a reading that the simulator could not give."""
        for record in self._records():
            numbers = _as_numbers(_value_at(record, keys))
            yield np.full((1, *shape), np.nan) if numbers is None or numbers.shape != shape else numbers[None]

    def _texts(self, keys: Keys) -> Iterator[np.ndarray]:
        """Anything but text, such as a list of contacts, is given as JSON."""
        for record in self._records():
            value = _value_at(record, keys)
            yield np.array([value if isinstance(value, str) else json.dumps(value, default=str, skipkeys=True)], object)

    def _calibration(self, camera: str) -> dict[str, Series]:
        def field(name: str, shape: tuple[int, ...]) -> Series | None:
            series = self._signals.get(f"{_CAMERAS}/{camera}/{name}")
            return series.converted(partial(known, name)) if series and series.shape == shape else None

        def known(name: str, block: np.ndarray) -> np.ndarray:
            with hdf5.blaming(self.recording.trajectory):
                require(np.isfinite(block).all(), f"not every observation has the `{name}` of `{camera}`")
            return block

        calibration = {}
        if matrix := field("intrinsic_matrix", (3, 3)):
            calibration[Feature.INTRINSICS.of(camera)] = matrix.converted(opencv_intrinsics)
        position = field("position_world_m", (3,))
        orientation = field("orientation_world_xyzw", (4,))
        if position and orientation:
            transforms = joined(position, orientation).converted(transforms_of_poses)
            calibration[Feature.EXTRINSICS.of(camera)] = transforms.converted(lambda block: block @ OPENGL_TO_OPENCV)
        return calibration

    def _subtask(self) -> dict[str, Series]:
        """A scripted segment lasts until the next. The rows before the first one have no value."""
        steps = len(self.boundary_ids)
        starts = {}
        for event in self.recording.events():
            row = event.get("source_observation_id")
            if event.get("type") == "scripted_segment" and type(row) is int and 0 <= row < steps:
                starts[row] = str(event.get("name"))
        if not starts:
            return {}
        names = np.empty(steps, object)
        for row in sorted(starts):
            names[row:] = starts[row]
        first = min(starts)
        return {Feature.SUBTASK.value: replace(Series.holding(names[first:]), first=first)}


def with_boundaries(
    values: np.ndarray, recording: Recording, boundary_ids: np.ndarray, group: str, field: str
) -> np.ndarray:
    """`values`, which has a row per command, changed in place where a command names a boundary."""
    rows = np.flatnonzero(boundary_ids >= 0)
    for row, record in zip(rows, recording.boundaries(boundary_ids[rows].tolist()), strict=True):
        changed = _value_at(record["observation"], (group, field))
        require(
            isinstance(changed, np.ndarray)
            and changed.shape == values.shape[1:]
            and changed.dtype.kind in hdf5.NUMBER_KINDS,
            f"boundary {boundary_ids[row]} has no `{field}` like the one of its observation",
        )
        values[row] = changed
    return values


def _reading(value: Any) -> Any:
    """What an object's details wrap as `{valid, value}` or `{valid, error}`; None for the latter."""
    if isinstance(value, dict) and value.keys() in ({"valid", "value"}, {"valid", "error"}):
        return value.get("value")
    return value


def _leaves(node: Mapping[Any, Any], keys: Keys) -> Iterator[tuple[Keys, Any]]:
    for key, stored in node.items():
        value = _reading(stored)
        if not isinstance(value, dict):
            yield (*keys, key), value
        elif len(keys) < _MAX_DEPTH:
            yield from _leaves(value, (*keys, key))


def _value_at(node: Any, keys: Keys) -> Any:
    for key in keys:
        node = _reading(node.get(key)) if isinstance(node, dict) else None
    return node


def _as_numbers(value: Any) -> np.ndarray | None:
    try:
        array = np.asarray(value)
    except ValueError:  # lists of unequal length
        return None
    return array.astype(np.float64) if array.size and array.dtype.kind in hdf5.NUMBER_KINDS else None
