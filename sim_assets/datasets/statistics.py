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
    low, high = ordered[:, below], ordered[:, above]
    result = np.empty((len(NAMES), len(series)))
    result[0], result[1] = ordered[:, 0], ordered[:, -1]
    result[2] = series.mean(axis=1)
    result[3] = np.sqrt(np.square(series - result[2, :, None]).mean(axis=1))
    result[4:] = (low + (high - low) * (positions - below)).T
    return result


def describe_levels(histograms: np.ndarray) -> np.ndarray:
    """... × `NAMES` × 3 × 1 × 1 on a scale of 0 to 1, for pixel counts given as ... × 3 × 256."""
    histograms = histograms.astype(np.float64)
    cumulative = histograms.cumsum(axis=-1)
    total = cumulative[..., -1:]
    mean = histograms @ _LEVELS / total[..., 0]
    std = np.sqrt(np.maximum(histograms @ _LEVELS**2 / total[..., 0] - mean**2, 0))
    lowest, highest = (cumulative > 0).argmax(axis=-1), (cumulative >= total).argmax(axis=-1)
    quantiles = [(cumulative >= fraction * total).argmax(axis=-1) / 255 for fraction in _FRACTIONS]
    return np.stack([lowest / 255, highest / 255, mean, std, *quantiles], axis=-2)[..., None, None]


def _describe_episodes(series: list[np.ndarray], lengths: np.ndarray, first: int) -> list[np.ndarray]:
    ends = np.cumsum(lengths).tolist()
    return [
        describe(np.concatenate([each[:, end - length : end] for each in series], dtype=np.float64))
        for end, length in zip(ends[first:], lengths[first:].tolist(), strict=True)
    ]


def compute(
    columns: Mapping[str, np.ndarray],
    histograms: Mapping[str, np.ndarray],
    lengths: np.ndarray,
    known: Mapping[str, np.ndarray],
) -> Statistics:
    """`columns` hold all rows of the dataset, and `histograms` are episode × 3 × 256.

    `known` is empty, or has the columns' `Statistics.episodes` for the first episodes, which saves describing them.
    """
    episodes, overall = {}, {}
    for feature, counts in histograms.items():
        starts = range(0, len(counts), _EPISODES_AT_ONCE)
        parts = [counts[start : start + _EPISODES_AT_ONCE] for start in starts]
        episodes[feature] = np.concatenate(heavy_map(describe_levels, parts))
        # Episodes are sampled at different densities, so each is weighted by its frames instead.
        overall[feature] = describe_levels(np.einsum("e,ecl->cl", lengths / counts[:, 0].sum(axis=-1), counts))

    first = len(next(iter(known.values()), ()))
    series = [values.reshape(len(values), -1).T for values in columns.values()]
    widths = [len(each) for each in series]
    described = np.reshape(_describe_episodes(series, lengths, first), (-1, len(NAMES), sum(widths)))
    whole = np.hstack(heavy_map(lambda row: describe(row[None].astype(np.float64)), chain(*series)))
    for feature, end, width in zip(columns, np.cumsum(widths), widths, strict=True):
        new, overall[feature] = described[..., end - width : end], whole[:, end - width : end]
        episodes[feature] = np.concatenate([known[feature], new]) if first else new
    return Statistics(episodes, overall)
