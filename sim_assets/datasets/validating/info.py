"""`meta/info.json`, and the faults that show in it alone."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, NonNegativeInt, PositiveFloat, PositiveInt

from sim_assets.common.errors import SimAssetsError
from sim_assets.datasets.validating.meta_files import BrokenIndex, conforming, read_document

VERSIONS = ("v2.0", "v2.1", "v3.0")
_CHANNEL_COUNTS = (1, 3)
_TOP_DEPTH_CODE = 4095
_UNITS_PER_METRE = {"m": 1, "mm": 1000}


class CameraInfo(BaseModel):
    """The defaults are those of lerobot/configs/video.py."""

    model_config = ConfigDict(defer_build=True)

    is_depth_map: Any = None
    was_depth_map: Any = Field(None, alias="video.is_depth_map")
    depth_unit: str | None = None
    depth_min: FiniteFloat = Field(0.01, alias="video.depth_min")
    depth_max: FiniteFloat = Field(10.0, alias="video.depth_max")
    shift: FiniteFloat = Field(3.5, alias="video.shift")
    use_log: bool = Field(True, alias="video.use_log")

    def depths(self) -> np.ndarray:
        """What each code of a depth video stands for, in the unit of its statistics."""
        if self.use_log:
            ends = self.depth_min + self.shift, self.depth_max + self.shift
            metres = np.geomspace(*ends, _TOP_DEPTH_CODE + 1) - self.shift
        else:
            metres = np.linspace(self.depth_min, self.depth_max, _TOP_DEPTH_CODE + 1)
        return metres * _UNITS_PER_METRE.get(self.depth_unit or "m", 1)


class Feature(BaseModel):
    model_config = ConfigDict(defer_build=True)

    dtype: str
    shape: list[NonNegativeInt]
    names: Any = None
    info: CameraInfo | None = None
    video_info: CameraInfo | None = None

    @property
    def is_camera(self) -> bool:
        return self.dtype in ("video", "image")

    @property
    def has_channels_last(self) -> bool:
        """As a policy is told, by `dataset_to_policy_features`."""
        return isinstance(self.names, list) and self.names[2:3] in (["channel"], ["channels"])


class Info(BaseModel):
    """What is used of `info.json`."""

    model_config = ConfigDict(defer_build=True)

    codebase_version: str
    fps: Annotated[float, Field(gt=0, allow_inf_nan=False)]
    features: dict[str, Feature]
    data_path: str
    video_path: str | None = None
    chunks_size: PositiveInt
    data_files_size_in_mb: PositiveFloat = 100
    video_files_size_in_mb: PositiveFloat = 200
    total_episodes: int = 0
    total_frames: int = 0
    total_tasks: int = 0

    @property
    def is_v3(self) -> bool:
        return self.codebase_version == "v3.0"

    def keys_of(self, *dtypes: str) -> list[str]:
        return [name for name, feature in self.features.items() if feature.dtype in dtypes]

    def depth_of(self, key: str) -> CameraInfo | None:
        """How a camera's depth is stored. None for any other camera, and before v3.0, whose loader knows no depth."""
        feature = self.features[key]
        is_marked = any(
            info.is_depth_map or info.was_depth_map for info in (feature.info, feature.video_info) if info is not None
        )
        return (feature.info or CameraInfo.model_validate({})) if is_marked and self.is_v3 else None

    def picture_shape(self, key: str) -> tuple[int, ...]:
        """Channels, height and width. The `names` are believed only where the shape does not show which is which."""
        feature = self.features[key]
        if len(feature.shape) != 3:
            return tuple(feature.shape)
        first, middle, last = feature.shape
        is_plain = (first in _CHANNEL_COUNTS) != (last in _CHANNEL_COUNTS)
        has_channels_last = last in _CHANNEL_COUNTS if is_plain else feature.has_channels_last
        return (last, first, middle) if has_channels_last else (first, middle, last)


_V3_DEFAULTS = {
    "chunks_size": 1000,
    "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
    "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
}


def read_info(root: Path) -> Info:
    """Raises `BrokenIndex` or `UnreadableText` for damage, and refuses another version or storage of the format."""
    path = root / "meta/info.json"
    document = read_document(path)
    version = document.get("codebase_version")
    if not isinstance(version, str):
        raise BrokenIndex("info.json has no `codebase_version`")
    if version not in VERSIONS:
        raise SimAssetsError(f"{path}: is {version}. Only v2.0, v2.1 and v3.0 can be checked.")
    if version == "v3.0":
        if (storage := document.get("storage_format")) not in (None, "lerobot"):
            raise SimAssetsError(f"{path}: has the `storage_format` {storage}. Only Parquet and MP4 can be checked.")
        document = _V3_DEFAULTS | document
    info: Info = conforming(Info, document, "info.json")
    for key in info.keys_of("video"):
        depth = info.depth_of(key)
        if depth and (depth.depth_max <= depth.depth_min or (depth.use_log and depth.depth_min + depth.shift <= 0)):
            raise BrokenIndex(f"the depth limits of `{key}` in info.json leave no range of depths")
    return info


def camera_faults(info: Info) -> Iterator[str]:
    """What makes LeRobot fail, or misread the axes, when it tells a policy about the cameras."""
    for key in info.keys_of("video", "image"):
        feature = info.features[key]
        if len(feature.shape) != 3:
            yield f"the camera `{key}` has the shape {feature.shape}, and LeRobot needs three axes"
            continue
        is_last = info.picture_shape(key) != tuple(feature.shape)
        if len(set(feature.shape)) == 1:  # either order gives the same shape
            is_last = feature.has_channels_last
        if not isinstance(feature.names, list) or len(feature.names) < 3 or feature.has_channels_last != is_last:
            right = '["height", "width", "channels"]' if is_last else '["channels", "height", "width"]'
            yield f"the `names` of `{key}` do not tell a policy which axis has the channels. Set them to {right}"
        depth = info.depth_of(key)
        if depth is not None and depth.depth_unit not in (None, *_UNITS_PER_METRE):
            yield f"the `depth_unit` of `{key}` is {depth.depth_unit}, and LeRobot knows only m and mm"
