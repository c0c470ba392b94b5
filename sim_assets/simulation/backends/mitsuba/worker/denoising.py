"""From a picture's noisy light to its 8-bit colours: with OptiX's denoiser on a card, and Intel's on the CPU."""

from collections.abc import Callable
from functools import lru_cache, partial

import drjit as dr
import mitsuba as mi

from sim_assets.simulation.backends.mitsuba.worker.arithmetic import lesser, power
from sim_assets.simulation.worker.description import GAMMA

_IS_ON_CARD = dr.backend_v(mi.Float) == dr.JitBackend.CUDA
DENOISER = "optix" if _IS_ON_CARD else "oidn"


@lru_cache(maxsize=2)
def _denoiser(height: int, width: int) -> Callable[[mi.TensorXf, mi.TensorXf], mi.TensorXf]:
    if _IS_ON_CARD:
        return mi.OptixDenoiser([width, height], albedo=True)
    import mitsuba_oidn as oidn

    return partial(oidn.denoise, hdr=True, input_scale=1.0, quality=oidn.Quality.Balanced)


def denoised(light: mi.Float, albedo: mi.Float, height: int, width: int) -> mi.Float:
    dr.eval(light, albedo)
    result = _denoiser(height, width)(*(mi.TensorXf(layer, (height, width, 3)) for layer in (light, albedo)))
    is_black = (light == 0) & (albedo == 0)  # such as where there is no sky, which a denoiser would speckle
    return dr.select(is_black, 0, result.array)


def shown(light: mi.Float) -> dr.ArrayBase:
    levels = mi.UInt32(lesser(power(light, 1 / GAMMA), 1) * 255 + 0.5)
    return dr.replace_type_t(mi.UInt32, dr.VarType.UInt8)(levels)
