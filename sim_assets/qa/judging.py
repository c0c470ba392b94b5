"""A report's entry for each camera and frame, over all the kinds that it has."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from sim_assets.common.names import natural_key
from sim_assets.common.parallel import ordered_map
from sim_assets.common.progress import Progress
from sim_assets.qa import causes
from sim_assets.qa.frames import Pair
from sim_assets.qa.loading import BOXES, COLOUR, RGB, Loaded, NotComparable
from sim_assets.qa.metrics import ALONE_MARKS, Checks, changed_pixels, judge_against, judge_alone
from sim_assets.qa.options import Limits, Tolerances

_ALONE_EVIDENCE = {
    "too_dark": "Its mean is {mean_rgb:.1f} levels.",
    "too_bright": "Its mean is {mean_rgb:.1f} levels.",
    "low_variance": "It is nearly one colour.",
    "too_many_nans": "{depth_nan_ratio:.0%} of its depth is NaN or negative.",
    "insufficient_valid_pixels": "Only {depth_valid_ratio:.1%} of its depth is a distance.",
    "no_labeled_objects": "Its segmentation shows {segmentation_classes} labelled classes.",
}


@dataclass
class _Judged:
    camera: str
    frame: int | float
    checks: Checks = field(default_factory=dict)
    cause: causes.Cause | None = None
    failed_kinds: list[str] = field(default_factory=list)
    severity: float = 0
    """The largest measure, as a multiple of its limit."""
    checksum: int | None = None
    thumbnail: np.ndarray | None = None
    golden_thumbnail: np.ndarray | None = None

    def entry(self) -> dict[str, Any]:
        return {
            "frame": self.frame,
            "camera": self.camera,
            "checks": _rounded(self.checks),
            "passed": not self.failed_kinds,
            "failed_kinds": self.failed_kinds,
            "severity": round(self.severity, 3),
            "cause": self.cause,
        }


def judge_frames(pairs: Sequence[Pair], tolerances: Tolerances, progress: Progress) -> list[dict[str, Any]]:
    frames: defaultdict[tuple[str, int | float], list[Pair]] = defaultdict(list)
    for pair in pairs:
        frames[pair.camera, pair.frame].append(pair)
    order = sorted(frames, key=lambda key: (natural_key(key[0]), key[1]))
    entries: list[dict[str, Any]] = []

    def reported(done: int, judged: _Judged) -> _Judged:
        progress("Checking frames", done, len(order))
        return judged

    results = ordered_map(partial(_judge_frame, tolerances), map(frames.__getitem__, order))
    for camera, own in groupby((reported(*each) for each in enumerate(results, 1)), lambda each: each.camera):
        judged = list(own)
        _find_frozen(judged, tolerances.of(camera, RGB).max_identical_frames)
        goldens = {each.frame: each.golden_thumbnail for each in judged if each.golden_thumbnail is not None}
        for each in judged:
            if each.thumbnail is not None:
                each.cause = causes.better_frame(each.thumbnail, each.frame, goldens) or each.cause
        entries += [each.entry() for each in judged]
    return entries


def _find_frozen(judged: list[_Judged], allowed: int) -> None:
    for checksum, run in groupby(judged, lambda each: each.checksum):
        first, *repeats = run
        for each in repeats if checksum is not None and len(repeats) >= allowed else ():
            if "rgb_fail" not in each.checks:
                each.checks["rgb_fail"], each.severity = "frozen", max(each.severity, 1)
                each.failed_kinds.insert(0, RGB)
                each.cause = {"name": "frozen", "evidence": f"It repeats frame {first.frame} pixel for pixel."}


def _judge_frame(tolerances: Tolerances, pairs: list[Pair]) -> _Judged:
    judged = _Judged(pairs[0].camera, pairs[0].frame)
    for pair in pairs:
        limits = tolerances.of(pair.camera, pair.kind)
        try:
            alone, against, cause = _judge_pair(pair, limits, judged)
        except NotComparable as fault:
            alone, against = {"error": str(fault)}, {"golden_fail": fault.mark} if pair.compared else {}
            cause = {"name": fault.mark, "evidence": f"{str(fault)[0].upper()}{str(fault)[1:]}."}
        if mark := next((alone[key] for key in ALONE_MARKS if key in alone), None):
            cause = {"name": mark, "evidence": _ALONE_EVIDENCE[mark].format(**alone)}
        if pair.kind != RGB and against:
            judged.checks.setdefault("kinds", {})[pair.kind] = against
        shown = against if pair.kind == RGB else {key: against[key] for key in against.keys() & {"golden_fail"}}
        judged.checks = alone | shown | judged.checks
        shares = [
            against[key] / max(getattr(limits, f"max_{key}"), 1e-3) for key in against if hasattr(limits, f"max_{key}")
        ]
        judged.severity = max([judged.severity, *shares, 1 if cause else 0])
        if cause:
            judged.failed_kinds.append(pair.kind)
            judged.cause = judged.cause or cause
    return judged


def _judge_pair(pair: Pair, limits: Limits, judged: _Judged) -> tuple[Checks, Checks, causes.Cause | None]:
    if not pair.compared and pair.captured:
        captured = pair.captured()
        if pair.kind == RGB:
            judged.checksum = zlib.crc32(np.ascontiguousarray(captured.values).data)
        return judge_alone(pair.kind, captured, limits), {}, None
    captured, golden = pair.load()
    alone, against = judge_alone(pair.kind, captured, limits), judge_against(pair.kind, captured, golden, limits)
    for key in alone.keys() & ALONE_MARKS:
        if "golden_fail" not in against or judge_alone(pair.kind, golden, limits).get(key) == alone[key]:
            del alone[key]  # such as a scene that is meant to be dark
    if pair.kind == RGB:
        judged.golden_thumbnail = causes.thumbnail(golden.values)
        judged.thumbnail = causes.thumbnail(captured.values) if "golden_fail" in against else None
    return alone, against, _explain(pair, captured, golden, against, limits) if "golden_fail" in against else None


def _explain(pair: Pair, captured: Loaded, golden: Loaded, checks: Checks, limits: Limits) -> causes.Cause:
    if pair.family == COLOUR:
        return causes.explain_picture(captured.values, golden.values, checks["local_centre_xy"])
    if pair.family == BOXES:
        evidence = "{boxes_missing} boxes are missing and {boxes_added} added; the rest moved by up to {box_shift:g}."
        return {"name": "boxes_differ", "evidence": evidence.format(**checks)}
    return causes.explain_mask(
        changed_pixels(pair.family, captured, golden, limits), checks["local_centre_xy"], pair.family
    )


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    return round(value, 4) if isinstance(value, float) else value
