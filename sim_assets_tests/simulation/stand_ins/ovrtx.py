"""Both ovrtx and ovstage. A product gives no frame until it is warm, and a debug view is the camera's picture."""

from collections import Counter
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
from pxr import Gf, Usd, UsdGeom

from sim_assets_tests.simulation.rasterising import coarse

__all__ = [
    "Device",
    "PathDictionary",
    "Renderer",
    "RendererConfig",
    "Scope",
    "Stage",
    "__version__",
    "make_dltensor",
    "numpy_to_dldatatype",
    "population",
]
__version__ = "stand-in"
RendererConfig, Device, Scope = dict, SimpleNamespace(CPU=0), SimpleNamespace(ALL=0)
_DONE = SimpleNamespace(wait=lambda: None)


def _open_usd(stage, path, ordinal):
    stage.usd = Usd.Stage.Open(path)
    assert not stage.usd.GetCompositionErrors() and UsdGeom.GetStageUpAxis(stage.usd) == "Z"
    assert UsdGeom.GetStageMetersPerUnit(stage.usd) == 1


population = SimpleNamespace(open_usd=_open_usd)


def numpy_to_dldatatype(dtype, lanes):
    assert (dtype, lanes) == (np.float64, 16)


def make_dltensor(array, dtype, shape, ndim):
    return array


def PathDictionary(stage):
    return nullcontext(SimpleNamespace(create_path_list_from_strings=nullcontext, intern_token=str))


class Stage:
    query_from_path_list = nullcontext

    def __init__(self, name):
        self.floor, self.steps = 0, Counter()

    def advance_write_floor(self, ordinal, scope):
        self.floor = ordinal
        return _DONE

    def write_attribute(self, query, token, ordinal, tensors, is_array):
        assert ordinal > self.floor and token == "omni:xform"
        for path, matrix in zip(query, tensors, strict=True):
            UsdGeom.Xformable(self.usd.GetPrimAtPath(path)).GetOrderedXformOps()[0].Set(Gf.Matrix4d(matrix.tolist()))
        return _DONE

    def destroy(self):
        del self.usd


class Renderer:
    def __init__(self, config):
        assert config["enable_crash_reporter"] is False

    def attach_ovstage(self, stage):
        self.stage = stage

    def detach_ovstage(self):
        del self.stage

    def step(self, render_products, delta_time, ordinal):
        (path,), usd = render_products, self.stage.usd
        self.stage.steps[path] += 1
        product = usd.GetPrimAtPath(path)

        def mapped(name):
            (camera,) = product.GetRelationship("camera").GetTargets()
            depth, colour, _ = coarse(usd, camera, tuple(product.GetAttribute("resolution").Get())[::-1])
            if name == "HdrColor":
                assert product.GetAttribute("omni:rtx:debug:view:target").Get() == product.GetName()
                colour = np.where(colour == 0, np.nan, colour / 128).astype(np.float16)
            return depth[..., None].astype(np.float32) if name.startswith("Distance") else colour

        variables = {
            str(each): SimpleNamespace(map=lambda device, name=each.name: mapped(name))
            for each in product.GetRelationship("orderedVars").GetTargets()
        }
        return {path: SimpleNamespace(frames=[SimpleNamespace(render_vars=variables)] * (self.stage.steps[path] > 2))}

    def destroy(self):
        assert not hasattr(self, "stage")
