"""Why a frame differs from its golden: the likeliest cause, with the evidence for it.

Tune the constants only on the seeds that `benchmarks/faults.py` sets aside for that.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from sim_assets.qa.loading import eight_bit, without_alpha

Cause = dict[str, Any]
"""`name`, `evidence` and, for some, `box` (x0, y0, x1, y1) or `better_frame`."""

_THUMBNAIL_PIXELS = 6400
_NEIGHBOURS = 5
_CELL = 8
_ONE_PIXEL = np.ones((3, 3), np.uint8)


def thumbnail(picture: np.ndarray) -> np.ndarray:
    """Small enough to keep for every frame of a run."""
    return without_alpha(_shrunk(eight_bit(picture), round(math.sqrt(picture[..., 0].size / _THUMBNAIL_PIXELS))))


def _shrunk(values: np.ndarray, factor: int) -> np.ndarray:
    """By a whole factor, which OpenCV does many times faster."""
    factor = max(1, min(factor, *values.shape[:2]))
    height, width = (side // factor for side in values.shape[:2])
    return cv2.resize(values[: height * factor, : width * factor], (width, height), interpolation=cv2.INTER_AREA)


def _largest_channel(picture: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(picture)
    return cv2.max(cv2.max(red, green), blue)


def explain_picture(captured: np.ndarray, golden: np.ndarray, centre_xy: Sequence[int] | None) -> Cause:
    if captured.shape[2] == 4 and cv2.norm(without_alpha(captured), without_alpha(golden), cv2.NORM_INF) == 0:
        return explain_mask(captured[..., 3] != golden[..., 3], centre_xy, "alpha")
    captured, golden = without_alpha(eight_bit(captured)), without_alpha(eight_bit(golden))
    raw = _shrunk(cv2.absdiff(captured, golden), _CELL).mean(axis=2)
    shift = _shrunk(captured, _CELL).astype(np.float32) - _shrunk(golden, _CELL)
    typical = float(np.median(raw))
    if typical > 1 and np.abs(shift).mean() < 0.3 * raw.mean() and np.abs(shift).max() < 4 + 1.5 * typical:
        evidence = f"Pixels differ by about {typical:.1f} levels everywhere, and that cancels out over {_CELL} pixels."
        return {"name": "even_noise", "evidence": f"{evidence} The renderer may not be deterministic."}

    soft, soft_golden = (cv2.GaussianBlur(each, (3, 3), 0) for each in (captured, golden))
    # What no movement of up to a pixel can give: values outside the range of the golden's neighbouring pixels.
    beyond = cv2.add(
        cv2.subtract(soft, cv2.dilate(soft_golden, _ONE_PIXEL)), cv2.subtract(cv2.erode(soft_golden, _ONE_PIXEL), soft)
    )
    changed, unexplained = _largest_channel(cv2.absdiff(soft, soft_golden)) > 5, _largest_channel(beyond) > 8
    grey_shift = shift.mean(axis=2)
    one_way = abs(float(grey_shift.sum())) / max(float(np.abs(grey_shift).sum()), 1e-6)
    shaded = float((np.abs(shift).max(axis=2) >= 2).mean())
    kept = _edges_kept(captured, golden)
    if shaded > 0.4 and one_way > 0.97 and kept > 0.85:
        way = "brighter" if grey_shift.mean() > 0 else "darker"
        evidence = f"{shaded:.0%} of the frame is {way}, by {abs(grey_shift.mean()):.1f} levels on average."
        return {
            "name": "brightness_shift",
            "evidence": f"{evidence} Its edges are in place: check lights and exposure.",
        }
    if (
        changed.any()
        and np.count_nonzero(unexplained) < 0.02 * np.count_nonzero(changed)
        and (shaded < 0.4 or one_way < 0.6)
    ):
        share = 1 - np.count_nonzero(unexplained) / np.count_nonzero(changed)
        evidence = f"{share:.0%} of the changed pixels lie within a pixel of an edge that explains them."
        return {"name": "edges_only", "evidence": f"{evidence} Something has moved by less than a pixel."}
    if shaded < 0.2:
        return _local(
            changed | (_largest_channel(cv2.absdiff(soft, soft_golden)) > 3 + 2 * typical), centre_xy, "colour"
        )
    if kept > 0.7:
        evidence = f"{kept:.0%} of the edges are in place, but the shading of {shaded:.0%} of the frame differs."
        return {"name": "lighting", "evidence": f"{evidence} A light or a material may have changed."}
    evidence = f"{shaded:.0%} of the frame differs, and only {kept:.0%} of its edges are in place."
    return {"name": "whole_frame", "evidence": f"{evidence} The camera's pose or the time may be wrong."}


def _edges_kept(captured: np.ndarray, golden: np.ndarray) -> float:
    """The share of the golden's edge pixels at which the capture's gradient points the same way."""
    factor = round(min(golden.shape[:2]) / 300)
    ours, theirs = (
        np.stack(
            cv2.spatialGradient(cv2.GaussianBlur(_shrunk(cv2.cvtColor(each, cv2.COLOR_RGB2GRAY), factor), (3, 3), 0))
        )
        for each in (captured, golden)
    )
    edges = np.abs(theirs[0]) + np.abs(theirs[1]) > 20
    if not edges.any():
        return 1
    ours, theirs = ours[:, edges].astype(np.float32), theirs[:, edges].astype(np.float32)
    return float((np.hypot(*(ours - theirs)) < 0.6 * np.hypot(*theirs)).mean())


def explain_mask(changed: np.ndarray, centre_xy: Sequence[int] | None, what: str) -> Cause:
    """For depth and segmentation, where a pixel has changed or not."""
    if not cv2.erode(changed.view(np.uint8), _ONE_PIXEL).any():
        return {"name": "edges_only", "evidence": f"The {what} differs only in specks and lines under 3 pixels wide."}
    if changed.mean() > 0.2:
        return {"name": "whole_frame", "evidence": f"The {what} differs in {changed.mean():.0%} of the frame."}
    return _local(changed, centre_xy, what)


def _local(changed: np.ndarray, centre_xy: Sequence[int] | None, what: str) -> Cause:
    """The box is that of the changed pixels around the worst window."""
    x, y = centre_xy or (0, 0)
    joined = cv2.dilate(changed.view(np.uint8), np.ones((2 * _CELL + 1,) * 2, np.uint8))
    joined[y, x] = 1
    cv2.floodFill(joined, None, (x, y), (2,))
    left, top, width, height = cv2.boundingRect(((joined == 2) & changed).view(np.uint8))
    box = (
        [left, top, left + width, top + height]
        if width
        else [max(x - _CELL, 0), max(y - _CELL, 0), x + _CELL, y + _CELL]
    )
    where = f"x {box[0]} to {box[2]}, y {box[1]} to {box[3]}"
    evidence = f"The {what} differs in {changed.mean():.2%} of the frame, most in {where}."
    return {"name": "local_change", "evidence": evidence, "box": box}


def better_frame(captured: np.ndarray, frame: int | float, goldens: Mapping[int | float, np.ndarray]) -> Cause | None:
    """Whether a neighbouring golden frame fits far better. All are thumbnails, in the order of time."""
    numbers = list(goldens)
    position = numbers.index(frame)
    errors = {
        number: cv2.norm(captured, goldens[number]) / math.sqrt(captured.size)
        for number in numbers[max(position - _NEIGHBOURS, 0) : position + _NEIGHBOURS + 1]
        if goldens[number].shape == captured.shape
    }
    best = min(errors, key=errors.__getitem__)
    if errors[best] >= 0.6 * errors[frame]:
        return None
    evidence = (
        f"The golden's frame {best} fits better: it differs by {errors[best]:.1f} levels, against {errors[frame]:.1f}."
    )
    return {"name": "wrong_time", "evidence": evidence, "better_frame": best}


def patterns(entries: Sequence[Mapping[str, Any]]) -> list[Cause]:
    """What shows only across frames: one camera that is worse than the rest, or failures at certain frames."""
    failed, found = [entry for entry in entries if not entry["passed"]], list[Cause]()
    cameras: dict[str, list[Mapping[str, Any]]] = {}
    for entry in entries:
        cameras.setdefault(entry["camera"], []).append(entry)
    if failed and len(cameras) > 1:
        rates = {name: float(np.mean([not each["passed"] for each in own])) for name, own in cameras.items()}
        scores = {
            name: float(np.mean([each["checks"].get("mean_difference", 0) for each in own]))
            for name, own in cameras.items()
        }
        for values, form, least in (
            (rates, "fails in {:.0%} of its frames", 0.5),
            (scores, "differs by {:.1f} levels", 2),
        ):
            *_, second, worst = sorted(values, key=values.__getitem__)
            if values[worst] >= max(least, 3 * values[second]) and rates[worst] >= 0.5:
                evidence = f"`{worst}` {form.format(values[worst])}; the next worst {form.format(values[second])}."
                found.append(
                    {"name": "one_camera", "evidence": f"{evidence} Check its pose and settings.", "camera": worst}
                )
                break
    frames, bad = sorted({entry["frame"] for entry in entries}), sorted({entry["frame"] for entry in failed})
    stretches = 1 + np.count_nonzero(np.diff(np.searchsorted(frames, bad)) > 1)
    shared = len(failed) >= 2 * len(bad)
    if len(failed) > 1 and len(bad) <= len(frames) / 2 and (shared or stretches <= len(bad) / 2):
        listed = f"{bad[0]} to {bad[-1]}" if stretches == 1 and len(bad) > 1 else ", ".join(map(str, bad[:10]))
        evidence = f"The failures are at {len(bad)} of {len(frames)} frames ({listed}). Check what happens there."
        found.append({"name": "clustered_frames", "evidence": evidence, "frames": bad})
    return found
