"""`qa_report.json`. It keeps the keys of Isaac Sim's capture QA script, so that existing jq filters work."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from sim_assets.common.names import counted
from sim_assets.common.progress import Progress, silent
from sim_assets.qa.captures import Capture, differing_settings
from sim_assets.qa.causes import patterns
from sim_assets.qa.frames import Pair
from sim_assets.qa.judging import judge_frames
from sim_assets.qa.loading import BOXES, DEPTH, SEGMENTATION
from sim_assets.qa.options import Tolerances

REPORT = "qa_report.json"
FORMAT_VERSION = 1
# Raise when the same frames get another verdict or other measures, so that old reports are redone.
VERSION = 1


def build_report(
    capture: Capture,
    pairs: Sequence[Pair],
    tolerances: Tolerances,
    *,
    golden: Mapping[str, Any] | None,
    config: Mapping[str, Any],
    expected_frames: int | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """`golden` is what is on record of how the golden was rendered; None if the frames are judged by themselves."""
    entries = judge_frames(pairs, tolerances, progress)
    failed = [entry for entry in entries if not entry["passed"]]
    allowed_ratio = tolerances.max_frame_failure_ratio if golden is None else 0
    detections = [entry["checks"]["num_detections"] > 0 for entry in entries if "num_detections" in entry["checks"]]
    captured = {(pair.camera, pair.frame) for pair in pairs if pair.captured}
    files = Counter(pair.family for pair in pairs if pair.captured)
    summary: dict[str, Any] = {
        "total_frames": len(captured),
        "expected_frames": expected_frames
        or len(entries if golden is None else {(pair.camera, pair.frame) for pair in pairs if pair.golden}),
        "frames_passed": len(entries) - len(failed),
        "frames_failed": len(failed),
        "failure_ratio": len(failed) / max(len(entries), 1),
        "frames_with_detections": sum(detections) if detections else None,
        "detection_ratio": sum(detections) / len(detections) if detections else None,
        "depth_files": files[DEPTH],
        "segmentation_files": files[SEGMENTATION],
        "bbox_files": files[BOXES],
        "not_checked": capture.other_kinds,
        "not_compared": sorted({pair.kind for pair in pairs if not pair.compared and golden is not None}),
    }

    failures = []
    if not entries:
        failures.append(f"Nothing to check: there are no frames such as rgb_0000.png under {capture.root}.")
    totals, bad = (Counter(entry["camera"] for entry in each) for each in (entries, failed))
    if any(count > allowed_ratio * totals[camera] for camera, count in bad.items()) or any(
        "error" in entry["checks"] for entry in failed
    ):
        failures += _failures_by_camera(entries)
    if golden is None and detections and summary["detection_ratio"] < tolerances.min_frames_with_detections_ratio:
        failures.append(f"Only {sum(detections)} of {counted(len(detections), 'frame')} have a detection.")
    for (camera, kind), count in Counter((pair.camera, pair.kind) for pair in pairs if pair.captured).items():
        if count < (expected_frames or 0):
            failures.append(f"{camera}, {kind}: has {counted(count, 'frame')}, but {expected_frames} are expected.")
    return {
        "format_version": FORMAT_VERSION,
        "output_dir": str(capture.root),
        "config": dict(config),
        "thresholds": tolerances.stated() | {"max_frame_failure_ratio": allowed_ratio},
        "timestamp": time.strftime("%Y-%m-%dT%H:%M:%S%z"),
        "frame_metrics": entries,
        "summary": summary,
        "verdict": "FAIL" if failures else "PASS",
        "failures": failures,
        "causes": _causes(failed) + patterns(entries),
        "settings_that_differ": differing_settings(golden, capture.recorded()) if golden else [],
    }


def worst(report: Mapping[str, Any], measure: str) -> float:
    return max((entry["checks"].get(measure, 0) for entry in report["frame_metrics"]), default=0)


def _causes(failed: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The commonest first, each with the evidence of its worst frame."""
    found = []
    for name, count in Counter(entry["cause"]["name"] for entry in failed).most_common():
        entry = max((each for each in failed if each["cause"]["name"] == name), key=lambda each: each["severity"])
        evidence = f"{entry['camera']}, frame {entry['frame']}: {entry['cause']['evidence']}"
        found.append({"name": name, "frames_failed": count, "evidence": evidence})
    return found


def _failures_by_camera(entries: list[dict[str, Any]]) -> list[str]:
    lines = []
    for camera, total in Counter(entry["camera"] for entry in entries).items():
        if failed := [entry for entry in entries if entry["camera"] == camera and not entry["passed"]]:
            marks = Counter(entry["cause"]["name"] for entry in failed)
            causes = ", ".join(f"{count} {mark.replace('_', ' ')}" for mark, count in marks.most_common())
            detail = next((f": {entry['checks']['error']}" for entry in failed if "error" in entry["checks"]), "")
            lines.append(f"{camera}: {len(failed)} of {counted(total, 'frame')} failed ({causes}){detail}.")
    return lines
