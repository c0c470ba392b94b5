"""What is learnt about a camera's frames while they pass through the encoder."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

_SAMPLED_PIXELS = 200_000
_GRID = (32, 32)
_CELLS = math.prod(_GRID)
_INNER = np.s_[:, 4:-4, 4:-4]
_BATCH = 256
_STRAY_CELLS = 10
"""A hundredth of the grid. So few bright cells are a speck, and no picture."""
OVERLAY_CELLS = 51
"""A twentieth of the grid. A line of text touches far more cells than it fills."""
_BLANK_SPREAD = 3
_BLANK_LEVEL = 20
"""A flat picture up to this level is black too: limited-range video has its black at 16."""
_STILL_LEVEL = 2
_NOISE_SPREAD = 8
"""The least standard deviation. That of full-range noise is about 50, which shrinking a picture divides."""


class Step(NamedTuple):
    """How the cells' brightness changed from one frame to the next."""

    mean: float
    inner_largest: float
    """Away from the picture's edges."""
    changed_share: float


@dataclass(frozen=True)
class Course:
    """How the picture went, frame by frame."""

    levels: np.ndarray
    """How far each frame is from black."""
    steps: list[Step]
    """What led to each frame. The first has no step, and so holds zeros."""
    changes: list[int]
    """The frames that differ from the last one listed. Between them, the picture stands still."""
    surround_levels: np.ndarray
    """As `levels`, but for the brightest `OVERLAY_CELLS`."""
    lit: np.ndarray
    """For each frame, a packed bit per cell: whether it is brighter than any black."""
    order: np.ndarray
    """How well each frame's pixels follow from those nearby, or from the frame before: 0 for noise, and at most 1."""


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
    course: Course


def rgb_histogram(rgb: np.ndarray) -> np.ndarray:
    """3 × 256 counts of the levels in an RGB picture."""
    pixels = np.ascontiguousarray(rgb)
    counts = [cv2.calcHist([pixels], [channel], None, [256], [0, 256]).ravel() for channel in range(3)]
    return np.stack(counts).astype(np.int64)


def _to_rgb(planes: np.ndarray) -> np.ndarray:
    luma, blue, red = planes
    return cv2.cvtColor(cv2.merge([luma, red, blue]), cv2.COLOR_YCrCb2RGB)


def _levels(ordered: np.ndarray, ignored: int) -> list[int]:
    """From each frame's sorted cells, less the `ignored` brightest."""
    low = ordered[:, _STRAY_CELLS]
    high = ordered[:, -1 - ignored]
    is_blank = (high <= _BLANK_LEVEL) & (high - low <= _BLANK_SPREAD)
    return np.where(is_blank, high - low, high).tolist()


def _steps(grids: np.ndarray) -> list[Step]:
    """From each to the next."""
    change = np.maximum(grids[1:], grids[:-1]) - np.minimum(grids[1:], grids[:-1])
    means = change.sum(axis=(1, 2), dtype=np.uint32) / _CELLS
    inner_largest = change[_INNER].max(axis=(1, 2)).astype(float)
    shares = (change > 0).sum(axis=(1, 2), dtype=np.uint32) / _CELLS
    return list(map(Step, means.tolist(), inner_largest.tolist(), shares.tolist()))


def _order(pixels: np.ndarray, earlier: np.ndarray) -> list[float]:
    """For each frame, the highest correlation of its `pixels` with their neighbours or the `earlier` ones."""
    now, before = (stack - stack.mean(axis=(1, 2), keepdims=True, dtype=np.float32) for stack in (pixels, earlier))

    def covariance(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.einsum("nij,nij->n", one, other) / max(1, one[0].size)

    variance = covariance(now, now)
    pairs = [(now[:, 1:], now[:, :-1]), (now[:, :, 1:], now[:, :, :-1]), (now, before)]
    shared = np.max([np.abs(covariance(*pair)) for pair in pairs], axis=0)
    return np.where(variance < _NOISE_SPREAD**2, 1, np.minimum(1, shared / np.maximum(variance, 1))).tolist()


class Meter:
    """Takes the frames in order, each as 3 × H × W full-range Y, Cb and Cr, and keeps only a few numbers of them.

    Their grids are worked through a batch at a time, since a call costs more than the arithmetic on one.
    """

    def __init__(self, frames: int, height: int, width: int) -> None:
        self._stride = max(1, min(height, width, math.isqrt(frames * height * width // _SAMPLED_PIXELS)))
        # A fixed sampling grid would lock on to regular textures, so it shifts with every frame.
        self._shifts = np.random.default_rng(0).integers(self._stride, size=(frames, 2)).tolist()
        self._samples: list[np.ndarray] = []
        self._waiting: list[np.ndarray] = []
        self._darkest = np.full(_GRID, 255, np.uint8)
        self._brightest = np.zeros(_GRID, np.uint8)
        self._last_cells: list[np.ndarray] = []
        self._held_cells: np.ndarray = self._darkest
        self._levels: list[int] = []
        self._surround_levels: list[int] = []
        self._lit: list[np.ndarray] = []
        self._probes = np.s_[:: math.ceil(height / _GRID[0]), :: math.ceil(width / _GRID[1])]
        self._probed = [np.zeros((height, width), np.uint8)[self._probes]]
        self._order: list[float] = []
        self._steps = [Step(0, 0, 0)]
        self._changes: list[int] = []
        self._middle = frames // 2
        self._picture = np.empty((0, 0, 3), np.uint8)

    def add(self, index: int, planes: np.ndarray) -> None:
        top, left = self._shifts[index]
        self._samples.append(planes[:, top :: self._stride, left :: self._stride].copy().reshape(3, 1, -1))
        if len(self._waiting) == _BATCH:
            self._work_through_waiting()
        self._waiting.append(cv2.resize(planes[0], _GRID, interpolation=cv2.INTER_AREA))
        self._probed.append(planes[0][self._probes].copy())
        if index == self._middle:
            scale = min(1, 320 / min(planes.shape[1:]))
            small = [cv2.resize(plane, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) for plane in planes]
            self._picture = _to_rgb(np.stack(small))

    def _work_through_waiting(self) -> None:
        for index, cells in enumerate(self._waiting, len(self._levels)):
            if index == 0 or cv2.norm(cells, self._held_cells, cv2.NORM_INF) > _STILL_LEVEL:
                self._changes.append(index)
                self._held_cells = cells
        since_last = np.array(self._last_cells + self._waiting)
        grids = since_last[len(self._last_cells) :]
        cells = grids.reshape(len(grids), -1)
        ordered = np.sort(cells, kind="stable")
        self._levels += _levels(ordered, _STRAY_CELLS)
        self._surround_levels += _levels(ordered, OVERLAY_CELLS)
        self._lit.append(np.packbits(cells > _BLANK_LEVEL, axis=1))
        probed = np.array(self._probed)
        self._order += _order(probed[1:], probed[:-1])
        self._probed = self._probed[-1:]
        self._steps += _steps(since_last)
        np.minimum(self._darkest, grids.min(axis=0), out=self._darkest)
        np.maximum(self._brightest, grids.max(axis=0), out=self._brightest)
        self._last_cells = self._waiting[-1:]
        self._waiting = []

    def result(self) -> Measures:
        self._work_through_waiting()
        means = [step.mean for step in self._steps]
        return Measures(
            histogram=rgb_histogram(_to_rgb(np.concatenate(self._samples, axis=2))),
            brightest=int(self._brightest.max()),
            change=int((self._brightest - self._darkest).max()),
            stale_first_frame=len(means) > 3 and means[1] > max(1, 3 * max(means[2:])),
            picture=self._picture,
            course=Course(
                levels=np.array(self._levels),
                steps=self._steps,
                changes=self._changes,
                surround_levels=np.array(self._surround_levels),
                lit=np.concatenate(self._lit),
                order=np.array(self._order),
            ),
        )
