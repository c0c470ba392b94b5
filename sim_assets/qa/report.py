"""Building the report on a comparison's frames: the entries, their summary and the verdict."""

import time
from collections import Counter
from collections.abc import Sequence

from sim_assets.common.names import counted
from sim_assets.common.progress import Progress
from sim_assets.qa.captures import differing_settings
from sim_assets.qa.frames import Comparison
from sim_assets.qa.judging import judge_frames
from sim_assets.qa.kinds import Family
from sim_assets.qa.noise_notes import hint_for
from sim_assets.qa.omissions import omissions
from sim_assets.qa.options import Tolerances
from sim_assets.qa.patterns import by_camera, causes_of_run
from sim_assets.qa.schema import FrameEntry, Noise, Report, Summary, Verdict, in_words

FORMAT_VERSION = 1
# Raise when the same frames get another verdict or other measures, so that old reports are redone.
VERSION = 1


def build_report(
    comparison: Comparison, tolerances: Tolerances, expected_frames: int | None, progress: Progress
) -> Report:
    """Reads and judges every frame. One that cannot be read fails the report, as does having no frame at all."""
    capture = comparison.capture
    reference = comparison.reference
    judge = comparison.own_judge.judge if comparison.own_judge else judge_frames
    entries, unused = judge(comparison.pairs, tolerances, progress)
    allowed_ratio = 0 if reference else tolerances.max_frame_failure_ratio

    failures = _frame_failures(entries, allowed_ratio)
    if not entries:
        failures.append(f"Nothing to check: there are no frames such as rgb_0000.png under {capture.root}.")
    detections = _detections(entries)
    if not reference and detections and sum(detections) / len(detections) < tolerances.min_frames_with_detections_ratio:
        failures.append(f"Only {sum(detections)} of {counted(len(detections), 'frame')} have a detection.")
    if expected_frames:
        failures += _short_series(comparison, expected_frames)

    settings_that_differ = []
    if reference and reference.recorded:
        settings_that_differ = differing_settings(reference.recorded, capture.recorded())
    report = Report(
        format_version=FORMAT_VERSION,
        output_dir=str(capture.root),
        config={"golden": reference.title if reference else None},
        thresholds=tolerances.stated() | {"max_frame_failure_ratio": allowed_ratio},
        timestamp=time.strftime("%Y-%m-%dT%H:%M:%S%z"),
        frame_metrics=entries,
        summary=_summary(comparison, entries, expected_frames),
        verdict=Verdict.FAIL if failures else Verdict.PASS,
        failures=failures,
        causes=causes_of_run(entries),
        settings_that_differ=settings_that_differ,
    )
    if titles := list(dict.fromkeys(repeat.title for pair in comparison.pairs for repeat in pair.repeats)):
        report["noise"] = Noise(repeats=titles, frames_with_repeats=sum(map(_had_repeats, entries)), unused=unused)
    if hint := hint_for(entries):
        report["hint"] = hint
    return report


def _had_repeats(entry: FrameEntry) -> bool:
    checks = entry["checks"]
    return "repeats" in checks or any("repeats" in differences for differences in checks.get("kinds", {}).values())


def _detections(entries: Sequence[FrameEntry]) -> list[bool]:
    """For each frame with a box file, whether it has a box."""
    return [entry["checks"]["num_detections"] > 0 for entry in entries if "num_detections" in entry["checks"]]


def _summary(comparison: Comparison, entries: Sequence[FrameEntry], expected_frames: int | None) -> Summary:
    captured = [pair for pair in comparison.pairs if pair.captured]
    files = Counter(pair.family for pair in captured)
    failed = sum(not entry["passed"] for entry in entries)
    detections = _detections(entries)
    if not expected_frames and comparison.reference:
        expected_frames = len({(pair.camera, pair.frame) for pair in comparison.pairs if pair.golden})
    elif not expected_frames:
        expected_frames = len(entries)
    return Summary(
        total_frames=len({(pair.camera, pair.frame) for pair in captured}),
        expected_frames=expected_frames,
        frames_passed=len(entries) - failed,
        frames_failed=failed,
        failure_ratio=failed / max(len(entries), 1),
        frames_with_detections=sum(detections) if detections else None,
        detection_ratio=sum(detections) / len(detections) if detections else None,
        depth_files=files[Family.DEPTH],
        segmentation_files=files[Family.SEGMENTATION],
        bbox_files=files[Family.BOXES],
        not_checked=comparison.capture.other_kinds,
        not_compared=comparison.kinds_not_compared(),
        warnings=omissions(comparison.capture, entries),
    )


def _frame_failures(entries: Sequence[FrameEntry], allowed_ratio: float) -> list[str]:
    """A sentence for each camera with failed frames, unless all of them are within what is allowed."""
    sentences = []
    run_fails = False
    for camera, own in by_camera(entries).items():
        findings = Counter(entry["cause"]["name"] for entry in own if entry["cause"])
        if not findings:
            continue
        errors = [entry["checks"]["error"] for entry in own if "error" in entry["checks"]]
        if errors or findings.total() > allowed_ratio * len(own):
            run_fails = True
        listed = ", ".join(f"{count} {in_words(finding)}" for finding, count in findings.most_common())
        sentence = f"{camera}: {findings.total()} of {counted(len(own), 'frame')} failed ({listed})"
        sentences.append(f"{sentence}: {errors[0]}." if errors else f"{sentence}.")
    return sentences if run_fails else []


def _short_series(comparison: Comparison, expected_frames: int) -> list[str]:
    counts = Counter((pair.camera, pair.kind) for pair in comparison.pairs if pair.captured)
    return [
        f"{camera}, {kind}: has {counted(count, 'frame')}, but {expected_frames} are expected."
        for (camera, kind), count in counts.items()
        if count < expected_frames
    ]
