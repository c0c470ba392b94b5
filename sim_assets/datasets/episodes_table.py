"""The table of a v3.0 dataset that says where each episode's rows and frames are, and has its statistics."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from sim_assets.datasets import statistics
from sim_assets.datasets.lerobot import CHUNK_SIZE, write_tables
from sim_assets.datasets.rows import Batch, Rows

PATH = "meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_ROW_GROUP = 2048


@dataclass(frozen=True)
class Placement:
    """Where each episode of a dataset lies in one series of files, such as a camera's."""

    files: np.ndarray
    """Counted through all chunks."""
    first_frames: np.ndarray

    @classmethod
    def one_each(cls, episodes: int) -> "Placement":
        return cls(np.arange(episodes, dtype=np.int64), np.zeros(episodes, np.int64))


@dataclass(frozen=True)
class Placements:
    data: Placement
    videos: Mapping[str, Placement]
    """By feature."""


def write_episodes(path: Path, number: int, rows: Rows, episodes: range, placements: Placements) -> None:
    """Writes the table's file `number`, which lists `episodes`."""
    groups = (episodes[start : start + _ROW_GROUP] for start in range(0, len(episodes), _ROW_GROUP))
    tables = (
        pa.concat_tables(_table(number, rows, batch, placements) for batch in rows.batches(group)).combine_chunks()
        for group in groups
    )
    write_tables(path, tables)


def _table(number: int, rows: Rows, batch: Batch, placements: Placements) -> pa.Table:
    indices = np.array(batch.episodes, np.int64)
    lengths = batch.lengths
    fps = rows.features.contract.fps
    table: dict[str, Any] = {
        "episode_index": indices,
        "tasks": [rows.tasks_of(episode) for episode in batch.episodes],
        "length": lengths,
        **_file_columns("data", placements.data.files[indices]),
        "dataset_from_index": rows.first_rows[indices],
        "dataset_to_index": rows.first_rows[indices] + lengths,
    }
    for key, placement in placements.videos.items():
        table |= _file_columns(f"videos/{key}", placement.files[indices])
        table[f"videos/{key}/from_timestamp"] = placement.first_frames[indices] / fps
        table[f"videos/{key}/to_timestamp"] = (placement.first_frames[indices] + lengths) / fps
    for feature, values in statistics.of_episodes(batch, by_cell=False).items():
        for position, name in enumerate(statistics.NAMES):
            table[f"stats/{feature}/{name}"] = _nested_lists(values[:, position])
        table[f"stats/{feature}/count"] = _nested_lists(lengths[:, None])
    return pa.table(table | _file_columns("meta/episodes", np.full_like(indices, number)))


def _file_columns(prefix: str, numbers: np.ndarray) -> dict[str, np.ndarray]:
    chunks, files = np.divmod(numbers, CHUNK_SIZE)
    return {f"{prefix}/chunk_index": chunks, f"{prefix}/file_index": files}


def _nested_lists(values: np.ndarray) -> pa.Array:
    array = pa.array(values.ravel())
    for size in reversed(values.shape[1:]):
        array = pa.ListArray.from_arrays(np.arange(0, len(array) + 1, size, dtype=np.int32), array)
    return array
