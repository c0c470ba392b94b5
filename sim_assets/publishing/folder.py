"""A folder as a target. A version is filled under a hidden name, and appears by one rename."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from sim_assets.common.fingerprint import FileRecord
from sim_assets.common.publish import link_or_copy, remove, staged_file, sync, write_file
from sim_assets.publishing.outgoing import DamagedVersion
from sim_assets.publishing.store import Store, Stored

_PARTIAL = ".partial"
_LEFTOVER = ".*.staging"
"""What a writer that is killed inside `staged_file` leaves."""


class FolderStore(Store):
    def __init__(self, root: Path) -> None:
        self._root = root

    def address(self, key: str) -> str:
        return str(self._root / key)

    def has_any(self, folder: str) -> bool:
        path = self._root / folder
        if not path.is_dir():
            return os.path.lexists(path)
        return any(not entry.match(_LEFTOVER) for entry in path.iterdir())

    def listing(self, folder: str) -> dict[str, Stored]:
        root = self._root / folder
        found = {}
        for parent, _, names in os.walk(root):
            for name in names:
                path = os.path.join(parent, name)
                try:
                    status = os.lstat(path)
                except FileNotFoundError:
                    continue  # another publisher has just renamed it
                found[path.removeprefix(f"{root}/")] = Stored(status.st_size, str(status.st_mtime_ns), status.st_mtime)
        return found

    def read(self, key: str) -> bytes | None:
        try:
            return (self._root / key).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, key: str, data: bytes) -> None:
        write_file(self._root / key, data)

    def upload(self, source: Path, key: str, record: FileRecord) -> None:
        """Never a link, through which a write to the copy would reach the home."""
        with staged_file(self._root / key) as staging:
            shutil.copyfile(source, staging)
            if FileRecord.of(staging) != record:
                raise DamagedVersion(source)

    def duplicate(self, source_key: str, key: str) -> None:
        with staged_file(self._root / key) as staging:
            link_or_copy(self._root / source_key, staging)

    def holds(self, key: str, record: FileRecord) -> bool:
        return FileRecord.of(self._root / key) == record

    @contextmanager
    def filling(self, folder: str) -> Iterator[str]:
        """Publishers of one dataset take turns. A version that is there already is mended in its place."""
        final = self._root / folder
        partial = final.with_name(f".{final.name}{_PARTIAL}")
        with FileLock(final.with_name(".lock")):
            filled = final if final.is_dir() else partial
            for leftover in list(filled.rglob(_LEFTOVER)):
                remove(leftover)
            yield filled.relative_to(self._root).as_posix()
            if filled == partial:
                for parent, _, _ in os.walk(partial):
                    sync(parent)
                partial.rename(final)
                sync(final.parent)
            for abandoned in list(final.parent.glob(f".v*{_PARTIAL}")):
                remove(abandoned)
