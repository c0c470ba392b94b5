"""What the last build read and worked out, so that an append opens and describes only the new exports."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from sim_assets.common.fingerprint import FileRecord
from sim_assets.exports.reader import Contents, Trajectory

FORMAT_VERSION = 1


def cache_key(trajectory: Trajectory) -> str:
    return trajectory.fingerprint + trajectory.files_stamp


def _load(path: Path) -> dict[str, np.ndarray]:
    """Empty if the file is missing, damaged (the archive has checksums) or of another version."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        return arrays if arrays.pop("format_version") == FORMAT_VERSION else {}
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return {}


def _save(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """The caller holds the dataset's lock. Nothing is synced: a torn cache only costs time."""
    path.unlink(missing_ok=True)
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, format_version=np.array(FORMAT_VERSION), **arrays)


def load_statistics(path: Path, fingerprint: str, count: int) -> dict[str, np.ndarray]:
    """Of the first `count` episodes of the version with that fingerprint; empty if they are another's."""
    arrays = _load(path)
    if str(arrays.pop("fingerprint", "")) != fingerprint:
        return {}
    return {feature: values[:count] for feature, values in arrays.items()}


def save_statistics(path: Path, fingerprint: str, episodes: Mapping[str, np.ndarray]) -> None:
    _save(path, {"fingerprint": np.array(fingerprint), **episodes})


def load_cache(path: Path) -> dict[str, Contents]:
    try:
        arrays = _load(path)
        cameras, ends = arrays["cameras"].tolist(), np.cumsum(arrays["lengths"]).tolist()
        columns = {name.removeprefix("column_"): arrays[name] for name in arrays if name.startswith("column_")}
        described = zip(arrays["keys"].tolist(), arrays["sizes"].tolist(), arrays["hashes"].tolist(), strict=True)
        return {
            key: Contents(
                {name: values[start:end] for name, values in columns.items()},
                dict(zip(cameras, histograms, strict=True)),
                dict(zip(cameras, map(FileRecord, sizes, hashes), strict=True)),
            )
            for (key, sizes, hashes), histograms, start, end in zip(
                described, arrays["histograms"], [0, *ends], ends, strict=False
            )
        }
    except (ValueError, KeyError):
        return {}


def save_cache(path: Path, contents: Mapping[str, Contents]) -> None:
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
