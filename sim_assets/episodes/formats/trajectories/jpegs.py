"""A camera stored as a JPEG or PNG per row: in byte strings or rows that zeros pad, or in arrays of any length."""

import io
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import simplejpeg

from sim_assets.episodes import hdf5
from sim_assets.episodes.hdf5 import Breach, require
from sim_assets.episodes.hdf5_pictures import NoColour
from sim_assets.episodes.hdf5_series import batches
from sim_assets.episodes.hdf5_text import watched
from sim_assets.episodes.model import Frame
from sim_assets.media import jpeg
from sim_assets.media.sizes import MAX_IMAGE_SIDE

_PNG = b"\x89PNG"
_SIGNATURES = (b"\xff\xd8\xff", _PNG)
_PNG_HEADER = struct.Struct(">16xIIBB")
"""Width, height, bits per sample and colour type."""
_GREY_PNG_TYPES = (0, 4)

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
    is_grey: bool = False

    def frames(self, start: int, stop: int) -> Iterator[Frame]:
        """In true colour: as stored where that is so, and otherwise decoded. Each call opens the file anew."""
        with hdf5.opened(self.file) as opened:
            for index, data in enumerate(stored_pictures(opened, self.path, start, stop), start):
                try:
                    frame = self._frame(data)
                except (jpeg.DamagedJpeg, Breach) as error:
                    raise Breach(f"frame {index} of `{self.path}` {error}") from None
                yield frame

    def _frame(self, data: bytes) -> Frame:
        size = (self.height, self.width)
        if not self.is_grey and not data.startswith(_PNG):
            jpeg.check(data, size)
            return jpeg.decode_rgb(data, size)[..., ::-1] if self.is_swapped(data) else data
        height, width, _ = _header(data)
        require((height, width) == size, f"is {width} × {height} pixels, not {self.width} × {self.height} as the first")
        rgb = _decode_png(data) if data.startswith(_PNG) else _decode_grey_jpeg(data)
        return rgb[..., ::-1] if self.is_swapped(data) else rgb


def _header(data: bytes) -> tuple[int, int, bool]:
    """The height, the width, and whether it is grey."""
    if not data.startswith(_PNG):
        return *jpeg.size_of(data), simplejpeg.decode_jpeg_header(data)[2] == "Gray"
    require(len(data) > _PNG_HEADER.size, "is a damaged PNG: it is cut short")
    width, height, _, colour_type = _PNG_HEADER.unpack_from(data)
    return height, width, colour_type in _GREY_PNG_TYPES


def _decode_png(data: bytes) -> np.ndarray:
    from PIL import PngImagePlugin  # which few recordings need

    try:
        PngImagePlugin.PngImageFile(io.BytesIO(data)).verify()
        return np.asarray(PngImagePlugin.PngImageFile(io.BytesIO(data)).convert("RGB"))
    except (OSError, SyntaxError, ValueError, IndexError) as error:
        raise Breach(f"is a damaged PNG: {error}") from None


def _decode_grey_jpeg(data: bytes) -> np.ndarray:
    try:
        return simplejpeg.decode_jpeg(data, fastdct=False, strict=True)
    except ValueError as error:
        raise Breach(f"is a damaged JPEG: {error}") from None


def holds_encoded(node: h5py.Dataset) -> bool:
    """Whether it has a run of bytes per row."""
    if node.ndim == 2:
        return bool(node.dtype == np.uint8)
    return node.ndim == 1 and (node.dtype.kind == "S" or h5py.check_vlen_dtype(node.dtype) == np.uint8)


def holds_picture_files(file: h5py.File, path: str, node: h5py.Dataset) -> bool:
    """Whether its rows are JPEGs or PNGs, to judge by the first, rather than texts or small numbers."""
    return holds_encoded(node) and len(node) > 0 and stored_picture(file, path, 0).startswith(_SIGNATURES)


def jpeg_stack(file: h5py.File, path: str, is_swapped: IsSwapped) -> JpegStack:
    """The pictures at `path`, whose size is that of the first. Raises `NoColour` for what looks like depth."""
    first = stored_picture(file, path, 0)
    try:
        height, width, is_grey = _header(first)
    except (jpeg.DamagedJpeg, Breach) as error:
        raise Breach(f"frame 0 of `{path}` {error}") from None
    if is_grey and first.startswith(_PNG) and _PNG_HEADER.unpack_from(first)[2] > 8:
        raise NoColour("its PNGs have one channel of 16 bits, as depth has. If it is a camera, store it with 8")
    require(max(height, width) <= MAX_IMAGE_SIDE, f"`{path}` is over {MAX_IMAGE_SIDE} pixels")
    return JpegStack(Path(file.filename), path, height, width, is_swapped, is_grey)


def stored_picture(file: h5py.File, path: str, row: int) -> bytes:
    (data,) = stored_pictures(file, path, row, row + 1)
    return data


def stored_pictures(file: h5py.File, path: str, start: int, stop: int) -> Iterator[bytes]:
    """Without the zeros at the end. No JPEG or PNG ends in one."""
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
