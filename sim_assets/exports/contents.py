"""Reading an opened export's rows, pixel statistics and picture. Only ManiGuard's own exports need a video decoded."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from sim_assets.common.errors import InvalidEpisode, SourceUnavailable
from sim_assets.common.fingerprint import FileRecord, digest
from sim_assets.common.sound_files import SoundFiles
from sim_assets.common.textfiles import UnreadableText
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.source.meanings import NEXT_ACHIEVED
from sim_assets.episodes.hdf5 import require
from sim_assets.episodes.model import tracing_columns
from sim_assets.exports import layout
from sim_assets.exports.extra_contents import read_numbers, read_occurring_levels
from sim_assets.exports.extras import Levels
from sim_assets.exports.layout import ExportRecord
from sim_assets.exports.reader import EXPORT_AGAIN, Meta, Trajectory, read_record, require_intact
from sim_assets.media import pictures, plots, probe

_VECTORS = ("state", "actions", "actions_commanded")
_SCALARS = ("command_issued", "source_observation_id", "source_boundary_id", "target_observation_id", "sim_time_s")


@dataclass(frozen=True)
class Contents:
    columns: dict[str, np.ndarray]
    """Those of `traj.hdf5`, and each further feature that holds numbers, under its `extra_column`."""
    histograms: dict[str, np.ndarray]
    """By camera."""
    videos: dict[str, FileRecord]
    """By camera or further feature."""
    levels: dict[str, Levels]
    """Of each further feature that holds pictures, less the values that do not occur."""


def extra_column(feature: str) -> str:
    return f"extras/{feature}"


def recorded_videos(trajectory: Trajectory) -> dict[str, FileRecord]:
    """`Contents.videos`, for an export that has a record."""
    further = [name for name, feature in trajectory.extras.items() if feature["dtype"] == "video"]
    files = trajectory.files
    return {name: files[layout.video_name(name)] for name in (*trajectory.sizes, *further)}


def read_contents(trajectory: Trajectory, sound: SoundFiles) -> Contents:
    """Raises `InvalidEpisode` if a file is damaged. Those that `sound` knows are not hashed again."""
    folder = trajectory.folder
    record = None if trajectory.provenance is None else _unchanged_record(trajectory)
    require_intact(folder, trajectory.files, sound)
    columns = _read_columns(trajectory)
    histograms = {}
    videos = {} if record is None else recorded_videos(trajectory)
    for camera, size in trajectory.sizes.items():
        name = layout.video_name(camera)
        if record is None:
            with hdf5.blaming(folder / name):
                videos[camera] = sound.read(folder / name)
            histograms[camera] = _measure_video(folder / name, trajectory.meta, size)
        else:
            histograms[camera] = _stored_histogram(record.videos[camera].histogram, folder)
    for name, values in read_numbers(folder, trajectory.extras, trajectory.meta.n_steps).items():
        columns[extra_column(name)] = values
    return Contents(columns, histograms, videos, read_occurring_levels(folder, trajectory.extras))


def read_preview(trajectory: Trajectory) -> Image.Image:
    """A frame of each camera side by side or, without cameras, a plot of the state."""
    folder = trajectory.folder
    if trajectory.provenance is not None:
        return Image.open(io.BytesIO((folder / layout.PREVIEW).read_bytes()))
    if not trajectory.sizes:
        return plots.columns_strip(_read_columns(trajectory)["state"])
    firsts = [next(probe.decode(folder / layout.video_name(camera))) for camera in trajectory.sizes]
    return pictures.strip([frame.to_ndarray(format="rgb24") for frame in firsts])


def _unchanged_record(trajectory: Trajectory) -> ExportRecord:
    """Read again, since the histograms of thousands of exports are too much to hold."""
    try:
        record = read_record(trajectory.folder)
    except UnreadableText:
        record = None
    if record is None or digest(record.files) != trajectory.files_stamp:
        raise SourceUnavailable(f"{trajectory.folder}: changed while it was being read. Run again.")
    return record


def _read_columns(trajectory: Trajectory) -> dict[str, np.ndarray]:
    meta = trajectory.meta
    is_raw = meta.action_source == NEXT_ACHIEVED  # such a table may lack the tracing columns
    with hdf5.opened(trajectory.folder / layout.TABLE) as file:
        columns = {name: hdf5.column(file, name, 2) for name in _VECTORS}
        columns |= {name: hdf5.column(file, name, 1) for name in _SCALARS if not is_raw or name in file}
        for name, values in columns.items():
            rows = len(values)
            require(rows == meta.n_steps, f"`{name}` has {rows} rows, but {layout.META} says {meta.n_steps}")
            require(np.isfinite(values).all(), f"`{name}` holds NaN or infinity")
        for name, names in (("state", trajectory.state_names), ("actions", trajectory.action_names)):
            require(columns[name].shape[1] == len(names), f"`{name}` does not have {len(names)} values a row")
    if is_raw:
        return tracing_columns(columns["actions_commanded"], meta.fps) | columns
    return columns


def _stored_histogram(text: str, folder: Path) -> np.ndarray:
    try:
        return np.frombuffer(base64.b64decode(text, validate=True), "<u4").reshape(3, 256)
    except ValueError:
        raise InvalidEpisode(f"{folder / layout.RECORD}: a histogram is damaged. {EXPORT_AGAIN}") from None


def _measure_video(path: Path, meta: Meta, size: tuple[int, int]) -> np.ndarray:
    from sim_assets.exports.measures import rgb_histogram  # which loads OpenCV

    if fault := _video_fault(probe.probe(path), meta, size):
        raise InvalidEpisode(f"{path}: {fault}. {EXPORT_AGAIN}")
    stride = max(1, max(size) // 150)
    histogram = np.zeros((3, 256), np.int64)
    for frame in probe.decode(path, keyframes_only=meta.n_steps > 100):
        histogram += rgb_histogram(frame.to_ndarray(format="rgb24")[::stride, ::stride])
    return histogram


def _video_fault(facts: probe.VideoFacts, meta: Meta, size: tuple[int, int]) -> str | None:
    height, width = size
    if (facts.height, facts.width) != size:
        return f"is {facts.width} × {facts.height} pixels, but {layout.META} says {width} × {height}"
    if len(facts.times_s) != meta.n_steps:
        return f"has {len(facts.times_s)} frames for {meta.n_steps} rows"
    if not np.allclose(facts.times_s, np.arange(meta.n_steps) / meta.fps, rtol=0, atol=5e-5):
        return f"does not run at the {meta.fps} frames per second that {layout.META} says"
    if (facts.codec, facts.pix_fmt) != ("h264", "yuv420p"):
        return f"is {facts.codec} in {facts.pix_fmt}, not H.264 in yuv420p"
    return None
