"""Golden sets: immutable copies of a capture or a render, in numbered versions. Only a person promotes one."""

import re
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import FileRecord, changed_file, digest
from sim_assets.common.names import natural_key, safe_name
from sim_assets.common.parallel import ordered_map
from sim_assets.common.publish import staged_directory, write_file
from sim_assets.common.stored import require_version
from sim_assets.common.textfiles import json_bytes, read_json_object
from sim_assets.episodes.formats.source.reader import SourceFormat
from sim_assets.home.layout import Home
from sim_assets.qa.captures import read_capture
from sim_assets.qa.loading import NotComparable, load

RECORD, _POINTER = "golden.json", "current.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Golden:
    path: Path
    record: dict[str, Any]

    @classmethod
    def at(cls, path: Path) -> "Golden":
        if not (path / RECORD).is_file():
            raise SimAssetsError(f"{path / RECORD}: is missing. Restore it, or promote or roll back this golden set.")
        record = read_json_object(path / RECORD)
        require_version(record.get("format_version"), FORMAT_VERSION, path / RECORD)
        return cls(path, record)

    def require_intact(self, thorough: bool = False) -> None:
        files = {name: FileRecord(*each) for name, each in self.record["files"].items()}
        if changed := changed_file(self.path, files, None if thorough else self.path / RECORD):
            raise SimAssetsError(
                f"{changed}: is missing or has changed since it was promoted. Restore it, or promote or roll back "
                f"`{self.record['name']}`."
            )

    def describe(self) -> dict[str, Any]:
        return {key: value for key, value in self.record.items() if key not in ("files", "format_version")} | {
            "path": str(self.path)
        }


def default_name(folder: Path) -> str:
    """A render's episode. For a capture, its folder without the date and time that Isaac Sim adds."""
    if (report := folder / "render_report.json").is_file() and (rendered := read_json_object(report)).get("episode_id"):
        return "{0.family}/{0.task}/{0.name}".format(SourceFormat().locate_folder(Path(rendered["episode"])))
    return re.sub(r"_\d{8}_\d{6}$", "", folder.name)


class Goldens:
    def __init__(self, home: Home) -> None:
        self._home, self._root = home, home.outputs("golden_sets")

    def names(self) -> list[str]:
        return sorted((read_json_object(path)["name"] for path in self._root.glob(f"*/{_POINTER}")), key=natural_key)

    def current_version(self, name: str) -> Path | None:
        pointer = self._root / safe_name(name) / _POINTER
        if not pointer.is_file():
            return None
        stated = read_json_object(pointer)
        require_version(stated.get("format_version"), FORMAT_VERSION, pointer)
        return pointer.with_name(safe_name(stated["version"]))

    def current(self, name: str) -> Golden | None:
        return Golden.at(path) if (path := self.current_version(name)) else None

    def versions(self, name: str) -> list[Golden]:
        found = (self._root / safe_name(name)).glob(f"v*/{RECORD}")
        return [Golden.at(path.parent) for path in sorted(found, key=lambda path: natural_key(path.parent.name))]

    def promote(self, source: Path, name: str | None = None) -> Golden:
        """Copies `source` into a new version, unless the current one has just the same files."""
        capture = read_capture(source)
        renders = self._home.outputs("state_renders")
        if name is None and renders in capture.root.parents:
            name = capture.root.relative_to(renders).as_posix()
        name, frames = (
            name or default_name(capture.root),
            [(path, kind) for (_, kind), each in capture.series.items() for path in each.files.values()],
        )
        if not frames:
            raise SimAssetsError(f"{capture.root}: holds no frames such as rgb_0000.png. Name a capture or a render.")
        try:
            for _ in ordered_map(lambda frame: load(*frame), frames):
                pass
        except NotComparable as fault:
            raise SimAssetsError(f"{fault}. Nothing is promoted.") from None
        self._home.create()
        with self._home.lock("goldens"):
            files = {path.relative_to(capture.root).as_posix(): FileRecord.of(path) for path in capture.files()}
            earlier = self.versions(name)
            for current in (each for each in earlier if each.path == self.current_version(name)):
                if current.record["fingerprint"] == digest(files) and not changed_file(current.path, files, None):
                    return current
            taken = [int(path.name[1:]) for path in (self._root / safe_name(name)).glob("v[0-9]*")]
            path = self._root / safe_name(name) / f"v{max(taken, default=0) + 1:04d}"
            recorded = capture.recorded()
            renderer = (recorded.get("runtime") or {}).get("renderer") or {}
            record = {
                "format_version": FORMAT_VERSION,
                "name": name,
                "version": path.name,
                "created": datetime.now(UTC).isoformat(timespec="seconds"),
                "origin": str(capture.root),
                "renderer": renderer.get("device") or recorded.get("renderer"),
                "gpu": renderer.get("gpu") or recorded.get("gpu"),
                "driver": renderer.get("driver") or recorded.get("driver"),
                "profile": recorded.get("profile"),
                "frames": len(frames),
                "fingerprint": digest(files),
                "files": files,
            }
            with staged_directory(path) as staging:
                for file in files:  # copied, since a capture may be overwritten in place
                    (staging / file).parent.mkdir(parents=True, exist_ok=True)
                    Path(shutil.copyfile(capture.root / file, staging / file)).chmod(0o444)
                if changed := changed_file(staging, files, None):
                    raise SimAssetsError(
                        f"{capture.root / changed.relative_to(staging)}: is still being written. Try again."
                    )
                (staging / RECORD).write_bytes(json_bytes(record))
            return self._make_current(Golden.at(path))

    def rollback(self, name: str, version: str | None = None) -> Golden:
        """Makes `version` current, by default the one before the current one. Nothing is deleted."""
        if not (current := self.current_version(name)):
            raise SimAssetsError(f"There is no golden set `{name}`. Choose among: {', '.join(self.names()) or 'none'}.")
        with self._home.lock("goldens"):
            versions = self.versions(name)
            if version is None:
                chosen = [each for each in versions if natural_key(each.path.name) < natural_key(current.name)]
            else:
                chosen = [each for each in versions if each.path.name.lstrip("v0") == version.lstrip("v0")]
            if not chosen:
                wanted = f"version {version}" if version else f"version before {current.name}"
                raise SimAssetsError(
                    f"`{name}` has no {wanted}. It has: {', '.join(each.path.name for each in versions)}."
                )
            chosen[-1].require_intact(thorough=True)
            return self._make_current(chosen[-1])

    def _make_current(self, golden: Golden) -> Golden:
        pointer = {"format_version": FORMAT_VERSION, "name": golden.record["name"], "version": golden.path.name}
        write_file(golden.path.with_name(_POINTER), json_bytes(pointer))
        return golden
