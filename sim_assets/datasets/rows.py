"""A dataset's rows, a few episodes at a time, so that memory does not grow with them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sim_assets.common.errors import SourceUnavailable
from sim_assets.common.fingerprint import FileRecord
from sim_assets.common.sound_files import SoundFiles
from sim_assets.datasets.cache import ContentsCache
from sim_assets.datasets.features import Features
from sim_assets.datasets.selection import Chosen
from sim_assets.exports.contents import extra_column
from sim_assets.exports.extras import Levels, is_numeric
from sim_assets.exports.layout import EXTRA_TABLE
from sim_assets.exports.reader import Meta

_BATCH_ROWS = 8192
_BATCH_EPISODES = 128
_BATCH_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Batch:
    """Episodes that follow each other. All is by feature."""

    episodes: range
    first_row: int
    lengths: np.ndarray
    columns: dict[str, np.ndarray]
    """The numeric ones, in the types that are written."""
    histograms: dict[str, np.ndarray]
    """Episode × 3 × 256."""
    levels: dict[str, list[Levels]]


class Rows:
    def __init__(self, features: Features, chosen: Sequence[Chosen], cache: ContentsCache, sound: SoundFiles) -> None:
        self.features = features
        self._has_extra_columns = bool(features.extra_columns)
        self.chosen = chosen
        self._cache = cache
        self._sound = sound
        self.episodes = range(len(chosen))
        self.lengths = np.array([self._meta(index).n_steps for index in self.episodes], np.int64)
        self.first_rows = np.cumsum(self.lengths) - self.lengths
        prompts = dict.fromkeys(prompt for index in self.episodes for prompt in self.tasks_of(index))
        self.task_index = {prompt: index for index, prompt in enumerate(prompts)}

    def prompt_runs(self, episode: int) -> list[tuple[str, int]]:
        """Each instruction in turn, with the number of rows that it lasts."""
        return self._meta(episode).prompt_runs

    def tasks_of(self, episode: int) -> list[str]:
        return list(dict(self.prompt_runs(episode)))

    def extra_bytes(self, episode: int) -> int:
        """What the episode's further columns take on disk."""
        if not self._has_extra_columns:
            return 0
        record = self.chosen[episode].candidate.trajectory.files.get(EXTRA_TABLE)
        return 0 if record is None else record.size

    def require_unchanged(self, episode: int, name: str, record: FileRecord) -> None:
        """For a file of the episode's export that is copied from."""
        if changed := self._sound.changed_file(self.chosen[episode].candidate.trajectory.folder, {name: record}):
            raise SourceUnavailable(f"{changed}: changed while the dataset was being built. Run again.")

    def batches(self, episodes: range) -> Iterator[Batch]:
        start = episodes.start
        rows = size = 0
        for index in episodes:
            rows += int(self.lengths[index])
            size += self.extra_bytes(index)
            is_full = rows >= _BATCH_ROWS or size >= _BATCH_BYTES or index + 1 - start >= _BATCH_EPISODES
            if is_full or index + 1 == episodes.stop:
                yield self._batch(range(start, index + 1))
                start = index + 1
                rows = size = 0

    def table(self, batch: Batch) -> pa.Table:
        """The batch as a data file holds it."""
        arrays = {}
        for column in self.features.columns:
            values = batch.columns[column.name]
            flat = pa.array(values.ravel())
            arrays[column.name] = pa.FixedSizeListArray.from_arrays(flat, values.shape[1]) if column.vector else flat
        if not self._has_extra_columns:
            return pa.table(arrays)
        table = pa.table(arrays)
        extras = pa.concat_tables(self._extras(index).cast(self._extra_schema) for index in batch.episodes)
        pictures = {name: {"_type": "Image"} for name in self.features.extras_of_type("image")}
        for name, feature in self.features.extras.items():
            if name in extras.column_names:
                marks = _matrix_marks(feature) if pictures else None
                table = table.append_column(pa.field(name, extras[name].type, metadata=marks), extras[name])
        if pictures:  # without this, LeRobot 0.3.3 takes a picture for a record of bytes
            table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": pictures}})})
        return table

    def _meta(self, episode: int) -> Meta:
        return self.chosen[episode].candidate.trajectory.meta

    def _batch(self, episodes: range) -> Batch:
        features = self.features
        contents = [self._cache.read(self.chosen[index].candidate.trajectory, self._sound) for index in episodes]
        lengths = self.lengths[episodes.start : episodes.stop]
        first_rows = self.first_rows[episodes.start : episodes.stop]
        runs = [run for episode in episodes for run in self.prompt_runs(episode)]
        index = first_rows[0] + np.arange(lengths.sum())
        frame_index = index - np.repeat(first_rows, lengths)
        derived = {
            "timestamp": frame_index / features.contract.fps,
            "frame_index": frame_index,
            "episode_index": np.repeat(episodes, lengths),
            "index": index,
            "task_index": np.repeat([self.task_index[prompt] for prompt, _ in runs], [rows for _, rows in runs]),
            "success": np.repeat([self._meta(episode).success is True for episode in episodes], lengths),
        }
        columns = {}
        for column in features.columns:
            if column.source in derived:
                values = derived[column.source]
            else:
                values = np.concatenate([episode.columns[column.source] for episode in contents])
            columns[column.name] = values.astype(column.dtype, copy=False)
        for name in features.described_extras:
            columns[name] = np.concatenate([episode.columns[extra_column(name)] for episode in contents])
        histograms = {
            key: np.array([episode.histograms[camera] for episode in contents])
            for key, camera in features.videos.items()
        }
        levels = {
            name: [episode.levels[name] for episode in contents] for name in features.extras_of_type("image", "video")
        }
        return Batch(episodes, int(first_rows[0]), lengths, columns, histograms, levels)

    @cached_property
    def _extra_schema(self) -> pa.Schema:
        """One declaration allows for several Arrow types, such as lists of a fixed length or of any."""
        return self._extras(0).schema

    def _extras(self, episode: int) -> pa.Table:
        trajectory = self.chosen[episode].candidate.trajectory
        self.require_unchanged(episode, EXTRA_TABLE, trajectory.files[EXTRA_TABLE])
        table = pq.ParquetFile(trajectory.folder / EXTRA_TABLE).read(use_threads=False)
        return table.select(self.features.extra_columns)


def _matrix_marks(feature: Mapping[str, Any]) -> dict[str, str] | None:
    """As LeRobot's own files have them.

    Its merge needs them in a file that has pictures. Elsewhere they would only keep it from joining files.
    """
    shape = feature["shape"]
    if not is_numeric(feature) or len(shape) < 2:
        return None
    return {
        "ARROW:extension:name": f"datasets.features.features.Array{len(shape)}DExtensionType",
        "ARROW:extension:metadata": json.dumps([shape, feature["dtype"]]),
    }
