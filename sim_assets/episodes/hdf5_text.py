"""Reading an HDF5 attribute or dataset of variable-length text.

The HDF5 library trusts two things about such text. It takes as much memory as the attribute's stated length, up to
4 GiB, and it loops for ever on a heap of texts whose entries do not add up. It will not say where either is stored, so
it reads through a file object that sees both go by.
"""

import io
import math
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h5py

_SIGNATURE = b"GCOL\x01"
_HEADER = 16
"""The bytes before a heap's entries, and before each entry's data. The size starts at byte 8 of them."""
_MESSAGE = 512
"""More than an attribute takes up to the end of its stated length."""
_REFERENCE = 16
"""The bytes that stand for one text in an attribute's value. They start with its length."""
_MOST_TEXTS = 1024
_LONGEST_ATTRIBUTE_HEADER = 9
_VARIABLE_LENGTH = 9


def _padded(size: int) -> int:
    return (size + 7) // 8 * 8


class _WatchedFile(io.FileIO):
    def __init__(self, file: h5py.File) -> None:
        super().__init__(file.filename)
        self._size_bytes = file.id.get_create_plist().get_sizes()[1]
        self._blocks: list[tuple[int, int]] = []

    def readinto(self, buffer: Any) -> int | None:
        start = self.tell()
        if os.pread(self.fileno(), len(_SIGNATURE), start) == _SIGNATURE:
            self._check_heap(start)
        self._blocks.append((start, len(buffer)))
        return super().readinto(buffer)

    def check_length(self, name: str, count: int) -> None:
        """Of each such attribute in what has been read: a header of three sizes, the name, type, shape and value."""
        stored = name.encode() + b"\0"
        name_size = re.escape(struct.pack("<H", len(stored)))
        header = re.compile(
            rb"(?s)(?P<version>[\x01-\x03]).%b(?P<sizes>....)[\x00\x01]?(?=%b)" % (name_size, re.escape(stored))
        )
        file_size = os.fstat(self.fileno()).st_size
        for start, size in self._blocks:
            block = os.pread(self.fileno(), size + _MESSAGE + count * _REFERENCE, start)
            for found in header.finditer(block, 0, size + len(stored) + _LONGEST_ATTRIBUTE_HEADER):
                sizes = [len(stored), *struct.unpack("<HH", found["sizes"])]  # of the name, type and shape
                if found["version"] == b"\x01":
                    sizes = list(map(_padded, sizes))
                type_at = found.end() + sizes[0]
                value_at = found.end() + sum(sizes)
                is_variable = type_at < len(block) and block[type_at] & 15 == _VARIABLE_LENGTH
                places = range(value_at, value_at + count * _REFERENCE, _REFERENCE)
                length = max(int.from_bytes(block[at : at + 4], "little") for at in places)
                if is_variable and length > file_size:
                    raise OSError(f"the text of `{name}` has a wrong length")

    def _header(self, at: int) -> tuple[bool, int]:
        """Whether it is that of the free space, and the size that it states."""
        header = os.pread(self.fileno(), _HEADER, at)
        return not any(header[:2]), int.from_bytes(header[8 : 8 + self._size_bytes], "little")

    def _check_heap(self, start: int) -> None:
        _, heap_size = self._header(start)
        end = start + heap_size
        at = start + _HEADER
        while at + _HEADER <= end:
            free, size = self._header(at)
            step = size if free else _HEADER + _padded(size)
            if not 0 < step <= end - at:
                raise OSError(f"the text stored at byte {at} has a wrong length")
            at += step


@contextmanager
def watched(node: h5py.Dataset) -> Iterator[h5py.Dataset]:
    """The same dataset, for reading texts or runs of bytes: a damaged length or heap raises OSError."""
    _check_lengths(node)
    with _WatchedFile(node.file) as stream, h5py.File(stream, "r") as reopened:
        yield reopened[node.name]


def _check_lengths(node: h5py.Dataset) -> None:
    """Raises OSError for a dataset of texts whose lengths add up to more than its file.

    Filtered chunks are passed over: damage to a compressed one shows when it is unpacked. So is a file whose
    addresses a user block shifts.
    """
    if node.dtype.kind != "O" or node.file.userblock_size:
        return
    file_size = node.file.id.get_filesize()
    if node.chunks and not node.id.get_create_plist().get_nfilters():
        chunks: list[Any] = []
        node.id.chunk_iter(chunks.append)
        spans = [(chunk.byte_offset, chunk.size) for chunk in chunks]
    else:
        offset = node.id.get_offset()
        spans = [] if offset is None else [(offset, node.size * _REFERENCE)]
    if any(start + size > file_size for start, size in spans):
        raise OSError(f"`{node.name}` is stored past the end of the file")
    with open(node.file.filename, "rb") as stream:
        stored = b"".join(os.pread(stream.fileno(), size - size % _REFERENCE, start) for start, size in spans)
    if sum(length for (length,) in struct.iter_unpack("<I12x", stored)) > file_size:
        raise OSError(f"a text of `{node.name}` has a wrong length")


def read_text_attribute(node: h5py.HLObject, name: str) -> Any:
    """None unless it is a single text, or a short list of them."""
    with _WatchedFile(node.file) as stream, h5py.File(stream, "r") as file:
        attributes = file[node.name].attrs
        shape = attributes.get_id(name).shape
        if shape is None or not 1 <= math.prod(shape) <= _MOST_TEXTS:
            return None
        stream.check_length(name, math.prod(shape))
        return attributes[name]
