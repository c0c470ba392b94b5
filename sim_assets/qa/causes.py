"""Why a frame differs from its golden: the likeliest cause, with the evidence for it.

Tune the constants only on the seeds that `benchmarks/faults.py` sets aside for that.
"""

import math
from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from sim_assets.qa.kinds import FrameNumber
from sim_assets.qa.loading import eight_bit, without_alpha
from sim_assets.qa.schema import Cause, Finding

_THUMBNAIL_PIXELS = 6400
_NEIGHBOURS = 5
_CELL = 8
_ONE_PIXEL = np.ones((3, 3), np.uint8)


def thumbnail(picture: np.ndarray) -> np.ndarray:
    """The picture in 8-bit RGB, small enough to keep for every frame of a run."""
    factor = round(math.sqrt(picture[..., 0].size / _THUMBNAIL_PIXELS))
    return without_alpha(_shrunk(eight_bit(picture), factor))


def explain_picture(captured: np.ndarray, golden: np.ndarray, centre_xy: Sequence[int] | None) -> Cause:
    """The cause for two colour frames that differ most around `centre_xy`."""
    if captured.shape[2] == 4 and cv2.norm(without_alpha(captured), without_alpha(golden), cv2.NORM_INF) == 0:
        return explain_mask(captured[..., 3] != golden[..., 3], centre_xy, "alpha")
    captured = without_alpha(eight_bit(captured))
    golden = without_alpha(eight_bit(golden))

    # Per cell: how much the pixels differ, and how much of that is left once they are averaged.
    raw = _shrunk(cv2.absdiff(captured, golden), _CELL).mean(axis=2)
    shift = _shrunk(captured, _CELL).astype(np.float32) - _shrunk(golden, _CELL)
    typical = float(np.median(raw))
    if typical > 1 and np.abs(shift).mean() < 0.3 * raw.mean() and np.abs(shift).max() < 4 + 1.5 * typical:
        return Cause(
            name=Finding.EVEN_NOISE,
            evidence=f"Pixels differ by about {typical:.1f} levels everywhere, and that cancels out over {_CELL} "
            "pixels. The renderer may not be deterministic.",
        )

    grey_shift = shift.mean(axis=2)
    one_way = abs(float(grey_shift.sum())) / max(float(np.abs(grey_shift).sum()), 1e-6)
    shaded = float((np.abs(shift).max(axis=2) >= 2).mean())
    edges_kept = _edges_kept(captured, golden)
    if shaded > 0.4 and one_way > 0.97 and edges_kept > 0.85:
        way = "brighter" if grey_shift.mean() > 0 else "darker"
        return Cause(
            name=Finding.BRIGHTNESS_SHIFT,
            evidence=f"{shaded:.0%} of the frame is {way}, by {abs(grey_shift.mean()):.1f} levels on average. "
            "Its edges are in place: check lights and exposure.",
        )

    soft = cv2.GaussianBlur(captured, (3, 3), 0)
    soft_golden = cv2.GaussianBlur(golden, (3, 3), 0)
    gap = _largest_channel(cv2.absdiff(soft, soft_golden))
    changed = np.count_nonzero(gap > 5)
    unexplained = np.count_nonzero(_beyond_neighbours(soft, soft_golden) > 8)
    if unexplained < 0.02 * changed and (shaded < 0.4 or one_way < 0.6):
        return Cause(
            name=Finding.EDGES_ONLY,
            evidence=f"{1 - unexplained / changed:.0%} of the changed pixels lie within a pixel of an edge that "
            "explains them. Something has moved by less than a pixel.",
        )
    if shaded < 0.2:
        return _local_change(gap > min(5, 3 + 2 * typical), centre_xy, "colour")
    if edges_kept > 0.7:
        return Cause(
            name=Finding.LIGHTING,
            evidence=f"{edges_kept:.0%} of the edges are in place, but the shading of {shaded:.0%} of the frame "
            "differs. A light or a material may have changed.",
        )
    return Cause(
        name=Finding.WHOLE_FRAME,
        evidence=f"{shaded:.0%} of the frame differs, and only {edges_kept:.0%} of its edges are in place. "
        "The camera's pose or the time may be wrong.",
    )


def explain_mask(changed: np.ndarray, centre_xy: Sequence[int] | None, what: str) -> Cause:
    """The cause for depth, segmentation or alpha, where a pixel has changed or not."""
    if not cv2.erode(changed.view(np.uint8), _ONE_PIXEL).any():
        evidence = f"The {what} differs only in specks and lines under 3 pixels wide."
        return Cause(name=Finding.EDGES_ONLY, evidence=evidence)
    if changed.mean() > 0.2:
        return Cause(name=Finding.WHOLE_FRAME, evidence=f"The {what} differs in {changed.mean():.0%} of the frame.")
    return _local_change(changed, centre_xy, what)


def explain_by_time(
    captured: np.ndarray, frame: FrameNumber, goldens: Mapping[FrameNumber, np.ndarray]
) -> Cause | None:
    """The cause if a neighbouring golden frame fits far better. All are thumbnails, in the order of time."""
    numbers = list(goldens)
    position = numbers.index(frame)
    errors = {
        number: cv2.norm(captured, goldens[number]) / math.sqrt(captured.size)
        for number in numbers[max(position - _NEIGHBOURS, 0) : position + _NEIGHBOURS + 1]
        if goldens[number].shape == captured.shape
    }
    best = min(errors, key=lambda number: errors[number])
    if errors[best] >= 0.6 * errors[frame]:
        return None
    return Cause(
        name=Finding.WRONG_TIME,
        evidence=f"The golden's frame {best} fits better: it differs by {errors[best]:.1f} levels, "
        f"against {errors[frame]:.1f}.",
        better_frame=best,
    )


def _shrunk(values: np.ndarray, factor: int) -> np.ndarray:
    """By a whole factor, which OpenCV does many times faster."""
    factor = max(1, min(factor, *values.shape[:2]))
    height, width = (side // factor for side in values.shape[:2])
    return cv2.resize(values[: height * factor, : width * factor], (width, height), interpolation=cv2.INTER_AREA)


def _largest_channel(picture: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(picture)
    return cv2.max(cv2.max(red, green), blue)


def _beyond_neighbours(captured: np.ndarray, golden: np.ndarray) -> np.ndarray:
    """How far each pixel is outside the range of the golden's around it, as no movement of up to a pixel can be."""
    above = cv2.subtract(captured, cv2.dilate(golden, _ONE_PIXEL))
    below = cv2.subtract(cv2.erode(golden, _ONE_PIXEL), captured)
    return _largest_channel(cv2.add(above, below))


def _gradients(picture: np.ndarray) -> np.ndarray:
    """Along x and along y, at a size of about 300 pixels."""
    grey = _shrunk(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), round(min(picture.shape[:2]) / 300))
    return np.stack(cv2.spatialGradient(cv2.GaussianBlur(grey, (3, 3), 0)))


def _edges_kept(captured: np.ndarray, golden: np.ndarray) -> float:
    """The share of the golden's edge pixels at which the capture's gradient points the same way."""
    golden_gradients = _gradients(golden)
    edges = np.abs(golden_gradients[0]) + np.abs(golden_gradients[1]) > 20
    if not edges.any():
        return 1
    ours = _gradients(captured)[:, edges].astype(np.float32)
    theirs = golden_gradients[:, edges].astype(np.float32)
    return float((np.hypot(*(ours - theirs)) < 0.6 * np.hypot(*theirs)).mean())


def _local_change(changed: np.ndarray, centre_xy: Sequence[int] | None, what: str) -> Cause:
    """The box is that of the changed pixels around the worst window."""
    x, y = centre_xy or (0, 0)
    reach = 2 * _CELL + 1
    regions = cv2.dilate(changed.view(np.uint8), np.ones((reach, reach), np.uint8))
    regions[y, x] = 1
    cv2.floodFill(regions, None, (x, y), (2,))
    left, top, width, height = cv2.boundingRect(((regions == 2) & changed).view(np.uint8))
    if width:
        box = [left, top, left + width, top + height]
    else:
        box = [max(x - _CELL, 0), max(y - _CELL, 0), x + _CELL, y + _CELL]
    where = f"x {box[0]} to {box[2]}, y {box[1]} to {box[3]}"
    evidence = f"The {what} differs in {changed.mean():.2%} of the frame, most in {where}."
    return Cause(name=Finding.LOCAL_CHANGE, evidence=evidence, box=box)
