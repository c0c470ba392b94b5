"""Exact sums and ranks of more numbers than should be in memory at once."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np

BLOCK = 2**17
"""How many values are read at a time."""
_PIVOT_STEP = 512


@dataclass(frozen=True)
class Series:
    """An array in a part of an open file. It is read as float64."""

    file: IO[bytes]
    offset: int
    dtype: np.dtype
    length: int

    @property
    def end(self) -> int:
        return self.offset + self.length * self.dtype.itemsize

    def write(self, start: int, values: np.ndarray) -> None:
        self.file.seek(self.offset + start * self.dtype.itemsize)
        self.file.write(values.astype(self.dtype, copy=False).tobytes())
        self.file.flush()

    def sum(self, term: Callable[[np.ndarray], np.ndarray]) -> float:
        """Of `term(values)`. It halves the values where NumPy does, so the size of a block changes no digit."""

        def between(start: int, count: int) -> float:
            if count <= BLOCK:
                return float(term(self._read(start, count)).sum())
            half = count // 16 * 8
            return between(start, half) + between(start + half, count - half)

        return between(0, self.length)

    def at_ranks(self, ranks: np.ndarray) -> np.ndarray:
        """The values that would be at these positions after sorting.

        Every so many values of each sorted block become pivots. Counting tells between which two pivots a rank
        falls, and few enough values lie between those to sort them.
        """
        if self.length <= BLOCK:
            return next(self._sorted_blocks())[ranks]
        pivots = np.unique(np.concatenate([block[::-_PIVOT_STEP].copy() for block in self._sorted_blocks()]))
        pivots = np.append(-np.inf, pivots)
        up_to = np.zeros(len(pivots), np.int64)
        for block in self._sorted_blocks():
            up_to += block.searchsorted(pivots, "right")
        uppers = up_to.searchsorted(ranks, "right")
        between: list[list[np.ndarray]] = [[] for _ in ranks]
        for block in self._sorted_blocks():
            starts = block.searchsorted(pivots[uppers - 1], "right")
            ends = block.searchsorted(pivots[uppers], "left")
            for parts, start, end in zip(between, starts, ends, strict=True):
                parts.append(block[start:end].copy())
        found = []
        for rank, upper, parts in zip(ranks, uppers, between, strict=True):
            values = np.sort(np.concatenate(parts))
            position = rank - up_to[upper - 1]
            found.append(values[position] if position < len(values) else pivots[upper])
        return np.array(found)

    def _sorted_blocks(self) -> Iterator[np.ndarray]:
        for start in range(0, self.length, BLOCK):
            block = self._read(start, min(BLOCK, self.length - start))
            block.sort()
            yield block

    def _read(self, start: int, count: int) -> np.ndarray:
        size = self.dtype.itemsize
        data = os.pread(self.file.fileno(), count * size, self.offset + start * size)
        return np.frombuffer(data, self.dtype).astype(np.float64)
