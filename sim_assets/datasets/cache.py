"""What the last build read and worked out, so that an append opens and describes only the new exports.

It lies in the folder of a dataset's versions, whose lock the caller holds.
"""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from sim_assets.common.fingerprint import FileRecord
from sim_assets.exports.contents import Contents
from sim_assets.exports.reader import Trajectory

FORMAT_VERSION = 1
_CONTENTS = "cache.npz"
_RECENT_CONTENTS = "cache.recent.npz"
_MAX_RECENT_SHARE = 0.1
_STATISTICS = "statistics.npz"


def cache_key(trajectory: Trajectory) -> str:
    return trajectory.fingerprint + trajectory.files_stamp


def _load(path: Path) -> dict[str, np.ndarray]:
    """Empty if the file is missing, damaged (the archive has checksums) or of another version."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        return {}
    return arrays if arrays.pop("format_version", None) == FORMAT_VERSION else {}


def _save(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Nothing is synced: a torn cache only costs time."""
    path.unlink(missing_ok=True)
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, format_version=np.array(FORMAT_VERSION), **arrays)


def load_statistics(folder: Path, fingerprint: str, count: int) -> dict[str, np.ndarray]:
    """Of the first `count` episodes of the version with that fingerprint; empty if they are another's."""
    arrays = _load(folder / _STATISTICS)
    if str(arrays.pop("fingerprint", "")) != fingerprint:
        return {}
    return {feature: values[:count] for feature, values in arrays.items()}


def save_statistics(folder: Path, fingerprint: str, episodes: Mapping[str, np.ndarray]) -> None:
    _save(folder / _STATISTICS, {"fingerprint": np.array(fingerprint), **episodes})


class ContentsCache:
    """The exports' contents by `cache_key`, in two files, so that an append seldom rewrites the large one."""

    def __init__(self, folder: Path, *, empty: bool) -> None:
        self._folder = folder
        self._settled = {} if empty else _load_contents(folder / _CONTENTS)
        self._recent = {} if empty else _load_contents(folder / _RECENT_CONTENTS)

    def get(self, trajectory: Trajectory) -> Contents | None:
        key = cache_key(trajectory)
        return self._recent.get(key, self._settled.get(key))

    def store(self, contents: Mapping[str, Contents]) -> None:
        """Keeps `contents`, which is not empty, for the next build."""
        recent = {key: value for key, value in contents.items() if self._settled.get(key) is not value}
        has_stale = len(contents) - len(recent) < len(self._settled)
        if has_stale or len(recent) > _MAX_RECENT_SHARE * len(self._settled):
            _save_contents(self._folder / _CONTENTS, contents)
            recent = {}
        if not recent:
            (self._folder / _RECENT_CONTENTS).unlink(missing_ok=True)
        elif any(self._recent.get(key) is not value for key, value in recent.items()):
            _save_contents(self._folder / _RECENT_CONTENTS, recent)


def _load_contents(path: Path) -> dict[str, Contents]:
    arrays = _load(path)
    if not arrays.keys() >= {"keys", "cameras", "lengths", "histograms", "sizes", "hashes"}:
        return {}
    cameras = arrays["cameras"].tolist()
    lengths = arrays["lengths"].tolist()
    sizes = arrays["sizes"].tolist()
    hashes = arrays["hashes"].tolist()
    columns = {name.removeprefix("column_"): values for name, values in arrays.items() if name.startswith("column_")}
    contents = {}
    end = 0
    for index, key in enumerate(arrays["keys"].tolist()):
        start, end = end, end + lengths[index]
        contents[key] = Contents(
            columns={name: values[start:end] for name, values in columns.items()},
            histograms=dict(zip(cameras, arrays["histograms"][index], strict=True)),
            videos=dict(zip(cameras, map(FileRecord, sizes[index], hashes[index]), strict=True)),
        )
    return contents


def _save_contents(path: Path, contents: Mapping[str, Contents]) -> None:
    entries = list(contents.values())
    cameras = list(entries[0].videos)
    arrays = {
        "keys": np.array(list(contents)),
        "cameras": np.array(cameras, str),
        "lengths": np.array([len(entry.columns["state"]) for entry in entries]),
        "histograms": np.array([[entry.histograms[camera] for camera in cameras] for entry in entries], np.uint32),
        "sizes": np.array([[entry.videos[camera].size for camera in cameras] for entry in entries], np.int64),
        "hashes": np.array([[entry.videos[camera].sha256 for camera in cameras] for entry in entries], str),
    }
    for name in entries[0].columns:
        arrays[f"column_{name}"] = np.concatenate([entry.columns[name] for entry in entries])
    _save(path, arrays)
