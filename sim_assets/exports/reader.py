"""Reading a `traj_*` folder, ours or ManiGuard's. `meta.json` is checked against the files, never just believed."""

import base64
import io
import json
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from PIL import Image
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from sim_assets.common.errors import InvalidEpisode, SourceUnavailable
from sim_assets.common.fingerprint import FileRecord, changed_file, digest, file_sha256
from sim_assets.common.stored import require_version
from sim_assets.common.textfiles import UnreadableText, read_json_object, validate
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats import raw
from sim_assets.episodes.formats.source import meanings
from sim_assets.episodes.formats.source.manifest import check_cameras
from sim_assets.episodes.hdf5 import require
from sim_assets.episodes.model import tracing_columns
from sim_assets.exports import layout
from sim_assets.exports.layout import ExportRecord
from sim_assets.media import pictures, plots

_EXPORT_AGAIN = "Export the episode again, with `export --update`."
_VECTORS = ("state", "actions", "actions_commanded")
_SCALARS = ("command_issued", "source_observation_id", "source_boundary_id", "target_observation_id", "sim_time_s")
_RAW_DEFAULTS = {"fps": 30, "resolution": 256}
_RAW_MEANINGS = {
    "state_field": "policy_state",
    "state_space": "joint",
    "action_space": "joint",
    "action_source": meanings.NEXT_ACHIEVED,
}


class Meta(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    source_episode_id: str
    source_profile: dict[str, Any] | None = None
    source_attempt: Any = None
    n_steps: Annotated[int, Field(gt=0)]
    fps: Annotated[int, Field(gt=0)]
    resolution: int | tuple[int, int] | None
    video_keys: Annotated[list[str], AfterValidator(lambda names: names and check_cameras(names))]
    state_field: str
    state_space: str | None = None
    action_source: str
    action_space: str | None = None
    success: Any = None
    prompt: str = ""

    @property
    def size(self) -> tuple[int, int] | None:
        return (self.resolution, self.resolution) if isinstance(self.resolution, int) else self.resolution


@dataclass(frozen=True)
class Contents:
    """What takes more than a glance to read."""

    columns: dict[str, np.ndarray]
    histograms: dict[str, np.ndarray]
    videos: dict[str, FileRecord]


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
        origin, options = record.origin, sys.intern(json.dumps(record.options))
        return cls(origin.format, origin.path, origin.name, options, record.code_version, record.robot, record.accepted)


@dataclass(frozen=True)
class Trajectory:
    folder: Path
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

    def record(self) -> ExportRecord | None:
        if not self.provenance:
            return None
        with suppress(UnreadableText):
            if (record := read_record(self.folder)) and digest(record.files) == self.files_stamp:
                return record
        raise SourceUnavailable(f"{self.folder}: changed while it was being read. Run again.")

    def read(self) -> Contents:
        """Checks the files' content. Only a video that came without measures is decoded."""
        if record := self.record():
            _require_intact(self.folder, record, None)
        columns = _read_columns(self.folder, self.meta)
        with hdf5.blaming(self.folder / layout.TABLE):
            for name, names in (("state", self.state_names), ("actions", self.action_names)):
                require(columns[name].shape[1] == len(names), f"`{name}` does not have {len(names)} values a row")
        histograms, videos = {}, {}
        for camera in self.sizes:
            name = layout.video_name(camera)
            if record:
                histograms[camera] = self._stored_histogram(record.videos[camera].histogram)
                videos[camera] = record.files[name]
            else:
                path = self.folder / name
                histograms[camera] = self._measure_video(path, self.sizes[camera])
                videos[camera] = FileRecord.of(path)
        return Contents(columns, histograms, videos)

    def preview(self) -> Image.Image:
        if self.provenance:
            return Image.open(io.BytesIO((self.folder / layout.PREVIEW).read_bytes()))
        if not self.sizes:
            return plots.columns_strip(_read_columns(self.folder, self.meta)["state"])
        from sim_assets.media import probe

        firsts = [next(probe.decode(self.folder / layout.video_name(camera))) for camera in self.sizes]
        return pictures.strip([frame.to_ndarray(format="rgb24") for frame in firsts])

    def _stored_histogram(self, text: str) -> np.ndarray:
        try:
            return np.frombuffer(base64.b64decode(text, validate=True), "<u4").reshape(3, 256)
        except ValueError:
            raise InvalidEpisode(f"{self.folder / layout.RECORD}: a histogram is damaged. {_EXPORT_AGAIN}") from None

    def _measure_video(self, path: Path, size: tuple[int, int]) -> np.ndarray:
        from sim_assets.exports import measures
        from sim_assets.media import probe

        facts, count, fps = probe.probe(path), self.meta.n_steps, self.meta.fps
        if (facts.height, facts.width) != size:
            fault = f"is {facts.width} × {facts.height} pixels, but {layout.META} says {size[1]} × {size[0]}"
        elif len(facts.times_s) != count:
            fault = f"has {len(facts.times_s)} frames for {count} rows"
        elif not np.allclose(facts.times_s, np.arange(count) / fps, rtol=0, atol=5e-5):
            fault = f"does not run at the {fps} frames per second that {layout.META} says"
        elif (facts.codec, facts.pix_fmt) != ("h264", "yuv420p"):
            fault = f"is {facts.codec} in {facts.pix_fmt}, not H.264 in yuv420p"
        else:
            stride = max(1, max(size) // 150)
            return sum(
                (
                    measures.rgb_histogram(frame.to_ndarray(format="rgb24")[::stride, ::stride])
                    for frame in probe.decode(path, keyframes_only=count > 100)
                ),
                np.zeros((3, 256), np.int64),
            )
        raise InvalidEpisode(f"{path}: {fault}. {_EXPORT_AGAIN}")


def open_trajectory(folder: Path) -> Trajectory:
    """A glance: the two JSON files and the sizes of the others."""
    meta_path = folder / layout.META
    try:
        with hdf5.blaming(meta_path):
            document = read_json_object(meta_path)
            if raw.is_raw(document):
                document = _RAW_DEFAULTS | document | _RAW_MEANINGS | {"source_episode_id": raw.identity(folder)}
            meta = validate(Meta, document, meta_path)
            record = read_record(folder)
    except UnreadableText as error:
        raise InvalidEpisode(f"{error} {_EXPORT_AGAIN}") from None
    return _open_recorded(folder, meta, record) if record else _open_foreign(folder, meta)


def read_record(folder: Path) -> ExportRecord | None:
    path = folder / layout.RECORD
    try:
        document = read_json_object(path)
    except FileNotFoundError:
        return None
    if "format_version" in document:
        require_version(document["format_version"], layout.FORMAT_VERSION, path)
    return validate(ExportRecord, document, path)


def _require_intact(folder: Path, record: ExportRecord, trusted_until: Path | None) -> None:
    # `meta.json` is text that people edit, to correct a prompt say. It is cross-checked instead.
    files = {name: file for name, file in record.files.items() if name != layout.META}
    if changed := changed_file(folder, files, trusted_until):
        raise InvalidEpisode(f"{changed}: is missing, damaged or changed since it was exported. {_EXPORT_AGAIN}")


def _open_recorded(folder: Path, meta: Meta, record: ExportRecord) -> Trajectory:
    _require_intact(folder, record, folder / layout.RECORD)
    sizes = {camera: (video.height, video.width) for camera, video in record.videos.items()}
    agreements = {
        "fps": meta.fps == record.fps,
        "n_steps": meta.n_steps == record.length,
        "video_keys": sizes.keys() == set(meta.video_keys),
        "resolution": meta.size is None or set(sizes.values()) == {meta.size},
    }
    if wrong := [key for key, agrees in agreements.items() if not agrees]:
        raise InvalidEpisode(f"{folder / layout.META}: `{wrong[0]}` does not describe the files. {_EXPORT_AGAIN}")
    state, action = tuple(record.state_names), tuple(record.action_names)
    if meta.state_space != record.state_space:
        state = meanings.state_names(meta.state_space, len(state))
    if meta.action_space != record.action_space:
        action = meanings.action_names(meta.action_space, len(action), meta.action_source)
    fingerprint, stamp = digest(record.fingerprint, meta), digest(record.files)
    names = (tuple(map(sys.intern, each)) for each in (state, action))
    return Trajectory(folder, meta, Provenance.of(record), fingerprint, stamp, sizes, *names)


def _open_foreign(folder: Path, meta: Meta) -> Trajectory:
    videos = [folder / layout.video_name(camera) for camera in meta.video_keys]
    for video in videos:
        if not video.is_file() or not video.stat().st_size:
            raise InvalidEpisode(f"{video}: is missing or empty. {_EXPORT_AGAIN}")
    if meta.video_keys and meta.size is None:
        raise InvalidEpisode(f"{folder / layout.META}: `resolution` is not given. {_EXPORT_AGAIN}")
    table = folder / layout.TABLE
    with hdf5.opened(table) as file:
        state, action = (hdf5.dataset(file, name).shape[-1] for name in ("state", "actions"))
    return Trajectory(
        folder,
        meta,
        None,
        digest(meta, file_sha256(table)),
        digest([(status.st_size, status.st_mtime_ns) for status in map(Path.stat, videos)]),
        dict.fromkeys(meta.video_keys, meta.size or (0, 0)),
        meanings.state_names(meta.state_space, state),
        meanings.action_names(meta.action_space, action, meta.action_source),
    )


def _read_columns(folder: Path, meta: Meta) -> dict[str, np.ndarray]:
    rows, is_raw = meta.n_steps, meta.action_source == meanings.NEXT_ACHIEVED
    columns = {}
    with hdf5.opened(folder / layout.TABLE) as file:
        for name in (*_VECTORS, *(name for name in _SCALARS if not is_raw or name in file)):
            values = columns[name] = hdf5.column(file, name, 2 if name in _VECTORS else 1)
            require(len(values) == rows, f"`{name}` has {len(values)} rows, but {layout.META} says {rows}")
            require(np.isfinite(values).all(), f"`{name}` holds NaN or infinity")
    return tracing_columns(columns["actions_commanded"], meta.fps) | columns if is_raw else columns
