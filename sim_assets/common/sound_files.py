"""Knowing that files still have their hashes, without reading them again.

A size and a modification time can be kept or put back by whoever overwrites a file. Its change time cannot, so a file
is trusted only while its inode, size and both times are those that it had when it was last known to be sound. Making
or removing a hard link moves the change time too, so whoever does that to a sound file says so here.
"""

import os
import zlib
from array import array
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import chain
from pathlib import Path
from threading import Lock

from sim_assets.common.fingerprint import FileRecord, file_sha256, stamp
from sim_assets.common.publish import write_file

_MISSING = (FileNotFoundError, NotADirectoryError)


def _identity(status: os.stat_result) -> int:
    """Survives linking. A tuple of integers hashes alike in every process."""
    return hash((status.st_ino, status.st_size, status.st_mtime_ns))


def _state(status: os.stat_result) -> int:
    return hash((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def _content(record: FileRecord) -> int:
    return zlib.crc32(record.sha256.encode(errors="replace"))


def _joined(state: int, content: int) -> int:
    """One number takes a third of the memory of a pair, and a build holds several for each episode."""
    return state << 32 | content


def _parted(joined: int) -> tuple[int, int]:
    return divmod(joined, 1 << 32)


@lru_cache(maxsize=8)
def _read_ledger(path: Path, file_stamp: str) -> dict[int, int]:
    """State to content. A missing or damaged ledger matches no file, which only costs time."""
    try:
        numbers = array("q", path.read_bytes())
    except (OSError, ValueError):
        return {}
    return dict(zip(numbers[::2], numbers[1::2], strict=False))


class SoundFiles:
    """The files that earlier runs found sound, as their ledgers say, and those that this run has."""

    def __init__(self, ledger: Path | None = None, other_ledgers: Iterable[Path] = ()) -> None:
        """`other_ledgers` are listed and read only once a file is not in `ledger`."""
        self._ledger = {} if ledger is None else _read_ledger(ledger, stamp([ledger]))
        self._other_paths = other_ledgers
        self._others: list[dict[int, int]] | None = None
        self._listing = Lock()
        self._seen: dict[int, int] = {}
        """Identity to state and content, as `_joined` has them."""

    def has_seen(self, status: os.stat_result) -> bool:
        """Whether a file in just this state was sound."""
        return self._known_content(_identity(status), _state(status)) is not None

    def knows(self, folder: Path, files: Mapping[str, FileRecord]) -> bool:
        """Whether all of `files` are known to be as recorded. It costs a `stat` each, and reads none."""
        prefix = f"{folder}/"
        try:
            return all(self._confirm(os.stat(prefix + name), record) for name, record in files.items())
        except OSError:
            return False

    def changed_file(self, folder: Path, files: Mapping[str, FileRecord]) -> Path | None:
        """The first of `files` that is missing or different, or None. Only those that are not known are read."""
        prefix = f"{folder}/"
        for name, record in files.items():
            try:
                status = os.stat(prefix + name)
                if status.st_size != record.size:
                    return folder / name
                if not self._confirm(status, record) and self.read(prefix + name) != record:
                    return folder / name
            except _MISSING:
                return folder / name
        return None

    def read(self, path: Path | str) -> FileRecord:
        """Hashes a file, and remembers what it held."""
        status = os.stat(path)
        record = FileRecord(status.st_size, file_sha256(path))
        self.trust(status, record)
        return record

    def trust(self, status: os.stat_result, record: FileRecord) -> None:
        """Takes the caller's word that a file in this state holds `record`."""
        self._seen[_identity(status)] = _joined(_state(status), _content(record))

    def placed(self, path: str, record: FileRecord) -> bool:
        """Notes a new link to a sound file, or a copy of one. False if the file has been written to meanwhile."""
        status = os.stat(path)
        is_copy = status.st_nlink == 1
        if not is_copy and _identity(status) not in self._seen:
            return False
        self.trust(status, record)
        return True

    def unlinked(self, paths: Iterable[str]) -> None:
        """Notes that other links to these files have just been removed."""
        for path in paths:
            try:
                status = os.stat(path)
            except _MISSING:
                continue
            seen = self._seen.get(_identity(status))
            if seen is not None:
                self._seen[_identity(status)] = _joined(_state(status), _parted(seen)[1])

    def save(self, ledger: Path, *, complete: bool) -> None:
        """Unless this run has seen all the files that `ledger` is for, what it held before stays in it."""
        earlier = _read_ledger(ledger, stamp([ledger]))
        is_known = all(earlier.get(state) == content for state, content in map(_parted, self._seen.values()))
        if is_known and (not complete or len(earlier) == len(self._seen)):
            return
        entries: Iterable[tuple[int, int]] = map(_parted, self._seen.values())
        if not complete:
            entries = (earlier | dict(entries)).items()
        write_file(ledger, array("q", chain.from_iterable(entries)).tobytes())

    def _confirm(self, status: os.stat_result, record: FileRecord) -> bool:
        identity = _identity(status)
        state = _state(status)
        content = _content(record)
        if self._known_content(identity, state) != content:
            return False
        self._seen[identity] = _joined(state, content)
        return True

    def _known_content(self, identity: int, state: int) -> int | None:
        if state in self._ledger:
            return self._ledger[state]
        seen = self._seen.get(identity)
        if seen is not None and _parted(seen)[0] == state:
            return _parted(seen)[1]
        return next((ledger[state] for ledger in self._other_ledgers() if state in ledger), None)

    def _other_ledgers(self) -> list[dict[int, int]]:
        with self._listing:
            if self._others is None:
                self._others = [_read_ledger(path, stamp([path])) for path in self._other_paths]
            return self._others
