"""The record codec of source episodes: one zlib stream around one MessagePack value with typed arrays."""

import math
import zlib
from typing import Any

import msgpack
import numpy as np

MAX_RECORD_BYTES = 512 << 20
_MAX_TUPLE_DEPTH = 32
_ARRAY, _TUPLE = 1, 2


class DamagedRecord(ValueError):
    """The message is only the cause. The caller adds which record it is."""


def encode_record(value: Any) -> bytes:
    """Plain values, tuples and NumPy arrays. Anything else raises TypeError."""
    return zlib.compress(_pack(value), 1)


def decode_record(data: bytes) -> Any:
    """The value that `encode_record` was given. Raises `DamagedRecord` for anything else."""
    stream = zlib.decompressobj()
    try:
        packed = stream.decompress(data, MAX_RECORD_BYTES)
    except zlib.error as error:
        raise DamagedRecord(str(error)) from None
    if stream.unconsumed_tail:
        raise DamagedRecord(f"it unpacks to more than the limit of {MAX_RECORD_BYTES >> 20} MiB")
    if not stream.eof or stream.unused_data:
        raise DamagedRecord("it is not exactly one zlib stream")
    try:
        return _unpack(packed, 0)
    except (ValueError, TypeError, OverflowError, SyntaxError) as error:  # msgpack's, and NumPy's on a type or shape
        raise DamagedRecord(str(error) or type(error).__name__) from None


def _pack(value: Any) -> bytes:
    return msgpack.packb(value, default=_pack_typed, strict_types=True)


def _pack_typed(value: Any) -> Any:
    if isinstance(value, np.ndarray) and not value.dtype.hasobject and value.dtype.names is None:
        return msgpack.ExtType(_ARRAY, _pack([value.dtype.str, list(value.shape), value.tobytes()]))
    if isinstance(value, np.generic):
        return value.item()
    if type(value) is tuple:
        return msgpack.ExtType(_TUPLE, _pack(list(value)))
    raise TypeError(f"a record cannot hold this {type(value).__name__}")


def _unpack(data: bytes, depth: int) -> Any:
    if depth > _MAX_TUPLE_DEPTH:
        raise ValueError("its tuples are nested too deeply")
    return msgpack.unpackb(
        data, strict_map_key=False, ext_hook=lambda code, payload: _unpack_typed(code, payload, depth + 1)
    )


def _unpack_typed(code: int, payload: bytes, depth: int) -> Any:
    if code not in (_ARRAY, _TUPLE):
        raise ValueError(f"extension type {code} is unknown")
    items = _unpack(payload, depth)
    if not isinstance(items, list):
        raise ValueError("an extension does not hold a list")
    if code == _TUPLE:
        return tuple(items)
    type_string, shape, data = items
    if not isinstance(type_string, str) or np.dtype(type_string).hasobject:
        raise ValueError(f"array type {type_string!r} is not allowed")
    dtype = np.dtype(type_string)
    if not isinstance(shape, list) or any(type(size) is not int or size < 0 for size in shape):
        raise ValueError(f"array shape {shape!r} is not a list of sizes")
    if not isinstance(data, bytes) or len(data) != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"array data does not fit shape {shape}")
    return np.frombuffer(data, dtype).reshape(shape).copy()
