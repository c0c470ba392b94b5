"""A dataset's features under either naming scheme, and what each scheme refuses."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sim_assets.datasets.contract import Contract
from sim_assets.datasets.likeness import declared_like
from sim_assets.episodes.formats.source.manifest import STANDARD_CAMERAS
from sim_assets.episodes.formats.source.meanings import NEXT_ACHIEVED, action_names
from sim_assets.exports.extras import Declared, is_numeric

CAMERA_PREFIX = "observation.images."
INDEX_COLUMNS = {
    "timestamp": "float32",
    "frame_index": "int64",
    "episode_index": "int64",
    "index": "int64",
    "task_index": "int64",
}
TRACING_COLUMNS = {
    "command_issued": "bool",
    "source_observation_id": "int64",
    "source_boundary_id": "int64",
    "target_observation_id": "int64",
    "sim_time_s": "float64",
}
TOLERANCE_S = 1e-4
"""How far from a row's time LeRobot accepts a frame."""

_MANIGUARD_CAMERAS = ("image_opposite", "image_left", "image_right", "image_left_shoulder", "wrist_image")


def vector_features(features: Container[str]) -> tuple[str, str]:
    """Returns the keys of a dataset's state and action, under LeRobot's names or ManiGuard's."""
    return ("observation.state", "action") if "observation.state" in features else ("state", "actions")


@dataclass(frozen=True)
class Column:
    name: str
    source: str
    """Its name in `traj.hdf5`, or in `INDEX_COLUMNS`."""
    dtype: str
    names: tuple[str, ...] | None
    vector: bool = False


@dataclass(frozen=True)
class Features:
    contract: Contract
    naming: str
    with_success: bool = False
    has_copied_video: bool = False
    """Whether another program encoded some of the videos, with settings that are not known."""
    tracing: bool = True
    recorded_names: tuple[tuple[str, ...] | None, ...] = (None, None)
    """Of the state's and the action's dimensions, where they replace the contract's."""
    like: Declared = field(default_factory=dict)
    """The features of a dataset that this one is to merge with."""

    @property
    def state_names(self) -> tuple[str, ...]:
        return self.recorded_names[0] or self.contract.state_names

    @property
    def action_names(self) -> tuple[str, ...]:
        return self.recorded_names[1] or self.contract.action_names

    @property
    def state(self) -> str:
        return "state" if self.naming == "maniguard" else "observation.state"

    @property
    def action(self) -> str:
        return "actions" if self.naming == "maniguard" else "action"

    @property
    def videos(self) -> dict[str, str]:
        """Feature name to camera."""
        if self.naming == "maniguard":
            return {camera: camera for camera in _MANIGUARD_CAMERAS}
        return {self._video_feature(camera): camera for camera in self.contract.cameras}

    def _video_feature(self, camera: str) -> str:
        return camera if camera in self.like else CAMERA_PREFIX + camera

    def _float_type(self, name: str) -> str:
        return "float64" if self.like.get(name, {}).get("dtype") == "float64" else "float32"

    @property
    def extras(self) -> dict[str, Mapping[str, Any]]:
        """The exports' further features. They are sorted, since their order is no part of the contract."""
        return dict(sorted(self.contract.extras.items()))

    def extras_of_type(self, *dtypes: str) -> list[str]:
        return [name for name, feature in self.extras.items() if feature["dtype"] in dtypes]

    @property
    def all_videos(self) -> dict[str, str]:
        """Feature name to the video's name in an export, for the cameras and the further videos."""
        return self.videos | {name: name for name in self.extras_of_type("video")}

    @property
    def extra_columns(self) -> list[str]:
        return [name for name, feature in self.extras.items() if feature["dtype"] != "video"]

    @property
    def described_extras(self) -> list[str]:
        """The further numbers that get statistics. LeRobot rejects those of a non-picture with `image` in its name."""
        return [name for name, feature in self.extras.items() if is_numeric(feature) and "image" not in name]

    @property
    def columns(self) -> list[Column]:
        vectors = [
            (self.state, "state", self.state_names),
            (self.action, "actions", self.action_names),
        ]
        # LeRobot's policies predict every feature named `action*`, so only ManiGuard's scheme has this one.
        if self.naming == "maniguard":
            vectors.append(("actions_commanded", "actions_commanded", action_names("joint", 8)))
        is_raw = self.naming == "maniguard" and self.contract.action_source == NEXT_ACHIEVED
        scalars = dict(TRACING_COLUMNS) if self.tracing and not is_raw else {}
        if self.with_success:
            scalars["success"] = "bool"
        return [
            *(
                Column(name, source, self._float_type(name), names, vector=len(names) > 1)
                for name, source, names in vectors
            ),
            *(Column(name, name, dtype, (name,)) for name, dtype in scalars.items()),
            *(Column(name, name, dtype, None) for name, dtype in INDEX_COLUMNS.items()),
        ]

    def describe(self, video_info: dict[str, Any]) -> dict[str, Any]:
        """The `features` of `info.json`. `video_info` has the keys that depend on the format version."""
        described: dict[str, Any] = {}
        for name, camera in self.videos.items():
            height, width = self.contract.cameras[camera]
            described[name] = {
                "dtype": "video",
                "shape": [height, width, 3],
                "names": ["height", "width", "channel" if self.naming == "maniguard" else "channels"],
                "info": {
                    "video.height": height,
                    "video.width": width,
                    "video.codec": self.contract.codec(camera),
                    "video.pix_fmt": "yuv420p",
                    **video_info,
                    "video.fps": self.contract.fps,
                    "video.channels": 3,
                    "has_audio": False,
                },
            }
        for column in self.columns:
            names = None if column.names is None else list(column.names)
            described[column.name] = {"dtype": column.dtype, "shape": [len(names) if names else 1], "names": names}
        return declared_like(described | self.extras, self.like)


def is_depth(feature: Mapping[str, Any]) -> bool:
    info = feature.get("info") or {}
    return bool(info.get("is_depth_map") or info.get("video.is_depth_map"))


def policy_role(name: str, feature: Mapping[str, Any]) -> str | None:
    """`input`, `output` or None, as LeRobot's `dataset_to_policy_features` decides."""
    if feature["dtype"] in ("image", "video") or name.startswith("observation"):
        return "input"
    return "output" if name.startswith("action") else None


def extras_refusal(contract: Contract, naming: str, dataset_format: str) -> str | None:
    """Why the dataset cannot hold the contract's further features, or None."""
    usual = Features(contract, naming, with_success=True)
    taken = {*usual.videos, *(column.name for column in usual.columns)}
    for name, feature in contract.extras.items():
        if name in taken:
            return f"The further feature `{name}` has the name of one of the dataset's own. Give it another."
        if is_numeric(feature) and "image" in name and policy_role(name, feature):
            return f"LeRobot takes `{name}` for a picture, because of the word `image`. Give it another name."
        if dataset_format == "v2.1" and (feature["dtype"] == "language" or is_depth(feature)):
            return f"LeRobot v2.1 cannot hold `{name}`. Choose the format v3.0, or leave that feature out."
    return None


def naming_refusal(contract: Contract, naming: str) -> str | None:
    """Why the naming does not suit the contract, or None. ManiGuard's promises 8 joint values and 5 square cameras."""
    if naming != "maniguard":
        return None
    if contract.state_space != "joint" or len(contract.state_names) != 8:
        fault = f"the state is {contract.state_space} ({len(contract.state_names)} values), not 8 of joint state"
    elif contract.action_space != "joint" or len(contract.action_names) != 8:
        fault = f"the action is {contract.action_space} ({len(contract.action_names)} values), not 8 joint commands"
    elif contract.cameras.keys() != set(STANDARD_CAMERAS):
        fault = f"the cameras are not exactly {', '.join(STANDARD_CAMERAS)}"
    elif len({side for size in contract.cameras.values() for side in size}) != 1:
        fault = "the pictures are not square and of one size"
    else:
        return None
    return f"ManiGuard's names do not fit: {fault}. Use --names lerobot (`datasets.names`)."


def timing_refusal(length: int, fps: int, dataset_format: str) -> str | None:
    """Why the episode is too long, or None. After some 17 minutes, a float32 `timestamp` is too coarse to load."""
    if length / fps < 512:
        return None
    exact = np.arange(length) / fps
    errors = exact.astype(np.float32) - exact
    if np.abs(np.diff(errors) if dataset_format == "v2.1" else errors).max() <= TOLERANCE_S:
        return None
    return (
        f"At {length / fps:,.0f} s it is too long for LeRobot {dataset_format}, whose float32 timestamps would "
        "miss their frames. Record shorter episodes."
    )
