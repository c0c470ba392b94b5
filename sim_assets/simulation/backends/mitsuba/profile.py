"""The profile of the path tracer."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool

from sim_assets.common.sections import Amount, Count, Sparse, Whole
from sim_assets.simulation.profiles import Name, Profile
from sim_assets.simulation.worker.description import LIGHT_RADIUS_M

_SEED_STRIDE = 0x9E3779B1
"""Keeps the seeds of repeats away from those that people choose."""


class PathTracedProfile(Sparse, Profile):
    needs = "the path tracer"
    sparse = ("white_nits",)

    name: Name = "path_traced"
    renderer: Literal["mitsuba"] = "mitsuba"
    samples: Annotated[Count, Field(le=4096)] = 2
    """Paths per pixel."""
    seed: Annotated[Whole, Field(lt=2**32)] = 0
    bounces: Annotated[Whole, Field(le=16)] = 2
    denoise: StrictBool = True
    glass_shadows: Literal["exclude", "native"] = "exclude"
    light_radius_m: Annotated[Amount, Field(le=10)] = LIGHT_RADIUS_M
    """Of a light that states no `bulbradius`. The larger it is, the softer the shadows."""
    fill_reach_m: Annotated[Amount, Field(gt=0, le=1000)] = 1.5
    """How far away a thing can still shade a surface from ambient light, and from lights with no `castshadow`."""
    white_nits: Annotated[Amount, Field(gt=0)] | None = None
    """For a USD stage: the luminance that comes out white. By default it follows the stage's light."""

    def for_repeat(self, number: int) -> Self:
        return self.model_copy(update={"seed": (self.seed + number * _SEED_STRIDE) % 2**32})
