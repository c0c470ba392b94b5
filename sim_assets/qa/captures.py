"""Finding the frames in a capture folder, in any of Isaac Sim's layouts, and what is on record of its rendering."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sim_assets.common.errors import SimAssetsError, SourceUnavailable
from sim_assets.common.paths import resolve
from sim_assets.common.textfiles import UnreadableText, read_json_object
from sim_assets.qa.kinds import FAMILY_OF, RGB, Family, FrameNumber
from sim_assets.qa.layouts import Group, sort_files
from sim_assets.qa.loading import label_files
from sim_assets.qa.schema import DifferingSetting

RENDER_REPORT = "render_report.json"
_RECORDS = (RENDER_REPORT, "capture_info.json", "metadata.txt")


@dataclass(frozen=True)
class Series:
    """One camera's files of one kind."""

    folder: Path
    """Where its own results belong, relative to the capture."""
    files: dict[FrameNumber, Path] = field(default_factory=dict)


@dataclass(frozen=True)
class Capture:
    root: Path
    series: dict[tuple[str, str], Series]
    """By camera and kind."""
    other_kinds: list[str]
    """What the files that nothing checks are called."""

    def files(self) -> list[Path]:
        """Everything that QA reads."""
        found = [self.root / name for name in _RECORDS]
        for (_, kind), series in self.series.items():
            for path in series.files.values():
                found.append(path)
                if FAMILY_OF[kind] in (Family.SEGMENTATION, Family.BOXES):
                    found += label_files(path, kind)
                elif kind == RGB and path.stem.isdigit():
                    found.append(path.with_suffix(".json"))  # which marks it as a frame of PoseWriter
        return sorted(filter(Path.is_file, found))

    def is_render(self) -> bool:
        """Whether `render` wrote it, which may be asked for any choice of frames."""
        return (self.root / RENDER_REPORT).is_file()

    def recorded(self) -> dict[str, Any]:
        """What is on record of how it was rendered. Refuses a record that is damaged or cannot be read."""
        report, info, writer = (_record(self.root / name) for name in _RECORDS)
        recorded = {key: report[key] for key in ("runtime", "profile", "changes") if report.get(key)} | info
        if writer:
            recorded["writer"] = writer
        return recorded


def _record(path: Path) -> dict[str, Any]:
    try:
        return read_json_object(path)
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise SourceUnavailable(f"{path}: cannot be read ({error.strerror}). Check access to it.") from None
    except UnreadableText:
        if path.suffix == ".json":
            raise
        return {}  # other tools write a metadata.txt too


def differing_settings(
    golden: Mapping[str, Any], captured: Mapping[str, Any], prefix: str = ""
) -> list[DifferingSetting]:
    """The values that differ between two `Capture.recorded`, each under its dotted path."""
    rows: list[DifferingSetting] = []
    for key in {**golden, **captured}:
        before = golden.get(key)
        now = captured.get(key)
        if isinstance(before, dict | None) and isinstance(now, dict | None):
            rows += differing_settings(before or {}, now or {}, f"{prefix}{key}.")
        elif before != now:
            rows.append({"setting": f"{prefix}{key}", "golden": before, "captured": now})
    return rows


def read_capture(path: Path | str) -> Capture:
    """Lists the frames without decoding them. Refuses a folder that cannot be listed, and two files for one frame."""
    root = resolve(path)
    if not root.is_dir():
        raise SimAssetsError(f"{root}: no such folder. Name the folder that holds the captured frames.")
    groups: list[Group] = []
    unchecked: set[tuple[str, str]] = set()
    for folder, names in _visible_folders(root):
        contents = sort_files(root, folder.relative_to(root), names)
        groups += contents.groups
        unchecked |= contents.unchecked
    named = {(group.camera, group.kind) for group in groups if group.is_named}
    has_sure_frames = not all(group.is_guess for group in groups)
    found: dict[tuple[str, str], Series] = {}
    for group in groups:
        key = (group.camera, group.kind)
        if (group.is_guess and has_sure_frames) or (not group.is_named and key in named):
            suffix = group.files[0][1].suffix
            unchecked.add(((group.results / f"*{suffix}").as_posix(), suffix[1:]))
            continue
        series = found.setdefault(key, Series(group.results))
        for number, path in group.files:
            _add_frame(series, number, path)
    checked = {kind for _, kind in found}
    return Capture(
        root, found, sorted({f"{name} (.{suffix})" if name in checked else name for name, suffix in unchecked})
    )


def _visible_folders(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with the names of its files. Links are followed, unless they lead back up."""
    for folder, subfolders, names in os.walk(root, followlinks=True, onerror=_refuse):
        real = Path(folder).resolve()
        subfolders[:] = [
            name for name in subfolders if not name.startswith(".") and not real.is_relative_to((real / name).resolve())
        ]
        yield Path(folder), [name for name in names if not name.startswith(".")]


def _refuse(error: OSError) -> None:
    raise SimAssetsError(f"{error.filename}: cannot be read ({error.strerror}). Check access to it.")


def _add_frame(series: Series, number: FrameNumber, path: Path) -> None:
    if number in series.files:
        raise SimAssetsError(f"{series.files[number]} and {path}: both are frame {number}. Rename or move one of them.")
    series.files[number] = path
