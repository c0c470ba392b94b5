"""A report's entry for each camera and frame, over all the kinds that it has."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any, Literal

import numpy as np

from sim_assets.common.names import natural_key
from sim_assets.common.parallel import ordered_map
from sim_assets.common.progress import Progress
from sim_assets.qa import causes, metrics, noise
from sim_assets.qa.frames import Pair
from sim_assets.qa.kinds import RGB, Family, FrameNumber
from sim_assets.qa.loading import Loaded, NotComparable, eight_bit, without_alpha
from sim_assets.qa.options import Limits, Tolerances
from sim_assets.qa.schema import Cause, Checks, Differences, Finding, FrameEntry, OwnMeasures
from sim_assets.qa.tiles import black_tiles

_FAULT_KEYS: tuple[Literal["rgb_fail", "depth_fail", "seg_fail"], ...] = ("rgb_fail", "depth_fail", "seg_fail")
_EVIDENCE = {
    Finding.TOO_DARK: "Its mean is {mean_rgb:.1f} levels.",
    Finding.TOO_BRIGHT: "Its mean is {mean_rgb:.1f} levels.",
    Finding.LOW_VARIANCE: "It is nearly one colour.",
    Finding.TOO_MANY_NANS: "{depth_nan_ratio:.0%} of its depth is NaN or negative.",
    Finding.INSUFFICIENT_VALID_PIXELS: "Only {depth_valid_ratio:.1%} of its depth is a distance.",
    Finding.NO_LABELED_OBJECTS: "Its segmentation shows {segmentation_classes} labelled classes.",
    Finding.BOXES_DIFFER: (
        "{boxes_missing} boxes are missing and {boxes_added} added; the rest moved by up to {box_shift:g}."
    ),
}


@dataclass
class _Traces:
    """What is kept of an `rgb` frame, for the tests that need its neighbours in time."""

    checksum: int | None = None
    """Only of a frame that has no golden."""
    thumbnail: np.ndarray | None = None
    """Only of a frame that differs from its golden."""
    golden_thumbnail: np.ndarray | None = None


@dataclass(frozen=True)
class _JudgedPair:
    own: OwnMeasures
    differences: Differences
    cause: Cause | None
    traces: _Traces = field(default_factory=_Traces)


@dataclass(frozen=True)
class _JudgedFrame:
    entry: FrameEntry
    traces: _Traces


def judge_frames(pairs: Sequence[Pair], tolerances: Tolerances, progress: Progress) -> list[FrameEntry]:
    """The entries by camera, in numeric order. Frames are read on all cores."""
    kinds_of: defaultdict[tuple[str, FrameNumber], list[Pair]] = defaultdict(list)
    for pair in pairs:
        kinds_of[pair.camera, pair.frame].append(pair)
    frames = [kinds_of[key] for key in sorted(kinds_of, key=lambda key: (natural_key(key[0]), key[1]))]

    def judged_frames() -> Iterator[_JudgedFrame]:
        for done, judged in enumerate(ordered_map(partial(_judge_frame, tolerances), frames), 1):
            progress("Checking frames", done, len(frames))
            yield judged

    entries = []
    for camera, group in groupby(judged_frames(), lambda judged: judged.entry["camera"]):
        series = list(group)
        _mark_frozen(series, tolerances.of(camera, RGB).max_identical_frames)
        _mark_wrong_time(series)
        entries += [judged.entry for judged in series]
    return entries


def _mark_frozen(series: list[_JudgedFrame], max_identical: int) -> None:
    for checksum, run in groupby(series, lambda judged: judged.traces.checksum):
        first, *repeats = (judged.entry for judged in run)
        if checksum is None or 1 + len(repeats) <= max_identical:
            continue
        for entry in repeats:
            if "rgb_fail" not in entry["checks"]:
                entry["checks"]["rgb_fail"] = Finding.FROZEN
                entry["passed"] = False
                entry["failed_kinds"].insert(0, RGB)
                entry["severity"] = max(entry["severity"], 1)
                evidence = f"It repeats frame {first['frame']} pixel for pixel."
                entry["cause"] = Cause(name=Finding.FROZEN, evidence=evidence)


def _mark_wrong_time(series: list[_JudgedFrame]) -> None:
    goldens = {
        judged.entry["frame"]: judged.traces.golden_thumbnail
        for judged in series
        if judged.traces.golden_thumbnail is not None
    }
    for judged in series:
        if judged.traces.thumbnail is not None:
            cause = causes.explain_by_time(judged.traces.thumbnail, judged.entry["frame"], goldens)
            if cause:
                judged.entry["cause"] = cause


def _judge_frame(tolerances: Tolerances, pairs: list[Pair]) -> _JudgedFrame:
    """Where two kinds have the same measure, or both a cause, the entry has the first's."""
    checks: Checks = {}
    causes_by_kind = {}
    severity: float = 0
    traces = _Traces()
    for pair in pairs:
        limits = tolerances.of(pair.camera, pair.kind)
        judged = _judge_pair(pair, limits)
        shown: Differences = {}
        if pair.kind == RGB:
            shown = judged.differences
            traces = judged.traces
        elif judged.differences:
            checks.setdefault("kinds", {})[pair.kind] = judged.differences
            if "golden_fail" in judged.differences:
                shown = {"golden_fail": judged.differences["golden_fail"]}
        checks = {**judged.own, **shown, **checks}
        severity = max(severity, metrics.severity(judged.differences, limits))
        if judged.cause:
            causes_by_kind[pair.kind] = judged.cause
            severity = max(severity, 1)
    entry = FrameEntry(
        frame=pairs[0].frame,
        camera=pairs[0].camera,
        checks=_rounded(checks),
        passed=not causes_by_kind,
        failed_kinds=list(causes_by_kind),
        severity=round(severity, 3),
        cause=next(iter(causes_by_kind.values()), None),
    )
    return _JudgedFrame(entry, traces)


def _judge_pair(pair: Pair, limits: Limits) -> _JudgedPair:
    try:
        if pair.captured and not pair.compared:
            return _judge_alone(pair.kind, pair.captured(), limits)
        return _judge_against_golden(pair, limits)
    except NotComparable as fault:
        clause = str(fault)
        differences: Differences = {"golden_fail": fault.finding} if pair.compared else {}
        cause = Cause(name=fault.finding, evidence=f"{clause[0].upper()}{clause[1:]}.")
        return _JudgedPair({"error": clause}, differences, cause)


def _judge_alone(kind: str, captured: Loaded, limits: Limits) -> _JudgedPair:
    own = metrics.judge_alone(kind, captured, limits)
    traces = _Traces()
    if kind == RGB:
        own.update(black_tiles(captured.values))
        traces.checksum = zlib.crc32(np.ascontiguousarray(captured.values).data)
    return _JudgedPair(own, {}, _own_fault(own), traces)


def _judge_against_golden(pair: Pair, limits: Limits) -> _JudgedPair:
    captured, golden = pair.load()
    own = metrics.judge_alone(pair.kind, captured, limits)
    differences = metrics.judge_against(pair.kind, captured, golden, limits)
    if pair.family is Family.COLOUR and (repeats := [repeat.load() for repeat in pair.repeats if repeat.load]):
        alone, repeated = (golden, captured) if pair.repeats_of_capture else (captured, golden)
        pictures = [without_alpha(eight_bit(frame.values)) for frame in (alone, repeated, *repeats)]
        if noise.beyond_noise(pictures[0], pictures[1:], limits) <= 1:
            differences.pop("golden_fail", None)
    differs = "golden_fail" in differences
    for key in _FAULT_KEYS:
        # A fault that the golden shares is none, such as a scene that is meant to be dark.
        if key in own and (not differs or metrics.judge_alone(pair.kind, golden, limits).get(key) == own[key]):
            del own[key]
    traces = _Traces()
    if pair.kind == RGB:
        traces.golden_thumbnail = causes.thumbnail(golden.values)
        if differs:
            traces.thumbnail = causes.thumbnail(captured.values)
    cause = None
    if differs:
        cause = _own_fault(own) or _explain(pair.family, captured, golden, differences, limits)
    return _JudgedPair(own, differences, cause, traces)


def _own_fault(own: OwnMeasures) -> Cause | None:
    for key in _FAULT_KEYS:
        if key in own:
            return Cause(name=own[key], evidence=_EVIDENCE[own[key]].format_map(own))
    return None


def _explain(family: Family, captured: Loaded, golden: Loaded, differences: Differences, limits: Limits) -> Cause:
    if family is Family.BOXES:
        return Cause(name=Finding.BOXES_DIFFER, evidence=_EVIDENCE[Finding.BOXES_DIFFER].format_map(differences))
    centre_xy = differences["local_centre_xy"]
    if family is Family.COLOUR:
        return causes.explain_picture(captured.values, golden.values, centre_xy)
    return causes.explain_mask(metrics.changed_pixels(family, captured, golden, limits), centre_xy, family)


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    return round(value, 4) if isinstance(value, float) else value
