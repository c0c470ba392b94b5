"""Measures of one frame, and of its difference from a golden. Colours are on the scale of 0 to 255."""

import math
from collections import defaultdict

import cv2
import numpy as np

from sim_assets.qa.kinds import FAMILY_OF, RGB, Family
from sim_assets.qa.loading import OPAQUE, Loaded, NotComparable, eight_bit, place_fields
from sim_assets.qa.options import Limits
from sim_assets.qa.schema import Differences, Finding, OwnMeasures

_WINDOW = (16, 16)
_UNBLURRED_ALLOWANCE = 4
NO_CLASS = ("BACKGROUND", "UNLABELLED")


def judge_alone(kind: str, frame: Loaded, limits: Limits) -> OwnMeasures:
    """The measures of a frame by itself, with its fault if it has one."""
    match FAMILY_OF[kind]:
        case Family.COLOUR:
            return _rgb_alone(frame, limits) if kind == RGB else {}
        case Family.DEPTH:
            return _depth_alone(frame, limits)
        case Family.SEGMENTATION:
            return _segmentation_alone(frame, limits)
        case Family.BOXES:
            return _boxes_alone(frame, limits)


def judge_against(kind: str, captured: Loaded, golden: Loaded, limits: Limits) -> Differences:
    """Has `golden_fail` if the two differ over the whole frame or in one place.

    Raises NotComparable if only the golden has class names.
    """
    if golden.names and captured.names == {}:
        message = f"the labels of this {kind} frame are empty, but the golden's are not"
        raise NotComparable(Finding.MISSING_LABELS, message)
    family = FAMILY_OF[kind]
    if family is Family.COLOUR:
        return _colours_against(eight_bit(captured.values), eight_bit(golden.values), limits)
    if family is Family.BOXES:
        max_shift = limits.max_depth_difference if kind == "bounding_box_3d" else limits.max_box_shift_px
        return _boxes_against(captured, golden, max_shift)
    return mask_against(changed_pixels(family, captured, golden, limits), limits)


def severity(differences: Differences, limits: Limits) -> float:
    """The largest difference of a picture, as a multiple of its limit."""
    if "noise_ratio" in differences:
        return differences["noise_ratio"]
    limited = (
        (differences.get("mean_difference"), limits.max_mean_difference),
        (differences.get("local_difference"), limits.max_local_difference),
        (differences.get("changed_ratio"), limits.max_changed_ratio),
        (differences.get("local_changed_ratio"), limits.max_local_changed_ratio),
    )
    return max((value / max(limit, 1e-3) for value, limit in limited if value is not None), default=0)


def depth_gap(captured: np.ndarray, golden: np.ndarray) -> np.ndarray:
    """Infinite where only one side has a distance, or one has NaN and the other no hit."""
    with np.errstate(invalid="ignore", over="ignore"):
        gap = np.abs(captured - golden)
    gap[np.isnan(gap)] = np.inf
    gap[(captured == golden) | (np.isnan(captured) & np.isnan(golden))] = 0
    return gap


def changed_pixels(family: Family, captured: Loaded, golden: Loaded, limits: Limits) -> np.ndarray:
    """Where two depth frames or two segmentations differ, as booleans."""
    if family is Family.DEPTH:
        return depth_gap(captured.values, golden.values) > limits.max_depth_difference
    ours, theirs = comparable_classes(captured, golden)
    return ours != theirs


def comparable_classes(captured: Loaded, golden: Loaded) -> tuple[np.ndarray, np.ndarray]:
    """Two segmentations, with codes that are equal where the classes are."""
    ours = captured.values
    theirs = golden.values
    if {captured.channels, golden.channels} == {3, 4}:
        ours = ours | np.uint32(OPAQUE)
        theirs = theirs | np.uint32(OPAQUE)
    if not captured.names or not golden.names or captured.names == golden.names:
        return ours, theirs
    classes: dict[object, int] = {}

    def by_name(codes: np.ndarray, names: dict[int, str]) -> np.ndarray:
        present = _distinct(codes)
        numbers = [classes.setdefault(names.get(code, code), len(classes)) for code in present.tolist()]
        return np.array(numbers)[np.searchsorted(present, codes)]

    return by_name(ours, captured.names), by_name(theirs, golden.names)


def _distinct(codes: np.ndarray) -> np.ndarray:
    """As `np.unique`, but sorts only the first pixel of each run."""
    flat = codes.ravel()
    return np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0]))


def _rgb_alone(frame: Loaded, limits: Limits) -> OwnMeasures:
    means, deviations = (values.ravel()[:3] for values in cv2.meanStdDev(eight_bit(frame.values)))
    mean = float(means.mean())
    variance_within_channels = float(np.square(deviations).mean())
    measures: OwnMeasures = {"mean_rgb": mean, "std_rgb": math.sqrt(variance_within_channels + means.var())}
    if mean < limits.min_mean_rgb:
        measures["rgb_fail"] = Finding.TOO_DARK
    elif mean > limits.max_mean_rgb:
        measures["rgb_fail"] = Finding.TOO_BRIGHT
    elif math.sqrt(variance_within_channels) < limits.min_rgb_std:  # `std_rgb` would pass a solid red frame
        measures["rgb_fail"] = Finding.LOW_VARIANCE
    return measures


def _depth_alone(frame: Loaded, limits: Limits) -> OwnMeasures:
    depth = frame.values
    measures: OwnMeasures = {
        "depth_nan_ratio": float((np.isnan(depth) | (depth < 0)).mean()),
        "depth_valid_ratio": float((np.isfinite(depth) & (depth > 0)).mean()),
    }
    if measures["depth_nan_ratio"] > limits.max_depth_nan_ratio:
        measures["depth_fail"] = Finding.TOO_MANY_NANS
    elif measures["depth_valid_ratio"] < limits.min_depth_valid_ratio:
        measures["depth_fail"] = Finding.INSUFFICIENT_VALID_PIXELS
    return measures


def _segmentation_alone(frame: Loaded, limits: Limits) -> OwnMeasures:
    names = frame.names or {}

    def is_labelled(code: int) -> bool:
        transparent = frame.channels == 4 and not code & OPAQUE
        return code not in (0, OPAQUE) and not transparent and names.get(code) not in NO_CLASS

    measures: OwnMeasures = {"segmentation_classes": sum(map(is_labelled, _distinct(frame.values).tolist()))}
    if measures["segmentation_classes"] < limits.min_segmentation_classes:
        measures["seg_fail"] = Finding.NO_LABELED_OBJECTS
    return measures


def _boxes_alone(frame: Loaded, limits: Limits) -> OwnMeasures:
    boxes = frame.values
    if not boxes.size or "z_min" in place_fields(boxes.dtype):
        return {"num_detections": boxes.size}
    width, height = (np.maximum(boxes[f"{axis}_max"].astype(float) - boxes[f"{axis}_min"], 0) for axis in "xy")
    areas = np.nan_to_num(width * height)
    return {
        "num_detections": int((areas >= limits.min_bbox_area_px).sum()),
        "min_bbox_area": float(areas.min()),
        "max_bbox_area": float(areas.max()),
    }


def _worst_window(difference: np.ndarray) -> tuple[float, list[int]]:
    """The largest mean of any channel in a window, and that window's centre."""
    height, _, channels = difference.shape
    _, largest, _, (column, y) = cv2.minMaxLoc(cv2.blur(difference, _WINDOW).reshape(height, -1))
    return largest, [column // channels, y]


def _colours_against(captured: np.ndarray, golden: np.ndarray, limits: Limits) -> Differences:
    """`score` is Isaac Sim's measure. It decides nothing: counting alpha dilutes it, and it misses small changes."""
    difference = cv2.absdiff(cv2.GaussianBlur(captured, (3, 3), 0), cv2.GaussianBlur(golden, (3, 3), 0))
    height, width, channels = difference.shape
    means = cv2.mean(difference)[:channels]
    local, centre = _worst_window(difference)
    if local <= limits.max_local_difference:  # the blur hides a texture of one-pixel detail that has been lost
        unblurred, unblurred_centre = _worst_window(cv2.absdiff(captured, golden))
        if unblurred > _UNBLURRED_ALLOWANCE * limits.max_local_difference:
            local = unblurred
            centre = unblurred_centre
    squared_error = cv2.norm(captured, golden, cv2.NORM_L2SQR) / (height * width * 3)
    differences: Differences = {
        "score": sum(means) / channels,
        "mean_difference": sum(means[:3]) / 3,
        "local_difference": local,
        "local_centre_xy": centre if local else None,
        "psnr_db": 10 * math.log10(255**2 / squared_error) if squared_error else None,
    }
    if differences["mean_difference"] > limits.max_mean_difference:
        differences["golden_fail"] = Finding.FRAME_DIFFERS
    elif local > limits.max_local_difference:
        differences["golden_fail"] = Finding.LOCAL_CHANGE
    return differences


def mask_against(changed: np.ndarray, limits: Limits) -> Differences:
    local, centre = _worst_window((changed.view(np.uint8) * np.uint8(255))[..., None])
    differences: Differences = {
        "changed_ratio": float(changed.mean()),
        "local_changed_ratio": local / 255,
        "local_centre_xy": centre if local else None,
    }
    if differences["changed_ratio"] > limits.max_changed_ratio:
        differences["golden_fail"] = Finding.FRAME_DIFFERS
    elif differences["local_changed_ratio"] > limits.max_local_changed_ratio:
        differences["golden_fail"] = Finding.LOCAL_CHANGE
    return differences


def _places_by_class(frame: Loaded, names: dict[int, str] | None) -> dict[object, np.ndarray]:
    """A row of coordinates for each box, by its class's name or, with no `names`, by its id."""
    boxes = frame.values
    if not boxes.size:
        return {}
    columns = [boxes[field].reshape(len(boxes), -1) for field in place_fields(boxes.dtype)]
    places = np.nan_to_num(np.hstack(columns).astype(float), nan=-1e30)
    rows = defaultdict(list)
    for row, code in enumerate(map(int, boxes["semanticId"])):
        rows[names.get(code) if names else code].append(row)
    return {name: places[own_rows] for name, own_rows in rows.items()}


def _boxes_against(captured: Loaded, golden: Loaded, max_shift: float) -> Differences:
    """Each golden box takes the nearest captured one of its class that is still free."""
    named = bool(captured.names and golden.names)
    candidates = _places_by_class(captured, captured.names if named else None)
    shifts = []
    for name, places in _places_by_class(golden, golden.names if named else None).items():
        free = candidates.get(name)
        if free is None or free.shape[1] != places.shape[1]:
            continue
        for place in places[: len(free)]:
            gaps = np.abs(free - place).max(axis=1)
            shifts.append(float(gaps.min()))
            free = np.delete(free, gaps.argmin(), axis=0)
    differences: Differences = {
        "boxes_missing": golden.values.size - len(shifts),
        "boxes_added": captured.values.size - len(shifts),
        "box_shift": max(shifts, default=0.0),
    }
    if differences["boxes_missing"] or differences["boxes_added"] or differences["box_shift"] > max_shift:
        differences["golden_fail"] = Finding.BOXES_DIFFER
    return differences
