"""Picking the frames that a report and a jq expression select."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.expressions import ExpressionFailed, ExpressionRanAway, evaluate
from sim_assets.common.textfiles import read_json_object
from sim_assets.qa.frames import Pair
from sim_assets.qa.kinds import RGB, FrameNumber


@dataclass(frozen=True)
class StoredReport:
    """A report of ours or of Isaac Sim's script, or any JSON object that an expression can pick frames from."""

    path: Path
    document: Mapping[str, Any]

    @classmethod
    def read(cls, path: Path) -> "StoredReport":
        return cls(path, read_json_object(path, allow_nan=True))

    @property
    def counts_by_position(self) -> bool:
        """Isaac Sim's own script numbers frames by their position among the files, not by their names."""
        return "format_version" not in self.document and "thresholds" in self.document


def select_frames(pairs: Sequence[Pair], report: StoredReport, expression: str) -> list[Pair]:
    """The expression yields frame numbers, which count for every camera, or entries that also name a camera.

    Refuses an expression that fails or yields anything else, and a report whose frames are not among `pairs`.
    """
    wanted = _wanted(report, expression)
    if report.counts_by_position:
        numbers = _positions(pairs)
    else:
        numbers = {(pair.camera, pair.frame): pair.frame for pair in pairs}
    chosen = []
    for pair in pairs:
        number = numbers.get((pair.camera, pair.frame))
        if (pair.camera, number) in wanted or (None, number) in wanted:
            chosen.append(pair)
    if wanted and not chosen:
        raise SimAssetsError(
            f"{report.path}: none of the frames that it selects is in this capture. Give its own report."
        )
    return chosen


def _wanted(report: StoredReport, expression: str) -> set[tuple[str | None, FrameNumber]]:
    """Each frame's camera, or None for all of them, and its number."""
    try:
        results = evaluate(expression, report.document)
    except ExpressionRanAway as cause:
        raise SimAssetsError(f"{report.path}: `{expression}` was stopped: {cause}. Correct it.") from None
    except ExpressionFailed as cause:
        raise SimAssetsError(f"{report.path}: `{expression}` fails on it ({cause}). Give a qa_report.json.") from None
    wanted = set()
    for result in results:
        entry = result if isinstance(result, dict) else {"frame": result}
        camera = entry.get("camera")
        if type(entry.get("frame")) not in (int, float) or not isinstance(camera, str | None):
            raise SimAssetsError(
                f"{report.path}: `{expression}` gives {str(result)[:80]}, which is no frame. Correct it."
            )
        wanted.add((camera, entry["frame"]))
    return wanted


def _positions(pairs: Sequence[Pair]) -> dict[tuple[str, FrameNumber], FrameNumber]:
    """By camera and frame, where its `rgb` file stands when that camera's are sorted by name."""
    files = defaultdict(list)
    for pair in pairs:
        if pair.kind == RGB and pair.file_name:
            files[pair.camera].append((pair.file_name, pair.frame))
    return {
        (camera, frame): position for camera, own in files.items() for position, (_, frame) in enumerate(sorted(own))
    }
