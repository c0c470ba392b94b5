"""The noise of depth and segmentation: a ray that grazes an edge hits now one side of it, and now the other."""

from collections.abc import Sequence

import cv2
import numpy as np

from sim_assets.qa.kinds import Family
from sim_assets.qa.loading import Loaded
from sim_assets.qa.metrics import changed_pixels, comparable_classes
from sim_assets.qa.options import Limits

_ONE_PIXEL = np.ones((3, 3), np.uint8)
_NEARBY = np.ones((9, 9), np.uint8)
_FAR_M = 1e6
_GRAIN_MARGIN = 6


def changed_beyond_noise(
    family: Family, lone: Loaded, original: Loaded, repeats: Sequence[Loaded], limits: Limits
) -> np.ndarray:
    """The changed pixels, less those that an edge explains where the repeats show that edge to waver."""
    changed = changed_pixels(family, lone, original, limits)
    if not changed.any():
        return changed
    wavering = np.zeros_like(changed)
    for repeat in repeats:
        unsteady = changed_pixels(family, repeat, original, limits)
        wavering |= unsteady
        thin = unsteady & ~_solid(unsteady)  # such as a cable that only some rays hit
        changed &= ~thin | changed_pixels(family, lone, repeat, limits)
    if family is Family.DEPTH:
        explained = _within_neighbours(lone, original, _depth_margin(original, repeats, limits))
    else:
        explained = _among_neighbours(*comparable_classes(lone, original))
    return changed & ~(explained & cv2.dilate(wavering.view(np.uint8), _NEARBY).view(bool))


def holds_more_than_noise(family: Family, original: Loaded, repeat: Loaded, limits: Limits) -> bool:
    """Whether a region of the repeat shows something else than the original."""
    if family is Family.DEPTH:
        differs = ~_within_neighbours(repeat, original, _depth_margin(original, [repeat], limits))
    else:
        differs = changed_pixels(family, repeat, original, limits)
    return bool(cv2.erode(differs.view(np.uint8), np.ones((5, 5), np.uint8), borderValue=(0,)).any())


def _solid(mask: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, _ONE_PIXEL).view(bool)


def _distances(frame: Loaded) -> np.ndarray:
    return np.nan_to_num(frame.values, nan=-_FAR_M).clip(-_FAR_M, _FAR_M)


def _depth_margin(original: Loaded, repeats: Sequence[Loaded], limits: Limits) -> np.ndarray:
    """The limit, plus the grain of a noisy surface. A surface that has moved as a whole has no grain."""
    distances = _distances(original)
    grains = []
    for repeat in repeats:
        gap = _distances(repeat) - distances
        grains.append(cv2.medianBlur(np.abs(gap - cv2.medianBlur(gap, 3)), 5))
    return limits.max_depth_difference + _GRAIN_MARGIN * np.minimum.reduce(grains)


def _within_neighbours(lone: Loaded, original: Loaded, margin: np.ndarray) -> np.ndarray:
    ours = _distances(lone)
    theirs = _distances(original)
    return (ours >= cv2.erode(theirs, _ONE_PIXEL) - margin) & (ours <= cv2.dilate(theirs, _ONE_PIXEL) + margin)


def _among_neighbours(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    height, width = ours.shape
    padded = np.pad(theirs, 1, mode="edge")
    found = np.zeros(ours.shape, bool)
    for row, column in np.ndindex(3, 3):
        found |= ours == padded[row : row + height, column : column + width]
    return found
