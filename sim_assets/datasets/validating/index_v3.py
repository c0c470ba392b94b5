"""The index of a v3.0 dataset, as LeRobot 0.7.1 reads it: a table of episodes, which may share their files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from sim_assets.datasets.features import TOLERANCE_S
from sim_assets.datasets.validating.findings import Fault
from sim_assets.datasets.validating.index import DataFile, DatasetIndex, filled
from sim_assets.datasets.validating.info import Info
from sim_assets.datasets.validating.meta_files import (
    BrokenIndex,
    batches,
    conforming,
    json_line,
    open_parquet,
    reading,
)

_EPISODES_AT_ONCE = 128
_MAX_LENGTH = 1 << 31


class IndexV3(DatasetIndex):
    def __init__(self, root: Path, info: Info) -> None:
        self._files = sorted(root.glob("meta/episodes/*/*.parquet"))
        if not self._files and info.total_episodes:
            raise BrokenIndex("there is no episodes table under meta/episodes")
        self._numbers = _read_numbers(self._files, info.keys_of("video"))
        lengths = self._numbers["length"]
        if not np.array_equal(self._numbers["episode_index"], np.arange(len(lengths))):
            raise BrokenIndex("the episodes are not numbered 0, 1, 2 and so on, in order")
        if ((lengths < 1) | (lengths > _MAX_LENGTH)).any():
            raise BrokenIndex("the episodes table has an impossible `length`")
        tasks, self._task_faults = _read_tasks(root / "meta/tasks.parquet") if self._files else ({}, [])
        super().__init__(root, info, tasks, lengths)
        is_first = np.ones(len(lengths), bool)
        is_first[1:] = (np.diff(self._numbers["data/chunk_index"]) != 0) | (
            np.diff(self._numbers["data/file_index"]) != 0
        )
        self._openers = np.flatnonzero(is_first)
        """The first episode of each data file."""
        self._file_bounds = np.append(self.first_rows[self._openers], lengths.sum())

    def faults(self, chosen: range) -> Iterator[Fault]:
        yield from map(self._error, self._task_faults)
        starts = self._numbers["dataset_from_index"]
        ends = self._numbers["dataset_to_index"]
        for episode in _among(chosen, (starts != self.first_rows) | (ends != self.first_rows + self.lengths)):
            first = self.first_rows[episode]
            text = f"episode {episode} has the `index` range {starts[episode]} to {ends[episode]}"
            yield self._error(f"{text}, not {first} to {first + self.lengths[episode]}", episode)
        for key in self.info.keys_of("video"):
            yield from self._clip_faults(key, chosen)

    def _clip_faults(self, key: str, chosen: range) -> Iterator[Fault]:
        chunks, files, starts, ends = (self._numbers[name] for name in _video_columns(key))
        frames = np.round(ends * self.info.fps) - np.round(starts * self.info.fps)
        for episode in _among(chosen, frames != self.lengths):
            text = f"episode {episode} has {self.lengths[episode]} rows, but its time range in `{key}` has"
            text += f" {frames[episode]:.0f} frames, so LeRobot cannot delete or split around it"
            report = Fault.error if frames[episode] < self.lengths[episode] else Fault.warning
            yield report("clips", self.root / "meta", text, episode)
        order = np.lexsort((starts, files, chunks))
        before, after = order[:-1], order[1:]
        last_frames = starts + (self.lengths - 1) / self.info.fps
        is_same_file = (chunks[before] == chunks[after]) & (files[before] == files[after])
        overlaps = is_same_file & (starts[after] <= last_frames[before] + 2 * TOLERANCE_S)
        for one, other in zip(before[overlaps].tolist(), after[overlaps].tolist(), strict=True):
            if max(one, other) in chosen:
                text = f"episodes {one} and {other} share frames, so one of them gets the other's pictures"
                yield Fault.error("clips", self.root / self.video_name(key, one), text, max(one, other))

    def data_file(self, episode: int) -> DataFile:
        number = int(np.searchsorted(self._openers, episode, "right")) - 1
        start, end = self._file_bounds[number : number + 2].tolist()
        return DataFile(self._name(self.info.data_path, "data", episode), start, end - start)

    def data_names(self) -> Iterator[str]:
        return (self._name(self.info.data_path, "data", episode) for episode in self._openers.tolist())

    def video_name(self, key: str, episode: int) -> str:
        return self._name(self.info.video_path, f"videos/{key}", episode, video_key=key)

    def video_start_s(self, key: str, episode: int) -> float:
        return float(self._numbers[f"videos/{key}/from_timestamp"][episode])

    def _entries(
        self, chosen: range, features: Sequence[str], names: Sequence[str]
    ) -> Iterator[tuple[Any, dict[str, dict[str, Any]]]]:
        wanted = {f"stats/{feature}/{name}": (feature, name) for feature in features for name in names}
        first = 0
        for path in self._files:
            with reading(path), open_parquet(path) as file:
                count = file.metadata.num_rows
                rows = range(max(chosen.start - first, 0), min(chosen.stop - first, count))
                first += count
                present = [column for column in file.schema_arrow.names if column in wanted]
                for batch in batches(file, ["tasks", *present], rows, _EPISODES_AT_ONCE) if rows else ():
                    columns = {wanted[column]: batch[column].to_pylist() for column in present}
                    for row, tasks in enumerate(batch["tasks"].to_pylist()):
                        statistics: dict[str, dict[str, Any]] = {feature: {} for feature in features}
                        for (feature, name), values in columns.items():
                            statistics[feature][name] = values[row]
                        yield tasks, statistics

    def _name(self, template: str | None, prefix: str, episode: int, **more: str) -> str:
        chunk = int(self._numbers[f"{prefix}/chunk_index"][episode])
        file = int(self._numbers[f"{prefix}/file_index"][episode])
        return filled(template, chunk_index=chunk, file_index=file, **more)


def _among(chosen: range, is_faulty: np.ndarray) -> list[int]:
    return [episode for episode in np.flatnonzero(is_faulty).tolist() if episode in chosen]


def _video_columns(key: str) -> list[str]:
    return [f"videos/{key}/{name}" for name in ("chunk_index", "file_index", "from_timestamp", "to_timestamp")]


def _read_numbers(files: Sequence[Path], video_keys: Sequence[str]) -> dict[str, np.ndarray]:
    """The columns of the episodes table that say where an episode is."""
    names = ["episode_index", "length", "data/chunk_index", "data/file_index", "dataset_from_index", "dataset_to_index"]
    names += [name for key in video_keys for name in _video_columns(key)]
    parts: dict[str, list[np.ndarray]] = {name: [np.empty(0, np.int64)] for name in names}
    first_columns: set[str] = set()
    for path in files:
        with reading(path), open_parquet(path) as file:
            columns = set(file.schema_arrow.names)
            if lacking := {"tasks", *names} - columns:
                raise BrokenIndex(f"the episodes table has no column `{min(lacking)}`")
            first_columns = first_columns or columns
            if extra := columns - first_columns:
                raise BrokenIndex(f"{path.name} of the episodes table has `{min(extra)}`, which its first file lacks")
            for name in names:
                parts[name].append(_numbers_of(name, file.read([name], use_threads=False)[name]))
    return {name: np.concatenate(arrays) for name, arrays in parts.items()}


def _numbers_of(name: str, column: pa.ChunkedArray) -> np.ndarray:
    is_time = name.endswith("_timestamp")
    if pa.types.is_integer(column.type) or (is_time and pa.types.is_floating(column.type)):
        values: np.ndarray = column.to_numpy()
        if np.isfinite(values).all():
            return values.astype(np.float64 if is_time else np.int64)
    raise BrokenIndex(f"`{name}` in the episodes table does not hold {'times' if is_time else 'whole numbers'} only")


def _read_tasks(path: Path) -> tuple[dict[int, str], list[str]]:
    """The prompts by row, which is how LeRobot finds them, and what is wrong with the file."""
    with reading(path), open_parquet(path) as file:
        table = file.read(use_threads=False)
        columns = table.to_pydict()
    text = "task" if "task" in columns else "__index_level_0__"
    if not {text, "task_index"} <= columns.keys():
        raise BrokenIndex("tasks.parquet lacks `task` or `task_index`")
    faults = []
    pandas = (table.schema.metadata or {}).get(b"pandas", b"{}")
    if json_line(pandas, "the pandas metadata of tasks.parquet").get("index_columns") != [text]:
        faults.append('tasks.parquet does not have the text as its pandas index, so prompts load as "0", "1"')
    if columns["task_index"] != list(range(len(table))):
        faults.append("tasks.parquet is not in `task_index` order, so rows get the wrong prompts")
    return dict(enumerate(conforming(list[str], columns[text], "tasks.parquet"))), faults
