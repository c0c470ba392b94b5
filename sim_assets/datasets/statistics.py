"""Exact statistics. A dataset's quantiles come from all its rows, never from its episodes' quantiles."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

QUANTILES = {"q01": 0.01, "q10": 0.10, "q50": 0.50, "q90": 0.90, "q99": 0.99}
MOMENTS = ("min", "max", "mean", "std")
NAMES = (*MOMENTS, *QUANTILES)
_FRACTIONS = np.array(list(QUANTILES.values()))
_LEVELS = np.arange(256) / 255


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
    ordered = np.sort(series, axis=1)
    positions = _FRACTIONS * (series.shape[1] - 1)
    below = positions.astype(np.intp)
    low, high = ordered[:, below], ordered[:, np.minimum(below + 1, series.shape[1] - 1)]
    result = np.empty((len(NAMES), len(series)))
    result[0], result[1] = ordered[:, 0], ordered[:, -1]
    result[2] = series.mean(axis=1)
    result[3] = np.sqrt(np.square(series - result[2, :, None]).mean(axis=1))
    result[4:] = (low + (high - low) * (positions - below)).T
    return result


def describe_levels(histograms: np.ndarray) -> np.ndarray:
    """... × `NAMES` × 3 × 1 × 1 on a scale of 0 to 1, for pixel counts given as ... × 3 × 256."""
    cumulative = histograms.cumsum(axis=-1)
    total = cumulative[..., -1:]
    mean = histograms @ _LEVELS / total[..., 0]
    std = np.sqrt(np.maximum(histograms @ _LEVELS**2 / total[..., 0] - mean**2, 0))
    lowest, highest = (cumulative > 0).argmax(axis=-1), (cumulative >= total).argmax(axis=-1)
    quantiles = [(cumulative >= fraction * total).argmax(axis=-1) / 255 for fraction in _FRACTIONS]
    return np.stack([lowest / 255, highest / 255, mean, std, *quantiles], axis=-2)[..., None, None]


def compute(columns: Mapping[str, np.ndarray], histograms: Mapping[str, np.ndarray], lengths: np.ndarray) -> Statistics:
    """`columns` hold all rows of the dataset, and `histograms` are episode × 3 × 256."""
    episodes, overall = {}, {}
    for feature, counts in histograms.items():
        episodes[feature] = describe_levels(counts)
        # Episodes are sampled at different densities, so each is weighted by its frames instead.
        shares = lengths / counts[:, 0].sum(axis=-1)
        overall[feature] = describe_levels(np.tensordot(shares, counts, 1))

    series = [values.reshape(len(values), -1).T for values in columns.values()]
    ends = np.cumsum(lengths).tolist()
    per_episode = np.stack(
        [
            describe(np.concatenate([each[:, end - length : end] for each in series], dtype=np.float64))
            for end, length in zip(ends, lengths.tolist(), strict=True)
        ]
    )
    first = 0
    for feature, each in zip(columns, series, strict=True):
        episodes[feature] = per_episode[..., first : first + len(each)]
        overall[feature] = np.hstack([describe(dimension[None].astype(np.float64)) for dimension in each])
        first += len(each)
    return Statistics(episodes, overall)
