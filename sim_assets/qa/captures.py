"""Finding the frames in a capture folder, in any of Isaac Sim's layouts, and pairing them with a golden's."""

import bisect
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.names import natural_key
from sim_assets.common.textfiles import UnreadableText, read_json_object
from sim_assets.qa.frames import Pair
from sim_assets.qa.loading import BOXES, DEPTH, FAMILY_OF, RGB, SEGMENTATION, label_files, load

ONLY_CAMERA = "default"
"""The name of the camera in the layouts that have no name for it."""

_RECORDS = ("render_report.json", "capture_info.json", "metadata.txt")
_TIME_TOLERANCE_S = 0.01
_KINDS = "|".join(["pointcloud_[a-z]+", "pointcloud", "motion_vectors", "occlusion", *FAMILY_OF])
_FILE = re.compile(
    rf"(?:(?P<camera>.+?)_)??(?P<kind>{_KINDS})_(?:(?P<time>\d+\.\d+)|(?P<index>\d+)(?:_(?P<second>\d+))?)\.(?i:png|jpe?g|npy|tiff?)",
    re.ASCII,
)


@dataclass(frozen=True)
class Series:
    """One camera's files of one kind."""

    folder: Path
    """Where its own results belong, relative to the capture."""
    files: dict[int | float, Path] = field(default_factory=dict)
    """By the number in the name: an index, or seconds."""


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
                found += [path, *(label_files(path, kind) if FAMILY_OF[kind] in (SEGMENTATION, BOXES) else ())]
        return sorted(filter(Path.is_file, found))

    def recorded(self) -> dict[str, Any]:
        """What is on record of how it was rendered."""
        report, info, writer = (_record(self.root / name) for name in _RECORDS)
        rendered = {key: report[key] for key in ("runtime", "profile", "changes") if report.get(key)}
        return rendered | info | ({"writer": writer} if writer else {})


def _record(path: Path) -> dict[str, Any]:
    try:
        return read_json_object(path)
    except FileNotFoundError:
        return {}
    except UnreadableText:
        if path.suffix == ".json":
            raise
        return {}  # other tools write a metadata.txt too


def differing_settings(golden: Mapping[str, Any], captured: Mapping[str, Any], path: str = "") -> list[dict[str, Any]]:
    rows = []
    for key in {**golden, **captured}:
        before, now = golden.get(key), captured.get(key)
        if isinstance(before or now, dict) and all(isinstance(each, dict | None) for each in (before, now)):
            rows += differing_settings(before or {}, now or {}, f"{path}{key}.")
        elif before != now:
            rows.append({"setting": f"{path}{key}", "golden": before, "captured": now})
    return rows


def read_capture(path: Path | str) -> Capture:
    root = Path(path).resolve()
    if not root.is_dir():
        raise SimAssetsError(f"{root}: no such folder. Name the folder that holds the captured frames.")
    found: dict[tuple[str, str], Series] = {}
    other_kinds = set()
    for folder, subfolders, names in os.walk(root, followlinks=True, onerror=_refuse):
        real, relative = Path(folder).resolve(), Path(folder).relative_to(root)
        subfolders[:] = [
            name for name in subfolders if name[0] != "." and not real.is_relative_to((real / name).resolve())
        ]
        exact = {name.rpartition(".")[0] for name in names if name.lower().endswith((".npy", ".tif", ".tiff"))}
        # A timed trigger's counter comes first, and normally is what counts the frames.
        doubles = [match for match in map(_FILE.fullmatch, names) if match and match["second"]]
        by_second = len({match["index"] for match in doubles}) == 1 < len({match["second"] for match in doubles})
        for name in names:
            if name[0] == "." or not (match := _FILE.fullmatch(name)):
                continue
            kind, prefix, (stem, _, suffix) = match["kind"], match["camera"] or "", name.rpartition(".")
            if kind not in FAMILY_OF or (kind == "normals" and suffix == "npy"):
                other_kinds.add(kind)
                continue
            is_preview = FAMILY_OF[kind] == DEPTH and stem in exact if suffix.lower() == "png" else False
            if is_preview or (FAMILY_OF[kind] == BOXES and suffix.lower() != "npy"):
                continue
            camera = ((relative.parent if relative.name == kind else relative) / prefix).as_posix()
            results = relative / prefix / ("" if kind in (RGB, relative.name) else kind)
            files = found.setdefault((ONLY_CAMERA if camera == "." else camera, kind), Series(results)).files
            number = float(match["time"]) if match["time"] else int((by_second and match["second"]) or match["index"])
            if (twin := files.setdefault(number, Path(folder, name))) != Path(folder, name):
                raise SimAssetsError(
                    f"{twin} and {Path(folder, name)}: both are frame {number}. Rename or move one of them."
                )
    return Capture(root, found, sorted(other_kinds))


def _refuse(error: OSError) -> None:
    raise SimAssetsError(f"{error.filename}: cannot be read ({error.strerror}). Check access to it.")


def pair_frames(captured: Capture, golden: Capture | None) -> list[Pair]:
    """By camera and kind, in numeric order. A frame that only one side has is a pair too."""
    goldens = golden.series if golden else {}
    golden_kinds, order, pairs = {kind for _, kind in goldens}, list(FAMILY_OF), []
    for camera, kind in sorted(goldens | captured.series, key=lambda key: (natural_key(key[0]), order.index(key[1]))):
        folder = (captured.series.get((camera, kind)) or goldens[camera, kind]).folder
        ours, theirs = (each.get((camera, kind), Series(folder)).files for each in (captured.series, goldens))
        numbers = sorted(theirs)
        partners = {number: _partner(number, numbers) for number in ours}
        unmatched = {number: number for number in theirs.keys() - partners.values()}
        for number, partner in sorted((unmatched | partners).items()):
            loaders = (
                partial(load, files[at], kind) if at in files else None
                for files, at in ((ours, number), (theirs, partner))
            )
            compared = golden is not None and (kind in golden_kinds or not goldens)
            name = ours[number].name if number in ours else ""
            pairs.append(Pair(camera, kind, number, folder, next(loaders), next(loaders), compared, name))
    return pairs


def _partner(number: int | float, numbers: list[int | float]) -> int | float:
    """An index matches only itself, and a time the nearest one within the tolerance. -1 is none."""
    position = bisect.bisect_left(numbers, number)
    nearest = min(numbers[max(position - 1, 0) : position + 1], key=lambda each: abs(each - number), default=-1)
    return nearest if type(nearest) is type(number) and abs(nearest - number) <= _TIME_TOLERANCE_S + 1e-9 else -1
