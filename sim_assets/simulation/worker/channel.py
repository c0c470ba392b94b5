"""Messages between the platform and a worker: a JSON header, then the bytes of each array in it.

Both sides import this, so it needs only NumPy and Python 3.10. Nothing is pickled.
"""

import json
import socket
import struct
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

_LENGTH = struct.Struct("<Q")
_ARRAY = "\0array"
_SAME = "\0same"
_SMALL_BYTES = 65536


def pack(message: Mapping[str, Any]) -> list[Any]:
    """Returns the header and the arrays. These are not copied, so they must stay as they are until sent."""
    arrays: list[np.ndarray] = []
    positions: dict[int, int] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
            raise TypeError(f"a {type(value).__name__} cannot be recorded")
        if id(value) in positions:  # such as a repainted texture, which each snapshot of a batch has
            return {_SAME: positions[id(value)]}
        if value.nbytes >= _SMALL_BYTES:
            positions[id(value)] = len(arrays)
        arrays.append(value)
        return {_ARRAY: [value.dtype.str, value.shape]}

    header = json.dumps(message, default=plain).encode()
    return [_LENGTH.pack(len(header)) + header, *arrays]


def send(connection: socket.socket, packed: list[Any]) -> None:
    small = [packed[0]]  # joined, since a snapshot holds dozens of tiny arrays
    for array in packed[1:]:
        if array.nbytes < _SMALL_BYTES:
            small.append(array.tobytes())
        else:
            connection.sendall(b"".join(small))
            connection.sendall(np.ascontiguousarray(array).data.cast("B"))
            small = []
    connection.sendall(b"".join(small))


def receive(connection: socket.socket, waiting: Callable[[], None] = lambda: None) -> Any:
    """Calls `waiting` each time that the socket's receive timeout passes. Raises EOFError if the peer is gone."""

    def fill(buffer: Any) -> Any:
        rest = memoryview(buffer)
        while rest:
            try:
                count = connection.recv_into(rest, 0, socket.MSG_WAITALL)
            except BlockingIOError:
                waiting()
                continue
            if not count:
                raise EOFError
            rest = rest[count:]
        return buffer

    arrays: list[np.ndarray] = []

    def revive(value: dict[str, Any]) -> Any:
        if _SAME in value:
            return arrays[value[_SAME]]
        if _ARRAY not in value:
            return value
        kind, shape = value[_ARRAY]
        array = np.empty(shape, kind)
        fill(array.reshape(-1).view(np.uint8))
        arrays.append(array)
        return array

    (length,) = _LENGTH.unpack(fill(bytearray(_LENGTH.size)))
    return json.loads(fill(bytearray(length)), object_hook=revive)
