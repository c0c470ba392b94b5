"""Measures of how two colour pictures differ, from which a cause is chosen. Noise that is known is taken off each."""

import math
from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np

from sim_assets.qa.grids import largest_channel, shrunk

CELL = 8
_CROP = 256
_BLACK = 6
_CLIPPED_NOISE = 12
"""Noise cannot go below black, so it makes a void brighter by up to this."""
_TINY = 1e-6


class Symptoms:
    """Coarse measures are of cells of 8 × 8 pixels. Fine ones are of a crop around the worst place, to stay cheap."""

    def __init__(
        self,
        captured: np.ndarray,
        golden: np.ndarray,
        centre_xy: Sequence[int],
        twins: tuple[np.ndarray, np.ndarray] | None,
    ) -> None:
        self._captured = captured
        self._golden = golden
        self._twins = twins
        left, top = (
            max(min(at - _CROP // 2, side - _CROP), 0) for at, side in zip(centre_xy, golden.shape[1::-1], strict=True)
        )
        self._crop = np.s_[top : top + _CROP, left : left + _CROP]
        self._cells, self._golden_cells = (shrunk(picture, CELL).astype(np.float32) for picture in (captured, golden))
        self._shift = self._cells - self._golden_cells
        self._noise_shift = np.zeros_like(self._shift)
        if twins:
            self._noise_shift = shrunk(twins[0], CELL).astype(np.float32) - shrunk(twins[1], CELL)
        self._lit = (self._golden_cells.max(axis=2) > _BLACK) | (self._cells.max(axis=2) > _CLIPPED_NOISE)
        if not self._lit.any():
            self._lit[:] = True

    @cached_property
    def shaded(self) -> float:
        """The share of the cells whose mean has changed. A void, which is black on both sides, does not count."""
        noise = np.sqrt(cv2.blur(np.square(self._noise_shift).max(axis=2), (3, 3)))
        return float((np.abs(self._shift).max(axis=2) >= np.maximum(2, 3 * noise))[self._lit].mean())

    @cached_property
    def brighter_by(self) -> float:
        return float(self._shift[self._lit].mean())

    @cached_property
    def largest_shift(self) -> float:
        """Of any channel of any cell."""
        return float(np.abs(self._shift).max())

    @cached_property
    def is_tinted(self) -> bool:
        """Whether the hue of wide regions, in which noise cancels out, has changed as much as the pixels have."""
        tint = float(np.ptp(cv2.blur(self._shift, (5, 5)), axis=2).mean())
        return tint > max(2, cv2.norm(self._captured, self._golden, cv2.NORM_L1) / self._golden.size)

    @cached_property
    def one_way(self) -> float:
        """1 if every cell that has changed has got brighter, or every one darker; 0 if they cancel."""
        grey = self._shift[self._lit].mean(axis=1)
        return abs(float(grey.sum())) / max(float(np.abs(grey).sum()), _TINY)

    @cached_property
    def edges_kept(self) -> float:
        """The share of the golden's edge pixels at which the capture's gradient points the same way."""
        kept = _edges_kept(self._captured, self._golden)
        return min(kept / max(_edges_kept(*self._twins), _TINY), 1) if self._twins else kept

    @cached_property
    def _greys(self) -> list[np.ndarray]:
        """The crops of the capture, the golden and the twins. Without twins, the golden stands for both."""
        pictures = (self._captured, self._golden, *(self._twins or (self._golden, self._golden)))
        return [cv2.cvtColor(picture[self._crop], cv2.COLOR_RGB2GRAY).astype(np.float32) for picture in pictures]

    @cached_property
    def _gap(self) -> np.ndarray:
        gap = self._greys[0] - self._greys[1]
        if (void := self._greys[1] <= _BLACK).any():
            gap[void] -= min(float(np.median(gap[void])), _CLIPPED_NOISE)
        return gap

    @cached_property
    def _noise_gap(self) -> np.ndarray:
        return self._greys[2] - self._greys[3]

    @cached_property
    def _energy(self) -> np.ndarray:
        """The squared difference of each pixel, less the noise's."""
        return np.square(self._gap) - np.square(self._noise_gap)

    @cached_property
    def typical(self) -> float:
        """The levels by which the pixels of a middling cell differ."""
        gaps = shrunk(cv2.absdiff(self._captured[self._crop], self._golden[self._crop]), CELL).mean(axis=2)
        lit = shrunk(self._golden[self._crop], CELL).max(axis=2) > _BLACK
        return float(np.median(gaps[lit] if lit.any() else gaps))

    @cached_property
    def lasting(self) -> float:
        """The share of the difference that is left when it is averaged over cells."""
        ours, noise = (float(np.square(cv2.blur(gap, (CELL, CELL))).sum()) for gap in (self._gap, self._noise_gap))
        return (ours - noise) / max(float(self._energy.sum()), 0.1 * float(np.square(self._gap).sum()), _TINY)

    @cached_property
    def gathered(self) -> float:
        """The largest share of the difference that lies in one square, a quarter of the picture's side."""
        side = max(min(self._golden.shape[:2]) // 4, 1)
        gap = largest_channel(cv2.absdiff(self._captured, self._golden))
        energy = _cell_energy(gap)
        if self._twins:
            energy -= _cell_energy(largest_channel(cv2.absdiff(*self._twins)))
        floor = max(float(np.median(energy)), 0)
        energy = energy - floor
        cells = max(side // CELL, 1)
        sums = cv2.boxFilter(energy, -1, (cells, cells), normalize=False, borderType=cv2.BORDER_CONSTANT)
        return float(sums.max()) / max(float(energy.sum()) + floor * energy.size / 2, float(sums.max()), _TINY)

    @cached_property
    def sharpening(self) -> float:
        """The change in the finest detail, against the finest part of the difference.

        Near -1 if detail was taken away, near 1 if some was added, and near 0 if it has moved or is other noise.
        """
        ours, theirs, gap, noise = (
            float(np.square(cv2.Laplacian(grey, -1)).sum()) for grey in (*self._greys[:2], self._gap, self._noise_gap)
        )
        return (ours - theirs) / max(gap - noise, 0.2 * gap, _TINY)

    @cached_property
    def detail(self) -> float:
        """The capture's finest detail, as a multiple of the golden's."""
        ours, theirs = (float(cells.sum()) for cells in self._details)
        return math.sqrt((ours + _TINY) / (theirs + _TINY))

    @cached_property
    def softer_everywhere(self) -> float:
        """1 if every cell has lost fine detail, and 0 if as much was gained. A denoiser slips in both directions."""
        ours, theirs = map(np.sqrt, self._details)
        return float((theirs - ours).sum() / max(np.abs(theirs - ours).sum(), _TINY))

    @cached_property
    def _details(self) -> list[np.ndarray]:
        """The energy of the finest detail in each cell, of the capture and of the golden."""
        return [shrunk(np.square(cv2.Laplacian(grey, -1)), CELL) for grey in self._greys[:2]]

    @cached_property
    def _soft(self) -> tuple[np.ndarray, np.ndarray]:
        """The gradients of the two pictures' mean, along x and along y."""
        mean = cv2.GaussianBlur(self._greys[0] + self._greys[1], (5, 5), 0)
        return cv2.Sobel(mean, -1, 1, 0, scale=1 / 16), cv2.Sobel(mean, -1, 0, 1, scale=1 / 16)

    @cached_property
    def on_edges(self) -> float:
        """How many times more the tenth of the pixels on the strongest edges differ than the others."""
        steepness = cv2.magnitude(*self._soft)
        lit = self._greys[1] > _BLACK
        edges = steepness > np.percentile(steepness[::2, ::2], 90)
        flat = lit & ~edges
        if not edges.any() or not flat.any():
            return 1
        return float(self._energy[edges].mean() / max(self._energy[flat].mean(), 0.01))

    @cached_property
    def slide(self) -> tuple[float, float]:
        """The one movement that best explains the difference, in pixels, and the share of it that it explains."""
        gradients = np.stack([gradient.ravel() for gradient in self._soft])
        gap, noise = (cv2.GaussianBlur(values, (5, 5), 0).ravel() for values in (self._gap, self._noise_gap))
        pull = gradients @ gap
        step = np.linalg.lstsq(gradients @ gradients.T, pull, rcond=None)[0]
        total = float(gap @ gap)
        return float(np.hypot(*step)), float(step @ pull) / max(total - float(noise @ noise), 0.2 * total, _TINY)


def _cell_energy(gap: np.ndarray) -> np.ndarray:
    return shrunk(cv2.multiply(gap, gap, dtype=cv2.CV_32F), CELL)


def _gradients(picture: np.ndarray) -> np.ndarray:
    """Along x and along y, at a size of about 300 pixels."""
    grey = shrunk(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), round(min(picture.shape[:2]) / 300))
    return np.stack(cv2.spatialGradient(cv2.GaussianBlur(grey, (3, 3), 0)))


def _edges_kept(captured: np.ndarray, golden: np.ndarray) -> float:
    golden_gradients = _gradients(golden)
    edges = np.abs(golden_gradients[0]) + np.abs(golden_gradients[1]) > 20
    if not edges.any():
        return 1
    ours = _gradients(captured)[:, edges].astype(np.float32)
    theirs = golden_gradients[:, edges].astype(np.float32)
    return float((np.hypot(*(ours - theirs)) < 0.6 * np.hypot(*theirs)).mean())
