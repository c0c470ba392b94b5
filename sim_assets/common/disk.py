"""How much of the disk files take, when many are hard links to the same data."""

import os
import stat
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

_BLOCK = 512


def _statuses(path: str, skipped: Container[str] = ()) -> Iterator[os.stat_result]:
    """Of `path` and all below it. It follows no link, and passes over what is deleted meanwhile."""
    try:
        status = os.lstat(path)
        names = os.listdir(path) if stat.S_ISDIR(status.st_mode) else []
    except FileNotFoundError:
        return
    yield status
    for name in names:
        if (inner := f"{path}/{name}") not in skipped:
            yield from _statuses(inner, skipped)


def _is_shared(status: os.stat_result) -> bool:
    return status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode)


class Meter:
    """Counts each file once, where it is first met, as `du` does."""

    def __init__(self) -> None:
        self._measured: set[str] = set()
        self._shared: set[tuple[int, int]] = set()

    def measure(self, paths: Iterable[Path]) -> int:
        """The bytes under `paths` that no earlier call has counted."""
        total = 0
        for path in paths:
            real = os.path.realpath(path)  # a home's folder may be a link to another disk
            if real in self._measured:
                continue
            self._measured.add(real)
            for status in _statuses(real, self._measured):
                if _is_shared(status):
                    if (status.st_dev, status.st_ino) in self._shared:
                        continue
                    self._shared.add((status.st_dev, status.st_ino))
                total += status.st_blocks * _BLOCK
        return total


def freed_by_deleting(paths: Iterable[Path]) -> list[int]:
    """The bytes that return as each of `paths` is deleted in turn. A file's return with its last link."""
    links = Counter[tuple[int, int]]()
    freed = []
    for path in paths:
        total = 0
        for status in _statuses(str(path)):
            if _is_shared(status):
                links[status.st_dev, status.st_ino] += 1
                if links[status.st_dev, status.st_ino] < status.st_nlink:
                    continue
            total += status.st_blocks * _BLOCK
        freed.append(total)
    return freed
