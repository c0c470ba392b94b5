"""The causes of a whole run: those of its frames, and what shows only across frames."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from sim_assets.qa.schema import Cause, Finding, FrameEntry

_MIN_FAILURE_RATE = 0.5
_MIN_LEVELS = 2
_PROVED = (Finding.WRONG_TIME, Finding.CAMERAS_SWAPPED, Finding.FLIPPED, Finding.CHANNELS_SWAPPED, Finding.COLOUR_RANGE)


def causes_of_run(entries: Sequence[FrameEntry]) -> list[Cause]:
    """The frames' causes, commonest first, and then those across the run."""
    across = (_one_camera(entries), _clustered_frames(entries))
    return _commonest(entries) + [cause for cause in across if cause]


def by_camera(entries: Sequence[FrameEntry]) -> dict[str, list[FrameEntry]]:
    cameras = defaultdict(list)
    for entry in entries:
        cameras[entry["camera"]].append(entry)
    return cameras


def _commonest(entries: Sequence[FrameEntry]) -> list[Cause]:
    """Each has the evidence of its worst frame. Of two that are as common, one that was proved comes first."""
    severities_and_evidence = defaultdict(list)
    for entry in entries:
        if cause := entry["cause"]:
            evidence = f"{entry['camera']}, frame {entry['frame']}: {cause['evidence']}"
            severities_and_evidence[cause["name"]].append((entry["severity"], evidence, cause.get("object")))
    causes = []
    for name, frames in severities_and_evidence.items():
        _, evidence, changed_object = max(frames, key=lambda frame: frame[0])
        causes.append(Cause(name=name, frames_failed=len(frames), evidence=evidence))
        if changed_object:
            causes[-1]["object"] = changed_object
    return sorted(causes, key=lambda cause: (-cause["frames_failed"], cause["name"] not in _PROVED))


def _one_camera(entries: Sequence[FrameEntry]) -> Cause | None:
    failure_rates = {}
    mean_differences = {}
    for camera, own in by_camera(entries).items():
        failure_rates[camera] = float(np.mean([not entry["passed"] for entry in own]))
        measured = [entry["checks"]["mean_difference"] for entry in own if "mean_difference" in entry["checks"]]
        if measured and not any("repeats" in entry["checks"] for entry in own):  # or it would count the noise
            mean_differences[camera] = float(np.mean(measured))

    def far_worst(values: Mapping[str, float], least: float, words: str) -> Cause | None:
        if len(values) < 2:
            return None
        *_, second, worst = sorted(values, key=lambda camera: values[camera])
        if values[worst] < max(least, 3 * values[second]) or failure_rates[worst] < _MIN_FAILURE_RATE:
            return None
        evidence = f"`{worst}` {words.format(values[worst])}; the next worst {words.format(values[second])}."
        return Cause(name=Finding.ONE_CAMERA, evidence=f"{evidence} Check its pose and settings.", camera=worst)

    by_failures = far_worst(failure_rates, _MIN_FAILURE_RATE, "fails in {:.0%} of its frames")
    return by_failures or far_worst(mean_differences, _MIN_LEVELS, "differs by {:.1f} levels")


def _clustered_frames(entries: Sequence[FrameEntry]) -> Cause | None:
    failed = [entry for entry in entries if not entry["passed"]]
    frames = sorted({entry["frame"] for entry in entries})
    bad_frames = sorted({entry["frame"] for entry in failed})
    if len(failed) < 2 or len(bad_frames) > len(frames) / 2:
        return None
    stretches = 1 + np.count_nonzero(np.diff(np.searchsorted(frames, bad_frames)) > 1)
    shared_by_cameras = len(failed) >= 2 * len(bad_frames)
    if not shared_by_cameras and stretches > len(bad_frames) / 2:
        return None
    if stretches == 1 and len(bad_frames) > 1:
        listed = f"{bad_frames[0]} to {bad_frames[-1]}"
    else:
        listed = ", ".join(map(str, bad_frames[:10]))
    evidence = f"The failures are at {len(bad_frames)} of {len(frames)} frames ({listed}). Check what happens there."
    return Cause(name=Finding.CLUSTERED_FRAMES, evidence=evidence, frames=bad_frames)
