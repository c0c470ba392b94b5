"""Writing a looping GIF a frame at a time, and shrinking one for a preview.

Pillow's own animation writer would hold every frame in memory, and merge identical ones.
"""

import io
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import GifImagePlugin, Image, ImageSequence

from sim_assets.media.pictures import strip
from sim_assets.media.sizes import require_size

_LOOP_FOREVER = b"\x21\xff\x0bNETSCAPE2.0\x03\x01\x00\x00\x00"
_TRAILER = b";"
_PREVIEW_BYTES = 250_000
_PREVIEW_FRAMES = 12


@dataclass(frozen=True)
class Frame:
    """A picture as it stands in a GIF, with a palette of its own."""

    size: tuple[int, int]
    data: bytes


def encode_frame(image: Image.Image, fps: float) -> Frame:
    """Safe on any thread. A picture with no palette is reduced to 256 colours."""
    return _encode(image, duration_ms=10 * int(100 / fps))


def _encode(image: Image.Image, duration_ms: int) -> Frame:
    if image.mode != "P":
        image = image.quantize(256, Image.Quantize.FASTOCTREE)
    chunks = GifImagePlugin.getdata(image, duration=duration_ms, include_color_table=True)
    data = b"".join(chunks)
    chunks.clear()  # Pillow leaves the list in a reference cycle
    return Frame(image.size, data)


class GifWriter:
    """Writes frames to a file as they come. With no frame, it writes nothing."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._size: tuple[int, int] | None = None

    def fits(self, frame: Frame) -> bool:
        """Whether `frame` has the size of the first one, as `add` needs."""
        return self._size in (None, frame.size)

    def add(self, frame: Frame) -> None:
        if self._size is None:
            self._size = frame.size
            self._file.write(b"GIF89a" + struct.pack("<HHBBB", *frame.size, 0x70, 0, 0) + _LOOP_FOREVER)
        self._file.write(frame.data)

    def finish(self) -> None:
        if self._size is not None:
            self._file.write(_TRAILER)


def gif_bytes(frames: Iterable[Frame]) -> bytes:
    """A GIF of those frames that have the first one's size."""
    buffer = io.BytesIO()
    writer = GifWriter(buffer)
    for frame in frames:
        if writer.fits(frame):
            writer.add(frame)
    writer.finish()
    return buffer.getvalue()


def preview_bytes(path: Path) -> bytes:
    """The GIF itself if it is under 250 kB, and otherwise its first frames, as high as a strip.

    Raises OSError if the file cannot be read, and TooLarge if its frames are over the limit on a picture.
    """
    if path.stat().st_size <= _PREVIEW_BYTES:
        return path.read_bytes()
    with path.open("rb") as file:
        require_size(*struct.unpack("<6xHH", file.read(10)))
    with Image.open(path, formats=["GIF"]) as gif:
        duration_ms = gif.info.get("duration", 0)
        frames = islice(ImageSequence.Iterator(gif), _PREVIEW_FRAMES)
        return gif_bytes(_encode(strip([np.asarray(frame.convert("RGB"))]), duration_ms) for frame in frames)
