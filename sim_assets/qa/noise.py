"""A renderer's noise, learned place by place from renders of one picture, and what lies beyond it.

Two things are measured, in windows of 4 to 64 pixels. The *shift* is the difference of the means, in which noise
cancels out. The *scatter* is the mean of the absolute differences, which also shows what leaves a mean alone, such as
a blur. Tune the constants only on the scenes that `benchmarks/causes.py` sets aside for that.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import cv2
import numpy as np

from sim_assets.qa.grids import halved
from sim_assets.qa.options import Limits


@dataclass(frozen=True)
class _Rule:
    """What a window of one size is allowed. Each `extra` is a multiple of `max_local_difference`."""

    deviations: float
    extra_shift: float
    scatter_ratio: float
    extra_scatter: float

    def allowed_shift(self, deviation: np.ndarray, limits: Limits) -> np.ndarray:
        return self.deviations * deviation + (self.extra_shift * limits.max_local_difference + _TINY)

    def allowed_scatter(self, usual: np.ndarray, limits: Limits) -> np.ndarray:
        return self.scatter_ratio * usual + (self.extra_scatter * limits.max_local_difference + _TINY)


# For windows of 4, 8, 16, 32 and 64 pixels. The fewer pixels, the more a firefly or a denoiser's slip counts.
_RULES = (
    _Rule(12, 2.2, 8, 2.5),
    _Rule(8, 1.2, 4, 1.2),
    _Rule(7, 0.7, 2.5, 0.7),
    _Rule(7, 0.45, 1.8, 0.5),
    _Rule(7, 0.3, 1.4, 0.35),
)
_FRAME_SCATTER_RATIO = 1.1
_TINY = 1e-3
_USUAL = Limits()
"""What a repeat is held to, however strict the limits on a capture are."""
_PLAIN_WINDOW = 2
"""The place among the rules of the windows of 16 pixels."""
_Planes = Sequence[np.ndarray]


class Sample:
    """An 8-bit picture, with the means of its windows. Those of one size overlap by half."""

    def __init__(self, picture: np.ndarray) -> None:
        self.picture = picture
        self.planes = cv2.split(picture)
        """Its channels apart, on which OpenCV is several times faster."""
        self.means = list(zip(*(_window_means(halved(plane).astype(np.float32)) for plane in self.planes), strict=True))
        """By window size and channel."""


@dataclass(frozen=True)
class _Windows:
    """The measures of all windows of one size."""

    shift: np.ndarray
    deviation: np.ndarray
    scatter: np.ndarray
    usual_scatter: np.ndarray


class Excess:
    """How a picture differs from samples of the same render, against how those differ from each other."""

    def __init__(self, lone: Sample, samples: Sequence[Sample], limits: Limits) -> None:
        self._height, self._width = lone.picture.shape[:2]
        ring = [*samples, samples[0]] if len(samples) > 2 else samples
        scatters = _scatters([(lone, sample) for sample in samples])
        usual_scatters = _scatters(list(pairwise(ring)))
        self._windows = []
        self._ratios = []
        for size, rule in enumerate(_RULES):
            mean, deviation = _mean_and_deviation([sample.means[size] for sample in samples])
            shift = _shift(lone.means[size], mean)
            usual = cv2.max(usual_scatters[size], cv2.blur(usual_scatters[size], (3, 3)))
            self._windows.append(_Windows(shift, deviation, scatters[size], usual))
            shift_ratios = shift / rule.allowed_shift(deviation, limits)
            self._ratios.append(cv2.max(shift_ratios, scatters[size] / rule.allowed_scatter(usual, limits)))

        self.local_ratio = max(float(ratios.max()) for ratios in self._ratios)
        """Of the worst window, as a multiple of what it is allowed."""
        level = limits.max_mean_difference + _TINY
        allowed_scatter = _FRAME_SCATTER_RATIO * usual_scatters[_PLAIN_WINDOW].mean() + level / 2
        plain = self._windows[_PLAIN_WINDOW]
        mean_shift = np.maximum(plain.shift - 2 * plain.deviation, 0).mean()
        self.frame_ratio = max(
            float(plain.scatter.mean() / allowed_scatter), float(mean_shift / level), _lost_detail(lone, samples, level)
        )
        """The same of the whole frame."""

    def centre_xy(self) -> list[int]:
        """Of the worst among the smallest windows that fail, or else of the worst window of 16 pixels."""
        size = next((size for size, ratios in enumerate(self._ratios) if ratios.max() > 1), _PLAIN_WINDOW)
        return _centre_of_largest(self._ratios[size], size)

    def remainder(self) -> np.ndarray:
        """The levels by which each pixel's surroundings differ beyond the noise. Zero wherever all windows pass."""
        failing = np.zeros(self._ratios[-1].shape, np.uint8)
        for ratios in reversed(self._ratios):
            failing = _doubled(failing, ratios.shape) | (ratios > 1)
        finest, fine = self._windows[:2]
        beyond = np.maximum(fine.shift - 4 * fine.deviation, fine.scatter - 2 * fine.usual_scatter)
        levels = np.maximum(finest.shift - 4 * finest.deviation, _doubled(beyond, finest.shift.shape) / 2)
        if self.frame_ratio <= 1:
            levels *= cv2.dilate(failing, np.ones((5, 5), np.uint8))
        return _doubled(cv2.convertScaleAbs(np.maximum(levels, 0)), (self._height, self._width))


def beyond_no_noise(lone: Sample, original: Sample, limits: Limits) -> tuple[float, list[int]]:
    """For a renderer whose repeats are identical: the ratio and centre of the worst window under 16 pixels."""
    worst = []
    for size, rule in enumerate(_RULES[:_PLAIN_WINDOW]):
        shift = _shift(lone.means[size], original.means[size])
        allowed = rule.extra_shift * limits.max_local_difference + _TINY
        worst.append((float(shift.max()) / allowed, _centre_of_largest(shift, size)))
    return max(worst)


def holds_more_than_noise(original: Sample, repeats: Sequence[Sample]) -> list[bool]:
    """For each repeat, whether it shows something else than the original, and so would teach a fault as noise."""
    unlike = [_does_not_cancel(original, repeat) for repeat in repeats]
    if len(repeats) < 2:
        return unlike
    pairs = [*((original, repeat) for repeat in repeats), *pairwise(repeats)]
    for size, rule in enumerate(_RULES[: _PLAIN_WINDOW + 1]):
        shifts = [_shift(first.means[size], second.means[size]) for first, second in pairs]
        if all(shift.max() <= rule.extra_shift * _USUAL.max_local_difference for shift in shifts[: len(repeats)]):
            continue
        quietest = reduce(cv2.min, (_smoothed_deviation(shift * shift) for shift in shifts))
        allowed = rule.allowed_shift(quietest, _USUAL)
        for index in range(len(repeats)):
            unlike[index] |= bool((shifts[index] > allowed).any())
    return unlike


def _does_not_cancel(original: Sample, repeat: Sample) -> bool:
    """Noise averages out, and is spread over the picture. That can be tested with no other repeat."""
    middling, large = (_shift(original.means[size], repeat.means[size]) for size in (_PLAIN_WINDOW, -1))
    outstanding = max(15, 6 * float(np.percentile(middling[::2, ::2], 80)))
    if middling.max() <= outstanding and large.max() <= 3 and middling.mean() <= 2:
        return False
    scatters = _scatters([(original, repeat)])
    in_one_place = (middling > np.maximum(outstanding, 0.5 * scatters[_PLAIN_WINDOW])).any()
    in_a_large_part = (large > np.maximum(3, 0.7 * scatters[-1])).any()
    all_over = middling.mean() > max(2, 0.5 * scatters[_PLAIN_WINDOW].mean())
    return bool(in_one_place or in_a_large_part or all_over)


def _lost_detail(lone: Sample, samples: Sequence[Sample], level: float) -> float:
    """How much the picture lacks of the fine detail that two samples share, as a multiple of what it may lack.

    A blur takes away noise too, so that it can leave a raw render closer to the samples than they are to each other.
    """
    rows = slice(None, None, 1 + len(lone.picture) // 256)
    ours, first, second = (
        cv2.Laplacian(cv2.cvtColor(sample.picture, cv2.COLOR_RGB2GRAY), cv2.CV_16S)[rows].astype(np.float32)
        for sample in (lone, *samples[:2])
    )
    lost = cv2.multiply(second - ours, first)
    shared = max(float(np.vdot(first, second)), 0)
    return cv2.sumElems(lost)[0] / (0.3 * shared + 6 * cv2.norm(lost) + lost.size * (2 * level) ** 2)


def _centre_of_largest(values: np.ndarray, size: int) -> list[int]:
    return [place * (2 << size) for place in cv2.minMaxLoc(values)[3]]


def _window_means(cells: np.ndarray) -> list[np.ndarray]:
    """From cells of 2 × 2 pixels. A window is centred on the top left corner of its cell."""
    means = []
    for _ in _RULES:
        means.append(cv2.blur(cells, (2, 2)))
        cells = halved(cells)
    return means


def _doubled(cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """From windows to the next finer grid, each over the cells around its centre."""
    doubled = cv2.resize(cells, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    return cv2.copyMakeBorder(doubled[1:, 1:], 0, 1, 0, 1, cv2.BORDER_REPLICATE)[: shape[0], : shape[1]]


def _shift(first: _Planes, second: _Planes) -> np.ndarray:
    """Of whichever channel differs most."""
    return reduce(cv2.max, map(cv2.absdiff, first, second))


def _scatters(pairs: Sequence[tuple[Sample, Sample]]) -> list[np.ndarray]:
    """By window size, averaged over the pairs."""
    total = np.zeros_like(pairs[0][0].means[0][0])
    for first, second in pairs:
        cv2.accumulate(reduce(cv2.max, map(halved, map(cv2.absdiff, first.planes, second.planes))), total)
    return _window_means(total / len(pairs))


def _mean_and_deviation(samples: Sequence[_Planes]) -> tuple[_Planes, np.ndarray]:
    """The samples' mean, and how far from it one more sample is expected to lie in the noisiest channel."""
    count = len(samples)
    means = []
    squares = []
    for planes in zip(*samples, strict=True):
        means.append(reduce(cv2.add, planes) / count)
        squares.append(np.zeros_like(planes[0]))
        for plane in planes:
            cv2.accumulateSquare(cv2.absdiff(plane, means[-1]), squares[-1])
    return means, _smoothed_deviation(reduce(cv2.max, squares) * ((1 + 1 / count) / (count - 1)))


def _smoothed_deviation(variance: np.ndarray) -> np.ndarray:
    """A few samples say little of one window, so it borrows from its neighbours, and has at least the median."""
    smoothed = cv2.blur(variance, (5, 5))
    stride = 1 + len(smoothed) // 40
    some = np.sort(smoothed[::stride, ::stride], axis=None)
    return cv2.sqrt(np.maximum(smoothed, max(some[len(some) // 2], 0), out=smoothed))
