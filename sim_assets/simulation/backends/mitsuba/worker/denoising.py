"""From a picture's noisy light to its 8-bit colours: with OptiX's denoiser on a card, and Intel's on the CPU."""

from collections.abc import Callable
from functools import lru_cache

import drjit as dr
import mitsuba as mi

from sim_assets.simulation.backends.mitsuba.worker.arithmetic import (
    GAMMA,
    lesser,
    power,
)

IS_ON_CARD = dr.backend_v(mi.Float) == dr.JitBackend.CUDA
DENOISER = "optix" if IS_ON_CARD else "oidn"


@lru_cache(maxsize=2)
def denoiser(height: int, width: int) -> Callable[[mi.TensorXf, mi.TensorXf, mi.TensorXf], mi.TensorXf]:
    """It takes light, albedo and normals, all evaluated."""
    if IS_ON_CARD:
        optix = mi.OptixDenoiser([width, height], albedo=True, normals=True)
        half_turn = mi.Transform4f().rotate([0, 1, 0], 180)  # a Mitsuba camera looks along +z
        return lambda light, albedo, normals: optix(light, albedo, normals, half_turn)

    import mitsuba_oidn as oidn

    return lambda light, albedo, normals: oidn.denoise(
        light, albedo, normals, hdr=True, input_scale=1.0, quality=oidn.Quality.Balanced
    )


def shown(light: mi.Float) -> dr.ArrayBase:
    levels = mi.UInt32(lesser(power(light, 1 / GAMMA), 1) * 255 + 0.5)
    return dr.replace_type_t(mi.UInt32, dr.VarType.UInt8)(levels)
