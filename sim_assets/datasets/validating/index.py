"""The `meta/` folder of any LeRobot dataset, v2.1 or v3.0, read into one shape. Nothing in it is taken on trust."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, TypeAdapter, ValidationError

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.textfiles import read_json_object, split_lines
from sim_assets.datasets.statistics import MOMENTS

Stated = dict[str, np.ndarray]
"""One feature's stored statistics by name, each flattened."""


class BrokenIndex(Exception):
    """A fault in `meta/` that leaves nothing else to check."""


class Feature(BaseModel):
    model_config = ConfigDict(defer_build=True)

    dtype: str
    shape: list[int]
    names: Any = None


class Info(BaseModel):
    """What is used of `info.json`."""

    model_config = ConfigDict(defer_build=True)

    codebase_version: str
    fps: Annotated[float, Field(gt=0, allow_inf_nan=False)]
    features: dict[str, Feature]
    data_path: str
    video_path: str | None = None
    chunks_size: PositiveInt | None = None
    total_episodes: Any = None
    total_frames: Any = None
    total_tasks: Any = None


@dataclass(frozen=True)
class IndexedVideo:
    path: Path
    start_s: float
    """The time in that file at which the episode starts."""


@dataclass(frozen=True)
class IndexedEpisode:
    index: int
    length: int
    first_row: int
    """Where its rows start if all earlier lengths are right."""
    tasks: list[str]
    data: Path
    videos: dict[str, IndexedVideo]
    """By feature."""


def open_index(root: Path) -> "DatasetIndex":
    """Raises `BrokenIndex` or `UnreadableText` for a damaged `meta/`, and refuses another version of the format."""
    path = root / "meta/info.json"
    document = read_json_object(path)
    version = document.get("codebase_version")
    if version not in ("v2.1", "v3.0"):
        raise SimAssetsError(f"{path}: is {version}. Only v2.1 and v3.0 can be checked.")
    info = _conforming(Info, document, "info.json")
    return _IndexV30(root, info) if version == "v3.0" else _IndexV21(root, info)


class DatasetIndex(ABC):
    def __init__(self, root: Path, info: Info) -> None:
        self.root = root
        self.info = info
        self.video_keys = [name for name, feature in info.features.items() if feature.dtype == "video"]
        self.faults: list[str] = []
        """What is wrong, but does not stop the other checks."""
        self.tasks = self._read_tasks()
        self.lengths: list[int] = self._column("length", PositiveInt)
        if self._column("episode_index", int) != list(range(len(self.lengths))):
            raise BrokenIndex("the episodes are not numbered 0, 1, 2 and so on, in order")

    def episodes(self, chosen: range) -> list[IndexedEpisode]:
        tasks = self._column("tasks", list[str], chosen)
        data = self.data_names(chosen)
        videos = {key: self._videos(key, chosen) for key in self.video_keys}
        first_row = sum(self.lengths[: chosen.start])
        episodes = []
        for offset, index in enumerate(chosen):
            own_videos = {key: found[offset] for key, found in videos.items()}
            length = self.lengths[index]
            episodes.append(
                IndexedEpisode(index, length, first_row, tasks[offset], self.root / data[offset], own_videos)
            )
            first_row += length
        self._check_entries(episodes, chosen)
        return episodes

    def overall_statistics(self) -> dict[str, Stated] | None:
        """`stats.json` by feature, or None if there is no such file."""
        path = self.root / "meta/stats.json"
        if not path.exists():
            return None
        document = _conforming(dict[str, dict[str, Any]], read_json_object(path, allow_nan=True), path.name)
        return {feature: _stated(values, feature) for feature, values in document.items()}

    @abstractmethod
    def statistics(self, episode: IndexedEpisode, features: Iterable[str]) -> dict[str, Stated]:
        """The stored moments and count of each feature. Unpacked for all episodes, they would fill the memory."""

    @abstractmethod
    def data_names(self, chosen: range) -> list[str]:
        """Each episode's Parquet file, relative to the dataset."""

    @abstractmethod
    def _read_tasks(self) -> dict[int, str]: ...

    @abstractmethod
    def _values(self, name: str, rows: slice) -> list[Any]:
        """Part of a column of the episodes table."""

    @abstractmethod
    def _videos(self, key: str, chosen: range) -> list[IndexedVideo]: ...

    @abstractmethod
    def _check_entries(self, episodes: list[IndexedEpisode], chosen: range) -> None:
        """Adds to `faults` what only this version of the format can get wrong."""

    def _column(self, name: str, kind: Any, chosen: range | None = None) -> Any:
        rows = slice(None) if chosen is None else slice(chosen.start, chosen.stop)
        return _conforming(list[kind], self._values(name, rows), f"the episodes' `{name}`")


class _IndexV21(DatasetIndex):
    def __init__(self, root: Path, info: Info) -> None:
        if info.chunks_size is None:
            raise BrokenIndex("info.json has no `chunks_size`")
        self._chunk_size = info.chunks_size
        self._rows = [_json_line(line, "episodes.jsonl") for line in _lines(root / "meta/episodes.jsonl")]
        self._statistics_lines: dict[int, bytes] = {}
        super().__init__(root, info)

    def statistics(self, episode: IndexedEpisode, features: Iterable[str]) -> dict[str, Stated]:
        stored = {}
        if line := self._statistics_lines.get(episode.index):
            document = _json_line(line, "episodes_stats.jsonl").get("stats")
            stored = _conforming(dict[str, dict[str, Any]], document, "episodes_stats.jsonl")
        return {feature: _stated(stored.get(feature, {}), feature) for feature in features}

    def data_names(self, chosen: range) -> list[str]:
        return [self._name(self.info.data_path, index) for index in chosen]

    def _read_tasks(self) -> dict[int, str]:
        rows = [_json_line(line, "tasks.jsonl") for line in _lines(self.root / "meta/tasks.jsonl")]
        pairs = [(row.get("task_index"), row.get("task")) for row in rows]
        return dict(_conforming(list[tuple[int, str]], pairs, "tasks.jsonl"))

    def _values(self, name: str, rows: slice) -> list[Any]:
        return [row.get(name) for row in self._rows[rows]]

    def _videos(self, key: str, chosen: range) -> list[IndexedVideo]:
        return [IndexedVideo(self.root / self._name(self.info.video_path, index, key), 0.0) for index in chosen]

    def _check_entries(self, episodes: list[IndexedEpisode], chosen: range) -> None:
        lines = _lines(self.root / "meta/episodes_stats.jsonl")
        if len(chosen) < len(self.lengths):
            lines = lines[chosen.start : chosen.stop]
        for line in lines:
            index = _json_line(line, "episodes_stats.jsonl").get("episode_index")
            self._statistics_lines[_conforming(int, index, "`episode_index` in episodes_stats.jsonl")] = line
        for episode in episodes:
            if episode.index not in self._statistics_lines:
                self.faults.append(f"episodes_stats.jsonl has no statistics for episode {episode.index}")

    def _name(self, template: str | None, index: int, key: str = "") -> str:
        return _filled(template, episode_chunk=index // self._chunk_size, episode_index=index, video_key=key)


class _IndexV30(DatasetIndex):
    def __init__(self, root: Path, info: Info) -> None:
        files = sorted(root.glob("meta/episodes/*/*.parquet"))
        if not files:
            raise BrokenIndex("there is no episodes table under meta/episodes")
        try:
            table = pa.concat_tables(list(map(_read_table, files)), promote_options="permissive")
        except pa.ArrowException as error:
            raise BrokenIndex(f"the files of the episodes table have different columns ({error})") from None
        self._columns = dict(zip(table.column_names, table.columns, strict=True))
        super().__init__(root, info)

    def statistics(self, episode: IndexedEpisode, features: Iterable[str]) -> dict[str, Stated]:
        found = {}
        for feature in features:
            columns = {name: self._columns.get(f"stats/{feature}/{name}") for name in (*MOMENTS, "count")}
            stored = {name: column[episode.index].as_py() for name, column in columns.items() if column is not None}
            found[feature] = _stated(stored, feature)
        return found

    def data_names(self, chosen: range) -> list[str]:
        return self._names(self.info.data_path, "data", chosen)

    def _read_tasks(self) -> dict[int, str]:
        table = _read_table(self.root / "meta/tasks.parquet")
        text = "task" if "task" in table.column_names else "__index_level_0__"
        if not {text, "task_index"} <= set(table.column_names):
            raise BrokenIndex("tasks.parquet lacks `task` or `task_index`")
        pandas = (table.schema.metadata or {}).get(b"pandas", b"{}")
        if _json_line(pandas, "the pandas metadata of tasks.parquet").get("index_columns") != [text]:
            self.faults.append('tasks.parquet does not have the text as its pandas index, so prompts load as "0", "1"')
        if table["task_index"].to_pylist() != list(range(len(table))):
            self.faults.append("tasks.parquet is not in `task_index` order, so rows get the wrong prompts")
        return dict(enumerate(_conforming(list[str], table[text].to_pylist(), "tasks.parquet")))

    def _values(self, name: str, rows: slice) -> list[Any]:
        if name not in self._columns:
            raise BrokenIndex(f"the episodes table has no column `{name}`")
        return self._columns[name][rows].to_pylist()

    def _videos(self, key: str, chosen: range) -> list[IndexedVideo]:
        names = self._names(self.info.video_path, f"videos/{key}", chosen, key)
        starts = self._column(f"videos/{key}/from_timestamp", float, chosen)
        return [IndexedVideo(self.root / name, start) for name, start in zip(names, starts, strict=True)]

    def _check_entries(self, episodes: list[IndexedEpisode], chosen: range) -> None:
        starts = self._column("dataset_from_index", int, chosen)
        ends = self._column("dataset_to_index", int, chosen)
        for episode, stated in zip(episodes, zip(starts, ends, strict=True), strict=True):
            actual = episode.first_row, episode.first_row + episode.length
            if stated != actual:
                self.faults.append(f"episode {episode.index} has the `index` range {stated}, not {actual}")

    def _names(self, template: str | None, prefix: str, chosen: range, key: str = "") -> list[str]:
        chunks = self._column(f"{prefix}/chunk_index", NonNegativeInt, chosen)
        files = self._column(f"{prefix}/file_index", NonNegativeInt, chosen)
        return [
            _filled(template, chunk_index=chunk, file_index=file, video_key=key)
            for chunk, file in zip(chunks, files, strict=True)
        ]


_adapter = cache(TypeAdapter)


def _conforming(kind: Any, value: Any, what: str) -> Any:
    """`value` as a `kind`, or `BrokenIndex`."""
    try:
        return _adapter(kind).validate_python(value)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "its value"
        raise BrokenIndex(f"{what} is incomplete or damaged ({place}: {fault['msg']})") from None


def _stated(values: dict[str, Any], feature: str) -> Stated:
    try:
        return {name: np.asarray(value, np.float64).ravel() for name, value in values.items() if value is not None}
    except (TypeError, ValueError, OverflowError):
        raise BrokenIndex(f"the statistics of `{feature}` are not arrays of numbers") from None


def _filled(template: str | None, **values: int | str) -> str:
    """A path from a template of `info.json`, which must stay inside the dataset."""
    if template is None:
        raise BrokenIndex("info.json has video features, but no `video_path`")
    try:
        name = template.format(**values)
    except (LookupError, ValueError, AttributeError, TypeError):  # each is a way for `format` to refuse a template
        raise BrokenIndex(f"the path template {template} in info.json cannot be filled in") from None
    if name.startswith("/") or ".." in name.split("/") or "\0" in name:
        raise BrokenIndex(f"the path {name} leads outside the dataset")
    return name


def _read_table(path: Path) -> pa.Table:
    try:
        return pq.ParquetFile(path).read(use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise BrokenIndex(f"{path.name} is missing or unreadable ({error})") from None


def _lines(path: Path) -> list[bytes]:
    try:
        return [line for line in split_lines(path.read_bytes()) if line.strip()]
    except OSError as error:
        raise BrokenIndex(f"{path.name} is missing or unreadable ({error.strerror})") from None


def _json_line(line: bytes, what: str) -> dict[str, Any]:
    try:
        document = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise BrokenIndex(f"{what} is not valid JSON ({error})") from None
    if not isinstance(document, dict):
        raise BrokenIndex(f"{what} holds a JSON {type(document).__name__} where an object is expected")
    return document
