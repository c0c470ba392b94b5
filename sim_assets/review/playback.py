"""All that the player needs of one episode, read from the files that training reads, or else from its export."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.textfiles import read_json_object, validate
from sim_assets.datasets.features import CAMERA_PREFIX, vector_features
from sim_assets.datasets.lerobot import V21, V30, numbered_path
from sim_assets.datasets.lineage import Entry
from sim_assets.episodes import hdf5
from sim_assets.episodes.edits import EDITS
from sim_assets.exports import layout
from sim_assets.home.layout import Home
from sim_assets.media.codecs import CODEC_TITLES, DEFAULT_CODEC
from sim_assets.recipes.features import SUBTASKS
from sim_assets.review import links
from sim_assets.review.files import output_file

_PLOTTED_DIMENSIONS = 32


class Camera(TypedDict):
    name: str
    address: str
    first: int
    """The frame of row 0 in that file, which may hold many episodes."""
    codec: str
    playable: str
    """The address of a copy with this episode alone."""
    height: int
    width: int


class Plot(TypedDict):
    title: str
    names: Sequence[str]
    columns: list[list[float]]
    dimensions: int
    """How many there are. Only the first are in `columns`."""


class Span(NamedTuple):
    """A text holds from that row until the next span."""

    row: int
    text: str


class RecordedRows(NamedTuple):
    """Row `i` here is row `first + i * step` of the recording, and its action lasts until the next or until `last`."""

    first: int
    last: int
    step: int


@dataclass(frozen=True)
class Playback:
    fps: int
    rows: int
    cameras: list[Camera]
    plots: list[Plot]
    options: dict[str, Any]
    """As the lineage has them."""
    subtasks: list[Span] | None = None
    """None unless the dataset has them."""

    def recorded_rows(self, skip_rows: int) -> RecordedRows:
        """As `edit --keep` counts them, which is after today's `skip_rows`."""
        first = self.options.get(EDITS, {}).get("keep", [0])[0]
        rows = self.options.get("rows") or {"first": first, "last": first + self.rows - 1, "step": 1}
        shift = self.options.get("skip_rows", 0) - skip_rows
        return RecordedRows(rows["first"] + shift, rows["last"] + shift, rows["step"])


def from_dataset(home: Home, version: Path, entry: Entry) -> Playback:
    """Refuses a version whose files are damaged."""
    try:
        return _from_dataset(home, version, entry)
    except (pa.ArrowException, LookupError):
        raise SimAssetsError(
            f"{version}: the files of episode {entry.episode_index} are damaged. `sim-assets validate` says which."
        ) from None


def _from_dataset(home: Home, version: Path, entry: Entry) -> Playback:
    info = read_json_object(version / "meta/info.json")
    features = info["features"]
    fps = info["fps"]
    videos = {key: feature for key, feature in features.items() if feature["dtype"] == "video"}
    data, places = _locate(version, info, list(videos), entry.episode_index)
    cameras = []
    for key, feature in videos.items():
        path, first = places[key]
        stated = feature["info"]
        size = stated["video.height"], stated["video.width"]
        name = key.removeprefix(CAMERA_PREFIX)
        cameras.append(
            _camera(name, home.stored(path), range(first, first + entry.length), fps, stated["video.codec"], size)
        )

    vectors = vector_features(features)
    wanted = [key for key in (*vectors, SUBTASKS) if key in features]
    table = pq.read_table(
        output_file(home, data), columns=wanted, filters=[("episode_index", "=", entry.episode_index)]
    )
    plots = [
        _plot(title, features[key].get("names"), np.array(table[key].to_pylist()).reshape(entry.length, -1))
        for title, key in zip(("State", "Action"), vectors, strict=True)
    ]
    subtasks = None
    if SUBTASKS in features:
        subtasks = [Span(round(said["timestamp"] * fps), said["content"]) for said in table[SUBTASKS][0].as_py()]
    return Playback(fps, entry.length, cameras, plots, json.loads(entry.options), subtasks)


def _locate(
    version: Path, info: Mapping[str, Any], videos: list[str], index: int
) -> tuple[Path, dict[str, tuple[Path, int]]]:
    """The episode's data file and, by feature, its video with the number of its first frame there."""
    if info["codebase_version"] == V21.version:
        places = {key: (version / numbered_path(V21.video_path, index, key), 0) for key in videos}
        return version / numbered_path(V21.data_path, index), places
    prefixes = ["data", *(f"videos/{key}" for key in videos)]
    columns = [f"{prefix}/{part}_index" for prefix in prefixes for part in ("chunk", "file")]
    columns += [f"videos/{key}/from_timestamp" for key in videos]
    table = pq.read_table(version / "meta/episodes", columns=columns, filters=[("episode_index", "=", index)])
    row = table.to_pylist()[0]

    def path(template: str, prefix: str, key: str = "") -> Path:
        numbers = {name: row[f"{prefix}/{name}"] for name in ("chunk_index", "file_index")}
        return version / template.format(video_key=key, **numbers)

    places = {
        key: (path(V30.video_path, f"videos/{key}", key), round(row[f"videos/{key}/from_timestamp"] * info["fps"]))
        for key in videos
    }
    return path(V30.data_path, "data"), places


def from_export(home: Home, folder: str) -> Playback:
    path = output_file(home, f"{folder}/{layout.RECORD}")
    record = validate(layout.ExportRecord, read_json_object(path), path)
    cameras = [
        _camera(
            name,
            f"{folder}/{layout.video_name(name)}",
            range(record.length),
            record.fps,
            video.codec or DEFAULT_CODEC,
            (video.height, video.width),
        )
        for name, video in record.videos.items()
    ]
    with hdf5.opened(output_file(home, f"{folder}/{layout.TABLE}")) as file:
        plots = [
            _plot("State", record.recorded_state_names or record.state_names, hdf5.column(file, "state", 2)),
            _plot("Action", record.recorded_action_names or record.action_names, hdf5.column(file, "actions", 2)),
        ]
    return Playback(record.fps, record.length, cameras, plots, record.options)


def _camera(name: str, path: str, frames: range, fps: int, codec: Any, size: tuple[int, int]) -> Camera:
    return Camera(
        name=name,
        address=links.output_file(path),
        first=frames.start,
        codec=CODEC_TITLES.get(codec, codec),
        playable=links.page("playable", path=path, first=frames.start, rows=len(frames), fps=fps),
        height=size[0],
        width=size[1],
    )


def _plot(title: str, names: object, values: np.ndarray) -> Plot:
    """A dataset that is `like` another may have its names in any form, or none."""
    dimensions = values.shape[1]
    if not isinstance(names, list) or len(names) != dimensions:
        names = [str(index) for index in range(dimensions)]
    columns = [[float(f"{value:.6g}") for value in column] for column in values.T[:_PLOTTED_DIMENSIONS].tolist()]
    return Plot(title=title, names=names[:_PLOTTED_DIMENSIONS], columns=columns, dimensions=dimensions)
