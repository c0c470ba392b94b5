"""File permissions in a home that a group of users shares."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_SHARED = stat.S_IWGRP | stat.S_ISGID
_GROUP_READS_AND_WRITES = stat.S_IRGRP | stat.S_IWGRP


def write_for_the_group(root: Path) -> None:
    """Opens this process's new files to the group, if the folder is group-writable and hands down its group."""
    if root.is_dir() and root.stat().st_mode & _SHARED == _SHARED:
        umask = os.umask(0o077)  # it cannot be read without being set
        os.umask(umask & ~stat.S_IRWXG)


def _open_to_the_group(database: Path) -> None:
    with suppress(FileNotFoundError):  # the history is being wiped
        status = database.stat()
        if status.st_uid == os.geteuid() and not status.st_mode & stat.S_IWGRP:
            database.chmod(stat.S_IMODE(status.st_mode) | _GROUP_READS_AND_WRITES)


@contextmanager
def sharing_databases(folder: Path) -> Iterator[None]:
    """If `folder` is group-writable, so are this user's databases in it, and those that the block makes.

    SQLite never makes a file that the group can write, whatever the umask. It does keep the mode of one that is there.
    """
    import sqlalchemy

    if not folder.stat().st_mode & stat.S_IWGRP:
        yield
        return

    def before_connecting(dialect: Any, record: Any, arguments: list[Any], options: dict[str, Any]) -> None:
        if dialect.name != "sqlite":
            return
        database = Path(arguments[0])
        if database.is_relative_to(folder) and not database.exists():
            database.touch()

    for database in folder.rglob("*.db"):
        _open_to_the_group(database)
    sqlalchemy.event.listen(sqlalchemy.Engine, "do_connect", before_connecting)
    try:
        yield
    finally:
        sqlalchemy.event.remove(sqlalchemy.Engine, "do_connect", before_connecting)
