"""Digests of demos as they are stored, which show at little cost which ones a change to their file has left alone.

Nothing is unpacked or converted, and h5py's low-level calls are used, as the others take several times as long.
"""

import hashlib
import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5l, h5o, h5t

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import stamp
from sim_assets.episodes import hdf5
from sim_assets.episodes.hdf5 import Breach, require

_COUNTS = ("total", "num_demos")
"""Attributes of `data` that every new demo changes, and that no reader uses."""
_SELF_CONTAINED = (h5t.INTEGER, h5t.FLOAT, h5t.ENUM, h5t.STRING)
_BLOCK_BYTES = 8 << 20


def stored_digests(path: Path, demos: Sequence[str]) -> dict[str, str]:
    """By demo, a digest of all that it holds, the masks that list it, and what the file holds beside its demos.

    A demo is left out if that cannot be told, as for damage, links, or data that is stored out of line.
    """
    digests = {}
    try:
        shared, masks = _beside_the_demos(path, stamp([path]))
        with hdf5.opened(path) as file:
            data = hdf5.find(file, "data")
            require(isinstance(data, h5py.Group), "it has no demos")
            descriptor = file.id.get_vfd_handle()
            for demo in demos:
                name = demo.encode()
                content = hashlib.sha256(shared + repr([mask for mask in masks if name in masks[mask]]).encode())
                try:
                    _add_tree(content, data.id, name, descriptor)
                except Breach:
                    continue
                digests[demo] = content.hexdigest()
    except SimAssetsError:  # reading the others says what is wrong
        pass
    return digests


@lru_cache(maxsize=8)
def _beside_the_demos(path: Path, state: str) -> tuple[bytes, dict[str, set[bytes]]]:
    """A digest of what all demos share, and each mask's demos. Cached by the file's `state`."""
    with hdf5.opened(path) as file:
        require(not file.userblock_size, "its addresses are shifted")
        return _digest_of_the_rest(file), {name: _listed_in(file, name) for name in hdf5.members(file, "mask")}


def _digest_of_the_rest(file: h5py.File) -> bytes:
    content = hashlib.sha256()
    data = hdf5.find(file, "data")
    require(isinstance(data, h5py.Group), "it has no demos")
    _add_attributes(content, file["/"])
    _add_attributes(content, data, skipped=_COUNTS)
    names = [name for name in file.id if name not in (b"data", b"mask")]
    names += [b"data/" + name for name in _names_in(data.id) if not name.startswith(b"demo_")]
    for name in names:
        _add_tree(content, file.id, name, file.id.get_vfd_handle())
    return content.digest()


def _names_in(group: h5py.h5g.GroupID) -> list[bytes]:
    names: list[bytes] = []
    group.links.iterate(names.append)
    return names


def _listed_in(file: h5py.File, mask: str) -> set[bytes]:
    node = hdf5.dataset(file, f"mask/{mask}")
    require(node.ndim == 1 and node.nbytes <= _BLOCK_BYTES, "it is no list of names")
    require(node.dtype.kind == "S" or not node.size, "it is no list of names")
    return set(node[()].tolist())


def _add_tree(content: Any, parent: h5py.h5g.GroupID, name: bytes, descriptor: int, depth: int = 0) -> None:
    require(depth <= hdf5.MAX_DEPTH and parent.links.get_info(name).type == h5l.TYPE_HARD, "it is a link")
    node = h5o.open(parent, name)
    content.update(b"%d %b\0" % (depth, name))
    is_group = isinstance(node, h5py.h5g.GroupID)
    require(is_group or isinstance(node, h5py.h5d.DatasetID), "it is a named type")
    if h5a.get_num_attrs(node):
        _add_attributes(content, h5py.Group(node) if is_group else h5py.Dataset(node))
    if is_group:
        for member in _names_in(node):
            _add_tree(content, node, member, descriptor, depth + 1)
    else:
        _add_dataset(content, node, descriptor)


def _add_attributes(content: Any, node: h5py.HLObject, skipped: Sequence[str] = ()) -> None:
    for name in node.attrs:
        if name not in skipped:
            value = hdf5.attribute(node, name)
            plain = value.tolist() if isinstance(value, np.ndarray) else value
            content.update(ascii((name, plain)).encode())


def _add_dataset(content: Any, dataset: h5py.h5d.DatasetID, descriptor: int) -> None:
    kind = dataset.get_type()
    is_text_elsewhere = isinstance(kind, h5t.TypeStringID) and kind.is_variable_str()
    require(kind.get_class() in _SELF_CONTAINED and not is_text_elsewhere, "its values are stored out of line")
    space = dataset.get_space()
    content.update(kind.encode() + space.encode())
    start = dataset.get_offset()
    if start is not None:
        _add_bytes(content, descriptor, start, dataset.get_storage_size())
    elif dataset.get_create_plist().get_layout() == h5py.h5d.CHUNKED:
        chunks: list[Any] = []
        dataset.chunk_iter(chunks.append)
        for chunk in chunks:
            content.update(repr((chunk.chunk_offset, chunk.filter_mask, chunk.size)).encode())
            _add_bytes(content, descriptor, chunk.byte_offset, chunk.size)
    else:
        require(not space.get_simple_extent_npoints(), "its values are stored out of line")


def _add_bytes(content: Any, descriptor: int, start: int, size: int) -> None:
    end = start + size
    require(end <= os.fstat(descriptor).st_size, "it is cut short")
    for offset in range(start, end, _BLOCK_BYTES):
        content.update(os.pread(descriptor, min(_BLOCK_BYTES, end - offset), offset))
