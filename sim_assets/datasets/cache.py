"""What was read from each export last time, in one file, so that an append opens only the new exports."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from sim_assets.exports.reader import Contents, Trajectory
from sim_assets.store.fingerprint import FileRecord

FORMAT_VERSION = 1


def cache_key(trajectory: Trajectory) -> str:
    return trajectory.fingerprint + trajectory.files_stamp


def load_cache(path: Path) -> dict[str, Contents]:
    """Empty if the file is missing, damaged (the archive has checksums) or of another version."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        if arrays["format_version"] != FORMAT_VERSION:
            return {}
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
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return {}


def save_cache(path: Path, contents: Mapping[str, Contents]) -> None:
    """The caller holds the dataset's lock. Nothing is synced: a torn cache only costs time."""
    entries = list(contents.values())
    cameras = list(entries[0].videos)
    arrays = {
        "format_version": np.array(FORMAT_VERSION),
        "keys": np.array(list(contents)),
        "cameras": np.array(cameras, str),
        "lengths": np.array([len(entry.columns["state"]) for entry in entries]),
        "histograms": np.array([[entry.histograms[camera] for camera in cameras] for entry in entries], np.uint32),
        "sizes": np.array([[entry.videos[camera].size for camera in cameras] for entry in entries], np.int64),
        "hashes": np.array([[entry.videos[camera].sha256 for camera in cameras] for entry in entries], str),
    }
    for name in entries[0].columns:
        arrays[f"column_{name}"] = np.concatenate([entry.columns[name] for entry in entries])
    path.unlink(missing_ok=True)
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
