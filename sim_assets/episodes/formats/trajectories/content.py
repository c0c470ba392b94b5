"""Digests of the datasets of one episode, so that a file that gains episodes keeps what was built from the others."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sim_assets.common.fingerprint import digest
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.trajectories.jpegs import holds_encoded, stored_pictures
from sim_assets.episodes.hdf5_series import batches, series_of


def content_digest(path: Path, datasets: Iterable[str], the_rest: Any) -> str:
    """Of all that is stored in `datasets`, and of the JSON value `the_rest`."""
    content = hashlib.sha256()
    with hdf5.opened(path) as file:
        for inner in datasets:
            node = hdf5.dataset(file, inner)
            content.update(f"{node.shape}{node.dtype}".encode())
            for piece in _chunks(node) if _is_compressed_data(node) else _pieces(file, inner, range(len(node))):
                content.update(piece)
    return digest(content.hexdigest(), the_rest)


def identity(file: h5py.File, whole: Iterable[str], starts: Iterable[str]) -> str:
    """Of every row of the datasets `whole`, and the first row of `starts`."""
    content = hashlib.sha256()
    for inner in whole:
        for piece in _pieces(file, inner, range(len(hdf5.dataset(file, inner)))):
            content.update(piece)
    for inner in starts:
        for piece in _pieces(file, inner, range(1)):
            content.update(piece)
    return digest(content.hexdigest())


def _is_compressed_data(node: h5py.Dataset) -> bool:
    """Its stored bytes then say as much, and need no unpacking. Those of text only point to it."""
    return bool(node.compression) and not node.dtype.hasobject


def _chunks(node: h5py.Dataset) -> Iterator[bytes]:
    chunks: list[Any] = []
    node.id.chunk_iter(chunks.append)
    for chunk in chunks:
        hdf5.require(chunk.size <= node.file.id.get_filesize(), f"`{node.name}` has a chunk larger than the file")
        yield node.id.read_direct_chunk(chunk.chunk_offset)[1]


def _pieces(file: h5py.File, path: str, rows: range) -> Iterator[bytes | memoryview]:
    node = hdf5.dataset(file, path)
    if holds_encoded(node):
        for data in stored_pictures(file, path, rows.start, rows.stop):
            yield len(data).to_bytes(8)
            yield data
    elif node.dtype.kind in hdf5.NUMBER_KINDS:
        hdf5.require_stored(node, path)
        for batch in batches(node, rows.start, rows.stop):
            yield np.ascontiguousarray(batch).data
    else:
        yield repr(series_of(Path(file.filename), path, node, rows).read().tolist()).encode()
