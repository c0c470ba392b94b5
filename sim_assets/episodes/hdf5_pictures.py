"""Colour or grey pictures that any HDF5 format stores as one array, streamed a few at a time as 8-bit RGB."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from posixpath import basename
from typing import Any

import h5py
import numpy as np

from sim_assets.episodes import hdf5
from sim_assets.episodes.hdf5 import require
from sim_assets.episodes.hdf5_series import batches
from sim_assets.media.sizes import MAX_IMAGE_SIDE

_MIN_SIDE = 8
_CHANNELS = (3, 4)
_NO_PHOTOGRAPH = re.compile(r"(?:^|_)(?:segmentation|seg|depth(?!_cam(?:era)?_(?:rgb|colou?r))|normals?|mask)(?:_|$)")
_GEOMETRY = re.compile(
    r"(?:^|_)(?:point_?clouds?|points|pcd?|xyz\w*|positions?|voxels?|flow|motion|distance|features?)(?:_|$)"
)
_CAMERA = re.compile(r"(?:^|[_/])(?:rgb|images?|img|cam|camera)\d*(?:[_/]|$)")
_GREY = re.compile(r"(?:^|[_/])(?:gr[ae]y(?:scale)?|mono\d*|ir|infra(?:red)?\d*)(?:[_/]|$)")
_MAP = re.compile(r"depth|disparity|distance|seg|mask|semantic|instance|label|confidence|map|(?:^|[_/])ids?(?:[_/]|$)")
_WHITE = 255
_DEEP_WHITE = 65535
# Sensors of up to 14 bits are stored in 16 too.
_SHALLOWER_WHITE = 16383
# A share of white. Resizing with a sharp filter overshoots a little.
_OVERSHOOT = 0.02
# Normalised and high-range pictures stay below this, and next to no picture of 0 to 255 does.
_DIMMEST_WHITE = 16
NO_COLOUR_PICTURE = "it is no colour picture. A recipe's `features` takes depth and masks, and its `extra` any signal"


class NoColour(Exception):
    """A stack of images that cannot be shown as colour pictures. The message completes "it is left out:"."""


@dataclass(frozen=True)
class PictureStack:
    """One camera's frames, which stay on disk."""

    file: Path
    path: str
    height: int
    width: int
    upside_down: bool = False
    channels_first: bool = False
    white: int | None = None
    """The value of white, 1, 255 or 65,535, unless the pictures are stored as bytes."""
    is_grey: bool = False
    is_batched: bool = False
    """Whether each row is a batch of one picture, as a vectorised environment gives it."""

    @property
    def is_plain(self) -> bool:
        """Whether it is stored as H × W × channels bytes."""
        return not (self.channels_first or self.is_grey or self.is_batched) and self.white is None

    def frames(self, start: int, stop: int) -> Iterator[np.ndarray]:
        """The frames from `start` up to `stop`, upright. Each call opens the file anew."""
        row_step = -1 if self.upside_down else 1
        with hdf5.opened(self.file) as opened:
            for batch in batches(hdf5.dataset(opened, self.path), start, stop):
                colours = self.colours_of(batch)[:, ::row_step]
                yield from colours if self.white is None else self._as_bytes(colours, self.white)

    def colours_of(self, batch: np.ndarray) -> np.ndarray:
        """Stored rows as N × H × W × 3, with their values unchanged."""
        if self.is_grey:
            return batch.reshape(-1, self.height, self.width, 1).repeat(3, axis=3)
        pictures = batch[:, 0] if self.is_batched else batch
        return (np.moveaxis(pictures, 1, 3) if self.channels_first else pictures)[..., :3]

    def digest(self) -> str:
        """Of all that is stored, and of which way up it is."""
        with hdf5.opened(self.file) as opened:
            node = hdf5.dataset(opened, self.path)
            content = hashlib.sha256(f"{node.shape}{self.upside_down}".encode())
            if node.compression:  # the stored bytes say as much, and need no unpacking
                chunks: list[Any] = []
                node.id.chunk_iter(chunks.append)
                for chunk in chunks:
                    content.update(node.id.read_direct_chunk(chunk.chunk_offset)[1])
            else:
                for batch in batches(node, 0, len(node)):
                    content.update(batch.data)
        return content.hexdigest()

    def _as_bytes(self, colours: np.ndarray, white: int) -> np.ndarray:
        require(_lies_within(colours, white), f"`{self.path}` has values from 0 to {white} in some frames only")
        scaled = colours.astype(np.float32) * (_WHITE / white)
        return np.rint(scaled, out=scaled).clip(0, _WHITE).astype(np.uint8)


def is_picture_shape(shape: tuple[int, ...]) -> bool:
    """Two sides must be large enough for a picture, unlike those of a 4 × 4 pose."""
    return len(shape) > 1 and sorted(shape)[-2] >= _MIN_SIDE


def is_image_stack(node: h5py.Dataset) -> bool:
    return (node.ndim in (3, 4) or _is_batched(node)) and is_picture_shape(node.shape[1:])


def _is_batched(node: h5py.Dataset) -> bool:
    return bool(node.ndim == 5 and node.shape[1] == 1)


def picture_stack(file: Path, path: str, node: h5py.Dataset, *, upside_down: bool = False) -> PictureStack:
    """The pictures of `node`, an image stack at `path` in `file`: channels last, first or none, as any numbers.

    Raises `NoColour` for depth, masks and the like, and for numbers whose range does not tell what white is.
    """
    name = basename(path)
    is_bytes = node.dtype == np.uint8
    shape = node.shape[2:] if _is_batched(node) else node.shape[1:]
    has_channels = len(shape) == 3 and (shape[2] in _CHANNELS or shape[0] in _CHANNELS)
    sides = [side for side in shape if side != 1]
    is_grey = not has_channels and len(sides) == 2 and _is_named_like_a_grey_camera(path, is_bytes)
    is_other = _NO_PHOTOGRAPH.search(name) or (not is_bytes and _GEOMETRY.search(name))
    if is_other or not (has_channels or is_grey) or node.dtype.kind not in "iuf":
        raise NoColour(NO_COLOUR_PICTURE)
    channels_first = has_channels and shape[2] not in _CHANNELS
    height, width = sides if is_grey else shape[1:] if channels_first else shape[:2]
    require(max(height, width) <= MAX_IMAGE_SIDE, f"`{path}` is over {MAX_IMAGE_SIDE} pixels")
    hdf5.require_stored(node, path)
    stack = PictureStack(file, path, height, width, upside_down, channels_first, None, is_grey, _is_batched(node))
    return stack if is_bytes else replace(stack, white=_white_of(node, stack))


def grey_camera_warning(name: str) -> str:
    """For a stack that `is_grey`, unless the user has chosen the cameras."""
    return (
        f"`{name}` has one channel, and is taken as a grey camera. If it is depth or a mask, set `cameras` without it."
    )


def _is_named_like_a_grey_camera(path: str, is_bytes: bool) -> bool:
    """Depth and masks have one channel too. Wider numbers are mostly depth, so their name has to say grey."""
    path = path.lower()
    return not _MAP.search(path) and bool(_GREY.search(path) or (is_bytes and _CAMERA.search(path)))


def _lies_within(values: np.ndarray, white: int) -> bool:
    """False for NaN too."""
    return not values.size or bool(-_OVERSHOOT * white <= values.min() and values.max() <= (1 + _OVERSHOOT) * white)


def _white_of(node: h5py.Dataset, stack: PictureStack) -> int:
    """Judged by the middle frame or, if that is black, by the first frames that are not."""
    middle = len(node) // 2
    for batch in chain(batches(node, middle, middle + 1), batches(node, 0, len(node))):
        colours = stack.colours_of(batch)
        if not colours.any():
            continue
        if node.dtype.kind == "f" and _lies_within(colours, 1):
            return 1
        is_bright_or_whole = colours.max() >= _DIMMEST_WHITE or (colours == np.rint(colours)).all()
        if _lies_within(colours, _WHITE) and is_bright_or_whole:
            return _WHITE
        if node.dtype.kind == "u" and node.dtype.itemsize == 2:
            return _deep_white(node, stack)
        raise NoColour(
            "its values run neither from 0 to 1 nor from 0 to 255, so its colours cannot be told. "
            "Record it without normalising"
        )
    return _WHITE


def _deep_white(node: h5py.Dataset, stack: PictureStack) -> int:
    if any(stack.colours_of(batch).max() > _SHALLOWER_WHITE for batch in batches(node, 0, len(node))):
        return _DEEP_WHITE
    raise NoColour(
        f"its 16-bit values stay below {_SHALLOWER_WHITE + 1:,}, so white may have 10, 12 or 14 bits. "
        "Scale it to 8 or 16 bits"
    )
