"""A dataset's immutable versions. `<root>/<name>` is a link to the current one, in `<root>/.versions/<name>/`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from filelock import BaseFileLock, FileLock

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import FileRecord
from sim_assets.common.names import natural_key
from sim_assets.common.publish import link_or_copy, remove_if_empty, staged_file, withdraw, write_file
from sim_assets.common.stored import require_version
from sim_assets.common.textfiles import json_bytes, read_json_object
from sim_assets.datasets import lineage

FOLDER = ".versions"
FORMAT_VERSION = 1
GRACE = timedelta(days=7)
"""A training job may still be reading a version for this long after it stopped being current."""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class DamagedFile(NamedTuple):
    version: Path
    name: str
    record: FileRecord | None
    """What it should be, if that is known."""
    mended: bool = False


@dataclass(frozen=True)
class Versions:
    link: Path

    @classmethod
    def holding(cls, path: Path | str) -> "Versions":
        """The versions of the dataset at `path`, which is its link or any one version."""
        path = Path(path).absolute()
        real = path.resolve()
        if real.parent.parent.name == FOLDER:
            return cls(real.parents[2] / real.parent.name)
        if (versions := cls(path.parent.resolve() / path.name)).folder.is_dir():
            return versions
        raise SimAssetsError(
            f"{path}: has no versions. Name a dataset where sim-assets built it, such as HOME/datasets/FAMILY."
        )

    @property
    def folder(self) -> Path:
        return self.link.parent / FOLDER / self.link.name

    def lock(self) -> BaseFileLock:
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / "lock")

    def all(self) -> list[Path]:
        """Oldest first."""
        found = [path for path in self.folder.glob("v*") if re.fullmatch(r"v\d+", path.name)]
        return sorted(found, key=lambda path: natural_key(path.name))

    def current(self) -> Path | None:
        if not self.link.is_symlink():
            return None
        path = self.folder / self.link.readlink().name
        return path if path.is_dir() else None

    def named(self, name: str) -> Path:
        """By `v0002`, `v2` or `2`."""
        for path in self.all():
            if path.name.lstrip("v0") == name.lstrip("v0"):
                return path
        known = ", ".join(path.name for path in self.all()) or "none"
        raise SimAssetsError(f"{self.link}: has no version {name}. Its versions: {known}.")

    def next(self) -> Path:
        """Numbers are never used twice, even after pruning."""
        names = [path.name for path in self.all()] + list(self._history()["retired"])
        return self.folder / f"v{max((int(name[1:]) for name in names), default=0) + 1:04d}"

    def require_ours(self) -> None:
        """Whatever else is in the link's place is the user's."""
        if self.link.is_symlink():
            if self.link.readlink().parent == Path(FOLDER, self.link.name):
                return
        else:
            remove_if_empty(self.link)
            if not self.link.exists():
                return
        raise SimAssetsError(
            f"{self.link}: already exists and is not a link that sim-assets made, so it is left alone. "
            "Move it away, or choose another output folder."
        )

    def make_current(self, version: Path | None) -> None:
        """With None, the dataset has no episodes left and its link goes."""
        previous = self.current()
        if previous == version:
            return
        if previous:
            history = self._history()
            history["retired"][previous.name] = now()
            self._save(history)
        if version is None:
            self.link.unlink()
            return
        with staged_file(self.link) as staging:
            staging.symlink_to(version.relative_to(self.link.parent))

    def set_pinned(self, name: str, pinned: bool) -> Path:
        with self.lock():
            version, history = self.named(name), self._history()
            others = set(history["pinned"]) - {version.name}
            self._save(history | {"pinned": sorted(others | {version.name} if pinned else others)})
        return version

    def prunable(self, keep: int | None) -> list[Path]:
        """All but the newest `keep`, the pinned ones, and those that were current within the last week."""
        if keep is None:
            return []
        history, current, limit = self._history(), self.current(), datetime.now(UTC) - GRACE
        return [
            path
            for path in self.all()[:-keep]
            if path != current and path.name not in history["pinned"] and self._last_current(path, history) < limit
        ]

    def prune(self, keep: int | None) -> None:
        """Also deletes what a killed writer left. The caller holds the lock."""
        for path in [*self.prunable(keep), *self.folder.glob(".v*.staging")]:
            withdraw(path)

    def mend(self) -> list[DamagedFile]:
        """The damaged files. Those of older versions are replaced by the current one's with the same hash, if any.

        An export that is made again normally has the very bytes that it had. The caller holds the lock.
        """
        damaged, current, sound = list(self._damaged_files()), self.current(), {}
        if damaged and current and DamagedFile(current, lineage.FILES, None) not in damaged:
            lost = {each.name for each in damaged if each.version == current}
            sound = {record: current / name for name, record in lineage.read_files(current).items() if name not in lost}
        for position, each in enumerate(damaged):
            if each.version != current and each.record in sound:
                with suppress(OSError):  # such as a version that someone has write-protected
                    with staged_file(each.version / each.name) as staging:
                        link_or_copy(sound[each.record], staging)
                    damaged[position] = each._replace(mended=True)
        return damaged

    def _damaged_files(self) -> Iterator[DamagedFile]:
        """A file that versions share is read once."""
        read: dict[int, FileRecord] = {}
        for version in self.all():
            try:
                files = lineage.read_files(version)
            except lineage.NoLineage:
                yield DamagedFile(version, lineage.FILES, None)
                continue
            for name, record in files.items():
                try:
                    if (inode := (version / name).stat().st_ino) not in read:
                        read[inode] = FileRecord.of(version / name)
                    sound = read[inode] == record
                except OSError:
                    sound = False
                if not sound:
                    yield DamagedFile(version, name, record)

    def listing(self) -> list[dict[str, Any]]:
        history, current, rows = self._history(), self.current(), []
        for path in self.all():
            try:
                record = vars(lineage.read_record(path))
            except lineage.NoLineage:
                record = {}
            rows.append(
                {"version": path.name, "path": str(path)}
                | {key: record.get(key) for key in ("created", "format", "episodes", "frames")}
                | {"current": path == current, "pinned": path.name in history["pinned"]}
            )
        return rows

    def difference(self, old: str, new: str) -> dict[str, Any]:
        """Episodes are matched by id."""
        roots = self.named(old), self.named(new)
        before, after = ({entry.episode_id: entry for entry in lineage.read_entries(root)} for root in roots)
        first, second = map(lineage.read_record, roots)
        shared = [(before[key], entry) for key, entry in after.items() if key in before]

        def brief(entry: lineage.Entry) -> dict[str, Any]:
            return {key: getattr(entry, key) for key in ("episode_index", "episode_id", "family", "task", "name")}

        return {
            "from": roots[0].name,
            "to": roots[1].name,
            "added": [brief(entry) for key, entry in after.items() if key not in before],
            "removed": [brief(entry) for key, entry in before.items() if key not in after],
            "changed": [brief(now) for was, now in shared if was.fingerprint != now.fingerprint],
            "renumbered": [
                brief(now) | {"was": was.episode_index} for was, now in shared if was.episode_index != now.episode_index
            ],
            "settings": [key for key in ("format", "names", "contract") if getattr(first, key) != getattr(second, key)],
        }

    @staticmethod
    def _last_current(path: Path, history: dict[str, Any]) -> datetime:
        if path.name in history["retired"]:
            return datetime.fromisoformat(history["retired"][path.name])
        return datetime.fromtimestamp(path.stat().st_mtime, UTC)

    def _history(self) -> dict[str, Any]:
        path = self.folder / "history.json"
        if not path.exists():
            return {"format_version": FORMAT_VERSION, "pinned": [], "retired": {}}
        history = read_json_object(path)
        require_version(history.get("format_version"), FORMAT_VERSION, path)
        if not (isinstance(history.get("pinned"), list) and isinstance(history.get("retired"), dict)):
            raise SimAssetsError(f"{path}: lacks `pinned` or `retired`. Restore it, or delete it and pin again.")
        return history

    def _save(self, history: dict[str, Any]) -> None:
        write_file(self.folder / "history.json", json_bytes(history, indent=2))
