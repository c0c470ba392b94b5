"""An episode's `signals`, which are all its columns and pictures, and the `features` among them."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sim_assets.common.errors import InvalidEpisode
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.lerobot.catalogue import BUILT_HERE, SUBTASKS, read_texts, score_files
from sim_assets.episodes.formats.lerobot.info import Declared, Info
from sim_assets.episodes.formats.lerobot.pictures import Images, Kind, Video, depth_in_metres, kind_of, short_name
from sim_assets.episodes.formats.lerobot.tables import Rows
from sim_assets.episodes.signals import POSE_NAMES, SOLE_ARM, Feature, Series

POSITIONS = ("index", "episode_index", "frame_index")
_NUMBERS = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)")
_PICTURE_KIND = re.compile(r"[._]?(depths?|segmentation|masks?)[._]?")
_INTRINSICS = re.compile(r"camera\.(.+)\.intrinsics")
_EXTRINSICS = re.compile(r"camera\.(.+)\.extrinsics")
_POSE = re.compile(r"(?:observation\.)?(eef_pose|object_pose)(?:\.(.+))?")


def column_series(rows: Rows, name: str, declared: Declared | None) -> Series:
    """Numbers where every row has them in one shape, and otherwise text. Only an undeclared column is read now."""
    if declared is not None and _NUMBERS.fullmatch(declared.dtype) and declared.shape and all(declared.shape):
        shape = tuple(size or 0 for size in declared.shape)
        names = declared.dimension_names(shape[0]) if len(shape) == 1 and shape != (1,) else None
        shape = () if shape == (1,) else shape
        dtype = np.dtype(declared.dtype)
        return Series(shape, dtype, partial(_as_declared, rows, name, shape, dtype), names)
    if declared is None or declared.dtype not in ("string", "language"):
        try:
            return Series.holding(rows.numbers(name))
        except InvalidEpisode:
            pass  # if it is damage, reading it as text says so
    return Series((), np.dtype(object), lambda: iter([rows.texts(name)]))


def _as_declared(rows: Rows, name: str, shape: tuple[int, ...], dtype: np.dtype) -> Iterator[np.ndarray]:
    values = rows.numbers(name)
    with hdf5.blaming(rows.path):
        hdf5.require(values[0].size == np.prod(shape), f"`{name}` does not have the shape that is declared, {shape}")
    yield values.reshape(-1, *shape).astype(dtype, copy=False)


def score_series(root: Path, episode: int, frames: np.ndarray) -> dict[str, Series]:
    """The columns of `lerobot-score`'s files, with NaN for a row that was not scored."""
    found = {}
    for path in score_files(root):
        rows = Rows(path, episode)
        if not rows.length:
            continue
        scored = rows.scalars("frame_index").astype(np.int64) - int(frames[0])
        with hdf5.blaming(path):
            hdf5.require(
                0 <= scored.min() <= scored.max() < len(frames), f"it scores rows that episode {episode} lacks"
            )
        for name in (name for name in rows.names if name not in POSITIONS):
            values = column_series(rows, name, None).read()
            is_text = values.dtype == object
            aligned = np.full((len(frames), *values.shape[1:]), "" if is_text else np.nan, object if is_text else float)
            aligned[scored] = values
            found[f"scores/{path.stem}/{name}"] = Series.holding(aligned)
    return found


def column_features(root: Path, signals: Mapping[str, Series]) -> dict[str, Series]:
    found = {}
    for name in ("reward", "next.reward"):
        if name in signals and signals[name].shape == () and signals[name].dtype != object:
            found[str(Feature.REWARD)] = signals[name]
    if subtasks := _subtasks(root, signals):
        found[str(Feature.SUBTASK)] = subtasks
    for name, series in signals.items():
        if (camera := _INTRINSICS.fullmatch(name)) and series.shape == (3, 3):
            found[Feature.INTRINSICS.of(camera[1])] = series
        elif (camera := _EXTRINSICS.fullmatch(name)) and series.shape == (4, 4) and (root / BUILT_HERE).exists():
            found[Feature.EXTRINSICS.of(camera[1])] = series  # other writers' axes are not known
        elif (pose := _POSE.fullmatch(name)) and series.names == POSE_NAMES:
            found[Feature(pose[1]).of(pose[2] or SOLE_ARM)] = series
    return found


def picture_features(info: Info, pictures: Mapping[str, Video | Images]) -> dict[str, Series]:
    """`observation.images.top_depth` is the depth of the camera `top`."""
    found = {}
    for key, stored in pictures.items():
        kind = kind_of(key, info.features[key])
        camera = _PICTURE_KIND.sub("", short_name(key), count=1) or short_name(key)
        if kind is Kind.DEPTH and (depth := depth_in_metres(stored, info.features[key])):
            found[Feature.DEPTH.of(camera)] = depth
        elif kind is Kind.MASK and len((ids := stored.series()).shape) == 2 and ids.dtype.kind in "iu":
            found[Feature.SEGMENTATION.of(camera)] = ids
    return found


def _subtasks(root: Path, signals: Mapping[str, Series]) -> Series | None:
    if "language_persistent" in signals:
        notes = signals["language_persistent"].read()
        times_s = signals["timestamp"].read().ravel()
        texts = [_subtask_at(note, float(time_s)) for note, time_s in zip(notes, times_s, strict=True)]
        if any(texts):
            return Series.holding(np.array(texts, object))
    if "subtask_index" in signals and (root / SUBTASKS).exists():
        by_index = read_texts(root / SUBTASKS, "subtask")
        numbers = signals["subtask_index"].read().ravel().tolist()
        return Series.holding(np.array([by_index.get(number, "") for number in numbers], object))
    if "subtask" in signals and signals["subtask"].dtype == object:
        return signals["subtask"]
    return None


def _subtask_at(note: Any, time_s: float) -> str:
    """The latest subtask that is not after the row's time; empty before the first."""
    try:
        entries = [entry for entry in json.loads(note) if entry["style"] == "subtask" and entry["timestamp"] <= time_s]
    except (ValueError, TypeError, KeyError):
        return ""
    return str(max(entries, key=lambda entry: entry["timestamp"]).get("content") or "") if entries else ""
