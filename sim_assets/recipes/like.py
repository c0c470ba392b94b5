"""The dataset that a recipe's `like` names, as its `meta/info.json` describes it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.sections import Count
from sim_assets.common.textfiles import read_json_object, validate
from sim_assets.datasets.features import CAMERA_PREFIX
from sim_assets.media.codecs import CODEC_TITLES, Codec

INFO = "meta/info.json"


class Declaration(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, extra="allow")

    dtype: str
    shape: list[int]
    names: list[Any] | dict[str, Any] | None = None
    info: dict[str, Any] | None = None
    video_info: dict[str, Any] | None = None

    @property
    def facts(self) -> dict[str, Any]:
        """Of a video, under either of the keys that LeRobot has used."""
        return (self.video_info or {}) | (self.info or {})

    @property
    def is_depth(self) -> bool:
        return bool(self.facts.get("is_depth_map") or self.facts.get("video.is_depth_map"))

    @property
    def size(self) -> tuple[int, int]:
        """Of a picture: height and width."""
        is_channel_first = self.shape[0] <= 4 < self.shape[-1]
        height, width = self.shape[1:] if is_channel_first else self.shape[:2]
        return height, width

    @property
    def codec(self) -> Codec | None:
        return next((codec for codec in CODEC_TITLES if codec == self.facts.get("video.codec")), None)

    @property
    def gop(self) -> int:
        """Frames from one key frame to the next. Older releases of LeRobot do not record theirs, which is 2."""
        gop = self.facts.get("video.g")
        return gop if isinstance(gop, int) else 2

    @property
    def is_tuned_hevc(self) -> bool:
        """Whether it is HEVC with other coding tools than LeRobot's default ones, which are ours too."""
        options = self.facts.get("video.extra_options") or {}
        is_default = (
            self.facts.get("video.preset") in (None, "medium")
            and not self.facts.get("video.fast_decode")
            and options in ({}, {"x265-params": "lossless=1"} if self.is_depth else {})
        )
        return self.codec == "hevc" and not is_default

    @property
    def dimensions(self) -> list[str] | None:
        """A name for each of a vector's values, if it has those. LeRobot also nests them, as under `motors`."""
        names: Any = self.names
        if isinstance(names, dict):
            names = [name for group in names.values() if isinstance(group, list) for name in group]
        is_one_each = names is not None and [len(names)] == self.shape and all(isinstance(name, str) for name in names)
        return names if is_one_each else None


class Like(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    fps: Count
    robot_type: str | None = None
    features: dict[str, Declaration]

    @property
    def cameras(self) -> dict[str, Declaration]:
        """The colour videos, by their names without LeRobot's prefix."""
        videos = {key: feature for key, feature in self.features.items() if feature.dtype == "video"}
        return {key.removeprefix(CAMERA_PREFIX): video for key, video in videos.items() if not video.is_depth}

    def declarations(self) -> Mapping[str, Mapping[str, Any]]:
        return {key: feature.model_dump(exclude_unset=True) for key, feature in self.features.items()}


def read_like(root: Path, setting: str) -> Like:
    """Raises `SimAssetsError` unless `root` is a LeRobot dataset that ours can be made to match."""
    path = root / INFO
    if not path.is_file():
        raise SimAssetsError(f"{root}: has no {INFO}. Mount it, or name a LeRobot dataset's folder in `{setting}`.")
    like = validate(Like, read_json_object(path), path)
    for key, feature in like.features.items():
        if feature.dtype in ("video", "image") and len(feature.shape) != 3:
            raise SimAssetsError(f"{path}: the shape of `{key}` is {feature.shape}, which is no picture's. Correct it.")
        if feature.dtype == "image" and not key.endswith("segmentation"):
            raise SimAssetsError(
                f"{path}: `{key}` holds single pictures, and a recipe's cameras are videos. Convert that dataset with "
                f"`lerobot-edit-dataset`, and name the result in `{setting}`."
            )
    for name, camera in like.cameras.items():
        if camera.codec is None or camera.facts.get("video.pix_fmt", "yuv420p") != "yuv420p":
            stored = f"{camera.facts.get('video.codec')} in {camera.facts.get('video.pix_fmt')}"
            raise SimAssetsError(
                f"{path}: `{name}` is {stored}, and a recipe writes {', '.join(CODEC_TITLES)} in yuv420p. Encode that "
                f"dataset again with `lerobot-edit-dataset`, and name the result in `{setting}`."
            )
    return like
