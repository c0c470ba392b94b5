"""Finding the frames in a capture folder, in any of Isaac Sim's layouts, and what is on record of its rendering."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sim_assets.common.errors import SimAssetsError, SourceUnavailable
from sim_assets.common.paths import resolve
from sim_assets.common.textfiles import UnreadableText, read_json_object
from sim_assets.qa.kinds import FAMILY_OF, RGB, Family, FrameNumber
from sim_assets.qa.loading import label_files
from sim_assets.qa.schema import DifferingSetting

ONLY_CAMERA = "default"
"""The name of the camera in the layouts that have no name for it."""

_RECORDS = ("render_report.json", "capture_info.json", "metadata.txt")
_KINDS = "|".join(["pointcloud_[a-z]+", "pointcloud", "motion_vectors", "occlusion", *FAMILY_OF])
_FRAME_NAME = re.compile(
    rf"(?:(?P<camera>.+?)_)??(?P<kind>{_KINDS})_"
    r"(?:(?P<time>\d+\.\d+)|(?P<index>\d+)(?:_(?P<second>\d+))?)"
    r"\.(?P<suffix>(?i:png|jpe?g|npy|tiff?))",
    re.ASCII,
)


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
    """Those that nothing checks."""

    def files(self) -> list[Path]:
        """Everything that QA reads."""
        found = [self.root / name for name in _RECORDS]
        for (_, kind), series in self.series.items():
            for path in series.files.values():
                found.append(path)
                if FAMILY_OF[kind] in (Family.SEGMENTATION, Family.BOXES):
                    found += label_files(path, kind)
        return sorted(filter(Path.is_file, found))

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
    """Lists the frames without opening them. Refuses a folder that cannot be listed, and two files for one frame."""
    root = resolve(path)
    if not root.is_dir():
        raise SimAssetsError(f"{root}: no such folder. Name the folder that holds the captured frames.")
    found: dict[tuple[str, str], Series] = {}
    other_kinds = set()
    for folder, names in _visible_folders(root):
        relative = folder.relative_to(root)
        matches = list(filter(None, map(_FRAME_NAME.fullmatch, names)))
        exact_stems = {_stem(match) for match in matches if match["suffix"].lower() in ("npy", "tif", "tiff")}
        by_second = _counts_by_second_number(matches)
        for match in matches:
            kind = match["kind"]
            if kind not in FAMILY_OF or (kind == "normals" and match["suffix"] == "npy"):
                other_kinds.add(kind)
            elif not _is_preview(match, exact_stems):
                camera, results = _camera_and_results(relative, match["camera"] or "", kind)
                series = found.setdefault((camera, kind), Series(results))
                _add_frame(series, _frame_number(match, by_second), folder / match.string)
    return Capture(root, found, sorted(other_kinds))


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


def _stem(match: re.Match[str]) -> str:
    return match.string.rpartition(".")[0]


def _counts_by_second_number(matches: list[re.Match[str]]) -> bool:
    """In `rgb_7_0000.png` a timed trigger's counter comes first. It counts the frames, unless it never changes."""
    doubles = [match for match in matches if match["second"]]
    return len({match["index"] for match in doubles}) == 1 and len({match["second"] for match in doubles}) > 1


def _is_preview(match: re.Match[str], exact_stems: set[str]) -> bool:
    """Whether the file is only a picture of depth or of boxes, whose numbers are in another."""
    family = FAMILY_OF[match["kind"]]
    suffix = match["suffix"].lower()
    if family is Family.DEPTH:
        return suffix == "png" and _stem(match) in exact_stems
    return family is Family.BOXES and suffix != "npy"


def _camera_and_results(folder: Path, prefix: str, kind: str) -> tuple[str, Path]:
    """The camera of a file in `folder` whose name starts with `prefix`, and where its results belong."""
    in_folder_of_kind = folder.name == kind
    camera = (folder.parent if in_folder_of_kind else folder) / prefix
    results = folder / prefix
    if kind != RGB and not in_folder_of_kind:
        results /= kind
    return camera.as_posix() if camera.parts else ONLY_CAMERA, results


def _frame_number(match: re.Match[str], by_second: bool) -> FrameNumber:
    if match["time"]:
        return float(match["time"])
    return int(match["second"] if by_second and match["second"] else match["index"])


def _add_frame(series: Series, number: FrameNumber, path: Path) -> None:
    if number in series.files:
        raise SimAssetsError(f"{series.files[number]} and {path}: both are frame {number}. Rename or move one of them.")
    series.files[number] = path
