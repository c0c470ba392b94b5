"""Writing so that a reader sees the old output or the whole new one, even after a crash."""

import fcntl
import fnmatch
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.paths import resolve

_SYNC_THREADS = 32
_STAGING = ".staging"
_NEW, _OLD, _LOCK = "new", "old", "lock"


def sync(path: Path | str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def staged_file(destination: Path) -> Iterator[Path]:
    """A hidden path. What is there when the block ends without an error replaces `destination`."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    staging = destination.with_name(f".{uuid.uuid4().hex}{_STAGING}")
    try:
        yield staging
        if not staging.is_symlink():
            if not staging.exists():
                return
            sync(staging)
        staging.replace(destination)
        sync(destination.parent)
    finally:
        staging.unlink(missing_ok=True)


def write_file(destination: Path, data: bytes) -> None:
    with staged_file(destination) as staging:
        staging.write_bytes(data)


@contextmanager
def staged_directory(destination: Path) -> Iterator[Path]:
    """An empty hidden folder to fill, which replaces `destination` if the block ends without an error.

    Writers of one destination take turns. If one is killed in the instant between moving the old folder out and the
    new one in, the next writer or sweep puts the old one back.
    """
    with _workspace_of(destination) as workspace:
        new = workspace / _NEW
        new.mkdir()
        yield new
        _sync_tree(new)
        if os.path.lexists(destination):
            destination.rename(workspace / _OLD)
        new.rename(destination)
        sync(destination.parent)


@contextmanager
def taking_turns(destination: Path) -> Iterator[None]:
    """For threads and processes that look whether `destination` is there before they make it."""
    with _workspace_of(destination.with_name(f"{destination.name}.turn")):
        yield


@contextmanager
def _workspace_of(destination: Path) -> Iterator[Path]:
    """The hidden folder beside `destination`, empty and locked. What was left there is settled before and after."""
    workspace = destination.with_name(f".{destination.name}{_STAGING}")
    descriptor = _lock(workspace)
    try:
        _settle(workspace, destination)
        try:
            yield workspace
        finally:
            _settle(workspace, destination)
            remove(workspace / _LOCK)
    finally:
        os.close(descriptor)
        remove_if_empty(workspace)


def _lock(workspace: Path) -> int:
    """Makes the folder, waits for its lock, and returns the descriptor that holds it."""
    while True:
        workspace.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):  # `exist_ok` looks a second time, when the previous owner may have removed it
            workspace.mkdir()
        try:
            descriptor = os.open(workspace / _LOCK, os.O_CREAT | os.O_RDWR, 0o666)
        except FileNotFoundError:
            if workspace.is_symlink():
                raise
            continue  # the previous owner has just removed the folder
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        if os.fstat(descriptor).st_nlink:
            return descriptor
        os.close(descriptor)


def _settle(workspace: Path, destination: Path) -> None:
    """Empties the workspace, but first puts back an old folder whose replacement never arrived.

    `old` is whole for as long as `new` lies beside it. Alone, it was replaced or withdrawn, and may be half deleted.
    """
    new = workspace / _NEW
    old = workspace / _OLD
    if new.exists() and os.path.lexists(old) and not os.path.lexists(destination):
        old.rename(destination)
        sync(destination.parent)
    remove(new)
    remove(old)


def _sync_tree(root: Path) -> None:
    """Many files are synced at once, since a disk merges the requests that wait together."""
    with ThreadPoolExecutor(_SYNC_THREADS) as pool:
        list(pool.map(sync, _unsynced(root)))


def _unsynced(root: Path | str) -> Iterator[Path | str]:
    for entry in os.scandir(root):
        if entry.is_dir(follow_symlinks=False):
            yield from _unsynced(entry.path)
        elif entry.stat().st_nlink == 1:  # a hard link's data was synced when it was first published
            yield entry.path
    yield root


def withdraw(path: Path) -> None:
    """Removes a published output, which is whole for as long as it is visible, or what a killed writer left.

    If such a leftover holds the only copy of an output, that is put back in its place.
    """
    if not path.name.startswith("."):
        with _workspace_of(path) as workspace:
            if os.path.lexists(path):
                path.rename(workspace / _OLD)
        return
    output_name = path.name.removeprefix(".").removesuffix(_STAGING)
    if output_name and path.name.endswith(_STAGING) and path.is_dir() and not path.is_symlink():
        with _workspace_of(path.with_name(output_name)):
            pass  # taking the workspace settles it
    else:
        remove(path)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove_if_empty(folder: Path) -> None:
    try:
        folder.rmdir()
    except OSError:
        return


def link_or_copy(source: Path | str, destination: Path | str) -> None:
    try:
        os.link(source, destination)
    except OSError:  # another file system, no support for links, or too many of them
        shutil.copyfile(source, destination)


def file_sizes(folder: Path) -> dict[str, int]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}


def has_files(folder: str, sizes: dict[str, int]) -> bool:
    try:
        return all(os.stat(f"{folder}/{name}").st_size == size for name, size in sizes.items())
    except OSError:
        return False


def refuse_inside(output: Path, source: Path) -> None:
    if resolve(output).is_relative_to(resolve(source)):
        raise SimAssetsError(
            f"{output}: lies inside the source {source}, which is only ever read. Choose a folder outside it."
        )


def require_replaceable(output: Path, marker: str, patterns: Sequence[str]) -> None:
    """An earlier output, known by its `marker`, may be replaced, but nothing that anyone has put beside it."""
    names = {path.relative_to(output).as_posix() for path in output.rglob("*") if not path.is_dir()}
    if marker in names:
        names -= {name for pattern in (marker, *patterns) for name in fnmatch.filter(names, pattern)}
    if names or output.is_file():
        raise SimAssetsError(f"{output}: already holds other files, which would be lost. Name a new or empty folder.")
