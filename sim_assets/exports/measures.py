"""What is learnt about a camera's frames while they pass through the encoder."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

_SAMPLED_PIXELS = 200_000
_GRID = (32, 32)


@dataclass(frozen=True)
class Measures:
    histogram: np.ndarray
    """3 × 256 counts of the red, green and blue levels of sampled pixels."""
    brightest: int
    """The brightest cell of a 32 × 32 grid, over all frames. Averaging a cell removes sensor noise."""
    change: int
    """The most that any cell's brightness varies over the episode."""
    stale_first_frame: bool
    """Whether frame 0 differs from frame 1 far more than any later frame does from the next."""
    picture: np.ndarray
    """The middle frame, in RGB."""


def rgb_histogram(rgb: np.ndarray) -> np.ndarray:
    """3 × 256 counts of the levels in an RGB picture."""
    pixels = np.ascontiguousarray(rgb)
    counts = [cv2.calcHist([pixels], [channel], None, [256], [0, 256]).ravel() for channel in range(3)]
    return np.stack(counts).astype(np.int64)


def _to_rgb(ycbcr: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(np.ascontiguousarray(ycbcr[..., [0, 2, 1]]), cv2.COLOR_YCrCb2RGB)


class Meter:
    """Takes each frame as full-range YCbCr. Its memory does not grow with the episode."""

    def __init__(self, frames: int, height: int, width: int) -> None:
        self._stride = max(1, min(height, width, math.isqrt(frames * height * width // _SAMPLED_PIXELS)))
        # A fixed sampling grid would lock on to regular textures, so it shifts with every frame.
        self._shifts = np.random.default_rng(0).integers(self._stride, size=(frames, 2)).tolist()
        self._samples: list[np.ndarray] = []
        self._darkest = np.full(_GRID, 255, np.uint8)
        self._brightest = np.zeros(_GRID, np.uint8)
        self._last_cells: np.ndarray = self._darkest
        self._first_step = 0.0
        self._largest_later_step = 0.0
        self._middle = frames // 2
        self._picture = np.empty((0, 0, 3), np.uint8)

    def add(self, index: int, ycbcr: np.ndarray, luma: np.ndarray) -> None:
        top, left = self._shifts[index]
        self._samples.append(ycbcr[top :: self._stride, left :: self._stride].copy().reshape(-1, 3))
        cells = cv2.resize(luma, _GRID, interpolation=cv2.INTER_AREA)
        if index > 0:
            step = cv2.norm(cells, self._last_cells, cv2.NORM_L1) / cells.size
            if index == 1:
                self._first_step = step
            else:
                self._largest_later_step = max(self._largest_later_step, step)
        self._last_cells = cells
        np.minimum(self._darkest, cells, out=self._darkest)
        np.maximum(self._brightest, cells, out=self._brightest)
        if index == self._middle:
            scale = min(1, 320 / min(luma.shape))
            self._picture = _to_rgb(cv2.resize(ycbcr, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))

    def result(self) -> Measures:
        return Measures(
            histogram=rgb_histogram(_to_rgb(np.concatenate(self._samples)[None])),
            brightest=int(self._brightest.max()),
            change=int((self._brightest - self._darkest).max()),
            stale_first_frame=len(self._samples) > 3 and self._first_step > max(1, 3 * self._largest_later_step),
            picture=self._picture,
        )
