"""Exact statistics. A dataset's quantiles come from all its rows, never from its episodes' quantiles."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from sim_assets.common.parallel import heavy_map
from sim_assets.datasets.series import Series
from sim_assets.exports.extras import Levels

if TYPE_CHECKING:
    from sim_assets.datasets.rows import Batch

QUANTILES = {"q01": 0.01, "q10": 0.10, "q50": 0.50, "q90": 0.90, "q99": 0.99}
MOMENTS = ("min", "max", "mean", "std")
NAMES = (*MOMENTS, *QUANTILES)
_FRACTIONS = np.array(list(QUANTILES.values()))
_COLOUR_LEVELS = np.arange(256) / 255

Described = dict[str, np.ndarray]
"""Feature to an array of `NAMES` × its dimensions. For several episodes, there is one more axis in front."""


def describe(series: np.ndarray) -> np.ndarray:
    """`NAMES` × dimension, for float64 values given as dimension × row. Quantiles interpolate as NumPy's do."""
    below, above, shares = _neighbours(series.shape[1])
    ordered = np.sort(series, axis=1)
    quantiles = ordered[:, below] + (ordered[:, above] - ordered[:, below]) * shares
    mean = series.mean(axis=1)
    deviation = np.sqrt(np.square(series - mean[:, None]).mean(axis=1))
    return np.array([ordered[:, 0], ordered[:, -1], mean, deviation, *quantiles.T])


def describe_series(series: Series) -> np.ndarray:
    """What `describe` gives for one dimension."""
    below, above, shares = _neighbours(series.length)
    found = series.at_ranks(np.array([0, series.length - 1, *below, *above]))
    lower, upper = found[2:].reshape(2, -1)
    mean = series.sum(np.asarray) / series.length
    deviation = np.sqrt(series.sum(lambda values: np.square(values - mean)) / series.length)
    return np.array([*found[:2], mean, deviation, *(lower + (upper - lower) * shares)])


def _neighbours(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ranks below and above each quantile, and how far it is from the one to the other."""
    positions = _FRACTIONS * (count - 1)
    below = positions.astype(np.intp)
    return below, np.minimum(below + 1, count - 1), positions - below


def describe_levels(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """... × `NAMES` × channel × 1 × 1, for pixel counts given as ... × channel × value."""
    counts = counts.astype(np.float64)
    values = values.astype(np.float64)
    cumulative = counts.cumsum(axis=-1)
    total = cumulative[..., -1:]
    mean = counts @ values / total[..., 0]
    std = np.sqrt(np.maximum(counts @ values**2 / total[..., 0] - mean**2, 0))
    lowest = values[(cumulative > 0).argmax(axis=-1)]
    highest = values[(cumulative >= total).argmax(axis=-1)]
    quantiles = [values[(cumulative >= fraction * total).argmax(axis=-1)] for fraction in _FRACTIONS]
    return np.stack([lowest, highest, mean, std, *quantiles], axis=-2)[..., None, None]


def _dimensions(values: np.ndarray, by_cell: bool) -> np.ndarray:
    """Dimension × sample. v2.1 describes each cell of a matrix, and v3.0 each position on its last axis."""
    return (values.reshape(len(values), -1) if by_cell or values.ndim == 1 else values.reshape(-1, values.shape[-1])).T


def _shape(values: np.ndarray, by_cell: bool) -> tuple[int, ...]:
    return (values.shape[1:] if by_cell else values.shape[1:][-1:]) or (1,)


def of_episodes(batch: "Batch", *, by_cell: bool) -> Described:
    described = {key: describe_levels(_COLOUR_LEVELS, counts) for key, counts in batch.histograms.items()}
    for key, episodes in batch.levels.items():
        described[key] = np.array([describe_levels(*levels) for levels in episodes])
    return described | _of_episodes_columns(batch, by_cell)


def _of_episodes_columns(batch: "Batch", by_cell: bool) -> Described:
    """Features with as many samples to a row are described side by side, and then told apart again."""
    alike: dict[int, dict[str, np.ndarray]] = {}
    for feature, values in batch.columns.items():
        series = _dimensions(values, by_cell)
        alike.setdefault(series.shape[1] // len(values), {})[feature] = series
    described = {}
    for samples, group in alike.items():
        episodes = []
        end = 0
        for length in batch.lengths.tolist():
            start, end = end, end + length * samples
            episodes.append(describe(np.concatenate([part[:, start:end] for part in group.values()], dtype=np.float64)))
        bounds = np.cumsum([len(series) for series in group.values()])
        for feature, part in zip(group, np.split(np.array(episodes), bounds[:-1], axis=-1), strict=True):
            described[feature] = part.reshape(*part.shape[:2], *_shape(batch.columns[feature], by_cell))
    return {feature: described[feature] for feature in batch.columns}


def of_dataset(batches: Iterable["Batch"], rows: int, scratch: Path, *, by_cell: bool) -> Described:
    """`batches` has all the `rows`. Their numbers wait in a nameless file in the folder `scratch`."""
    pictures: dict[str, Levels] = {}
    series: dict[str, list[Series]] = {}
    shapes = {}
    with tempfile.TemporaryFile(dir=scratch) as file:
        for batch in batches:
            _pool_pictures(pictures, batch)
            series = series or _lay_out(file, batch, rows, by_cell)
            for feature, values in batch.columns.items():
                shapes[feature] = _shape(values, by_cell)
                for stored, samples in zip(series[feature], _dimensions(values, by_cell), strict=True):
                    stored.write(batch.first_row * (stored.length // rows), samples)
        described = {key: describe_levels(*levels) for key, levels in pictures.items()}
        for feature, dimensions in series.items():
            described[feature] = np.array(heavy_map(describe_series, dimensions)).T.reshape(-1, *shapes[feature])
    return described


def _lay_out(file: IO[bytes], batch: "Batch", rows: int, by_cell: bool) -> dict[str, list[Series]]:
    """A place in the file for each dimension of each feature."""
    series: dict[str, list[Series]] = {feature: [] for feature in batch.columns}
    offset = 0
    for feature, values in batch.columns.items():
        for samples in _dimensions(values, by_cell):
            series[feature].append(Series(file, offset, values.dtype, rows * len(samples) // len(values)))
            offset = series[feature][-1].end
    return series


def _pool_pictures(pooled: dict[str, Levels], batch: "Batch") -> None:
    """Episodes are sampled at different densities, so each is weighted by its frames instead."""
    for key, histograms in batch.histograms.items():
        counts = pooled.setdefault(key, Levels(_COLOUR_LEVELS, np.zeros((3, 256)))).counts
        for weight, histogram in zip(batch.lengths / histograms[:, 0].sum(axis=-1), histograms, strict=True):
            counts += weight * histogram
    for key, episodes in batch.levels.items():
        parts = [pooled[key]] if key in pooled else []
        for length, (values, counts) in zip(batch.lengths, episodes, strict=True):
            parts.append(Levels(values, counts * (length / counts[0].sum())))
        values = np.unique(np.concatenate([part.values for part in parts]))
        pooled[key] = Levels(values, np.zeros((len(parts[0].counts), len(values))))
        for part in parts:
            pooled[key].counts[:, values.searchsorted(part.values)] += part.counts
