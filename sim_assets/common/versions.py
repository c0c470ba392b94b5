"""A folder of immutable, numbered versions, one of which is current. Datasets and golden sets are both kept so."""

import fcntl
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, ConfigDict, ValidationError, field_serializer

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.paths import resolve
from sim_assets.common.publish import withdraw, write_file
from sim_assets.common.stored import require_version
from sim_assets.common.textfiles import json_bytes, read_json_object

FORMAT_VERSION = 1
GRACE = timedelta(days=7)
"""A training job may still be reading a version for this long after it stopped being current."""

_NAME = re.compile(r"v[0-9]+")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def version_number(name: str) -> int:
    """2 for `v0002`, and 0 for what is no version's name."""
    return int(name[1:]) if _NAME.fullmatch(name) else 0


class Reprieve(StrEnum):
    CURRENT = "current"
    PINNED = "pinned"
    EVALUATED = "evaluated"
    """An evaluated checkpoint was trained on it."""
    NEWEST = "newest"
    RECENT = "recent"
    IN_USE = "in_use"
    PAIRED = "paired"
    """It is the validation data of a version that stays."""


@contextmanager
def using(version: Path) -> Iterator[None]:
    """Keeps it from being pruned, by the same lock as `flock --shared VERSION COMMAND` takes."""
    descriptor = os.open(version, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def unless_in_use(version: Path) -> Iterator[bool]:
    """Gives whether nobody is `using` it. If so, nobody can begin to until the block ends."""
    descriptor = os.open(version, os.O_RDONLY)
    try:
        is_free = False
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_free = True
        yield is_free
    finally:
        os.close(descriptor)


class History(BaseModel):
    """`history.json`: what the versions' own folders cannot say, and what must outlast them."""

    model_config = ConfigDict(defer_build=True)

    format_version: int = FORMAT_VERSION
    pinned: list[str]
    retired: dict[str, AwareDatetime]
    """When each version stopped being current."""
    last_number: int = 0
    """The highest that was ever given out."""

    @field_serializer("retired")
    def _as_text(self, retired: dict[str, datetime]) -> dict[str, str]:
        return {name: time.isoformat(timespec="seconds") for name, time in retired.items()}


class VersionStore(ABC):
    """A subclass says how the current version is pointed at. Whoever changes a store holds its lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @abstractmethod
    def pointed_at(self) -> Path | None:
        """The version that is meant to be current, even if its folder has been deleted."""

    def all(self) -> list[Path]:
        """Oldest first."""
        found = [path for path in self.folder.glob("v*") if _NAME.fullmatch(path.name)]
        return sorted(found, key=lambda path: version_number(path.name))

    def current(self) -> Path | None:
        path = self.pointed_at()
        return path if path is not None and path.is_dir() else None

    def find(self, name: str) -> Path | None:
        """The version called `v0002`, `v2` or `2`, or None."""
        return next((path for path in self.all() if path.name.lstrip("v0") == name.lstrip("v0")), None)

    def next(self) -> Path:
        """Where the next version goes. No number is used twice, even after its folder was deleted."""
        return self.folder / f"v{self._last_number(self.history()) + 1:04d}"

    def reserve(self, name: str = "") -> None:
        """Notes the numbers in use now, and that of the version `name`, so that they outlast their folders."""
        history = self.history()
        last_number = max(self._last_number(history), version_number(name))
        if last_number != history.last_number:
            history.last_number = last_number
            self._save(history)

    def set_pinned(self, version: Path, pinned: bool) -> None:
        history = self.history()
        names = set(history.pinned) - {version.name}
        if pinned:
            names.add(version.name)
        history.pinned = sorted(names)
        self._save(history)

    def reprieves(self, keep: int, evaluated: Container[Path], grace: timedelta = GRACE) -> dict[Path, Reprieve | None]:
        """Every version, oldest first, with any reason why it must not be pruned. `evaluated` holds real paths."""
        history = self.history()
        current = self.current()
        versions = self.all()
        limit = datetime.now(UTC) - grace

        def reprieve(version: Path) -> Reprieve | None:
            if version == current:
                return Reprieve.CURRENT
            if version.name in history.pinned:
                return Reprieve.PINNED
            if resolve(version) in evaluated:
                return Reprieve.EVALUATED
            if version in versions[-keep:]:
                return Reprieve.NEWEST
            if _last_current(version, history) >= limit:
                return Reprieve.RECENT
            with unless_in_use(version) as is_free:
                return None if is_free else Reprieve.IN_USE

        return {version: reprieve(version) for version in versions}

    def prunable(self, keep: int | None, evaluated: Container[Path]) -> list[Path]:
        if keep is None:
            return []
        return [version for version, reprieve in self.reprieves(keep, evaluated).items() if reprieve is None]

    def prune(self, keep: int | None, evaluated: Container[Path]) -> list[Path]:
        """Deletes the prunable versions and what a killed writer left, and returns them."""
        unwanted = [*self.prunable(keep, evaluated), *self.folder.glob(".v*.staging")]
        for path in unwanted:
            withdraw(path)
        return unwanted

    def history(self) -> History:
        path = self.folder / "history.json"
        if not path.exists():
            return History(pinned=[], retired={})
        document = read_json_object(path)
        require_version(document.get("format_version"), FORMAT_VERSION, path)
        try:
            return History.model_validate(document)
        except ValidationError as error:
            key = error.errors()[0]["loc"][0]
            raise SimAssetsError(
                f"{path}: `{key}` is missing or damaged. Restore the file, or delete it and pin again."
            ) from None

    def _retire_current(self) -> None:
        history = self.history()
        if previous := self.pointed_at():
            history.retired[previous.name] = datetime.now(UTC)
        history.last_number = self._last_number(history)
        self._save(history)

    def _last_number(self, history: History) -> int:
        names = [*(path.name for path in self.all()), *history.retired, *history.pinned]
        if pointed_at := self.pointed_at():
            names.append(pointed_at.name)
        return max([history.last_number, *map(version_number, names)])

    def _save(self, history: History) -> None:
        write_file(self.folder / "history.json", json_bytes(history.model_dump(), indent=2))


def _last_current(version: Path, history: History) -> datetime:
    if version.name in history.retired:
        return history.retired[version.name]
    return datetime.fromtimestamp(version.stat().st_mtime, UTC)
