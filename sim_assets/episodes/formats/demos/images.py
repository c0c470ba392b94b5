"""Pictures that are stored inside a demo, streamed a few at a time."""

import hashlib
import math
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sim_assets.common.names import safe_name
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.alignment import Demo, Pictures
from sim_assets.episodes.hdf5 import require
from sim_assets.episodes.model import Camera

_BATCH_BYTES = 16 << 20
_NO_PHOTOGRAPH = re.compile(r"(?:^|_)(?:segmentation|seg|depth|normals?|mask)(?:_|$)")


def find_images(demo: Demo, *, after: bool = False, upside_down: bool = False, spare: int = 0) -> list[Pictures]:
    """Anywhere under `obs`. Each may have up to `spare` frames more than there are actions."""
    obs, nodes = f"{demo.root}/obs", {}
    for path, node in hdf5.datasets_under(demo.file, obs):
        if node.ndim not in (3, 4) or sorted(node.shape[1:])[-2] < 8:  # such as stacks of 4 × 4 poses
            continue
        if (
            node.dtype != np.uint8
            or node.shape[3:] not in ((3,), (4,))
            or _NO_PHOTOGRAPH.search(path.rpartition("/")[2])
        ):
            demo.warnings.append(f"`obs{path.removeprefix(obs)}` is left out: it is no 8-bit H × W × 3 colour picture.")
            continue
        require(0 <= len(node) - demo.steps <= spare, f"`{path}` has {len(node)} frames for {demo.steps} actions")
        require(max(node.shape[1:3]) <= hdf5.MAX_IMAGE_SIDE, f"`{path}` is over {hdf5.MAX_IMAGE_SIDE} pixels")
        hdf5.require_stored(node, path)
        nodes[path] = node
    names, file = [path.rpartition("/")[2] for path in nodes], demo.location.path
    return [
        Pictures(
            Camera(
                safe_name(name if names.count(name) == 1 else path.removeprefix(f"{obs}/").replace("/", ".")),
                *node.shape[1:3],
            ),
            int(after),
            partial(_frames, file, path, -1 if upside_down else 1),
            partial(_digest, file, path, upside_down),
        )
        for name, (path, node) in zip(names, nodes.items(), strict=True)
    ]


def _batches(node: h5py.Dataset, start: int, stop: int) -> Iterator[np.ndarray]:
    """Whole chunks at a time where they fit, since reading part of a compressed chunk unpacks all of it."""
    frame_bytes = math.prod(node.shape[1:])
    rows = max(1, _BATCH_BYTES // frame_bytes)
    if node.chunks and node.chunks[0] * frame_bytes <= 4 * _BATCH_BYTES:
        rows = max(1, rows // node.chunks[0]) * node.chunks[0]
    for first in range(0, stop, rows):
        yield node[max(first, start) : min(first + rows, stop)]


def _frames(file: Path, path: str, row_step: int, start: int, stop: int) -> Iterator[np.ndarray]:
    with hdf5.opened(file) as opened:
        for batch in _batches(hdf5.dataset(opened, path), start, stop):
            yield from batch[:, ::row_step, :, :3]


def _digest(file: Path, path: str, upside_down: bool) -> str:
    with hdf5.opened(file) as opened:
        node = hdf5.dataset(opened, path)
        content = hashlib.sha256(f"{node.shape}{upside_down}".encode())
        if node.compression:  # the stored bytes say as much, and need no unpacking
            chunks: list[Any] = []
            node.id.chunk_iter(chunks.append)
            for chunk in chunks:
                content.update(node.id.read_direct_chunk(chunk.chunk_offset)[1])
        else:
            for batch in _batches(node, 0, len(node)):
                content.update(batch.data)
    return content.hexdigest()
