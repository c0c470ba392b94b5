"""Reading every version of a dataset back against its hashes, and mending the older ones."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sim_assets.common.fingerprint import FileRecord
from sim_assets.common.publish import link_or_copy, staged_file
from sim_assets.datasets import lineage
from sim_assets.datasets.versions import Versions


class DamagedFile(NamedTuple):
    version: Path
    name: str
    record: FileRecord | None
    """What it should be, if that is known."""
    mended: bool = False


def mend_versions(versions: Versions) -> list[DamagedFile]:
    """The damaged files. Those of older versions are replaced by the current one's with the same hash, if any.

    An export that is made again normally has the very bytes that it had. The caller holds the lock.
    """
    damaged = list(_damaged_files(versions))
    current = versions.current()
    if not damaged or current is None or DamagedFile(current, lineage.FILES, None) in damaged:
        return damaged
    lost = {file.name for file in damaged if file.version == current}
    spares = {record: current / name for name, record in lineage.read_files(current).items() if name not in lost}
    return [
        _replaced(file, spares[file.record]) if file.version != current and file.record in spares else file
        for file in damaged
    ]


def _replaced(file: DamagedFile, spare: Path) -> DamagedFile:
    try:
        with staged_file(file.version / file.name) as staging:
            link_or_copy(spare, staging)
    except OSError:  # such as a version that someone has write-protected
        return file
    return file._replace(mended=True)


def _damaged_files(versions: Versions) -> Iterator[DamagedFile]:
    """A file that versions share is read once."""
    by_inode: dict[int, FileRecord] = {}
    for version in versions.all():
        try:
            files = lineage.read_files(version)
        except lineage.NoLineage:
            yield DamagedFile(version, lineage.FILES, None)
            continue
        for name, record in files.items():
            try:
                inode = (version / name).stat().st_ino
                if inode not in by_inode:
                    by_inode[inode] = FileRecord.of(version / name)
                is_sound = by_inode[inode] == record
            except OSError:
                is_sound = False
            if not is_sound:
                yield DamagedFile(version, name, record)
