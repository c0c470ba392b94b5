"""Reading HDF5 files from other people: nothing outside the file is followed, and faults name the file."""

import errno
import math
import os
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sim_assets.common.errors import IncompleteEpisode, InvalidEpisode, SourceUnavailable
from sim_assets.common.lfs import pointer_message
from sim_assets.common.textfiles import UnreadableText
from sim_assets.episodes.hdf5_text import read_text_attribute

MAX_COLUMN_BYTES = 1 << 30
MAX_BLOB_BYTES = 512 << 20
RESTORE = "Restore the file from a good copy, or record the episode again."
NUMBER_KINDS = "biuf"
MAX_DEPTH = 8
_FEW_ITEMS = 4
_PLAIN_TYPES = (h5py.h5t.STRING, h5py.h5t.INTEGER, h5py.h5t.FLOAT, h5py.h5t.ENUM)
_TRANSIENT = (
    *(errno.EACCES, errno.EPERM, errno.EMFILE, errno.ENFILE, errno.ENOMEM),
    *(errno.EIO, errno.ESTALE, errno.ENOTCONN, errno.ETIMEDOUT, errno.EHOSTDOWN, errno.EHOSTUNREACH),
)
# Reading never raises these, so they come from an output that the caller writes meanwhile.
_WRITING_FAILED = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)
_H5PY_FAILURES = (KeyError, OverflowError, RuntimeError, TypeError, ValueError)


class Breach(Exception):
    """A rule of the format is broken. `opened` adds the file's name and the remedy."""


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise Breach(fault)


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Sorts what goes wrong while reading `path` into damage, and trouble that may pass."""
    try:
        yield
    except Breach as breach:
        raise InvalidEpisode(f"{path}: {breach}. {RESTORE}") from None
    except UnreadableText as error:
        raise InvalidEpisode(str(error)) from None
    except FileNotFoundError:
        if not path.parent.is_dir():
            raise SourceUnavailable(f"{path.parent}: vanished while it was being read.") from None
        raise InvalidEpisode(f"{path}: the file is missing. {RESTORE}") from None
    except BlockingIOError:
        raise IncompleteEpisode(f"{path}: another program is still writing the file.") from None
    except OSError as error:
        if error.errno in _WRITING_FAILED:
            raise
        if "already open for write" in str(error):
            raise IncompleteEpisode(
                f"{path}: another program is still writing the file, or was killed doing so (`h5clear -s` mends that)."
            ) from None
        if error.errno in _TRANSIENT:
            cause = errno.errorcode[error.errno]
            raise SourceUnavailable(f"{path}: cannot be read ({cause}). Check access to it.") from None
        damage = f"{path}: the file is damaged, cut short or not of this kind ({error}). {RESTORE}"
        raise InvalidEpisode(pointer_message(path) or damage) from None


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    """The file, for reading. What h5py raises in the block is damage to it; what our own code raises is not."""
    with blaming(path):
        try:
            with h5py.File(path, "r") as file:
                yield file
        except _H5PY_FAILURES as error:
            if not _came_from_h5py(error):
                raise
            raise OSError(str(error)) from None


def _came_from_h5py(error: Exception) -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(module.partition(".")[0] == "h5py" for module in modules)


def find(group: h5py.Group, path: str) -> Any:
    """The group or dataset at `path`, or None."""
    node = group
    for name in path.split("/"):
        node = _member(node, name, path)
    return node


def _member(group: Any, name: str, path: str) -> Any:
    """None if there is no such member. `path` is for messages."""
    stored = name.encode(errors="surrogateescape")
    if not (stored and isinstance(group, h5py.Group) and group.id.links.exists(stored)):
        return None
    is_hard = group.id.links.get_info(stored).type == h5py.h5l.TYPE_HARD
    require(is_hard, f"`{path}` is a link to another place, which is not followed")
    node = group[stored]
    if isinstance(node, h5py.Dataset):
        require(not (node.is_virtual or node.external), f"`{path}` keeps its data in another file")
    return node


def is_link(group: h5py.Group, name: str) -> bool:
    """Whether that member of `group` is a link to another place, which `find` refuses."""
    return group.id.links.get_info(name.encode(errors="surrogateescape")).type != h5py.h5l.TYPE_HARD


def attribute(node: h5py.HLObject, name: str, default: Any = None) -> Any:
    """Text or numbers. Any other type is left unread, since a damaged one crashes the HDF5 library."""
    if name not in node.attrs:
        return default
    stored = node.attrs.get_id(name).get_type()
    require(stored.get_class() in _PLAIN_TYPES, f"the attribute `{name}` of `{node.name}` is neither text nor a number")
    if stored.get_class() == h5py.h5t.STRING and stored.is_variable_str():
        return read_text_attribute(node, name)
    return node.attrs[name]


def members(group: h5py.Group, path: str) -> list[str]:
    """The names in the group at `path`; none if it is absent."""
    node = find(group, path)
    require(node is None or isinstance(node, h5py.Group), f"`{path}` is not a group")
    return [] if node is None else _names_in(node)


def _names_in(group: h5py.Group) -> list[str]:
    """h5py gives a name that is not UTF-8 as bytes. Here it is text with escapes, as a file's name would be."""
    return [name if isinstance(name, str) else name.decode(errors="surrogateescape") for name in group]


def dataset(group: h5py.Group, path: str) -> h5py.Dataset:
    """The dataset at `path`, which must be there and have rows."""
    node = find(group, path)
    require(node is not None, f"`{path}` is missing")
    require(isinstance(node, h5py.Dataset) and node.shape, f"`{path}` is not a dataset with rows")
    return node


def datasets_under(group: h5py.Group, path: str) -> Iterator[tuple[str, h5py.Dataset]]:
    """Every dataset at or below `path`, with its own path."""
    yield from _walk(find(group, path), path, 0)


def _walk(node: Any, path: str, depth: int) -> Iterator[tuple[str, h5py.Dataset]]:
    require(depth <= MAX_DEPTH, f"`{path}` is nested too deeply")
    if isinstance(node, h5py.Dataset):
        yield path, node
    elif isinstance(node, h5py.Group):
        for name in _names_in(node):
            inner = f"{path}/{name}"
            yield from _walk(_member(node, name, inner), inner, depth + 1)


def column(group: h5py.Group, path: str, dimensions: int, kinds: str = NUMBER_KINDS) -> np.ndarray:
    """A whole numeric dataset, in this machine's byte order."""
    node = dataset(group, path)
    require(node.dtype.kind in kinds, f"`{path}` has the wrong type, {node.dtype}")
    require(node.ndim == dimensions and all(node.shape[1:]), f"`{path}` has the wrong shape, {node.shape}")
    require(node.nbytes <= MAX_COLUMN_BYTES, f"`{path}` is over the limit of {MAX_COLUMN_BYTES >> 20} MiB")
    require_stored(node, path)
    return node[()].astype(node.dtype.newbyteorder("="), copy=False)


def require_stored(node: h5py.Dataset, path: str) -> None:
    """A few bytes can declare terabytes of fill values, or one chunk that unpacks to gigabytes."""
    chunk_bytes = math.prod(node.chunks or ()) * node.dtype.itemsize
    require(chunk_bytes <= MAX_COLUMN_BYTES, f"`{path}` has chunks over the limit of {MAX_COLUMN_BYTES >> 20} MiB")
    require(
        node.nbytes <= (16 << 20) + 2000 * node.id.get_storage_size(), f"`{path}` declares far more data than is stored"
    )


class Blobs:
    """A blob group: `count` byte strings stored end to end."""

    def __init__(self, file: h5py.File, path: str, count: int) -> None:
        self._bytes = dataset(file, f"{path}/bytes")
        offsets = column(file, f"{path}/offsets", 1, "iu").astype(np.int64)
        self._offsets = offsets
        require(self._bytes.dtype == np.uint8 and self._bytes.ndim == 1, f"`{path}/bytes` does not hold bytes")
        require(len(offsets) == count + 1, f"`{path}` holds {len(offsets) - 1} items instead of {count}")
        require_stored(self._bytes, f"{path}/bytes")
        sizes = np.diff(offsets)
        require(
            offsets[0] == 0 and (sizes > 0).all() and offsets[-1] == len(self._bytes),
            f"`{path}/offsets` does not rise from 0 to the size of `{path}/bytes`",
        )
        require((sizes <= MAX_BLOB_BYTES).all(), f"`{path}` has an item over {MAX_BLOB_BYTES >> 20} MiB")

    def __getitem__(self, index: int) -> bytes:
        return self._bytes[self._offsets[index] : self._offsets[index + 1]].tobytes()

    def stream(self, indices: Sequence[int]) -> Iterator[bytes]:
        """Rising `indices`. h5py holds the GIL as it reads, which stalls every encoder, so plain chunks bypass it."""
        places = self._chunk_places() if len(indices) >= _FEW_ITEMS else {}
        if not places:
            yield from map(self.__getitem__, indices)
            return
        chunk_size = self._bytes.chunks[0]
        descriptor = self._bytes.file.id.get_vfd_handle()
        for index in indices:
            start = int(self._offsets[index])
            end = int(self._offsets[index + 1])
            spans = _spans_in_file(start, end, chunk_size, places)
            data = b"".join(os.pread(descriptor, len(span), span.start) for span in spans)
            require(len(data) == end - start, "it is cut short")
            yield data

    def _chunk_places(self) -> dict[int, int]:
        """Where each chunk lies in the file, by its first byte; empty unless all are stored as they are."""
        node = self._bytes
        if not node.chunks or node.id.get_create_plist().get_nfilters() or node.file.userblock_size:
            return {}
        places: dict[int, int] = {}
        node.id.chunk_iter(lambda chunk: places.update({chunk.chunk_offset[0]: chunk.byte_offset}))
        is_complete = places.keys() >= set(range(0, len(node), node.chunks[0]))
        if not is_complete:
            return {}
        require(max(places.values()) < node.file.id.get_filesize(), "it is cut short")
        return places


def _spans_in_file(start: int, end: int, chunk_size: int, places: dict[int, int]) -> list[range]:
    """Where a dataset's bytes from `start` to `end` lie in the file. Chunks that adjoin make one span."""
    spans: list[range] = []
    for chunk_start in range(start - start % chunk_size, end, chunk_size):
        shift = places[chunk_start] - chunk_start
        span = range(max(start, chunk_start) + shift, min(end, chunk_start + chunk_size) + shift)
        if spans and spans[-1].stop == span.start:
            spans[-1] = range(spans[-1].start, span.stop)
        else:
            spans.append(span)
    return spans
