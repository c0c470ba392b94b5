"""A dataset of any HDF5 format as a `Series`: left on disk, and streamed a block of rows at a time."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from sim_assets.episodes import hdf5
from sim_assets.episodes.hdf5 import require
from sim_assets.episodes.hdf5_text import watched
from sim_assets.episodes.signals import Series

_BATCH_BYTES = 16 << 20


def holds_rows(node: h5py.Dataset) -> bool:
    """Whether `series_of` takes it: it has rows, and each holds numbers or text."""
    if not node.shape or not all(node.shape[1:]):
        return False
    return node.dtype.kind in hdf5.NUMBER_KINDS or h5py.check_string_dtype(node.dtype) is not None


def series_of(file: Path, path: str, node: h5py.Dataset, rows: range, *, first: int = 0) -> Series:
    """Those `rows` of `node`, which is at `path` in `file`, as the episode's rows from `first` on. Nothing is read."""
    is_number = node.dtype.kind in hdf5.NUMBER_KINDS
    dtype = node.dtype.newbyteorder("=") if is_number else np.dtype(object)
    return Series(node.shape[1:], dtype, partial(_blocks, file, path, rows, node.shape[1:], dtype), first=first)


def series_after(file: Path, path: str, node: h5py.Dataset, steps: int, initial: np.ndarray | None = None) -> Series:
    """For a dataset whose row t was taken after action t. Without the `initial` value, row 0 has none."""
    later = series_of(file, path, node, range(steps - 1), first=1)
    if initial is None:
        return later
    dtype = np.result_type(initial, later.dtype)

    def blocks() -> Iterator[np.ndarray]:
        yield initial.reshape(1, *later.shape).astype(dtype)
        for block in later.blocks():
            yield block.astype(dtype, copy=False)

    return replace(later, dtype=dtype, blocks=blocks, first=0)


def batches(node: h5py.Dataset, start: int, stop: int) -> Iterator[np.ndarray]:
    """Whole chunks at a time where they fit, since reading part of a compressed chunk unpacks all of it."""
    row_bytes = math.prod(node.shape[1:]) * node.dtype.itemsize
    rows = max(1, _BATCH_BYTES // row_bytes)
    if node.chunks and node.chunks[0] * row_bytes <= 4 * _BATCH_BYTES:
        rows = max(1, rows // node.chunks[0]) * node.chunks[0]
    for first in range(start - start % rows, stop, rows):
        yield node[max(first, start) : min(first + rows, stop)]


def _blocks(file: Path, path: str, rows: range, shape: tuple[int, ...], dtype: np.dtype) -> Iterator[np.ndarray]:
    with hdf5.opened(file) as opened:
        node = hdf5.dataset(opened, path)
        require(node.shape[1:] == shape and len(node) >= rows.stop, f"`{path}` changed while it was being read")
        require(
            math.prod(shape) * node.dtype.itemsize <= hdf5.MAX_COLUMN_BYTES,
            f"`{path}` has rows over the limit of {hdf5.MAX_COLUMN_BYTES >> 20} MiB",
        )
        hdf5.require_stored(node, path)
        if dtype.kind in hdf5.NUMBER_KINDS:
            for block in batches(node, rows.start, rows.stop):
                yield block.astype(dtype, copy=False)
        else:
            with watched(node) as guarded:
                yield guarded.asstr("utf-8", "replace")[rows.start : rows.stop]
