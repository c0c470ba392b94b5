"""Digests that decide what has to be redone."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

_ENCODER = json.JSONEncoder(sort_keys=True, check_circular=False, default=BaseModel.model_dump)


def digest(*parts: Any) -> str:
    """A digest of JSON values and settings sections; the order of keys does not matter."""
    return hashlib.sha256(_ENCODER.encode(parts).encode()).hexdigest()[:32]


def digest_with_items(*parts: Any, items: Iterable[Any]) -> str:
    """`digest(*parts, list(items))`, without holding the items."""
    hashed = hashlib.sha256(_ENCODER.encode([*parts, []]).removesuffix("]]").encode())
    separator = ""
    for item in items:
        hashed.update((separator + _ENCODER.encode(item)).encode())
        separator = _ENCODER.item_separator
    hashed.update(b"]]")
    return hashed.hexdigest()[:32]


def file_sha256(path: Path | str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class FileRecord(NamedTuple):
    size: int
    sha256: str

    @classmethod
    def of(cls, path: Path) -> "FileRecord":
        return cls(path.stat().st_size, file_sha256(path))


def changed_file(folder: Path, files: Mapping[str, FileRecord]) -> Path | None:
    """The first of `files` that is missing or different, or None. It reads them all; `SoundFiles` spares that."""
    for name, record in files.items():
        path = folder / name
        if not path.is_file() or path.stat().st_size != record.size or file_sha256(path) != record.sha256:
            return path
    return None


def stamp(paths: Iterable[Path | str]) -> str:
    """Changes whenever one of the files might have, without reading any.

    The change time is included because an edit can keep both the size and the modification time.
    """
    marks: list[object] = []
    for path in paths:
        try:
            status = os.stat(path)
            marks += status.st_size, status.st_mtime_ns, status.st_ctime_ns
        except OSError as error:
            marks.append(f"error {error.errno}")
    return hashlib.sha256(repr(marks).encode()).hexdigest()[:32]


def folder_checksum(folder: Path, names: Iterable[str]) -> str:
    return digest({name: file_sha256(folder / name) for name in names})
