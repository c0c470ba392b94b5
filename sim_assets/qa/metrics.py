"""Measures of one frame, and of its difference from a golden. Colours are on the scale of 0 to 255."""

import math
from typing import Any

import cv2
import numpy as np

from sim_assets.qa.loading import (
    BOXES,
    COLOUR,
    DEPTH,
    FAMILY_OF,
    OPAQUE,
    RGB,
    SEGMENTATION,
    Loaded,
    NotComparable,
    eight_bit,
)
from sim_assets.qa.options import Limits

WINDOW = 16
_UNBLURRED_ALLOWANCE = 4
ALONE_MARKS = ("rgb_fail", "depth_fail", "seg_fail")
_NO_CLASS = ("BACKGROUND", "UNLABELLED")

Checks = dict[str, Any]


def judge_alone(kind: str, frame: Loaded, limits: Limits) -> Checks:
    """Has one of `ALONE_MARKS` if the frame is faulty in itself."""
    judge = _ALONE.get(kind) or _ALONE.get(FAMILY_OF[kind])
    return judge(frame, limits) if judge else {}


def judge_against(kind: str, captured: Loaded, golden: Loaded, limits: Limits) -> Checks:
    """Has `golden_fail` if the two differ over the whole frame or in one place."""
    family = FAMILY_OF[kind]
    if golden.names and captured.names == {}:
        raise NotComparable("missing_labels", f"the labels of this {kind} frame are empty, but the golden's are not")
    if family == COLOUR:
        return _colours_against(eight_bit(captured.values), eight_bit(golden.values), limits)
    if family == BOXES:
        return _boxes_against(
            captured, golden, limits.max_depth_difference if "3d" in kind else limits.max_box_shift_px
        )
    changed = changed_pixels(family, captured, golden, limits)
    _, local, _, centre = cv2.minMaxLoc(cv2.blur(changed.view(np.uint8) * np.uint8(255), (WINDOW, WINDOW)))
    checks: Checks = {"changed_ratio": float(changed.mean()), "local_changed_ratio": local / 255}
    checks["local_centre_xy"] = list(centre) if local else None
    if checks["changed_ratio"] > limits.max_changed_ratio:
        checks["golden_fail"] = "frame_differs"
    elif checks["local_changed_ratio"] > limits.max_local_changed_ratio:
        checks["golden_fail"] = "local_change"
    return checks


def depth_gap(captured: np.ndarray, golden: np.ndarray) -> np.ndarray:
    """Infinite where only one side has a distance, or one has NaN and the other no hit."""
    with np.errstate(invalid="ignore", over="ignore"):
        gap = np.abs(captured - golden)
    gap[np.isnan(gap)] = np.inf
    gap[(captured == golden) | (np.isnan(captured) & np.isnan(golden))] = 0
    return gap


def changed_pixels(family: str, captured: Loaded, golden: Loaded, limits: Limits) -> np.ndarray:
    if family == DEPTH:
        return depth_gap(captured.values, golden.values) > limits.max_depth_difference
    ours, theirs = captured.values, golden.values
    if {captured.channels, golden.channels} == {3, 4}:
        ours, theirs = ours | np.uint32(OPAQUE), theirs | np.uint32(OPAQUE)
    if not (captured.names and golden.names) or captured.names == golden.names:
        return ours != theirs
    classes: dict[object, int] = {}

    def by_name(codes: np.ndarray, names: dict[int, str]) -> np.ndarray:
        present = _distinct(codes)
        numbers = [classes.setdefault(names.get(code, code), len(classes)) for code in present.tolist()]
        return np.array(numbers)[np.searchsorted(present, codes)]

    return by_name(ours, captured.names) != by_name(theirs, golden.names)


def _distinct(codes: np.ndarray) -> np.ndarray:
    """Sorts only the first pixel of each run."""
    flat = codes.ravel()
    return np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0]))


def _rgb_alone(frame: Loaded, limits: Limits) -> Checks:
    means, deviations = (values.ravel()[:3] for values in cv2.meanStdDev(eight_bit(frame.values)))
    mean, within_channels = float(means.mean()), float(np.square(deviations).mean())
    checks: Checks = {"mean_rgb": mean, "std_rgb": math.sqrt(within_channels + means.var())}
    if mean < limits.min_mean_rgb:
        checks["rgb_fail"] = "too_dark"
    elif mean > limits.max_mean_rgb:
        checks["rgb_fail"] = "too_bright"
    elif math.sqrt(within_channels) < limits.min_rgb_std:  # `std_rgb` would pass a solid red frame
        checks["rgb_fail"] = "low_variance"
    return checks


def _depth_alone(frame: Loaded, limits: Limits) -> Checks:
    depth = frame.values
    checks: Checks = {
        "depth_nan_ratio": float((np.isnan(depth) | (depth < 0)).mean()),
        "depth_valid_ratio": float((np.isfinite(depth) & (depth > 0)).mean()),
    }
    if checks["depth_nan_ratio"] > limits.max_depth_nan_ratio:
        checks["depth_fail"] = "too_many_nans"
    elif checks["depth_valid_ratio"] < limits.min_depth_valid_ratio:
        checks["depth_fail"] = "insufficient_valid_pixels"
    return checks


def _segmentation_alone(frame: Loaded, limits: Limits) -> Checks:
    codes = _distinct(frame.values).tolist()
    labelled = [code for code in codes if code not in (0, OPAQUE) and (frame.channels != 4 or code & OPAQUE)]
    checks: Checks = {"segmentation_classes": sum((frame.names or {}).get(code) not in _NO_CLASS for code in labelled)}
    if checks["segmentation_classes"] < limits.min_segmentation_classes:
        checks["seg_fail"] = "no_labeled_objects"
    return checks


def _boxes_alone(frame: Loaded, limits: Limits) -> Checks:
    boxes = frame.values
    if not boxes.size or "z_min" in (boxes.dtype.names or ()):
        return {"num_detections": boxes.size}
    width, height = (np.maximum(boxes[f"{axis}_max"].astype(float) - boxes[f"{axis}_min"], 0) for axis in "xy")
    areas = np.nan_to_num(width * height)
    count = int((areas >= limits.min_bbox_area_px).sum())
    return {"num_detections": count, "min_bbox_area": float(areas.min()), "max_bbox_area": float(areas.max())}


def _colours_against(captured: np.ndarray, golden: np.ndarray, limits: Limits) -> Checks:
    """`score` is Isaac Sim's measure. It decides nothing: counting alpha dilutes it, and it misses small changes."""
    difference = cv2.absdiff(*(cv2.GaussianBlur(picture, (3, 3), 0) for picture in (captured, golden)))
    height, width, channels = difference.shape
    means = cv2.mean(difference)[:channels]
    windows = cv2.blur(difference, (WINDOW, WINDOW))
    _, local, _, (column, y) = cv2.minMaxLoc(windows.reshape(height, -1))
    if local <= limits.max_local_difference:  # the blur hides a texture of one-pixel detail that has been lost
        sharp = cv2.blur(cv2.absdiff(captured, golden), (WINDOW, WINDOW))
        _, unblurred, _, place = cv2.minMaxLoc(sharp.reshape(height, -1))
        if unblurred > _UNBLURRED_ALLOWANCE * limits.max_local_difference:
            local, (column, y) = unblurred, place
    squared_error = cv2.norm(captured, golden, cv2.NORM_L2SQR) / (height * width * 3)
    checks: Checks = {
        "score": sum(means) / channels,
        "mean_difference": sum(means[:3]) / 3,
        "local_difference": local,
        "local_centre_xy": [column // channels, y] if local else None,
        "psnr_db": 10 * math.log10(255**2 / squared_error) if squared_error else None,
    }
    if checks["mean_difference"] > limits.max_mean_difference:
        checks["golden_fail"] = "frame_differs"
    elif local > limits.max_local_difference:
        checks["golden_fail"] = "local_change"
    return checks


def _boxes_against(captured: Loaded, golden: Loaded, max_shift: float) -> Checks:
    """Each golden box takes the nearest captured one of its class that is still free."""
    named = bool(captured.names and golden.names)

    def listed(frame: Loaded) -> list[tuple[object, np.ndarray]]:
        keys = [key for key in frame.values.dtype.names or () if key.endswith(("_min", "_max")) or key == "transform"]
        return [
            (
                (frame.names or {}).get(int(box["semanticId"])) if named else int(box["semanticId"]),
                np.nan_to_num(np.hstack([np.ravel(box[key]) for key in sorted(keys)]).astype(float), nan=-1e30),
            )
            for box in frame.values
        ]

    free, shifts, missing = listed(captured), [0.0], 0
    for name, corners in listed(golden):
        gaps = {
            at: float(np.abs(other - corners).max())
            for at, (other_name, other) in enumerate(free)
            if other_name == name and other.shape == corners.shape
        }
        if gaps:
            shifts.append(min(gaps.values()))
            del free[min(gaps, key=gaps.__getitem__)]
        missing += not gaps
    checks: Checks = {"boxes_missing": missing, "boxes_added": len(free), "box_shift": max(shifts)}
    return checks | ({"golden_fail": "boxes_differ"} if missing or free or max(shifts) > max_shift else {})


_ALONE = {RGB: _rgb_alone, DEPTH: _depth_alone, SEGMENTATION: _segmentation_alone, BOXES: _boxes_alone}
