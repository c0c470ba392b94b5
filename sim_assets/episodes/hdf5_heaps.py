"""Reading an HDF5 attribute of variable-length text.

Such text lies in a global heap, and the HDF5 library loops for ever on a heap whose entries do not add up. It will not
say where an attribute's heap is, so it reads through a file object that checks each heap on the way.
"""

import io
import os
from typing import Any

import h5py

_SIGNATURE = b"GCOL\x01"
_HEADER = 16
"""The bytes before a heap's entries, and before each entry's data. The size starts at byte 8 of them."""


class _HeapCheckingFile(io.FileIO):
    def __init__(self, file: h5py.File) -> None:
        super().__init__(file.filename)
        self._size_bytes = file.id.get_create_plist().get_sizes()[1]

    def readinto(self, buffer: Any) -> int | None:
        start = self.tell()
        if os.pread(self.fileno(), len(_SIGNATURE), start) == _SIGNATURE:
            self._check_heap(start)
        return super().readinto(buffer)

    def _header(self, at: int) -> tuple[bool, int]:
        """Whether it is that of the free space, and the size that it states."""
        header = os.pread(self.fileno(), _HEADER, at)
        return not any(header[:2]), int.from_bytes(header[8 : 8 + self._size_bytes], "little")

    def _check_heap(self, start: int) -> None:
        at, end = start + _HEADER, start + self._header(start)[1]
        while at + _HEADER <= end:
            free, size = self._header(at)
            step = size if free else _HEADER + (size + 7) // 8 * 8
            if not 0 < step <= end - at:
                raise OSError(f"the text stored at byte {at} has a wrong length")
            at += step


def read_text_attribute(node: h5py.HLObject, name: str) -> Any:
    with _HeapCheckingFile(node.file) as checking, h5py.File(checking, "r") as file:
        return file[node.name].attrs[name]
