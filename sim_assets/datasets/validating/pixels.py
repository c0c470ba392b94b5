"""Measuring a sample of a camera's pictures, and judging its stored statistics by that.

LeRobot samples other pictures, and does so before compressing them, so the margins are wide.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sim_assets.datasets.statistics import MOMENTS, QUANTILES
from sim_assets.datasets.validating.findings import Fault
from sim_assets.datasets.validating.meta_files import Stated
from sim_assets.datasets.validating.moments import Moments

_PICTURES_PER_EPISODE = 30
_SAMPLED_SIDE = 150
_CELL_SIDE = 8
_BLOCK_SIDE = 16
_SMALL_PICTURE_ERROR = 0.2
"""In a picture that is smaller than a codec's block, the errors of compression do not cancel out."""
_FROZEN_CHANGE = 3 / 255
_MEAN_MARGIN = 0.03
_EXTREME_MARGIN = 0.1
_EXTREME_SHARE = 0.05
_DEVIATION_SHARE = 0.15
_NOISE_LOST = 3
"""How many times the fine detail that is left may have been lost. Subsampled colour alone halves that of pure noise."""


@dataclass(frozen=True, slots=True)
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
    """How far the mean or deviation of another sample of pictures, or of pixels, might lie."""
    is_colour: bool
    """Whether values are on a scale of 0 to 1, and not in a unit of their own."""
    is_comparable: bool
    """False for depth that is not finite, or whose unit is unknown."""
    is_capped: bool
    """Whether depth reaches the highest code. LeRobot describes it as it was before, which may be far beyond."""

    def joined(self, other: "Pixels | None") -> "Pixels":
        if other is None or other.detail.shape != self.detail.shape:
            return self
        return Pixels(
            self.moments.joined(other.moments),
            np.maximum(self.detail, other.detail),
            np.maximum(self.doubt, other.doubt),
            self.is_colour,
            self.is_comparable and other.is_comparable,
            self.is_capped or other.is_capped,
        )

    def contradicted(self, stated: Stated) -> str | None:
        """The first of the statistics that these pixels rule out."""
        actual = self.moments
        claimed = {name: stated[name].ravel() for name in (*MOMENTS, *QUANTILES) if name in stated}
        scale = 1 if self.is_colour else max(np.abs(actual.table).max(), 1e-6)
        slack = _MEAN_MARGIN * scale + self.doubt
        ceiling = 1 + 1e-6 if self.is_colour else np.inf
        floor = -1e-6 if self.is_colour else -np.inf
        beyond = np.inf if self.is_capped else 0
        before_compression = np.sqrt(actual.deviation**2 + _NOISE_LOST * self.detail)
        limits = {
            "min": (floor, actual.lowest + _EXTREME_MARGIN * scale + self.doubt),
            "max": (actual.highest - _EXTREME_MARGIN * scale - self.doubt, ceiling),
            "mean": (actual.mean - slack, actual.mean + slack + beyond),
            "std": (
                (1 - _DEVIATION_SHARE) * actual.deviation - slack / 2,
                (1 + _DEVIATION_SHARE) * before_compression + slack + beyond,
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
        self._grid_powers: list[np.ndarray] = []
        """The mean and the mean square of each picture on LeRobot's grid."""
        self._details: list[np.ndarray] = []
        self._is_colour = True
        self._is_comparable = True
        self._is_capped = False
        self._coding_error = 0.0
        self._still_cells: np.ndarray | None = None
        self._still_since = 0

    def add_depth(self, row: int, codes: np.ndarray, depths: np.ndarray, *, has_unit: bool) -> None:
        """`depths` is what each code stands for. Whatever was nearer or farther has been given the code at that end."""
        self._is_comparable &= has_unit
        self._is_capped |= bool(codes.max() >= len(depths) - 1)
        if codes.min() == 0:
            self._coding_error = abs(float(depths[0]))
        self.add(row, depths.take(codes, mode="clip")[..., None])

    def add(self, row: int, picture: np.ndarray) -> None:
        """`picture` is height × width × channel: bytes for colour, and anything else in the statistics' unit."""
        self._is_colour = picture.dtype == np.uint8
        if not self._is_colour and not np.isfinite(picture).all():
            self._is_comparable = False
            picture = np.zeros_like(picture)
        step = max(1, max(picture.shape[:2]) // _SAMPLED_SIDE)  # as LeRobot's `auto_downsample_height_width`
        planes = picture[..., :3].transpose(2, 0, 1)
        grid = planes[:, ::step, ::step].astype(np.float32, order="C")
        rows, columns = _scattered(*picture.shape[:2], step)
        sample = planes[:, rows, columns].astype(np.float32, order="C")
        neighbours = planes[:, ::step, 1::step].astype(np.float32, order="C")
        if self._is_colour:
            grid /= 255
            sample /= 255
            neighbours /= 255
        steps = (grid[..., : neighbours.shape[2]] - neighbours).reshape(len(grid), -1)
        self._details.append(np.square(steps).sum(axis=1) / max(1, 2 * steps.shape[1]))
        if self._is_colour and min(picture.shape[:2]) < _BLOCK_SIDE:
            self._coding_error = _SMALL_PICTURE_ERROR
        self._samples.append(sample)
        self._grid_powers.append(np.array([grid.mean(axis=(1, 2)), np.square(grid).mean(axis=(1, 2))], np.float64))
        cells = cell_means(grid)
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
        grid_mean, grid_square = np.mean(self._grid_powers, axis=0)
        grid_deviation = np.sqrt(np.maximum(grid_square - grid_mean**2, 0))
        doubt += np.maximum(np.abs(grid_mean - mean), 2 * np.abs(grid_deviation - deviation)) + self._coding_error
        moments = Moments(self.clip.length, np.array([lowest, highest, mean, deviation]))
        detail = np.mean(self._details, axis=0)
        pixels = Pixels(moments, detail, doubt, self._is_colour, self._is_comparable, self._is_capped)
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


@lru_cache(maxsize=16)
def _scattered(height: int, width: int, step: int) -> tuple[np.ndarray, ...]:
    """The rows and columns of one pixel in `step` squared. A grid would lock on to a regular texture."""
    places = np.random.default_rng(0).choice(height * width, max(1, height * width // step**2), replace=False)
    return np.unravel_index(np.sort(places), (height, width))


def cell_means(planes: np.ndarray) -> np.ndarray:
    """A coarse picture, in which the noise of compression has cancelled out."""
    channels, height, width = planes.shape
    rows = max(1, height // _CELL_SIDE)
    columns = max(1, width // _CELL_SIDE)
    cropped = planes[:, : height - height % rows, : width - width % columns]
    return np.asarray(cropped.reshape(channels, rows, height // rows, columns, -1).mean(axis=(2, 4)))
