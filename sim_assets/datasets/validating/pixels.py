"""Measuring a sample of a camera's pictures, and judging its stored statistics by that.

LeRobot samples other pictures, and does so before compressing them, so the margins are wide.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sim_assets.datasets.statistics import MOMENTS, QUANTILES
from sim_assets.datasets.validating.findings import Fault
from sim_assets.datasets.validating.meta_files import Stated
from sim_assets.datasets.validating.moments import Moments

_PICTURES_PER_EPISODE = 30
_SAMPLED_SIDE = 150
_CELL_SIDE = 8
_FROZEN_CHANGE = 3 / 255
_MEAN_MARGIN = 0.03
_EXTREME_MARGIN = 0.1
_EXTREME_SHARE = 0.05
_DEVIATION_SHARE = 0.15
_NOISE_LOST = 3
"""How many times the fine detail that is left may have been lost. Subsampled colour alone halves that of pure noise."""


@dataclass(frozen=True)
class Clip:
    """One episode of one camera."""

    key: str
    episode: int
    length: int
    stated: Stated
    last_moving_row: int


@dataclass(frozen=True)
class Pixels:
    """What a sample of pictures shows, by channel."""

    moments: Moments
    """Its extremes are those of all but the rarest values, since compression overshoots at edges."""
    detail: np.ndarray
    """The variance between neighbouring pixels."""
    doubt: np.ndarray
    """How far the mean of another sample of pictures might lie."""
    is_colour: bool
    """Whether values are on a scale of 0 to 1, and not in a unit of their own."""
    is_comparable: bool
    """False for depth that was clipped, or is not finite: its statistics are those of other values."""

    def joined(self, other: "Pixels | None") -> "Pixels":
        if other is None or other.detail.shape != self.detail.shape:
            return self
        return Pixels(
            self.moments.joined(other.moments),
            np.maximum(self.detail, other.detail),
            np.maximum(self.doubt, other.doubt),
            self.is_colour,
            self.is_comparable and other.is_comparable,
        )

    def contradicted(self, stated: Stated) -> str | None:
        """The first of the statistics that these pixels rule out."""
        actual = self.moments
        claimed = {name: stated[name].ravel() for name in (*MOMENTS, *QUANTILES) if name in stated}
        scale = 1 if self.is_colour else max(np.abs(actual.table).max(), 1e-6)
        slack = _MEAN_MARGIN * scale + self.doubt
        ceiling = 1 + 1e-6 if self.is_colour else np.inf
        floor = -1e-6 if self.is_colour else -np.inf
        before_compression = np.sqrt(actual.deviation**2 + _NOISE_LOST * self.detail)
        limits = {
            "min": (floor, actual.lowest + _EXTREME_MARGIN * scale + self.doubt),
            "max": (actual.highest - _EXTREME_MARGIN * scale - self.doubt, ceiling),
            "mean": (actual.mean - slack, actual.mean + slack),
            "std": (
                (1 - _DEVIATION_SHARE) * actual.deviation - slack / 2,
                (1 + _DEVIATION_SHARE) * before_compression + slack,
            ),
        }
        for name, values in claimed.items():
            if np.isnan(values).any() or len(values) not in (1, 3, len(actual.mean)):
                return name
            low, high = limits.get(name, (floor, ceiling))
            # LeRobot describes a grey picture by three channels, and one with transparency too.
            if self.is_comparable and not ((values >= low) & (values <= high)).all():
                return name
        return None


class ClipMeter:
    """Takes the pictures of the rows in `rows`, in order."""

    def __init__(self, clip: Clip) -> None:
        self.clip = clip
        self.rows = set(np.linspace(0, clip.length - 1, _PICTURES_PER_EPISODE).round().astype(int).tolist())
        self._samples: list[np.ndarray] = []
        self._details: list[np.ndarray] = []
        self._is_colour = True
        self._is_comparable = True
        self._still_cells: np.ndarray | None = None
        self._still_since = 0

    def add(self, row: int, picture: np.ndarray, *, is_clipped: bool = False) -> None:
        """`picture` is height × width × channel: bytes for colour, and anything else in the statistics' unit."""
        self._is_colour = picture.dtype == np.uint8
        step = max(1, max(picture.shape[:2]) // _SAMPLED_SIDE)
        planes = picture[..., :3].transpose(2, 0, 1)
        sample = planes[:, ::step, ::step].astype(np.float32, order="C")
        neighbours = planes[:, ::step, 1::step].astype(np.float32, order="C")
        if self._is_colour:
            sample /= 255
            neighbours /= 255
        elif is_clipped or not (np.isfinite(sample).all() and np.isfinite(neighbours).all()):
            self._is_comparable = False
            sample = np.zeros_like(sample)
            neighbours = np.zeros_like(neighbours)
        steps = (sample[..., : neighbours.shape[2]] - neighbours).reshape(len(sample), -1)
        self._details.append(np.square(steps).sum(axis=1) / max(1, 2 * steps.shape[1]))
        self._samples.append(sample.reshape(len(sample), -1))
        cells = _cell_means(sample)
        if self._still_cells is None or np.abs(cells - self._still_cells).max() > _FROZEN_CHANGE:
            self._still_cells = cells
            self._still_since = row

    def finish(self, where: object) -> tuple[list[Fault], Pixels]:
        series = np.concatenate(self._samples, axis=1)
        mean = series.mean(axis=1, dtype=np.float64)
        deviation = series.std(axis=1, dtype=np.float64)
        lowest, highest = np.quantile(series[:, ::7], [_EXTREME_SHARE, 1 - _EXTREME_SHARE], axis=1)
        means = np.array([sample.mean(axis=1) for sample in self._samples])
        doubt = 3 * means.std(axis=0) / np.sqrt(len(means)) if len(means) < self.clip.length else np.zeros_like(mean)
        moments = Moments(self.clip.length, np.array([lowest, highest, mean, deviation]))
        pixels = Pixels(moments, np.mean(self._details, axis=0), doubt, self._is_colour, self._is_comparable)
        return list(self._faults(where, pixels)), pixels

    def _faults(self, where: object, pixels: Pixels) -> Iterator[Fault]:
        clip = self.clip
        if name := pixels.contradicted(clip.stated):
            text = f"the stored `{name}` of `{clip.key}` in episode {clip.episode} is stale: the pixels give another"
            yield Fault.error("statistics", where, text, clip.episode)
        unseen = clip.last_moving_row - self._still_since
        is_frozen = unseen >= 0 if self._still_since == 0 else unseen > clip.length / 2
        if is_frozen and self._is_colour and len(pixels.detail) == 3:
            text = f"`{clip.key}` is frozen from frame {self._still_since} of episode {clip.episode} on"
            yield Fault.warning("frozen", where, f"{text}, although the robot moves", clip.episode)


def _cell_means(planes: np.ndarray) -> np.ndarray:
    """A coarse picture, in which the noise of compression has cancelled out."""
    channels, height, width = planes.shape
    rows = max(1, height // _CELL_SIDE)
    columns = max(1, width // _CELL_SIDE)
    cropped = planes[:, : height - height % rows, : width - width % columns]
    return np.asarray(cropped.reshape(channels, rows, height // rows, columns, -1).mean(axis=(2, 4)))
