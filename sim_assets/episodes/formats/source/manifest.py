"""The file names of a source episode, and the keys of `episode.json` that are read."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from sim_assets.common.errors import InvalidEpisode
from sim_assets.common.textfiles import UnreadableText, read_json_object, validate
from sim_assets.episodes.hdf5 import RESTORE, blaming
from sim_assets.media.sizes import MAX_IMAGE_SIDE

SCHEMA_VERSION = 1
SCRIPTED_POLICY = "scripted joint trajectory"
STANDARD_CAMERAS = ("image_left", "image_right", "image_left_shoulder", "image_opposite", "wrist_image")

MANIFEST = "episode.json"
TRAJECTORY = "trajectory.hdf5"
SNAPSHOTS = "snapshots.hdf5"
EVENTS = "events.jsonl"
STARTUP_FAILURE = "initialization_failed.json"
MJCF_SCENE = "task_scene.xml"
FILES = (MANIFEST, TRAJECTORY, SNAPSHOTS, EVENTS, "task_scene.json", "diagnostics.jsonl", MJCF_SCENE)
_NOT_IN_FILE_NAMES = re.compile("[/\0\ud800-\udc7f\udd00-\udfff]")


def is_plain_name(name: Any) -> bool:
    """Whether `name` can be a file's, directly inside the folder that it is joined to."""
    return isinstance(name, str) and name not in ("", ".", "..") and not _NOT_IN_FILE_NAMES.search(name)


def check_cameras(names: list[str]) -> list[str]:
    if not names or len(set(names)) != len(names) or not all(map(is_plain_name, names)):
        raise ValueError("should be a non-empty list of distinct names without `/`.")
    return names


Count = Annotated[int, Field(ge=0)]


class SourceManifest(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, defer_build=True)

    schema_version: Literal[1]
    status: Literal["complete", "partial", "failed"]
    observations: Count
    transitions: Count
    snapshots: Count
    boundaries: Count = 0
    camera_keys: Annotated[list[str], AfterValidator(check_cameras)]
    resolution: Annotated[list[Annotated[int, Field(gt=0, le=MAX_IMAGE_SIDE)]], Field(min_length=2, max_length=2)]
    episode_id: Annotated[str, Field(min_length=1)]
    action_hz: float | None = None
    source_profile: dict[str, Any] | None = None
    rgb_encoding: dict[str, Any] | None = None
    configuration: dict[str, Any] | None = None
    result: dict[str, Any] | None = None
    scene: dict[str, Any] | None = None
    runtime: dict[str, Any] | None = None
    joint_names: list[str] | None = None

    @property
    def size(self) -> tuple[int, int]:
        """Height and width."""
        return self.resolution[0], self.resolution[1]

    @property
    def simulator(self) -> str:
        """ManiGuard's own recordings do not name theirs."""
        return str((self.runtime or {}).get("simulator", "omnigibson"))


def read_manifest(folder: Path) -> tuple[SourceManifest, dict[str, Any]]:
    """The checked keys, and the whole document."""
    path = folder / MANIFEST
    with blaming(path):
        document = read_json_object(path)
    version = document.get("schema_version")
    if version != SCHEMA_VERSION or version is True:
        raise InvalidEpisode(
            f"{path}: `schema_version` is {version!r}, and only {SCHEMA_VERSION} can be read. "
            "If a newer recorder wrote it, upgrade sim-assets."
        )
    try:
        return validate(SourceManifest, document, path), document
    except UnreadableText as error:
        raise InvalidEpisode(f"{error} {RESTORE}") from None
