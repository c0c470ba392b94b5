"""Statistics of values that are read a block at a time are those of all the values at once."""

import numpy as np
import pytest

from sim_assets.datasets import series, statistics

RANDOM = np.random.default_rng(0)
COUNT = 30_001


@pytest.mark.parametrize(
    "values",
    [
        RANDOM.normal(size=COUNT).astype(np.float32),
        RANDOM.standard_cauchy(COUNT),
        RANDOM.integers(3, size=COUNT),
        RANDOM.random(COUNT) < 0.01,
        np.arange(COUNT)[::-1],
        np.zeros(COUNT),
        np.array([2.5]),
    ],
)
def test_they_are_exact(tmp_path, monkeypatch, values):
    monkeypatch.setattr(series, "BLOCK", 2000)
    with open(tmp_path / "values", "w+b") as file:
        stored = series.Series(file, 24, values.dtype, len(values))
        stored.write(0, values)
        described = statistics.describe_series(stored)
        ranks = np.arange(0, len(values), 61)
        assert np.array_equal(stored.at_ranks(ranks), np.sort(values)[ranks])
    whole = values.astype(np.float64)
    assert described[:4].tolist() == [whole.min(), whole.max(), whole.mean(), whole.std()]
    assert np.allclose(described[4:], np.quantile(whole, [0.01, 0.1, 0.5, 0.9, 0.99]), rtol=1e-12, atol=0)
