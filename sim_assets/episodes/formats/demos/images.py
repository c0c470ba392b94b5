"""Pictures that are stored inside a demo, streamed a few at a time."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from posixpath import basename
from typing import Any

import h5py
import numpy as np

from sim_assets.common.names import safe_name
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.alignment import Demo, Pictures
from sim_assets.episodes.hdf5 import require
from sim_assets.episodes.model import Camera
from sim_assets.media.sizes import MAX_IMAGE_SIDE

_BATCH_BYTES = 16 << 20
_MIN_SIDE = 8
_NO_PHOTOGRAPH = re.compile(r"(?:^|_)(?:segmentation|seg|depth|normals?|mask)(?:_|$)")


def find_images(demo: Demo, *, after: bool = False, upside_down: bool = False, spare: int = 0) -> list[Pictures]:
    """The colour pictures anywhere under `obs`. Each may have up to `spare` frames more than there are actions.

    `after` says that frame t is taken after action t. Other images, such as depth, are left out with a warning.
    """
    obs = f"{demo.root}/obs"
    nodes = {}
    for path, node in hdf5.datasets_under(demo.file, obs):
        if not _is_image_stack(node):
            continue
        if not _is_colour(path, node):
            demo.warnings.append(f"`obs{path.removeprefix(obs)}` is left out: it is no 8-bit H × W × 3 colour picture.")
            continue
        require(0 <= len(node) - demo.steps <= spare, f"`{path}` has {len(node)} frames for {demo.steps} actions")
        require(max(node.shape[1:3]) <= MAX_IMAGE_SIDE, f"`{path}` is over {MAX_IMAGE_SIDE} pixels")
        hdf5.require_stored(node, path)
        nodes[path] = node

    uses = Counter(map(basename, nodes))
    file = demo.location.path
    found = []
    for path, node in nodes.items():
        name = basename(path)
        if uses[name] > 1:
            name = path.removeprefix(f"{obs}/").replace("/", ".")
        found.append(
            Pictures(
                Camera(safe_name(name), *node.shape[1:3]),
                first=1 if after else 0,
                frames=partial(_frames, file, path, upside_down),
                digest=partial(_digest, file, path, upside_down),
            )
        )
    return found


def _is_image_stack(node: h5py.Dataset) -> bool:
    """Two sides of a row must be large enough for a picture, unlike those of a 4 × 4 pose."""
    return node.ndim in (3, 4) and sorted(node.shape[1:])[-2] >= _MIN_SIDE


def _is_colour(path: str, node: h5py.Dataset) -> bool:
    return node.dtype == np.uint8 and node.shape[3:] in ((3,), (4,)) and not _NO_PHOTOGRAPH.search(basename(path))


def _batches(node: h5py.Dataset, start: int, stop: int) -> Iterator[np.ndarray]:
    """Whole chunks at a time where they fit, since reading part of a compressed chunk unpacks all of it."""
    frame_bytes = math.prod(node.shape[1:])
    rows = max(1, _BATCH_BYTES // frame_bytes)
    if node.chunks and node.chunks[0] * frame_bytes <= 4 * _BATCH_BYTES:
        rows = max(1, rows // node.chunks[0]) * node.chunks[0]
    for first in range(0, stop, rows):
        yield node[max(first, start) : min(first + rows, stop)]


def _frames(file: Path, path: str, upside_down: bool, start: int, stop: int) -> Iterator[np.ndarray]:
    row_step = -1 if upside_down else 1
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
