"""`meta/info.json`: a dataset's features, and where its files are."""

import re
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from sim_assets.common.errors import InvalidEpisode
from sim_assets.common.textfiles import read_json_object, validate
from sim_assets.episodes import hdf5

INFO = "meta/info.json"
VERSIONS = ("v2.0", "v2.1", "v3.0")
MAX_EPISODES = 1_000_000
_V2_FIELDS = ("episode_chunk", "episode_index", "video_key")
_V3_FIELDS = ("chunk_index", "file_index", "video_key")
_FIELD = re.compile(r"\{(\w+)(?::0?([0-9]{0,2})d)?\}")


def _encodable(text: str) -> str:
    if text != text.encode(errors="replace").decode() or "\0" in text:
        raise ValueError("holds a character that is no text.")
    return text


Text = Annotated[str, AfterValidator(_encodable)]


class Declared(BaseModel):
    """One of `features`."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    dtype: str
    shape: Annotated[list[Annotated[int, Field(ge=0, le=1 << 24)] | None], Field(max_length=8)] | None = None
    names: Any = None
    info: dict[str, Any] | None = None
    video_info: dict[str, Any] | None = None
    """What early datasets and RoboCasa have in the place of `info`."""

    @property
    def details(self) -> dict[str, Any]:
        return (self.video_info or {}) | (self.info or {})

    @property
    def is_picture(self) -> bool:
        return self.dtype in ("image", "video")

    def dimension_names(self, width: int) -> tuple[str, ...] | None:
        """None unless each dimension has a name of its own. Many datasets name only the axis, as in `["state"]`."""
        names = self.names
        if isinstance(names, dict):
            is_by_position = all(type(position) is int for position in names.values())
            names = sorted(names, key=names.__getitem__) if is_by_position else list(names.values())
        if not isinstance(names, list):
            return None
        flat = [name for part in names for name in (part if isinstance(part, list) else [part])]
        if not all(isinstance(name, str) and name.isprintable() for name in flat):
            return None
        return tuple(flat) if len(flat) == len(set(flat)) == width else None


class Info(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    codebase_version: str
    robot_type: Text | None = None
    fps: Annotated[float, Field(gt=0, allow_inf_nan=False)]
    total_episodes: Annotated[int, Field(ge=0, le=MAX_EPISODES)]
    chunks_size: Annotated[int, Field(gt=0)] = 1000
    splits: dict[Text, Any] | None = None
    data_path: Text
    video_path: Text | None = None
    features: dict[Text, Declared]

    @property
    def shares_files(self) -> bool:
        return self.codebase_version == "v3.0"

    @property
    def video_keys(self) -> list[str]:
        return [key for key, declared in self.features.items() if declared.dtype == "video"]

    def splits_of(self, episode: int) -> list[str]:
        """The names of the splits whose range, such as `0:50`, has that episode."""
        found = []
        for name, span in (self.splits or {}).items():
            bounds = re.fullmatch(r"([0-9]{1,9}):([0-9]{1,9})", str(span))
            if bounds and int(bounds[1]) <= episode < int(bounds[2]):
                found.append(name)
        return found


def filled(template: str, **values: int | str) -> str:
    """A checked template of `Info` with its fields filled in. `str.format` would let a file do far more than that."""
    return _FIELD.sub(lambda field: str(values[field[1]]).zfill(int(field[2] or 0)), template)


def read_info(root: Path) -> Info:
    """Raises `InvalidEpisode` for a file that is damaged, or describes a dataset which cannot be read."""
    path = root / INFO
    with hdf5.blaming(path):
        document = read_json_object(path, allow_nan=True)
        version = document.get("codebase_version")
        if version not in VERSIONS:
            raise InvalidEpisode(
                f"{path}: its `codebase_version` is {str(version)[:20]!r}, and only {', '.join(VERSIONS)} are read. "
                "Convert the dataset with LeRobot."
            )
        if document.get("storage_format") not in (None, "lerobot"):
            raise InvalidEpisode(
                f"{path}: its `storage_format` is {str(document['storage_format'])[:20]!r}, and only Parquet and MP4 "
                "files are read. Save it in LeRobot's default format."
            )
        info = validate(Info, document, path)
        _check_template(info, "data_path", info.data_path, "")
        for key in info.video_keys:
            _check_template(info, "video_path", info.video_path or "", key)
    return info


def _check_template(info: Info, name: str, template: str, video_key: str) -> None:
    fields = _V3_FIELDS if info.shares_files else _V2_FIELDS
    unknown = [field[1] for field in _FIELD.finditer(template) if field[1] not in fields]
    is_known = template and not unknown and "{" not in _FIELD.sub("", template)
    hdf5.require(is_known, f"`{name}` is not a path with the fields {', '.join(fields)}")
    values: dict[str, int | str] = {**dict.fromkeys(fields, 0), "video_key": video_key}
    path = PurePosixPath(filled(template, **values))
    hdf5.require(not path.is_absolute() and ".." not in path.parts, f"`{name}` leads out of the dataset's folder")
