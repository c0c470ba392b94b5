"""Turning stored signals into features. Each function gives None for a signal that is absent or of another shape."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sim_assets.episodes.signals import POSE_NAMES, Feature, Series, opencv_intrinsics

_OPENGL_TO_OPENCV = np.diag([1.0, -1.0, -1.0, 1.0])


def present(features: Mapping[str, Series | None]) -> dict[str, Series]:
    return {key: series for key, series in features.items() if series is not None}


def reward(series: Series | None) -> Series | None:
    if series is None or not _is_numeric(series) or series.shape not in ((), (1,)):
        return None
    return series.converted(np.ravel)


def w_last(poses: np.ndarray) -> np.ndarray:
    """Rows that begin with x y z qw qx qy qz, as x y z qx qy qz qw."""
    return poses[:, [0, 1, 2, 4, 5, 6, 3]]


def world_pose(series: Series | None) -> Series | None:
    """From rows that begin with a position and a quaternion with w first, as SAPIEN's do."""
    if series is None or not _is_numeric(series) or len(series.shape) != 1 or series.shape[0] < len(POSE_NAMES):
        return None
    return replace(series.converted(w_last), names=POSE_NAMES, meaning="world")


def depth(series: Series | None, units_per_metre: int) -> Series | None:
    """Zero stands for no surface, and so does a value that overflowed into the negative."""
    plane = _plane(series)
    if plane is None:
        return None

    def in_metres(block: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):  # what is too far for float32 becomes +inf
            return np.where(block > 0, block / units_per_metre, np.inf).astype(np.float32)

    return replace(plane.converted(in_metres), meaning="metres")


def segmentation(series: Series | None) -> Series | None:
    if series is None or series.dtype.kind not in "iu":
        return None
    return _plane(series)


def palette_segmentation(series: Series | None) -> Series | None:
    """For a mask that is stored as colours."""
    if series is None or series.dtype != np.uint8 or series.shape[2:] != (3,):
        return segmentation(series)
    weights = np.array([1 << 16, 1 << 8, 1], np.int32)
    return replace(series.converted(lambda block: block @ weights), meaning="a palette colour, as 0xRRGGBB")


def intrinsics(series: Series | None) -> Series | None:
    if series is None or not _is_numeric(series) or series.shape != (3, 3):
        return None
    return series.converted(opencv_intrinsics)


def from_opengl(camera_to_world: Series | None) -> Series | None:
    matrices = _square(camera_to_world)
    return None if matrices is None else matrices.converted(lambda block: block @ _OPENGL_TO_OPENCV)


def from_opencv(world_to_camera: Series | None) -> Series | None:
    matrices = _square(world_to_camera)
    return None if matrices is None else matrices.converted(_inverted)


def sapien_calibration(signals: Mapping[str, Series], group: str, camera: str) -> dict[str, Series | None]:
    """From the three matrices that SAPIEN's cameras give, which are in `group`."""
    extrinsics = from_opengl(signals.get(f"{group}/cam2world_gl")) or from_opencv(signals.get(f"{group}/extrinsic_cv"))
    return {
        Feature.INTRINSICS.of(camera): intrinsics(signals.get(f"{group}/intrinsic_cv")),
        Feature.EXTRINSICS.of(camera): extrinsics,
    }


def _is_numeric(series: Series) -> bool:
    return series.dtype.kind in "iuf"


def _plane(series: Series | None) -> Series | None:
    """As H × W."""
    if series is None or not _is_numeric(series) or len(series.shape) < 2 or series.shape[2:] not in ((), (1,)):
        return None
    size = series.shape[:2]
    return series.converted(lambda block: block.reshape(len(block), *size))


def _square(series: Series | None) -> Series | None:
    if series is None or not _is_numeric(series) or series.shape not in ((3, 4), (4, 4)):
        return None

    def completed(block: np.ndarray) -> np.ndarray:
        matrices = np.tile(np.eye(4), (len(block), 1, 1))
        matrices[:, :3] = block[:, :3]
        return matrices

    return series.converted(completed)


def _inverted(rigid: np.ndarray) -> np.ndarray:
    inverse = rigid.copy()
    inverse[:, :3, :3] = rigid[:, :3, :3].transpose(0, 2, 1)
    inverse[:, :3, 3:] = -inverse[:, :3, :3] @ rigid[:, :3, 3:]
    return inverse
