"""ovstage. Paths are under `ovstage/_src/` in its wheel 0.3.0.1791986420."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
from pxr import Gf, Tf, Usd, UsdGeom

__all__ = [
    *("OvstageError", "PathDictionary", "Scope", "Stage", "__version__", "make_dltensor", "numpy_to_dldatatype"),
    "population",
]
__version__ = "0.3.0.1791986420"
Scope = SimpleNamespace(ALL=0)
_DONE = SimpleNamespace(wait=lambda: None)


class OvstageError(RuntimeError):
    """types.py, which also lists the statuses below."""


def _open_usd(stage, path, ordinal):
    """population.py. A wrapping layer takes neither the up axis nor the unit from its sublayer."""
    try:
        stage.usd = Usd.Stage.Open(path)
    except Tf.ErrorException:
        raise OvstageError("OP_FAILED") from None
    assert not stage.usd.GetCompositionErrors() and UsdGeom.GetStageUpAxis(stage.usd) == "Z"
    assert UsdGeom.GetStageMetersPerUnit(stage.usd) == 1


population = SimpleNamespace(open_usd=_open_usd)


def numpy_to_dldatatype(np_dtype, lanes=1):
    return np.dtype(np_dtype), lanes


def make_dltensor(array, *, dtype=None, shape=None, ndim=None):
    """dlpack.py"""
    return SimpleNamespace(array=array, dtype=dtype, shape=shape[:ndim])


def PathDictionary(stage):
    """path_dictionary.py: it and its lists are context managers."""
    return nullcontext(SimpleNamespace(create_path_list_from_strings=nullcontext, intern_token=str))


class Stage:
    """stage.py"""

    query_from_path_list = nullcontext

    def __init__(self, name):
        self.floor = 0
        self.usd = None

    def advance_write_floor(self, ordinal, scope=Scope.ALL):
        self.floor = ordinal
        return _DONE

    def write_attribute(self, query, attribute, ordinal, tensors, *, is_array):
        """ovrtx's examples/python/debug-views/main.py writes 16 doubles a prim."""
        if ordinal <= self.floor:
            raise OvstageError("WRITE_FLOOR_VIOLATION")
        if (attribute, tensors.dtype, tensors.shape, is_array) != ("omni:xform", (np.float64, 16), [len(query)], False):
            raise OvstageError("INVALID_ARGUMENT")
        for path, matrix in zip(query, tensors.array, strict=True):
            UsdGeom.Xformable(self.usd.GetPrimAtPath(path)).GetOrderedXformOps()[0].Set(Gf.Matrix4d(matrix.tolist()))
        return _DONE

    def destroy(self):
        self.usd = None
