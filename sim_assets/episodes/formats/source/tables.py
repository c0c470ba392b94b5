"""An HDF5 file of columns and blob groups that grows a row at a time, in bounded memory."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import h5py
import numpy as np

from sim_assets.common.publish import sync

_BUFFER_BYTES = 8 << 20
_BUFFER_ROWS = 256
_CHUNK_BYTES = 65536


class GrowingFile:
    """Rows are buffered, because growing thirty datasets at every step would cost more than rendering it.

    The file is made at the first write, so one that never gets a row does not exist.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: h5py.File | None = None
        self._layouts: dict[str, dict[str, tuple[tuple[int, ...], np.dtype]]] = {}
        self._rows: defaultdict[str, list[np.ndarray]] = defaultdict(list)
        self._blobs: defaultdict[str, list[bytes]] = defaultdict(list)
        self._buffered_bytes = 0
        self._buffered_rows = 0

    def append(self, row: Mapping[str, np.ndarray], blobs: Mapping[str, bytes]) -> None:
        if row:
            self._check_layout(row)
        for path, value in row.items():
            self._rows[path].append(value)
        for path, data in blobs.items():
            self._blobs[path].append(data)
            self._buffered_bytes += len(data)
        self._buffered_rows += 1
        if self._buffered_bytes >= _BUFFER_BYTES or self._buffered_rows >= _BUFFER_ROWS:
            self._flush()

    def close(self) -> None:
        self._flush()
        if self._file is not None:
            self._file.close()
            sync(self._path)

    def _check_layout(self, row: Mapping[str, np.ndarray]) -> None:
        """A group's columns, and each one's shape and type, are fixed by its first row."""
        layouts: dict[str, dict[str, tuple[tuple[int, ...], np.dtype]]] = {}
        for path, value in row.items():
            if value.dtype.kind not in "biufc" or not value.size:
                raise ValueError(f"`{path}` must be a non-empty array of numbers")
            layouts.setdefault(path.partition("/")[0], {})[path] = (value.shape, value.dtype)
        for group, first in self._layouts.items():
            if layouts.get(group) != first:
                raise ValueError(f"`{group}` was first recorded as {first}, and is now {layouts.get(group)}")
        self._layouts = layouts

    def _flush(self) -> None:
        for path, values in self._rows.items():
            self._extend(path, np.stack(values))
        for path, items in self._blobs.items():
            start = self._extend(f"{path}/bytes", np.frombuffer(b"".join(items), np.uint8), _CHUNK_BYTES)
            offsets = start + np.cumsum([0, *map(len, items)], dtype=np.int64)
            self._extend(f"{path}/offsets", offsets[1:] if start else offsets)  # a later batch shares its first
        self._rows.clear()
        self._blobs.clear()
        self._buffered_bytes = 0
        self._buffered_rows = 0

    def _extend(self, path: str, values: np.ndarray, chunk_rows: int = _BUFFER_ROWS) -> int:
        """Appends rows and returns how many there were before."""
        if self._file is None:
            self._file = h5py.File(self._path, "w-")
        if path not in self._file:
            shape = values.shape[1:]
            self._file.create_dataset(
                path, (0, *shape), values.dtype, maxshape=(None, *shape), chunks=(chunk_rows, *shape)
            )
        stored = self._file[path]
        start = len(stored)
        stored.resize(start + len(values), axis=0)
        stored[start:] = values
        return start
