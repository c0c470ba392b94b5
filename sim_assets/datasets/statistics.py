"""Exact statistics. A dataset's quantiles come from all its rows, never from its episodes' quantiles."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np

from sim_assets.common.parallel import heavy_map

QUANTILES = {"q01": 0.01, "q10": 0.10, "q50": 0.50, "q90": 0.90, "q99": 0.99}
MOMENTS = ("min", "max", "mean", "std")
NAMES = (*MOMENTS, *QUANTILES)
_FRACTIONS = np.array(list(QUANTILES.values()))
_LEVELS = np.arange(256) / 255
_EPISODES_AT_ONCE = 256


@dataclass(frozen=True)
class Statistics:
    episodes: dict[str, np.ndarray]
    """Feature to an array of episode × `NAMES` × the feature's shape."""
    overall: dict[str, np.ndarray]
    """Feature to an array of `NAMES` × the feature's shape."""

    def overall_document(self, count: int) -> dict[str, dict[str, list[float]]]:
        return {
            feature: dict(zip(NAMES, values.tolist(), strict=True)) | {"count": [count]}
            for feature, values in self.overall.items()
        }


def describe(series: np.ndarray) -> np.ndarray:
    """`NAMES` × dimension, for float64 values given as dimension × row. Quantiles interpolate as NumPy's do."""
    last = series.shape[1] - 1
    positions = _FRACTIONS * last
    below = positions.astype(np.intp)
    above = np.minimum(below + 1, last)
    ordered = np.partition(series, [0, *below, *above, last], axis=1)  # in order at those places only
    quantiles = ordered[:, below] + (ordered[:, above] - ordered[:, below]) * (positions - below)
    mean = series.mean(axis=1)
    deviation = np.sqrt(np.square(series - mean[:, None]).mean(axis=1))
    return np.array([ordered[:, 0], ordered[:, -1], mean, deviation, *quantiles.T])


def describe_levels(histograms: np.ndarray) -> np.ndarray:
    """... × `NAMES` × 3 × 1 × 1 on a scale of 0 to 1, for pixel counts given as ... × 3 × 256."""
    histograms = histograms.astype(np.float64)
    cumulative = histograms.cumsum(axis=-1)
    total = cumulative[..., -1:]
    mean = histograms @ _LEVELS / total[..., 0]
    std = np.sqrt(np.maximum(histograms @ _LEVELS**2 / total[..., 0] - mean**2, 0))
    lowest = (cumulative > 0).argmax(axis=-1)
    highest = (cumulative >= total).argmax(axis=-1)
    quantiles = [(cumulative >= fraction * total).argmax(axis=-1) / 255 for fraction in _FRACTIONS]
    return np.stack([lowest / 255, highest / 255, mean, std, *quantiles], axis=-2)[..., None, None]


def compute(
    columns: Mapping[str, np.ndarray],
    histograms: Mapping[str, np.ndarray],
    lengths: np.ndarray,
    known: Mapping[str, np.ndarray],
) -> Statistics:
    """`columns` hold all rows of the dataset, and `histograms` are episode × 3 × 256.

    `known` may have `Statistics.episodes` for the first episodes, which saves describing them.
    """
    cameras = _of_cameras(histograms, lengths, known)
    numbers = _of_columns(columns, lengths, known)
    return Statistics(cameras.episodes | numbers.episodes, cameras.overall | numbers.overall)


def _of_cameras(
    histograms: Mapping[str, np.ndarray], lengths: np.ndarray, known: Mapping[str, np.ndarray]
) -> Statistics:
    episodes = {}
    overall = {}
    for feature, counts in histograms.items():
        parts = [known[feature]] if feature in known else []
        starts = range(sum(map(len, parts)), len(counts), _EPISODES_AT_ONCE)
        parts += heavy_map(describe_levels, [counts[start : start + _EPISODES_AT_ONCE] for start in starts])
        episodes[feature] = np.concatenate(parts)
        # Episodes are sampled at different densities, so each is weighted by its frames instead.
        overall[feature] = describe_levels(np.einsum("e,ecl->cl", lengths / counts[:, 0].sum(axis=-1), counts))
    return Statistics(episodes, overall)


def _of_columns(columns: Mapping[str, np.ndarray], lengths: np.ndarray, known: Mapping[str, np.ndarray]) -> Statistics:
    """All columns' dimensions are described side by side, and then told apart again."""
    first = min(len(known.get(feature, ())) for feature in columns)
    series = {feature: values.reshape(len(values), -1).T for feature, values in columns.items()}
    ends = np.cumsum(lengths).tolist()
    whole = np.hstack(heavy_map(lambda row: describe(row[None].astype(np.float64)), chain(*series.values())))
    new = np.empty((len(lengths) - first, *whole.shape))
    for index in range(first, len(lengths)):
        rows = slice(ends[index] - lengths[index], ends[index])
        new[index - first] = describe(np.concatenate([part[:, rows] for part in series.values()], dtype=np.float64))
    episodes = {}
    overall = {}
    end = 0
    for feature, dimensions in series.items():
        start, end = end, end + len(dimensions)
        overall[feature] = whole[:, start:end]
        parts = [known[feature][:first]] if first else []
        episodes[feature] = np.concatenate([*parts, new[..., start:end]])
    return Statistics(episodes, overall)
