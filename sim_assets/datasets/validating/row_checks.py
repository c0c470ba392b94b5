"""Whether a dataset's Parquet file holds the rows that `meta/` promises."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sim_assets.datasets.features import INDEX_COLUMNS, TOLERANCE_S
from sim_assets.datasets.validating import plausibility
from sim_assets.datasets.validating.findings import Fault
from sim_assets.datasets.validating.index import DatasetIndex, IndexedEpisode
from sim_assets.datasets.validating.statistics_checks import stale_fault, stale_moments

Columns = dict[str, np.ndarray]
"""The numeric columns, each as row × dimension."""


def check_rows(index: DatasetIndex, path: Path, episodes: list[IndexedEpisode]) -> tuple[list[Fault], Columns]:
    """Checks the file that holds `episodes`. Also returns its columns, or none if they are not as declared."""
    first = episodes[0].index
    try:
        table = pq.ParquetFile(path).read(use_threads=False)
    except (OSError, pa.ArrowException) as error:
        return [Fault.error("data_file", path, f"is missing or unreadable ({error})", first)], {}
    expected_rows = sum(episode.length for episode in episodes)
    if len(table) != expected_rows:
        return [Fault.error("rows", path, f"has {len(table)} rows, but its episodes have {expected_rows}", first)], {}
    columns, misdeclared = _read_columns(index, table)
    if misdeclared:
        return [Fault.error("columns", path, text, first) for text in misdeclared], {}
    faults: list[Fault] = []
    end = 0
    for episode in episodes:
        start, end = end, end + episode.length
        own = {name: values[start:end] for name, values in columns.items()}
        faults += _check_positions(index, episode, own)
        faults += _check_values(index, episode, own)
    return faults, columns


def _read_columns(index: DatasetIndex, table: pa.Table) -> tuple[Columns, list[str]]:
    """The numeric columns, and how they disagree with the features in `info.json`."""
    declared = index.info.features.keys() - set(index.video_keys)
    odd = (declared ^ set(table.column_names)) | (INDEX_COLUMNS.keys() - declared)
    if odd:
        return {}, [f"its columns and the features in info.json disagree on `{min(odd)}`"]
    columns = {}
    faults = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        shape = [1] if name in INDEX_COLUMNS else index.info.features[name].shape
        values = _flat_numbers(column)
        if values is None:
            if name in INDEX_COLUMNS:
                faults.append(f"`{name}` does not hold numbers")
        elif len(values) != len(table) * math.prod(shape) or not len(values):
            faults.append(f"`{name}` has {len(values) / len(table):g} values a row, not the declared shape")
        elif shape == [1] and pa.types.is_nested(column.type):
            faults.append(f"`{name}` holds one-item lists where LeRobot needs plain values")
        else:
            columns[name] = values.reshape(len(table), -1)
    return columns, faults


def _flat_numbers(column: pa.ChunkedArray) -> np.ndarray | None:
    """All values of a column of numbers or of lists of numbers, a missing one as NaN. None for another kind."""
    array = column.combine_chunks()
    if pa.types.is_fixed_size_list(array.type) or pa.types.is_list(array.type):
        array = array.flatten()
    if not (pa.types.is_floating(array.type) or pa.types.is_integer(array.type) or pa.types.is_boolean(array.type)):
        return None
    if array.null_count:
        array = array.cast(pa.float64(), safe=False)
    return array.to_numpy(zero_copy_only=False)


def _where(episode: IndexedEpisode) -> str:
    return f"{episode.data}, episode {episode.index}"


def _check_positions(index: DatasetIndex, episode: IndexedEpisode, columns: Columns) -> Iterator[Fault]:
    """The columns that say where a row belongs."""

    def error(kind: str, text: str) -> Fault:
        return Fault.error(kind, _where(episode), text, episode.index)

    frames = np.arange(episode.length)
    if (columns["episode_index"] != episode.index).any() or (columns["frame_index"].ravel() != frames).any():
        yield error("rows", "`episode_index` or `frame_index` does not match the episodes table")
    if (columns["index"].ravel() != episode.first_row + frames).any():
        text = f"`index` starts at {columns['index'][0, 0]} and should count on from {episode.first_row}"
        yield error("index", f"{text}, so history and action windows get the wrong rows")
    shift = np.abs(columns["timestamp"].ravel() - frames / index.info.fps)
    if not (shift <= TOLERANCE_S).all():
        text = f"`timestamp` is off frame_index / fps by up to {shift.max():.4g} s"
        yield error("timestamps", f"{text}, so rows get the wrong frames")
    prompts = {index.tasks.get(task) for task in set(columns["task_index"].ravel().tolist())}
    if prompts != set(episode.tasks):
        text = f"`task_index` gives the prompts {sorted(map(str, prompts))}"
        yield error("prompts", f"{text}, but its tasks are {episode.tasks}")


def _check_values(index: DatasetIndex, episode: IndexedEpisode, columns: Columns) -> Iterator[Fault]:
    where = _where(episode)
    finite = {name: values for name, values in columns.items() if np.isfinite(values).all()}
    stale = stale_moments(finite, index.statistics(episode, columns))
    for name, values in columns.items():
        if name not in finite:
            yield Fault.error("values", where, f"`{name}` holds NaN or infinity", episode.index)
            continue
        if name in stale:
            yield stale_fault(where, name, stale[name], episode.index)
        if plausibility.is_robot_signal(name):
            names = plausibility.dimension_names(index.info.features[name].names, values.shape[1])
            if jump := plausibility.jump(name, names, values):
                yield Fault.warning("jump", where, jump, episode.index)
