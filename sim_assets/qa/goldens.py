"""Golden sets: immutable copies of a capture or a render, in numbered versions. Only a person promotes one."""

import re
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import FileRecord, changed_file, digest, stamp
from sim_assets.common.lfs import pointer_message
from sim_assets.common.names import natural_key, safe_name
from sim_assets.common.parallel import ordered_map
from sim_assets.common.publish import staged_directory, write_file
from sim_assets.common.stored import require_version
from sim_assets.common.textfiles import json_bytes, read_json_object, validate
from sim_assets.common.versions import VersionStore, now, version_number
from sim_assets.episodes.formats.source.reader import SourceFormat
from sim_assets.qa.captures import Capture, read_capture
from sim_assets.qa.loading import NotComparable, load

RECORD = "golden.json"
POINTER = "current.json"
FORMAT_VERSION = 1


class _Pointer(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    format_version: int = FORMAT_VERSION
    name: str
    version: str


class GoldenRecord(_Pointer):
    """`golden.json`. The renderer, GPU, driver and profile are whatever the capture said of itself, or None."""

    created: str
    origin: str
    renderer: Any
    gpu: Any
    driver: Any
    profile: Any
    frames: int
    fingerprint: str
    files: dict[str, FileRecord]


@dataclass(frozen=True)
class Golden:
    """One version of a golden set."""

    path: Path
    record: GoldenRecord

    @classmethod
    def at(cls, path: Path) -> "Golden":
        """Refuses a version whose record is missing or damaged."""
        if not (path / RECORD).is_file():
            raise SimAssetsError(f"{path / RECORD}: is missing. Restore it, or promote or roll back this golden set.")
        return cls(path, validate(GoldenRecord, _read_document(path / RECORD), path / RECORD))

    @property
    def fingerprint(self) -> str:
        """Of the frames and other files that were promoted, whatever the version's number."""
        return self.record.fingerprint

    def stamp(self) -> str:
        """Changes when a file is damaged, and again when it is restored. It costs a `stat` per file."""
        return stamp(f"{self.path}/{name}" for name in (RECORD, *self.record.files))

    def require_intact(self) -> None:
        """Hashes every file, which costs little beside decoding it, and refuses one that is missing or changed."""
        if changed := changed_file(self.path, self.record.files):
            raise SimAssetsError(
                pointer_message(changed)
                or f"{changed}: is missing or has changed since it was promoted. Restore it, or promote or roll back "
                f"`{self.record.name}`."
            )

    def describe(self) -> dict[str, Any]:
        """What the commands print as JSON."""
        return self.record.model_dump(exclude={"files", "format_version"}) | {"path": str(self.path)}


@dataclass(frozen=True)
class Promotion:
    """A capture or a render whose frames can all be read."""

    capture: Capture
    frames: int

    @classmethod
    def of(cls, source: Path) -> "Promotion":
        """Refuses a folder with no frames, or with one that cannot be read."""
        capture = read_capture(source)
        frames = [(path, kind) for (_, kind), series in capture.series.items() for path in series.files.values()]
        if not frames:
            raise SimAssetsError(f"{capture.root}: holds no frames such as rgb_0000.png. Name a capture or a render.")
        try:
            for _ in ordered_map(lambda frame: load(*frame), frames):
                pass
        except NotComparable as fault:
            raise SimAssetsError(f"{fault}. Nothing is promoted.") from None
        return cls(capture, len(frames))


def default_name(folder: Path) -> str:
    """A render's episode. For a capture, its folder without the date and time that Isaac Sim adds."""
    report = folder / "render_report.json"
    rendered = read_json_object(report) if report.is_file() else {}
    if rendered.get("episode_id"):
        location = SourceFormat().locate_folder(Path(rendered["episode"]))
        return f"{location.family}/{location.task}/{location.name}"
    return re.sub(r"_\d{8}_\d{6}$", "", folder.name)


def _read_document(path: Path) -> dict[str, Any]:
    document = read_json_object(path)
    require_version(document.get("format_version"), FORMAT_VERSION, path)
    return document


def _read_pointer(path: Path) -> _Pointer:
    return validate(_Pointer, _read_document(path), path)


class _GoldenVersions(VersionStore):
    """A set's versions, with `current.json` beside them."""

    def __init__(self, root: Path, name: str) -> None:
        super().__init__(root / safe_name(name))
        self._name = name

    def pointed_at(self) -> Path | None:
        pointer = self.folder / POINTER
        return self.folder / safe_name(_read_pointer(pointer).version) if pointer.is_file() else None

    def _point_at(self, version: Path) -> None:
        write_file(self.folder / POINTER, json_bytes(_Pointer(name=self._name, version=version.name).model_dump()))


class Goldens:
    """The golden sets in `folder`. `lock` gives what a writer holds; reading takes none."""

    def __init__(self, folder: Path, lock: Callable[[], AbstractContextManager[object]]) -> None:
        self._folder = folder
        self._lock = lock

    def names(self) -> list[str]:
        return sorted((_read_pointer(path).name for path in self._folder.glob(f"*/{POINTER}")), key=natural_key)

    def current_version(self, name: str) -> Path | None:
        """The folder of the current version, even if it has been deleted. None if there is no such set."""
        return _GoldenVersions(self._folder, name).pointed_at()

    def current(self, name: str) -> Golden | None:
        path = self.current_version(name)
        return None if path is None else Golden.at(path)

    def versions(self, name: str) -> list[Golden]:
        """Oldest first."""
        return [Golden.at(path) for path in _GoldenVersions(self._folder, name).all() if (path / RECORD).is_file()]

    def reserve(self, name: str, version: str = "") -> None:
        """Keeps the set's present numbers, and `version` if it is known from elsewhere, from being used again."""
        with self._lock():
            _GoldenVersions(self._folder, name).reserve(version)

    def promote(self, promotion: Promotion, name: str | None = None) -> Golden:
        """Copies the frames into a new version, unless the current one has just the same files."""
        capture = promotion.capture
        name = name or default_name(capture.root)
        store = _GoldenVersions(self._folder, name)
        with self._lock():
            files = {path.relative_to(capture.root).as_posix(): FileRecord.of(path) for path in capture.files()}
            current = store.current()
            if current is not None and (current / RECORD).is_file():
                golden = Golden.at(current)
                if golden.fingerprint == digest(files) and not changed_file(current, files):
                    return golden
            path = store.next()
            record = _record_of(promotion, name, path.name, files)
            with staged_directory(path) as staging:
                _copy_files(capture.root, staging, files)
                (staging / RECORD).write_bytes(json_bytes(record.model_dump()))
            store.make_current(path)
        return Golden(path, record)

    def rollback(self, name: str, version: str | None = None) -> Golden:
        """Makes `version` current, by default the one before the current one. Nothing is deleted."""
        store = _GoldenVersions(self._folder, name)
        current = store.pointed_at()
        if current is None:
            raise SimAssetsError(f"There is no golden set `{name}`. Choose among: {', '.join(self.names()) or 'none'}.")
        with self._lock():
            paths = [golden.path for golden in self.versions(name)]
            if version is None:
                wanted = f"version before {current.name}"
                earlier = [path for path in paths if version_number(path.name) < version_number(current.name)]
                chosen = earlier[-1] if earlier else None
            else:
                wanted = f"version {version}"
                chosen = store.find(version)
            if chosen is None:
                raise SimAssetsError(f"`{name}` has no {wanted}. It has: {', '.join(path.name for path in paths)}.")
            golden = Golden.at(chosen)
            golden.require_intact()
            store.make_current(chosen)
        return golden


def _record_of(promotion: Promotion, name: str, version: str, files: dict[str, FileRecord]) -> GoldenRecord:
    recorded = promotion.capture.recorded()
    runtime = recorded.get("runtime") or {}
    renderer = runtime.get("renderer") or {}
    return GoldenRecord(
        name=name,
        version=version,
        created=now(),
        origin=str(promotion.capture.root),
        renderer=renderer.get("device") or recorded.get("renderer"),
        gpu=renderer.get("gpu") or recorded.get("gpu"),
        driver=renderer.get("driver") or recorded.get("driver"),
        profile=recorded.get("profile"),
        frames=promotion.frames,
        fingerprint=digest(files),
        files=files,
    )


def _copy_files(source: Path, destination: Path, files: dict[str, FileRecord]) -> None:
    """Copied rather than linked, since a capture may be overwritten in place."""
    for name in files:
        copy = destination / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, copy)
        copy.chmod(0o444)
    if changed := changed_file(destination, files):
        raise SimAssetsError(f"{source / changed.relative_to(destination)}: is still being written. Try again.")
