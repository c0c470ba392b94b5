"""95% intervals of a success rate, and of the difference between two that were measured on the same scenes."""

import math
from statistics import NormalDist

import numpy as np

_Z = NormalDist().inv_cdf(0.975)
_GRID = 10_000


def rate_interval(successes: int, count: int) -> tuple[float, float]:
    """Wilson's score interval."""
    centre = successes + _Z**2 / 2
    reach = _Z * math.sqrt(successes * (count - successes) / count + _Z**2 / 4)
    return round(max(0.0, centre - reach) / (count + _Z**2), 4), round((centre + reach) / (count + _Z**2), 4)


def difference_interval(gained: int, lost: int, pairs: int) -> tuple[float, float]:
    """Tango's score interval for (gained - lost) / pairs, with a continuity correction, to four places.

    It leaves out 0 only where McNemar's test with that correction rejects.
    """
    differences = np.arange(-_GRID, _GRID + 1) / _GRID
    linear = (2 * pairs - gained + lost) * differences - gained - lost
    constant = -lost * differences * (1 - differences)
    likeliest_loss = (np.sqrt(np.maximum(linear**2 - 8 * pairs * constant, 0)) - linear) / (4 * pairs)
    variance = np.maximum(pairs * (2 * likeliest_loss + differences * (1 - differences)), 0)
    is_plausible = np.abs(gained - lost - pairs * differences) - 1 <= _Z * np.sqrt(variance)
    inside = np.append(differences[is_plausible], (gained - lost) / pairs)
    return float(inside.min()), float(inside.max())
