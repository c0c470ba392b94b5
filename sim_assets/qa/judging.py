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
from sim_assets.qa import causes, metrics, mixups, objects, repeats
from sim_assets.qa.frames import Pair
from sim_assets.qa.kinds import RGB, Family, FrameNumber
from sim_assets.qa.loading import Loaded, NotComparable
from sim_assets.qa.options import Limits, Tolerances
from sim_assets.qa.schema import Cause, Checks, Differences, Finding, FrameEntry, OwnMeasures, Unused, UnusedFrames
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
    """What is kept of an `rgb` frame, for the tests that need its neighbours in time or the other cameras."""

    checksum: int | None = None
    """Only of a frame that has no golden."""
    suspect: mixups.Suspect | None = None
    """Only of a frame that differs from its golden."""
    golden_thumbnail: np.ndarray | None = None


@dataclass(frozen=True)
class _JudgedPair:
    own: OwnMeasures
    differences: Differences
    cause: Cause | None
    traces: _Traces = field(default_factory=_Traces)
    changed: np.ndarray | None = None
    """The pixels that changed, if the cause has a box."""
    unused: list[tuple[str, Unused]] = field(default_factory=list)


@dataclass(frozen=True)
class _JudgedFrame:
    entry: FrameEntry
    traces: _Traces
    unused: list[UnusedFrames]


def judge_frames(
    pairs: Sequence[Pair], tolerances: Tolerances, progress: Progress
) -> tuple[list[FrameEntry], list[UnusedFrames]]:
    """The entries by camera, in numeric order, and what was left out of the repeats. Frames are read on all cores."""
    kinds_of: defaultdict[tuple[str, FrameNumber], list[Pair]] = defaultdict(list)
    for pair in pairs:
        kinds_of[pair.camera, pair.frame].append(pair)
    frames = [kinds_of[key] for key in sorted(kinds_of, key=lambda key: (natural_key(key[0]), key[1]))]

    def judged_frames() -> Iterator[_JudgedFrame]:
        for done, judged in enumerate(ordered_map(partial(_judge_frame, tolerances), frames), 1):
            progress("Checking frames", done, len(frames))
            yield judged

    everything = list(judged_frames())
    for camera, group in groupby(everything, lambda judged: judged.entry["camera"]):
        series = list(group)
        _mark_frozen(series, tolerances.of(camera, RGB).max_identical_frames)
        _mark_wrong_time(series)
    _mark_swapped_cameras(everything)
    return [judged.entry for judged in everything], _summed([row for judged in everything for row in judged.unused])


def _summed(rows: list[UnusedFrames]) -> list[UnusedFrames]:
    """One for each repeat and reason."""
    sums: dict[tuple[str, Unused], UnusedFrames] = {}
    for row in rows:
        sums.setdefault((row["repeat"], row["reason"]), row | {"frames": 0})["frames"] += row["frames"]
    return list(sums.values())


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
        if judged.traces.suspect and (
            cause := mixups.explain_by_time(judged.traces.suspect, judged.entry["frame"], goldens)
        ):
            judged.entry["cause"] = cause


def _mark_swapped_cameras(everything: list[_JudgedFrame]) -> None:
    goldens: defaultdict[FrameNumber, dict[str, np.ndarray]] = defaultdict(dict)
    for judged in everything:
        if judged.traces.golden_thumbnail is not None:
            goldens[judged.entry["frame"]][judged.entry["camera"]] = judged.traces.golden_thumbnail
    for judged in everything:
        if judged.traces.suspect and (
            cause := mixups.explain_by_camera(judged.traces.suspect, goldens[judged.entry["frame"]])
        ):
            judged.entry["cause"] = cause


def _judge_frame(tolerances: Tolerances, pairs: list[Pair]) -> _JudgedFrame:
    """Where two kinds have the same measure, or both a cause, the entry has the first's."""
    checks: Checks = {}
    causes_by_kind: dict[str, Cause] = {}
    severity: float = 0
    traces = _Traces()
    unused = []
    changes = []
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
        if judged.changed is not None:
            changes.append(judged.changed)
        where = f"{pair.camera}, {pair.kind} {pair.frame}"
        unused += [UnusedFrames(repeat=title, reason=reason, frames=1, first=where) for title, reason in judged.unused]
    cause = next(iter(causes_by_kind.values()), None)
    if cause and "box" in cause:
        cause = objects.with_object(cause, changes, pairs)
    entry = FrameEntry(
        frame=pairs[0].frame,
        camera=pairs[0].camera,
        checks=_rounded(checks),
        passed=not causes_by_kind,
        failed_kinds=list(causes_by_kind),
        severity=round(severity, 3),
        cause=cause,
    )
    return _JudgedFrame(entry, traces, unused)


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
    learned = repeats.learn(pair, captured, golden, limits)
    differences = learned.judged(differences, limits)
    differs = "golden_fail" in differences
    for key in _FAULT_KEYS:
        # A fault that the golden shares is none, such as a scene that is meant to be dark.
        if key in own and (not differs or metrics.judge_alone(pair.kind, golden, limits).get(key) == own[key]):
            del own[key]
    traces = _Traces()
    if pair.kind == RGB:
        traces.golden_thumbnail = mixups.thumbnail(golden.values)
    if not differs:
        return _JudgedPair(own, differences, None, traces, unused=learned.unused)
    cause = changed = None
    if pair.family is Family.COLOUR:
        suspect = mixups.Suspect.of(captured.values, golden.values, learned.twins)
        traces.suspect = suspect
        cause = mixups.explain_by_recoding(suspect)
    cause = cause or _own_fault(own)
    if cause is None:
        cause, changed = _explain(pair.family, captured, golden, differences, limits, learned)
    if pair.kind != RGB and cause["name"] in (Finding.BRIGHTNESS_SHIFT, Finding.LIGHTING):  # no light falls on depth
        cause = Cause(name=Finding.WHOLE_FRAME, evidence="Its values differ over much of the frame.")
    if pair.kind != RGB and pair.family is Family.COLOUR:
        cause["evidence"] = f"In `{pair.kind}`: {cause['evidence']}"
    return _JudgedPair(own, differences, cause, traces, changed, learned.unused)


def _own_fault(own: OwnMeasures) -> Cause | None:
    for key in _FAULT_KEYS:
        if key in own:
            return Cause(name=own[key], evidence=_EVIDENCE[own[key]].format_map(own))
    return None


def _explain(
    family: Family, captured: Loaded, golden: Loaded, differences: Differences, limits: Limits, learned: repeats.Learned
) -> causes.Explained:
    if family is Family.BOXES:
        return Cause(name=Finding.BOXES_DIFFER, evidence=_EVIDENCE[Finding.BOXES_DIFFER].format_map(differences)), None
    centre_xy = differences["local_centre_xy"]
    if family is Family.COLOUR:
        return causes.explain_picture(captured.values, golden.values, centre_xy, learned)
    changed = metrics.changed_pixels(family, captured, golden, limits) if learned.changed is None else learned.changed
    return causes.explain_mask(changed, centre_xy, family)


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    return round(value, 4) if isinstance(value, float) else value
