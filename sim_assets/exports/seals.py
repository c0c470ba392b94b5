"""Telling that an export folder is as it was written, without reading a file. This module stays light."""

import hashlib
import os
from pathlib import Path

from sim_assets.common.sound_files import SoundFiles


def seal_export(folder: Path | str) -> str:
    """A short text that describes the folder's files as they are now. Keep it only if they are sound."""
    statuses = _statuses(folder)
    last_change_ns = max((status.st_ctime_ns for status in statuses.values()), default=0)
    return f"{_digest(statuses)}-{last_change_ns}"


def is_as_sealed(folder: Path | str, seal: str, linked: SoundFiles) -> bool:
    """Whether nothing has written to the folder's files since `seal` was taken. It costs a `stat` per file.

    `linked` has the videos that datasets have linked since. False does not mean damage: a copied folder gives it too.
    `update_export` then hashes the files, and gives a new seal if they are sound.
    """
    sealed_digest, _, last_change = seal.partition("-")
    try:
        statuses = _statuses(folder)
    except OSError:
        return False
    if _digest(statuses) != sealed_digest:
        return False
    last_change_ns = int(last_change)
    return all(status.st_ctime_ns <= last_change_ns or linked.has_seen(status) for status in statuses.values())


def _statuses(folder: Path | str) -> dict[str, os.stat_result]:
    return {entry.name: entry.stat() for entry in os.scandir(folder)}


def _digest(statuses: dict[str, os.stat_result]) -> str:
    described = sorted((name, status.st_ino, status.st_size, status.st_mtime_ns) for name, status in statuses.items())
    return hashlib.sha256(ascii(described).encode()).hexdigest()[:16]
