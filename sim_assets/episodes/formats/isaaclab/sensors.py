"""Depth, masks and intrinsics among an Isaac Lab demo's signals, each under the name of its camera."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from sim_assets.common.names import safe_name
from sim_assets.episodes.formats.demos.alignment import Pictures
from sim_assets.episodes.formats.demos.images import is_observation
from sim_assets.episodes.hdf5_pictures import is_picture_shape
from sim_assets.episodes.signals import Feature, Series, opencv_intrinsics

# `distance_to_camera` is measured along each ray instead, so it stays a signal only.
_DEPTH = "distance_to_image_plane|depth"
_SEGMENTATION = "(?:semantic_|instance_id_|instance_)?segmentation(?:_fast)?|seg|mask"
_INTRINSICS = "intrinsic_matrices|intrinsic_matrix|intrinsics?"
_ANY_KIND = f"{_DEPTH}|{_SEGMENTATION}|{_INTRINSICS}|rgba?|image|colou?r"


def sensor_features(signals: Mapping[str, Series], pictures: Sequence[Pictures]) -> dict[str, Series]:
    """Of a camera's several masks, the first by name is taken; `meaning` says which."""
    cameras = {_sensor_of(view.dataset): view.camera.name for view in pictures if view.dataset}
    groups = {view.dataset.partition("/")[0] for view in pictures}
    features: dict[str, Series] = {}
    for name, series in signals.items():
        group = name.partition("/")[0]
        if (is_observation(group) or group in groups) and (found := _feature_of(name, series)):
            kind, converted = found
            sensor = _sensor_of(name)
            key = kind.of(cameras.get(sensor) or safe_name(sensor))
            features.setdefault(key, replace(converted, meaning=f"from `{name}`"))
    return features


def _words(kinds: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^|[_/])(?:{kinds})(?=[_/]|$)")


def _sensor_of(dataset: str) -> str:
    """`wrist_cam` for `obs/wrist_cam_rgb`, `obs/wrist_cam/depth` and `obs/depth/wrist_cam` alike."""
    parts = [_words(_ANY_KIND).sub("", part).strip("_") for part in dataset.split("/")[1:]]
    return next(filter(None, reversed(parts)), "camera")


def _feature_of(name: str, series: Series) -> tuple[Feature, Series] | None:
    kind = series.dtype.kind
    if _words(_INTRINSICS).search(name) and series.shape == (3, 3) and kind == "f":
        return Feature.INTRINSICS, series.converted(opencv_intrinsics)
    sides = tuple(side for side in series.shape if side != 1)
    if not is_picture_shape(sides):
        return None
    if _words(_SEGMENTATION).search(name):
        if len(sides) == 2 and kind in "iu":
            return Feature.SEGMENTATION, series.converted(lambda block: block.reshape(-1, *sides))
        if series.shape[2:] in ((3,), (4,)) and series.dtype == np.uint8:
            return Feature.SEGMENTATION, series.converted(_ids_of_colours)
    elif _words(_DEPTH).search(name) and len(sides) == 2 and kind == "f":
        return Feature.DEPTH, series.converted(lambda block: _metres(block.reshape(-1, *sides)))
    return None


def _metres(depth: np.ndarray) -> np.ndarray:
    """Isaac Lab's `normalize` and its clipping put 0 where nothing was hit."""
    return np.where(depth > 0, depth, np.inf).astype(np.float32)


def _ids_of_colours(colours: np.ndarray) -> np.ndarray:
    """Isaac Lab colours its masks by default. The id is then the colour itself, as 0xRRGGBB."""
    red, green, blue = np.moveaxis(colours[..., :3].astype(np.int32), 3, 0)
    return red << 16 | green << 8 | blue
