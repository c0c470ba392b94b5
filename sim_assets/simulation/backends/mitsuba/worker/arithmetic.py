"""Small functions of device arrays, none of which gives NaN.

Kernels use these in place of `dr.minimum`, `dr.maximum` and Mitsuba's functions that call them. LLVM 15, which
Debian 12 and Ubuntu 22.04 install with Mesa, aborts the process on those.
"""

from typing import Any

import drjit as dr
import mitsuba as mi

from sim_assets.simulation.worker.description import GAMMA


def lesser(first: Any, second: Any) -> Any:
    return dr.select(first < second, first, second)


def greater(first: Any, second: Any) -> Any:
    return dr.select(first > second, first, second)


def positive(value: Any) -> Any:
    return greater(value, 0)


def root(value: Any) -> Any:
    return dr.sqrt(positive(value))


def power(base: Any, exponent: Any) -> Any:
    return dr.select(base > 0, dr.exp2(dr.log2(base) * exponent), 0)


def linear(shown: mi.Vector3f) -> mi.Vector3f:
    """The light of a display colour."""
    return power(shown, GAMMA)


def mean(colour: mi.Vector3f) -> mi.Float:
    return (colour.x + colour.y + colour.z) / 3


def unit(vector: mi.Vector3f) -> mi.Vector3f:
    """A zero vector stays zero."""
    return vector * dr.rsqrt(dr.squared_norm(vector) + 1e-36)
