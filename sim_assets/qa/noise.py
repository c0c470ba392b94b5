"""A renderer's noise, learned place by place from repeats of one picture, and what lies beyond it."""

from collections.abc import Sequence

import cv2
import numpy as np

from sim_assets.qa.options import Limits

_CELL = 4
_DEVIATIONS = 11
_WINDOWS = {2: 1.5, 4: 1, 12: 0.5}


def beyond_noise(captured: np.ndarray, samples: Sequence[np.ndarray], limits: Limits) -> float:
    """The largest difference from the samples' mean in any window, as a multiple of what is allowed there."""
    size = (max(captured.shape[1] // _CELL, 1), max(captured.shape[0] // _CELL, 1))
    cells = [cv2.resize(picture, size, interpolation=cv2.INTER_AREA) for picture in (captured, *samples)]
    largest = 0.0
    for side, floor in _WINDOWS.items():
        ours, *theirs = (cv2.blur(picture.astype(np.float32), (side, side)) for picture in cells)
        variance = cv2.blur(np.var(theirs, axis=0, ddof=1), (3 * side, 3 * side))
        deviation = np.sqrt(np.maximum(variance, np.median(variance)))
        allowed = np.maximum(_DEVIATIONS * deviation, floor * limits.max_local_difference + 1e-3)
        largest = max(largest, float((np.abs(ours - np.mean(theirs, axis=0)) / allowed).max()))
    return largest
