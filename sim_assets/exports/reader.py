"""Opening a `traj_*` folder, ours or ManiGuard's. `meta.json` is checked against the files, never just believed."""

import json
import pickle
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar, cast

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from sim_assets.common.errors import InvalidEpisode
from sim_assets.common.fingerprint import FileRecord, digest, file_sha256
from sim_assets.common.lfs import pointer_message
from sim_assets.common.sections import Sparse
from sim_assets.common.sound_files import SoundFiles
from sim_assets.common.stored import require_version
from sim_assets.common.textfiles import UnreadableText, read_json_object, validate
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats import raw
from sim_assets.episodes.formats.source import meanings
from sim_assets.episodes.formats.source.manifest import check_cameras
from sim_assets.exports import layout
from sim_assets.exports.extras import Declared
from sim_assets.exports.layout import ExportRecord
from sim_assets.media.codecs import Codec

Value = TypeVar("Value")

EXPORT_AGAIN = "Export the episode again, with `export --update`."
_FILE_RECORD = struct.Struct("q32s")
_RAW_DEFAULTS = {"fps": 30, "resolution": 256}
_RAW_MEANINGS = {
    "state_field": "policy_state",
    "state_space": "joint",
    "action_space": "joint",
    "action_source": meanings.NEXT_ACHIEVED,
}


def _cameras_if_any(names: list[str]) -> list[str]:
    return check_cameras(names) if names else names


class PromptChange(BaseModel):
    """The instruction from one row on."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    row: int
    prompt: str


class MetaDocument(Sparse):
    """`meta.json`."""

    model_config = ConfigDict(frozen=True, defer_build=True)
    sparse = ("prompt_changes",)

    source_episode_id: str
    source_profile: dict[str, Any] | None = None
    source_attempt: Any = None
    n_steps: Annotated[int, Field(gt=0)]
    fps: Annotated[int, Field(gt=0)]
    resolution: int | tuple[int, int] | None
    video_keys: Annotated[list[str], AfterValidator(_cameras_if_any)]
    state_field: str
    state_space: str | None = None
    action_source: str
    action_space: str | None = None
    success: Any = None
    prompt: str = ""
    prompt_changes: list[PromptChange] | None = None

    @model_validator(mode="after")
    def _changes_are_in_order(self) -> "MetaDocument":
        bounds = [0, *(change.row for change in self.prompt_changes or ()), self.n_steps]
        if any(end <= start for start, end in pairwise(bounds)):
            raise ValueError("has `prompt_changes` whose rows are not in rising order within the episode.")
        return self

    @property
    def size(self) -> tuple[int, int] | None:
        """Height and width. None if there are no cameras, or they differ."""
        return (self.resolution, self.resolution) if isinstance(self.resolution, int) else self.resolution


class Meta(NamedTuple):
    """The part of `meta.json` that a dataset needs of each of its thousands of episodes at once."""

    source_episode_id: str
    source_profile: dict[str, Any] | None
    attempt_name: str | None
    n_steps: int
    fps: int
    video_keys: list[str]
    state_field: str
    state_space: str | None
    action_source: str
    action_space: str | None
    success: Any
    prompt: str
    prompt_changes: tuple[tuple[int, str], ...]
    """Each row from which another instruction holds, with that instruction."""

    @classmethod
    def of(cls, document: MetaDocument) -> "Meta":
        attempt = document.source_attempt
        attempt_name = attempt.get("traj") if isinstance(attempt, dict) else None
        return cls(
            source_episode_id=document.source_episode_id,
            source_profile=_shared(document.source_profile),
            attempt_name=str(attempt_name) if attempt_name else None,
            n_steps=document.n_steps,
            fps=document.fps,
            video_keys=_shared(document.video_keys),
            state_field=_shared(document.state_field),
            state_space=_shared(document.state_space),
            action_source=_shared(document.action_source),
            action_space=_shared(document.action_space),
            success=document.success,
            prompt=_shared(document.prompt),
            prompt_changes=tuple((change.row, change.prompt) for change in document.prompt_changes or ()),
        )

    @property
    def prompt_runs(self) -> list[tuple[str, int]]:
        """Each instruction in turn, with the number of rows that it lasts."""
        starts = [(0, self.prompt), *self.prompt_changes]
        ends = [*(row for row, _ in self.prompt_changes), self.n_steps]
        return [(prompt, end - start) for (start, prompt), end in zip(starts, ends, strict=True)]


class Provenance(NamedTuple):
    """The part of an export's record that a dataset needs of each of its thousands of episodes at once."""

    source_format: str
    source: str
    name: str
    options: str
    """JSON."""
    code_version: str
    robot: str | None
    accepted: bool

    @classmethod
    def of(cls, record: ExportRecord) -> "Provenance":
        origin = record.origin
        return cls(
            source_format=_shared(origin.format),
            source=origin.path,
            name=origin.name,
            options=_shared(json.dumps(record.options)),
            code_version=_shared(record.code_version),
            robot=_shared(record.robot),
            accepted=record.accepted,
        )


@dataclass(frozen=True, slots=True)
class Trajectory:
    """What an export says of itself. `contents.read_contents` reads the rest.

    A build holds one for every episode, so it is kept small. Its lists and dicts are shared, and must not be changed.
    """

    folder_text: str
    meta: Meta
    provenance: Provenance | None
    """None for an export that ManiGuard made."""
    fingerprint: str
    files_stamp: str
    """Changes when the videos might have, even if the fingerprint stays."""
    sizes: dict[str, tuple[int, int]]
    """Camera to height and width."""
    state_names: tuple[str, ...]
    action_names: tuple[str, ...]
    file_names: tuple[str, ...] = ()
    file_records: bytes = b""
    """A `_FILE_RECORD` for each name."""
    codecs: dict[str, Codec] = field(default_factory=dict)
    """By camera, where that is not H.264."""
    has_copied_video: bool = False
    """Whether a video is as another program encoded it. Its parameter sets then differ from those of other exports."""
    recorded_names: tuple[tuple[str, ...] | None, ...] = (None, None)
    """The recording's own names of the state's and the action's dimensions, where it has such."""
    extras: Declared = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        return Path(self.folder_text)

    @property
    def files(self) -> dict[str, FileRecord]:
        """What the record says its files hold, but for `meta.json`. Empty for an export that ManiGuard made."""
        records = (FileRecord(size, sha256.hex()) for size, sha256 in _FILE_RECORD.iter_unpack(self.file_records))
        return dict(zip(self.file_names, records, strict=True))


def open_trajectory(folder: Path) -> Trajectory:
    """Reads the two JSON files, and raises `InvalidEpisode` if they are damaged or disagree."""
    meta = read_meta(folder)
    with _blaming_meta(folder):
        record = read_record(folder)
    return _open_foreign(folder, meta) if record is None else _open_recorded(folder, meta, record)


def read_meta(folder: Path) -> MetaDocument:
    """Raises `InvalidEpisode` if it is damaged."""
    path = folder / layout.META
    with _blaming_meta(folder):
        document = read_json_object(path)
        if raw.is_raw(document):
            document = _RAW_DEFAULTS | document | _RAW_MEANINGS | {"source_episode_id": raw.identity(folder)}
        return validate(MetaDocument, document, path)


@contextmanager
def _blaming_meta(folder: Path) -> Iterator[None]:
    try:
        with hdf5.blaming(folder / layout.META):
            yield
    except UnreadableText as error:
        raise InvalidEpisode(f"{error} {EXPORT_AGAIN}") from None


def read_record(folder: Path) -> ExportRecord | None:
    """None if the folder has no record. A damaged one raises `UnreadableText`."""
    path = folder / layout.RECORD
    try:
        document = read_json_object(path)
    except FileNotFoundError:
        return None
    if "format_version" in document:
        require_version(document["format_version"], layout.FORMAT_VERSION, path)
    return validate(ExportRecord, document, path)


def require_intact(folder: Path, files: Mapping[str, FileRecord], sound: SoundFiles) -> None:
    """Raises `InvalidEpisode` for a file that is missing or changed."""
    with hdf5.blaming(folder):
        changed = sound.changed_file(folder, files)
    if changed:
        damage = f"{changed}: is missing, damaged or changed since it was exported. {EXPORT_AGAIN}"
        raise InvalidEpisode(pointer_message(changed) or damage)


def _open_recorded(folder: Path, meta: MetaDocument, record: ExportRecord) -> Trajectory:
    sizes = {camera: (video.height, video.width) for camera, video in record.videos.items()}
    agreements = {
        "fps": meta.fps == record.fps,
        "n_steps": meta.n_steps == record.length,
        "video_keys": sizes.keys() == set(meta.video_keys),
        "resolution": meta.size is None or set(sizes.values()) == {meta.size},
    }
    for key, agrees in agreements.items():
        if not agrees:
            raise InvalidEpisode(f"{folder / layout.META}: `{key}` does not describe the files. {EXPORT_AGAIN}")
    state_names = tuple(record.state_names)
    if meta.state_space != record.state_space:
        state_names = meanings.state_names(meta.state_space, len(state_names))
    action_names = tuple(record.action_names)
    if meta.action_space != record.action_space:
        action_names = meanings.action_names(meta.action_space, len(action_names), meta.action_source)
    recorded_names = record.recorded_state_names, record.recorded_action_names
    # `meta.json` is text that people edit, to correct a prompt say. It is cross-checked instead of hashed.
    files = {name: file for name, file in record.files.items() if name != layout.META}
    try:
        file_records = b"".join(_FILE_RECORD.pack(size, bytes.fromhex(sha256)) for size, sha256 in files.values())
    except (ValueError, struct.error):
        raise InvalidEpisode(f"{folder / layout.RECORD}: a file's size or hash is damaged. {EXPORT_AGAIN}") from None
    return Trajectory(
        folder_text=str(folder),
        meta=Meta.of(meta),
        provenance=Provenance.of(record),
        fingerprint=digest(record.fingerprint, meta),
        files_stamp=digest(record.files),
        sizes=_shared(sizes),
        state_names=_shared(state_names),
        recorded_names=_shared(tuple(None if names is None else tuple(names) for names in recorded_names)),
        action_names=_shared(action_names),
        file_names=_shared(tuple(files)),
        file_records=file_records,
        codecs=_shared({camera: video.codec for camera, video in record.videos.items() if video.codec}),
        has_copied_video=any(video.copied for video in record.videos.values()),
        extras=_shared(record.extras),
    )


_unpickled = lru_cache(maxsize=1024)(pickle.loads)


def _shared(value: Value) -> Value:
    """An equal value, which is one object for all the exports that have it."""
    return cast(Value, _unpickled(pickle.dumps(value)))


def _open_foreign(folder: Path, meta: MetaDocument) -> Trajectory:
    videos = [folder / layout.video_name(camera) for camera in meta.video_keys]
    for video in videos:
        if not video.is_file() or not video.stat().st_size:
            raise InvalidEpisode(f"{video}: is missing or empty. {EXPORT_AGAIN}")
    if meta.video_keys and meta.size is None:
        raise InvalidEpisode(f"{folder / layout.META}: `resolution` is not given. {EXPORT_AGAIN}")
    table = folder / layout.TABLE
    with hdf5.opened(table) as file:
        state_width = hdf5.dataset(file, "state").shape[-1]
        action_width = hdf5.dataset(file, "actions").shape[-1]
    return Trajectory(
        folder_text=str(folder),
        meta=Meta.of(meta),
        provenance=None,
        fingerprint=digest(meta, file_sha256(table)),
        files_stamp=digest([(status.st_size, status.st_mtime_ns) for status in map(Path.stat, videos)]),
        sizes=_shared({} if meta.size is None else dict.fromkeys(meta.video_keys, meta.size)),
        state_names=_shared(meanings.state_names(meta.state_space, state_width)),
        action_names=_shared(meanings.action_names(meta.action_space, action_width, meta.action_source)),
    )
