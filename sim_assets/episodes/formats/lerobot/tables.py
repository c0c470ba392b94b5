"""One episode's rows in a Parquet file that may hold thousands. Only their row groups, and asked columns, are read."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sim_assets.common.errors import InvalidEpisode
from sim_assets.common.fingerprint import stamp
from sim_assets.common.lfs import pointer_message
from sim_assets.episodes import hdf5
from sim_assets.episodes.hdf5 import require

MAX_COLUMN_BYTES = 4 << 30
MAX_COLUMN_VALUES = 1 << 28
_MAGIC = b"PAR1"
_EPISODE = "episode_index"


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """As `hdf5.blaming`, and for what Arrow raises too."""
    with hdf5.blaming(path):
        try:
            yield
        except (pa.ArrowException, UnicodeDecodeError) as error:
            if isinstance(error, MemoryError | OSError):
                raise
            raise InvalidEpisode(pointer_message(path) or _why_unreadable(path, error)) from None


def _why_unreadable(path: Path, error: Exception) -> str:
    with path.open("rb") as file:
        start = file.read(len(_MAGIC))
        file.seek(max(0, path.stat().st_size - len(_MAGIC)))
        is_unfinished = start in (_MAGIC, b"") and file.read() != _MAGIC
    if is_unfinished:
        return (
            f"{path}: has no Parquet footer: it is cut short, or its recording has not called `finalize()`. "
            "Let the recording finish, or restore the file."
        )
    return f"{path}: is damaged, or is no Parquet file ({str(error)[:200]}). {hdf5.RESTORE}"


@contextmanager
def _opened(path: Path, footer: pq.FileMetaData | None = None) -> Iterator[pq.ParquetFile]:
    with pa.OSFile(os.fsencode(path)) as source:  # by its bytes, since a folder's name need not be UTF-8
        yield pq.ParquetFile(source, metadata=footer)


def _read_group(file: pq.ParquetFile, group: int, name: str) -> pa.ChunkedArray:
    described = file.metadata.row_group(group)
    # By position, because a name such as `observation.state` also selects the fields of a column `observation`.
    leaves = [at for at, path in enumerate(file.reader.column_paths) if path[0] == name]
    require(leaves, f"it has no column `{name}`")
    chunks = [described.column(at) for at in leaves]
    require(
        sum(chunk.total_uncompressed_size for chunk in chunks) <= MAX_COLUMN_BYTES
        and sum(chunk.num_values for chunk in chunks) <= MAX_COLUMN_VALUES,
        f"a row group of `{name}` is over the limit of {MAX_COLUMN_BYTES >> 30} GiB or {MAX_COLUMN_VALUES:,} values",
    )
    column = file.reader.read_row_group(group, column_indices=leaves, use_threads=False).column(0)
    column.validate(full=True)
    require(len(column) == described.num_rows, f"`{name}` does not have a value for every row")
    return column


def read_whole(path: Path) -> dict[str, list[object]]:
    """A table of `meta` by column, as plain values, without its statistics."""
    with blaming(path), _opened(path) as file:
        names = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
        require(file.metadata.num_rows <= MAX_COLUMN_VALUES >> 4, "it has too many rows for a table of metadata")
        table = file.read(names, use_threads=False)
        table.validate(full=True)
        return dict(table.to_pydict())


@dataclass(frozen=True, eq=False)
class _Table:
    """One state of a file: its footer, and the episode of each row."""

    path: Path
    footer: pq.FileMetaData
    names: list[str]
    spans: dict[int, list[tuple[int, int, int]]]
    """By episode, each run of its rows: the row group, the first row in that, and how many."""


@lru_cache(maxsize=16)
def _table(path: Path, version: str) -> _Table:
    spans: dict[int, list[tuple[int, int, int]]] = {}
    with _opened(path) as file:
        names = file.schema_arrow.names
        require(_EPISODE in names, f"it has no column `{_EPISODE}`")
        for group in range(file.num_row_groups):
            described = file.metadata.row_group(group)
            if not described.num_rows:
                continue
            episodes = numbers_of(_read_group(file, group, _EPISODE), _EPISODE).ravel()
            require(episodes.dtype.kind in "iu" and len(episodes) == described.num_rows, f"`{_EPISODE}` is damaged")
            starts = [0, *(np.flatnonzero(np.diff(episodes)) + 1).tolist()]
            for start, end in zip(starts, [*starts[1:], len(episodes)], strict=True):
                spans.setdefault(int(episodes[start]), []).append((group, start, end - start))
        return _Table(path, file.metadata, names, spans)


@lru_cache(maxsize=2)
def _shared_columns(table: _Table, group: int) -> dict[str, pa.ChunkedArray]:
    """Where the columns of a row group that episodes share are kept, so that it is not read once for each."""
    return {}


class Rows:
    """The rows of one episode. Each method raises an `EpisodeProblem` for damage."""

    def __init__(self, path: Path, episode: int) -> None:
        self.path = path
        with blaming(path):
            self._table = _table(path, stamp([path]))
        self._spans = self._table.spans.get(episode, [])
        self.names = self._table.names
        self.length = sum(count for _, _, count in self._spans)

    def blocks(self, name: str) -> Iterator[pa.ChunkedArray]:
        table = self._table
        for group, start, count in self._spans:
            is_shared = count < table.footer.row_group(group).num_rows
            columns = _shared_columns(table, group) if is_shared else {}
            if name not in columns:
                with blaming(self.path), _opened(self.path, table.footer) as file:
                    columns[name] = _read_group(file, group, name)
            yield columns[name].slice(start, count)

    def column(self, name: str) -> pa.ChunkedArray:
        with blaming(self.path):
            return pa.chunked_array([chunk for block in self.blocks(name) for chunk in block.chunks])

    def numbers(self, name: str) -> np.ndarray:
        """Rows × the shape of a value."""
        with blaming(self.path):
            return numbers_of(self.column(name), name)

    def scalars(self, name: str) -> np.ndarray:
        """A number for each row, whether or not it is stored as a list of one."""
        values = self.numbers(name)
        with blaming(self.path):
            require(values.size == self.length, f"`{name}` does not have one number for each row")
        return values.ravel()

    def texts(self, name: str) -> np.ndarray:
        """Text as it is, and any other value as JSON."""
        with blaming(self.path):
            values = self.column(name).to_pylist()
        return np.array([text if isinstance(text, str) else json.dumps(text, default=str) for text in values], object)


def numbers_of(column: pa.ChunkedArray, name: str) -> np.ndarray:
    """Raises `Breach` unless every row has numbers of the same shape."""
    array = column.combine_chunks()
    shape = [len(array)]
    while True:
        if isinstance(array, pa.ExtensionArray):
            array = array.storage
        require(not array.null_count, f"`{name}` has empty values")
        if not isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
            break
        lengths = np.unique(array.value_lengths().to_numpy())
        require(len(lengths) == 1, f"the rows of `{name}` differ in length")
        shape.append(int(lengths[0]))
        array = array.flatten()
    is_numeric = pa.types.is_floating(array.type) or pa.types.is_integer(array.type) or pa.types.is_boolean(array.type)
    require(is_numeric, f"`{name}` does not hold numbers")
    return np.array(array.to_numpy(zero_copy_only=False)).reshape(shape)
