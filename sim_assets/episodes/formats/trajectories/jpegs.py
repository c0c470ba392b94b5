"""A camera stored as a JPEG per row: in byte strings or rows of bytes that zeros pad, or in arrays of any length."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from sim_assets.episodes import hdf5
from sim_assets.episodes.hdf5 import Breach, require
from sim_assets.episodes.hdf5_series import batches
from sim_assets.episodes.hdf5_text import watched
from sim_assets.episodes.model import Frame
from sim_assets.media import jpeg
from sim_assets.media.sizes import MAX_IMAGE_SIDE

_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG")

IsSwapped = Callable[[bytes], bool]
"""Whether an ordinary decoder shows that JPEG with red and blue swapped."""


@dataclass(frozen=True)
class JpegStack:
    """One camera's frames, which stay on disk."""

    file: Path
    path: str
    height: int
    width: int
    is_swapped: IsSwapped

    def frames(self, start: int, stop: int) -> Iterator[Frame]:
        """In true colour: as stored where that is so, and otherwise decoded. Each call opens the file anew."""
        size = (self.height, self.width)
        with hdf5.opened(self.file) as opened:
            for index, data in enumerate(stored_pictures(opened, self.path, start, stop), start):
                try:
                    jpeg.check(data, size)
                    frame = jpeg.decode_rgb(data, size)[..., ::-1] if self.is_swapped(data) else data
                except jpeg.DamagedJpeg as error:
                    raise Breach(f"frame {index} of `{self.path}` {error}") from None
                yield frame


def holds_encoded(node: h5py.Dataset) -> bool:
    """Whether it has a run of bytes per row."""
    if node.ndim == 2:
        return bool(node.dtype == np.uint8)
    return node.ndim == 1 and (node.dtype.kind == "S" or h5py.check_vlen_dtype(node.dtype) == np.uint8)


def holds_picture_files(file: h5py.File, path: str, node: h5py.Dataset) -> bool:
    """Whether its rows are JPEGs or PNGs, to judge by the first, rather than texts or small numbers."""
    return holds_encoded(node) and len(node) > 0 and stored_picture(file, path, 0).startswith(_SIGNATURES)


def jpeg_stack(file: h5py.File, path: str, is_swapped: IsSwapped) -> JpegStack:
    """The pictures at `path`, whose size is that of the first."""
    try:
        height, width = jpeg.size_of(stored_picture(file, path, 0))
    except jpeg.DamagedJpeg as error:
        raise Breach(f"frame 0 of `{path}` {error}") from None
    require(max(height, width) <= MAX_IMAGE_SIDE, f"`{path}` is over {MAX_IMAGE_SIDE} pixels")
    return JpegStack(Path(file.filename), path, height, width, is_swapped)


def stored_picture(file: h5py.File, path: str, row: int) -> bytes:
    (data,) = stored_pictures(file, path, row, row + 1)
    return data


def stored_pictures(file: h5py.File, path: str, start: int, stop: int) -> Iterator[bytes]:
    """Without the zeros at the end. No JPEG ends in one."""
    node = hdf5.dataset(file, path)
    require(holds_encoded(node) and len(node) >= stop, f"`{path}` changed while it was being read")
    require(
        node.nbytes <= len(node) * hdf5.MAX_BLOB_BYTES, f"`{path}` has pictures over {hdf5.MAX_BLOB_BYTES >> 20} MiB"
    )
    hdf5.require_stored(node, path)
    if node.dtype.hasobject:
        with watched(node) as guarded:
            for row in range(start, stop):
                yield bytes(guarded[row]).rstrip(b"\0")
    else:
        for batch in batches(node, start, stop):
            for stored in batch:
                yield bytes(stored).rstrip(b"\0")
