"""Finding by how many rows two recordings of the same quantity are apart."""

import h5py
import numpy as np

from sim_assets.episodes import hdf5

_SHIFTS = range(-4, 4)
_MAX_ROWS = 2048
_MAX_WIDTH = 512
_STILL = 1e-5
# A fit counts if its error is below this share of the next best shift's error, and of the column's own spread.
_CLEARLY_BETTER = 0.2
# Fewer rows fit by chance: as they are, and once their offsets are taken away.
_FEWEST_ROWS = 3
_FEWEST_CENTRED_ROWS = 6


def leading_rows(node: h5py.Dataset) -> np.ndarray:
    """Enough of a table of numbers to compare it with another. Any other dataset gives an empty table."""
    if node.ndim != 2 or node.dtype.kind != "f" or node.shape[1] > _MAX_WIDTH:
        return np.empty((0, 0))
    hdf5.require_stored(node, node.name)
    with np.errstate(all="ignore"):
        return node[:_MAX_ROWS].astype(np.float64)


def shift_between(table: np.ndarray, other: np.ndarray, *, exactly: bool = False) -> int | None:
    """The n for which `table[t]` equals `other[t + n]`; None if the two do not tell.

    Half of the moving columns of `table` must each equal some column of `other`, at that shift and at no other. They
    may be in any order, and differ by a constant, as joint positions relative to a default pose do. `exactly` allows
    no noise, for tables that may have nothing to do with each other.
    """
    if min(len(table), len(other)) < _FEWEST_ROWS:
        return None
    with np.errstate(all="ignore"):
        table = table[:, table.std(axis=0) > _STILL]
        other = other[:, other.std(axis=0) > _STILL]
        if not table.size or not other.size:
            return None
        limit = _STILL if exactly else np.inf
        shift = _best_shift(table, other, limit, centred=True)
        return _best_shift(table, other, limit, centred=False) if shift is None else shift


def _best_shift(table: np.ndarray, other: np.ndarray, limit: float, *, centred: bool) -> int | None:
    errors = {}
    for shift in _SHIFTS:
        start, stop = max(0, -shift), min(len(table), len(other) - shift)
        if stop - start >= (_FEWEST_CENTRED_ROWS if centred else _FEWEST_ROWS):
            errors[shift] = _nearest_errors(table[start:stop], other[start + shift : stop + shift], centred)
    if len(errors) < 2:
        return None
    by_shift = np.array(list(errors.values()))
    best, second = np.sort(by_shift, axis=0)[:2]
    is_clear = (second > _STILL) & (best < limit) & (best < _CLEARLY_BETTER * np.minimum(second, table.std(axis=0)))
    votes = np.bincount(by_shift.argmin(axis=0)[is_clear], minlength=len(errors))
    return list(errors)[votes.argmax()] if 2 * votes.max() >= table.shape[1] else None


def _nearest_errors(table: np.ndarray, other: np.ndarray, centred: bool) -> np.ndarray:
    """For each column of `table`, the root mean square of its difference from the nearest column of `other`."""
    if centred:
        table, other = table - table.mean(axis=0), other - other.mean(axis=0)
    squares = (table**2).sum(axis=0)[:, None] + (other**2).sum(axis=0) - 2 * table.T @ other
    return np.sqrt(squares.min(axis=1).clip(0) / len(table))
