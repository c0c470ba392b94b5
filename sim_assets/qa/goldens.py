"""Golden sets: immutable copies of a capture or a render, in numbered versions. Only a person promotes one."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import FileRecord, changed_file, digest, stamp
from sim_assets.common.lfs import pointer_message
from sim_assets.common.names import natural_key, safe_name
from sim_assets.common.publish import staged_directory, write_file
from sim_assets.common.stored import REPEATS, require_version
from sim_assets.common.textfiles import json_bytes, read_json_object, validate
from sim_assets.common.versions import VersionStore, now, version_number
from sim_assets.qa.promotions import Promotion, default_name, is_dated_before, run_checksum
from sim_assets.qa.renderers import Drawing
from sim_assets.qa.standing import FORMAT_VERSION, NO_RENDERER, PassedRun, Standing

RECORD = "golden.json"
POINTER = "current.json"


class GoldenRecord(BaseModel):
    """`golden.json`. The renderer, GPU, driver and profile are whatever the capture said of itself, or None."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    format_version: int = FORMAT_VERSION
    name: str
    version: str
    created: str
    origin: str
    renderer: Any
    gpu: Any
    driver: Any
    profile: Any
    frames: int
    fingerprint: str
    files: dict[str, FileRecord]
    """With those of its repeats."""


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

    @property
    def drawn_by(self) -> str | None:
        record = self.record
        return Drawing(record.renderer, record.gpu, record.driver, record.profile).drawn_by

    @property
    def repeats(self) -> int:
        return len({name.split("/")[1] for name in self.record.files if name.startswith(f"{REPEATS}/")})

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
        stored = self.record.model_dump(exclude={"files", "format_version"})
        return stored | {"drawn_by": self.drawn_by, "repeats": self.repeats, "path": str(self.path)}


@dataclass(frozen=True)
class Choice:
    """What a set has for one run or render."""

    name: str
    version: Path | None = None
    """It may be damaged or deleted."""
    why_none: str | None = None
    """Why there is no version, although there is a set. It completes "Nothing was compared:"."""
    is_kept: bool = False
    """Whether the run was judged before the set moved on."""


def _read_document(path: Path) -> dict[str, Any]:
    document = read_json_object(path)
    require_version(document.get("format_version"), FORMAT_VERSION, path)
    return document


@lru_cache(maxsize=16)
def _read_standing(path: Path, state: tuple[int, str]) -> Standing:
    """Cached by the file's `state`, because it lists runs, and is asked about each of them."""
    return validate(Standing, _read_document(path), path)


def _stored_standing(path: Path) -> Standing:
    return _read_standing(path, (path.stat().st_ino, stamp([path])))


class _GoldenVersions(VersionStore):
    """A set's versions, with `current.json` beside them."""

    def __init__(self, root: Path, name: str) -> None:
        super().__init__(root / safe_name(name))

    def path(self, version: str) -> Path:
        return self.folder / safe_name(version)

    def pointed_at(self) -> Path | None:
        pointer = self.folder / POINTER
        return self.path(_stored_standing(pointer).version) if pointer.is_file() else None

    def standing(self) -> Standing | None:
        if not (self.folder / POINTER).is_file():
            return None
        standing = _stored_standing(self.folder / POINTER)
        if standing.renderers:
            return standing
        try:
            drawn_by = Golden.at(self.path(standing.version)).drawn_by
        except SimAssetsError:
            drawn_by = None  # so that every run meets the damage
        return standing.with_current(standing.version, drawn_by)

    def save(self, standing: Standing) -> None:
        self.reserve()
        if standing != self.standing():
            write_file(self.folder / POINTER, json_bytes(standing.model_dump()))


class Goldens:
    """The golden sets in `folder`. `lock` gives what a writer holds; reading takes none."""

    def __init__(self, folder: Path, lock: Callable[[], AbstractContextManager[object]]) -> None:
        self._folder = folder
        self._lock = lock

    def names(self) -> list[str]:
        return sorted((_stored_standing(path).name for path in self._folder.glob(f"*/{POINTER}")), key=natural_key)

    def standing(self, name: str) -> Standing | None:
        """None if there is no such set."""
        return _GoldenVersions(self._folder, name).standing()

    def current_versions(self, name: str) -> dict[str | None, Path]:
        """Each renderer's, oldest first, even if its folder has been deleted. Empty if there is no such set."""
        store = _GoldenVersions(self._folder, name)
        standing = store.standing()
        current = sorted(standing.renderers.items(), key=lambda item: version_number(item[1])) if standing else []
        return {renderer or None: store.path(version) for renderer, version in current}

    def choose(self, name: str, drawn_by: str | None, run: str = "", checksum: str = "") -> Choice:
        """For frames of that renderer. A capture run also gives its partition and the checksum of its files."""
        store = _GoldenVersions(self._folder, name)
        standing = store.standing()
        if standing is None:
            return Choice(name)
        kept = standing.kept.get(run)
        if kept and kept.checksum == checksum:
            if kept.version and store.path(kept.version).is_dir():
                return Choice(name, store.path(kept.version), is_kept=True)
            if kept.version:
                return Choice(name, None, f"`{name}` {kept.version}, which judged the run, is deleted", is_kept=True)
            return Choice(name, None, f"the run is older than the golden set `{name}`", is_kept=True)
        if version := standing.version_for(drawn_by):
            return Choice(name, store.path(version))
        if drawn_by:
            return Choice(name, None, f"the golden set `{name}` has no version for {drawn_by}")
        return Choice(name, None, f"the run records no renderer, and the golden set `{name}` has several")

    def version_folders(self, name: str) -> list[Path]:
        """Oldest first."""
        return _GoldenVersions(self._folder, name).all()

    def versions(self, name: str) -> list[Golden]:
        return [Golden.at(path) for path in self.version_folders(name) if (path / RECORD).is_file()]

    def reserve(self, name: str, version: str = "") -> None:
        """Keeps the set's present numbers, and `version` if it is known from elsewhere, from being used again."""
        with self._lock():
            _GoldenVersions(self._folder, name).reserve(version)

    def promote(self, promotion: Promotion, name: str | None = None, passed: Sequence[PassedRun] = ()) -> Golden:
        """Copies the files into a new version, unless their renderer's current one has just the same.

        The runs that have `passed` stay with the versions that judged them.
        """
        name = name or default_name(promotion.capture.root)
        store = _GoldenVersions(self._folder, name)
        with self._lock():
            current = self.current_versions(name).get(promotion.drawing.drawn_by)
            golden = Golden.at(current) if current and (current / RECORD).is_file() else None
            files = promotion.files
            if golden is None or golden.fingerprint != digest(files) or changed_file(golden.path, files):
                path = store.next()
                golden = Golden(path, _record_of(promotion, name, path.name))
                with staged_directory(path) as staging:
                    promotion.copy_into(staging)
                    (staging / RECORD).write_bytes(json_bytes(golden.record.model_dump()))
            _make_current(store, golden, passed, undone=())
        return golden

    def rollback(self, name: str, version: str | None = None, passed: Sequence[PassedRun] = ()) -> Golden:
        """Makes `version` current for its renderer; by default, undoes the last promotion. Nothing is deleted.

        The runs that the undone versions judged are judged again. Others that have `passed` stay as they are.
        """
        store = _GoldenVersions(self._folder, name)
        self._require(name)
        with self._lock():
            standing = self._require(name)
            versions = self.versions(name)
            if version is None:
                wanted = f"version before {standing.version}"
                golden = _before_last(standing, versions)
            else:
                wanted = f"version {version}"
                path = store.find(version)
                golden = Golden.at(path) if path else None
            if golden is None:
                known = ", ".join(other.path.name for other in versions)
                raise SimAssetsError(f"`{name}` has no {wanted}. It has: {known}.")
            golden.require_intact()
            later = [other for other in versions if version_number(other.path.name) > version_number(golden.path.name)]
            undone = {other.path.name for other in later if other.drawn_by == golden.drawn_by}
            if version is None:
                undone.add(standing.version)
            _make_current(store, golden, passed, undone)
        return golden

    def release(self, name: str, runs: Collection[str] = ()) -> list[str]:
        """Has those runs, by default all, judged by the current version. Returns those that were kept from it."""
        self._require(name)
        with self._lock():
            standing = self._require(name)
            released = [run for run in standing.kept if run in runs or not runs]
            _GoldenVersions(self._folder, name).save(standing.releasing(released))
        return sorted(released, key=natural_key)

    def _require(self, name: str) -> Standing:
        standing = self.standing(name)
        if standing is None:
            raise SimAssetsError(f"There is no golden set `{name}`. Choose among: {', '.join(self.names()) or 'none'}.")
        return standing


def _before_last(standing: Standing, versions: list[Golden]) -> Golden | None:
    """The previous version of the renderer that changed last. If it has none, the set goes back to its others."""
    renderer = next((renderer for renderer, version in standing.renderers.items() if version == standing.version), None)
    earlier = [golden for golden in versions if version_number(golden.path.name) < version_number(standing.version)]
    same = [golden for golden in earlier if (golden.drawn_by or NO_RENDERER) == renderer]
    still_current = [golden for golden in earlier if golden.path.name in standing.renderers.values()]
    candidates = same or still_current or earlier
    return candidates[-1] if candidates else None


def _make_current(store: _GoldenVersions, golden: Golden, passed: Sequence[PassedRun], undone: Collection[str]) -> None:
    version = golden.path.name
    before = store.standing() or Standing(name=golden.record.name, version=version)

    def stays(run: PassedRun) -> bool:
        """A run that had nothing to be compared with is compared now, unless it is older than the golden."""
        judged = run.judged.version
        if judged is None:
            return is_dated_before(run.name, Path(golden.record.origin).name)
        return judged not in undone and judged == before.version_for(run.drawn_by)

    deleted = [other for other in before.renderers.values() if not (store.path(other) / RECORD).is_file()]
    after = before.without({*undone, *deleted}).with_current(version, golden.drawn_by).keeping(filter(stays, passed))
    checksum = run_checksum(golden.record.files)
    store.save(after.releasing({key for key, run in after.kept.items() if run.checksum == checksum}))


def _record_of(promotion: Promotion, name: str, version: str) -> GoldenRecord:
    return GoldenRecord(
        name=name,
        version=version,
        created=now(),
        origin=str(promotion.capture.root),
        **promotion.drawing._asdict(),
        frames=promotion.frames,
        fingerprint=digest(promotion.files),
        files=promotion.files,
    )
