"""Statistics that are gathered a part at a time, so that no more than one episode's rows are held."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Moments:
    weight: float
    table: np.ndarray
    """The lowest value, the highest, the mean and the deviation × dimension."""

    @classmethod
    def of(cls, series: np.ndarray) -> "Moments":
        """For float64 values given as dimension × row."""
        mean = series.mean(axis=1)
        deviation = np.sqrt(np.square(series - mean[:, None]).mean(axis=1))
        return cls(series.shape[1], np.array([series.min(axis=1), series.max(axis=1), mean, deviation]))

    @property
    def lowest(self) -> np.ndarray:
        return self.table[0, :]

    @property
    def highest(self) -> np.ndarray:
        return self.table[1, :]

    @property
    def mean(self) -> np.ndarray:
        return self.table[2, :]

    @property
    def deviation(self) -> np.ndarray:
        return self.table[3, :]

    def joined(self, other: "Moments | None") -> "Moments":
        if other is None:
            return self
        share = other.weight / (self.weight + other.weight)
        distance = other.mean - self.mean
        variance = (1 - share) * self.deviation**2 + share * other.deviation**2 + share * (1 - share) * distance**2
        extremes = np.minimum(self.lowest, other.lowest), np.maximum(self.highest, other.highest)
        return Moments(self.weight + other.weight, np.array([*extremes, self.mean + share * distance, variance**0.5]))

    def part(self, dimensions: slice) -> "Moments":
        return Moments(self.weight, self.table[:, dimensions])

    def folded(self, width: int) -> "Moments":
        """Of a matrix with `width` columns, those of each column. That is how LeRobot 0.7.1 describes one."""
        lowest, highest, means, deviations = self.table.reshape(4, -1, width)
        deviation = np.sqrt(np.square(deviations).mean(axis=0) + means.var(axis=0))
        return Moments(self.weight, np.array([lowest.min(axis=0), highest.max(axis=0), means.mean(axis=0), deviation]))


class QuantileRanks:
    """Where stated quantiles fall among the rows. Counting the rows on either side needs no sorting."""

    def __init__(self, fractions: np.ndarray, stated: np.ndarray, margin: np.ndarray) -> None:
        """`stated` is quantile × dimension, and each may be off by its dimension's `margin`."""
        self._fractions = fractions[:, None]
        self._floors = (stated - margin)[..., None]
        self._ceilings = (stated + margin)[..., None]
        self._rows = 0
        self._below = np.zeros(stated.shape, np.int64)
        self._above = np.zeros(stated.shape, np.int64)
        self._always_high = np.ones(stated.shape, bool)
        self._always_low = np.ones(stated.shape, bool)
        self._is_number = np.isfinite(stated)

    def add(self, series: np.ndarray) -> None:
        """Takes one episode, as dimension × row."""
        rows = series.shape[1]
        below = (series < self._floors).sum(axis=-1)
        above = (series > self._ceilings).sum(axis=-1)
        self._always_high &= _exceeds(below, self._fractions, rows)
        self._always_low &= _exceeds(above, 1 - self._fractions, rows)
        self._rows += rows
        self._below += below
        self._above += above

    def impossible(self) -> np.ndarray:
        """Which quantiles lie beyond those of every episode, where no way of merging them could lead."""
        return np.asarray((self._always_high | self._always_low | ~self._is_number).any(axis=1))

    def inexact(self) -> np.ndarray:
        too_high = _exceeds(self._below, self._fractions, self._rows)
        too_low = _exceeds(self._above, 1 - self._fractions, self._rows)
        return np.asarray((too_high | too_low).any(axis=1))


def _exceeds(counts: np.ndarray, fractions: np.ndarray, rows: int) -> np.ndarray:
    """Ways of interpolating differ by up to a row."""
    return (counts > fractions * rows + 1) | (counts == rows)
