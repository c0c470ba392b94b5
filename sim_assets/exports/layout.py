"""The files of a `traj_*` folder. `traj.hdf5`, `meta.json` and the videos are ManiGuard's format."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from sim_assets.common.fingerprint import FileRecord
from sim_assets.common.sections import Sparse
from sim_assets.media.codecs import Codec

TABLE = "traj.hdf5"
META = "meta.json"
PREVIEW = "preview.jpg"
RECORD = "sim_assets.json"
EXTRA_TABLE = "extras.parquet"
EXTRA_LEVELS = "extras.npz"
FORMAT_VERSION = 1
CRF = 14
GOP = 10


def folder_name(key: str) -> str:
    return f"traj_{key.removeprefix('attempt_')}"


def video_name(camera: str) -> str:
    return f"{camera}.mp4"


def extra_file_names(extras: Mapping[str, Mapping[str, Any]]) -> set[str]:
    """The files that an export with those further features has besides the usual ones."""
    names = set()
    for name, feature in extras.items():
        names.add(video_name(name) if feature["dtype"] == "video" else EXTRA_TABLE)
        if feature["dtype"] in ("video", "image"):
            names.add(EXTRA_LEVELS)
    return names


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Darkest(_Stored):
    """A camera's darkest stretch of frames that is long enough to be an outage."""

    level: int
    first: int
    black_frames: int
    """In the whole episode, by the default limit."""


class Stall(_Stored):
    """Frames that repeat one picture while the robot moves on."""

    first: int
    last: int
    motion: float
    """The widest range of any state value over them."""


class Noise(_Stored):
    """Frames whose pixels have nothing to do with each other."""

    first: int
    last: int


class VideoRecord(_Stored, Sparse):
    sparse = ("darkest", "stall", "noise", "codec", "copied", "key")

    height: int
    width: int
    brightest: int
    change: int
    stale_first_frame: bool = False
    darkest: Darkest | None = None
    """None in an export of the first release, which is screened by `brightest` and `change` alone."""
    stall: Stall | None = None
    noise: Noise | None = None
    histogram: Annotated[str, Field(min_length=4096, max_length=4096)]
    """Base64 of 3 × 256 little-endian uint32."""
    codec: Codec | None = None
    """None for the default."""
    copied: Literal[True] | None = None
    """Whether it is the recording's own encoding, so that `CRF` and `GOP` do not describe it."""
    key: str | None = None
    """In a home, stands for its frames and their encoding, so that another export can link it."""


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
    recorded_state_names: list[str] | None = None
    recorded_action_names: list[str] | None = None
    """The recording's own, where the names above are generic."""
    motion: float
    """The widest range of any state value over the episode."""
    videos: dict[str, VideoRecord]
    files: dict[str, FileRecord]
    extras: dict[str, dict[str, Any]] = {}
    """The further features of an export that a recipe has shaped, as `meta/info.json` declares them: see `extras`."""
    extra_keys: dict[str, str] = {}
    """For those that are videos, as `VideoRecord.key`."""

    @model_validator(mode="after")
    def _names_its_own_files(self) -> "ExportRecord":
        expected = {TABLE, META, PREVIEW, *map(video_name, self.videos), *extra_file_names(self.extras)}
        if self.files.keys() != expected or "/" in "".join(self.files):
            raise ValueError("does not list the files of an export.")
        return self
