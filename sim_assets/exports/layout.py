"""The files of a `traj_*` folder. `traj.hdf5`, `meta.json` and the videos are ManiGuard's format."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from sim_assets.common.fingerprint import FileRecord

TABLE = "traj.hdf5"
META = "meta.json"
PREVIEW = "preview.jpg"
RECORD = "sim_assets.json"
FORMAT_VERSION = 1
CRF = 14
GOP = 10


def folder_name(key: str) -> str:
    return f"traj_{key.removeprefix('attempt_')}"


def video_name(camera: str) -> str:
    return f"{camera}.mp4"


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class VideoRecord(_Stored):
    height: int
    width: int
    brightest: int
    change: int
    stale_first_frame: bool = False
    histogram: Annotated[str, Field(min_length=4096, max_length=4096)]
    """Base64 of 3 × 256 little-endian uint32."""


class Origin(_Stored):
    format: str
    path: str
    family: str
    task: str
    name: str


class ExportRecord(_Stored):
    """`sim_assets.json`: written last, it says where the export came from and what its files must be."""

    format_version: Literal[1]
    fingerprint: str
    code_version: str
    origin: Origin
    options: dict[str, Any]
    accepted: bool
    """Whether an acceptance rule chose the episode, as opposed to its being named by hand."""
    fps: int
    length: int
    robot: str | None
    state_space: str | None
    state_names: list[str]
    action_space: str | None
    action_names: list[str]
    motion: float
    """The widest range of any state value over the episode."""
    videos: dict[str, VideoRecord]
    files: dict[str, FileRecord]

    @model_validator(mode="after")
    def _names_its_own_files(self) -> "ExportRecord":
        if self.files.keys() != {TABLE, META, PREVIEW, *map(video_name, self.videos)} or "/" in "".join(self.files):
            raise ValueError("does not list the files of an export.")
        return self
