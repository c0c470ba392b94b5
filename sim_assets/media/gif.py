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
_LARGE_PIXELS = 500_000
_SAMPLED_ROWS = 32
"""One in so many."""
_POOR_BYTES_PER_PIXEL = 0.65
_CLEAR = 256
_END = 257
_BLOCK_CODES = 224
"""Of 9 bits, so that they fill a sub-block's bytes. A decoder widens its codes only 255 after a clear code."""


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
    if image.width * image.height >= _LARGE_PIXELS and _compresses_poorly(image):
        return Frame(image.size, _uncompressed(image, duration_ms))
    return Frame(image.size, _compressed(image, duration_ms))


def _compressed(image: Image.Image, duration_ms: int) -> bytes:
    chunks = GifImagePlugin.getdata(image, duration=duration_ms, include_color_table=True)
    data = b"".join(chunks)
    chunks.clear()  # Pillow leaves the list in a reference cycle
    return data


def _compresses_poorly(image: Image.Image) -> bool:
    """LZW is slowest where it saves least, as on the difference of two fine textures."""
    sample = image.resize((image.width, max(image.height // _SAMPLED_ROWS, 1)), Image.Resampling.NEAREST)
    return len(_compressed(sample, 0)) > _POOR_BYTES_PER_PIXEL * sample.width * sample.height


def _uncompressed(image: Image.Image, duration_ms: int) -> bytes:
    """Each pixel as a code of its own, which any decoder reads and Pillow cannot write."""
    pixels = np.frombuffer(image.tobytes(), np.uint8)
    whole, rest = divmod(len(pixels), _BLOCK_CODES - 1)
    codes = np.empty((whole + 1, _BLOCK_CODES), "<u2")
    codes[-1] = _END
    codes[:, 0] = _CLEAR
    codes[:-1, 1:] = pixels[: len(pixels) - rest].reshape(whole, -1)
    codes[-1, 1 : 1 + rest] = pixels[len(pixels) - rest :]

    # The codes are pushed together: two into 18 bits, four into 36, and eight into 9 bytes.
    twos = codes.view("<u4")
    fours = ((twos & 0x1FF) | (twos >> 16 << 9)).view("<u8")
    fours = (fours & 0x3FFFF) | (fours >> 32 << 18)
    blocks = np.empty(len(codes), [("size", "u1"), ("eights", [("low", "<u8"), ("high", "u1")], _BLOCK_CODES // 8)])
    blocks["size"] = _BLOCK_CODES * 9 // 8
    blocks["eights"]["low"] = fours[:, ::2] | (fours[:, 1::2] << 36)
    blocks["eights"]["high"] = fours[:, 1::2] >> 28

    delay = b"\x21\xf9\x04\x00" + struct.pack("<H", duration_ms // 10) + b"\x00\x00"
    place = b"," + struct.pack("<HHHHB", 0, 0, *image.size, 0x87)  # with a palette of 256 colours
    palette = bytes(image.getpalette() or []).ljust(768, b"\x00")
    return b"".join([delay, place, palette, b"\x08", blocks.tobytes(), b"\x00"])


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
