"""Strict JPEG coding. libjpeg-turbo reports damage that FFmpeg's decoder would conceal."""

from collections.abc import Iterator

import numpy as np
import simplejpeg

# Start of image, then an Adobe segment that declares "no colour transform".
_UNTRANSFORMED = b"\xff\xd8\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
_START_OF_SCAN = b"\xff\xda"
_END_OF_IMAGE = b"\xff\xd9"
_MARKER = 0xFF
_JFIF = 0xE0
_ADOBE = 0xEE
_SCAN = 0xDA
_COMMENT = 0xFE


class DamagedJpeg(ValueError):
    """The message continues a sentence that starts with the picture's name."""


def encode(rgb: np.ndarray, quality: int) -> bytes:
    """Baseline JFIF, 4:4:4."""
    return simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), quality, colorsubsampling="444", fastdct=False)


def decode_rgb(data: bytes, size: tuple[int, int]) -> np.ndarray:
    """H × W × 3. Raises DamagedJpeg as `check` does, and for damage that only decoding shows."""
    check(data, size)
    return _decode(data, None)


class YCbCrDecoder:
    """Gives the files' own full-range Y, Cb and Cr samples, never passing through RGB.

    libjpeg-turbo converts colours only because the JFIF segment says that they are YCbCr. With that segment swapped
    for one that says "no transform", it hands over the samples as they are. A camera's files mostly share their
    header, which is then checked and rewritten only once.
    """

    def __init__(self, size: tuple[int, int]) -> None:
        self._size = size
        self._out = np.empty((*size, 3), np.uint8)
        self._checked_header: bytes | None = None
        self._rewritten_header = b""

    def decode(self, data: bytes) -> np.ndarray:
        """H × W × 3, in a buffer that the next call overwrites. Raises DamagedJpeg as `decode_rgb` does."""
        header = self._checked_header
        if header is not None and data.startswith(header) and data.endswith(_END_OF_IMAGE):
            return _decode(self._rewritten_header + memoryview(data)[len(header) :], self._out)
        check(data, self._size)
        *segments, scan = (segment for code, segment in _segments(data) if code not in (_JFIF, _ADOBE))
        untransformed = b"".join([_UNTRANSFORMED, *segments])
        if scan.startswith(_START_OF_SCAN):  # otherwise there are stray bytes, and the header may go on after them
            self._checked_header = data[: len(data) - len(scan)] + _START_OF_SCAN
            self._rewritten_header = untransformed + _START_OF_SCAN
        return _decode(untransformed + scan, self._out)


def comments(data: bytes) -> list[bytes]:
    """The text of each comment segment."""
    return [segment[4:] for code, segment in _segments(data) if code == _COMMENT]


def _segments(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each segment of the header with its code, and then all the rest as the scan."""
    position = 2  # after the start of the image
    while position + 4 <= len(data) and data[position] == _MARKER and data[position + 1] != _SCAN:
        code = data[position + 1]
        if code == _MARKER:  # a fill byte
            position += 1
            continue
        end = position + 2 + int.from_bytes(data[position + 2 : position + 4], "big")
        yield code, data[position:end]
        position = end
    yield _SCAN, data[position:]


def size_of(data: bytes) -> tuple[int, int]:
    """The height and width that the header states."""
    return _header(data)[:2]


def _header(data: bytes) -> tuple[int, int, str]:
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
    except (ValueError, KeyError) as error:
        raise DamagedJpeg(f"is a damaged JPEG: {error}") from None
    return height, width, colours


def check(data: bytes, size: tuple[int, int]) -> None:
    """Raises DamagedJpeg unless the file is a whole colour JPEG of this height and width. Decodes nothing."""
    if not data.endswith(_END_OF_IMAGE):
        raise DamagedJpeg("is a damaged JPEG: its end marker is missing")
    height, width, colours = _header(data)
    if (height, width) != size:
        raise DamagedJpeg(f"is {width} × {height} pixels, not the declared {size[1]} × {size[0]}")
    if colours != "YCbCr":
        raise DamagedJpeg(f"is a {colours} JPEG, not an ordinary colour (YCbCr) one")


def _decode(data: bytes, out: np.ndarray | None) -> np.ndarray:
    try:
        return simplejpeg.decode_jpeg(data, fastdct=False, buffer=out, strict=True)
    except ValueError as error:
        raise DamagedJpeg(f"is a damaged JPEG: {error}") from None
