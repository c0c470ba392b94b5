"""`qa_report.json`. It keeps the keys of Isaac Sim's capture QA script, so that existing jq filters work."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sim_assets.names import counted
from sim_assets.parallel import ordered_map
from sim_assets.progress import Progress, silent
from sim_assets.qa.frames import NotComparable, Pair
from sim_assets.qa.metrics import ALONE_THRESHOLDS, judge_against, judge_alone
from sim_assets.qa.options import Tolerances

REPORT = "qa_report.json"
FORMAT_VERSION = 1
# Raise when the same frames get another verdict or other measures, so that old reports are redone.
VERSION = 1
_MAX_FAILURE_RATIO = 0.05


def build_report(
    pairs: Sequence[Pair],
    tolerances: Tolerances | None,
    *,
    folder: Path,
    config: Mapping[str, Any],
    other_kinds: Mapping[str, int] | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Judges each frame against its golden or, with no `tolerances`, by itself."""
    entries = []
    for entry in ordered_map(partial(_judge, tolerances), pairs):
        entries.append(entry)
        progress("Checking frames", len(entries), len(pairs))
    failed = [entry for entry in entries if not entry["passed"]]
    ratio = len(failed) / max(len(entries), 1)
    failures = []
    if not entries:
        failures.append(f"Nothing to check: there are no rgb_* frames under {folder}.")
    elif failed and (tolerances or ratio > _MAX_FAILURE_RATIO or any("error" in each["checks"] for each in failed)):
        failures += _failures_by_camera(entries)
    other_kinds = other_kinds or {}

    def files_of(prefix: str) -> int:
        return sum(count for kind, count in other_kinds.items() if prefix in kind)

    return {
        "format_version": FORMAT_VERSION,
        "output_dir": str(folder),
        "config": dict(config),
        "thresholds": ALONE_THRESHOLDS
        | (tolerances.model_dump() if tolerances else {})
        | {"max_frame_failure_ratio": 0 if tolerances else _MAX_FAILURE_RATIO},
        "timestamp": time.strftime("%Y-%m-%dT%H:%M:%S%z"),
        "frame_metrics": entries,
        "summary": {
            "total_frames": sum(pair.captured is not None for pair in pairs),
            "expected_frames": sum(pair.golden is not None for pair in pairs) if tolerances else len(pairs),
            "frames_passed": len(entries) - len(failed),
            "frames_failed": len(failed),
            "failure_ratio": ratio,
            "frames_with_detections": None,
            "detection_ratio": None,
            "depth_files": files_of("distance_to"),
            "segmentation_files": files_of("segmentation"),
            "bbox_files": files_of("bounding_box"),
            "not_checked": sorted(other_kinds),
        },
        "verdict": "FAIL" if failures else "PASS",
        "failures": failures,
    }


def worst(report: Mapping[str, Any], measure: str) -> float:
    return max((entry["checks"].get(measure, 0) for entry in report["frame_metrics"]), default=0)


def _judge(tolerances: Tolerances | None, pair: Pair) -> dict[str, Any]:
    try:
        if tolerances is None and pair.captured:
            checks = judge_alone(pair.captured())
        else:
            captured, golden = pair.load()
            checks = judge_alone(captured)
            if checks.get("rgb_fail") == judge_alone(golden).get("rgb_fail"):
                checks.pop("rgb_fail", None)  # a scene that is meant to be dark
            checks |= judge_against(captured, golden, tolerances or Tolerances())
    except NotComparable as fault:
        checks = {"golden_fail" if tolerances else "rgb_fail": fault.mark, "error": str(fault)}
    checks = {key: round(value, 4) if isinstance(value, float) else value for key, value in checks.items()}
    passed = not checks.keys() & {"rgb_fail", "golden_fail"}
    return {"frame": pair.frame, "camera": pair.camera, "checks": checks, "passed": passed}


def _failures_by_camera(entries: list[dict[str, Any]]) -> list[str]:
    lines = []
    for camera, total in Counter(entry["camera"] for entry in entries).items():
        failed = [entry["checks"] for entry in entries if entry["camera"] == camera and not entry["passed"]]
        if failed:
            marks = Counter(checks.get("golden_fail") or checks["rgb_fail"] for checks in failed)
            causes = ", ".join(f"{count} {mark.replace('_', ' ')}" for mark, count in marks.most_common())
            detail = next((f": {checks['error']}" for checks in failed if "error" in checks), "")
            lines.append(f"{camera}: {len(failed)} of {counted(total, 'frame')} failed ({causes}){detail}.")
    return lines
