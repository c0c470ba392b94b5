"""What builds have read of each export, so that an append opens only the new ones and no build holds them all.

It lies in the folder of a dataset's versions, whose lock the caller holds. Nothing is synced: a torn file fails its
checksum, which only costs time.
"""

import json
import math
import os
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sim_assets.common.fingerprint import FileRecord
from sim_assets.common.publish import remove
from sim_assets.common.sound_files import SoundFiles
from sim_assets.exports.contents import Contents, read_contents
from sim_assets.exports.extras import Levels
from sim_assets.exports.reader import Trajectory

FORMAT_VERSION = 1
_OF_EARLIER_RELEASES = ("cache.npz", "cache.recent.npz", "statistics.npz")


def cache_key(trajectory: Trajectory) -> str:
    return trajectory.fingerprint + trajectory.files_stamp


class ContentsCache:
    """A file for each export, named by its `cache_key`."""

    def __init__(self, versions_folder: Path, *, empty: bool) -> None:
        self._folder = versions_folder / "cache"
        for name in _OF_EARLIER_RELEASES:
            remove(versions_folder / name)
        if empty:
            remove(self._folder)
        self._folder.mkdir(exist_ok=True)

    def has(self, trajectory: Trajectory) -> bool:
        return os.path.exists(self._path(trajectory))

    def get(self, trajectory: Trajectory) -> Contents | None:
        try:
            with open(self._path(trajectory), "rb") as file:
                checksum = file.read(4)
                data = file.read()
        except FileNotFoundError:
            return None
        return _decoded(data) if checksum == _checksum(data) else None

    def read(self, trajectory: Trajectory, sound: SoundFiles) -> Contents:
        """From the export itself if the cache has lost it."""
        contents = self.get(trajectory)
        if contents is None:
            contents = read_contents(trajectory, sound)
            self.put(trajectory, contents)
        return contents

    def put(self, trajectory: Trajectory, contents: Contents) -> None:
        data = _encoded(contents)
        with open(self._path(trajectory), "wb") as file:
            file.write(_checksum(data) + data)

    def keep_only(self, trajectories: Iterable[Trajectory]) -> None:
        stale = set(os.listdir(self._folder))
        for trajectory in trajectories:
            stale.discard(cache_key(trajectory))
        for name in stale:
            remove(self._folder / name)

    def _path(self, trajectory: Trajectory) -> str:
        return f"{self._folder}/{cache_key(trajectory)}"


def _checksum(data: bytes) -> bytes:
    """A file of another version fails it too."""
    return zlib.crc32(data, FORMAT_VERSION).to_bytes(4)


def _encoded(contents: Contents) -> bytes:
    """A line of JSON, then the arrays that it lists. An `.npz` takes twenty times as long to open."""
    groups = [
        contents.columns,
        contents.histograms,
        {name: levels.values for name, levels in contents.levels.items()},
        {name: levels.counts for name, levels in contents.levels.items()},
    ]
    listed = [[(name, array.dtype.str, array.shape) for name, array in group.items()] for group in groups]
    header = json.dumps([contents.videos, listed]).encode()
    return b"".join([header, b"\n", *(array.tobytes() for group in groups for array in group.values())])


def _decoded(data: bytes) -> Contents:
    offset = data.index(b"\n") + 1
    videos, listed = json.loads(data[:offset])
    groups = []
    for arrays in listed:
        group = {}
        for name, dtype, shape in arrays:
            group[name] = np.frombuffer(data, dtype, math.prod(shape), offset).reshape(shape)
            offset += group[name].nbytes
        groups.append(group)
    columns, histograms, values, counts = groups
    records = {name: FileRecord(*record) for name, record in videos.items()}
    return Contents(columns, histograms, records, {name: Levels(values[name], counts[name]) for name in values})
