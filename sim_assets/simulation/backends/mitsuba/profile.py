"""The profile of the path tracer."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool

from sim_assets.common.sections import Amount, Count, Whole
from sim_assets.simulation.profiles import Name, Profile

_SEED_STRIDE = 0x9E3779B1
"""Keeps the seeds of repeats away from those that people choose."""


class PathTracedProfile(Profile):
    needs = "the path tracer"

    name: Name = "path_traced"
    renderer: Literal["mitsuba"] = "mitsuba"
    samples: Annotated[Count, Field(le=4096)] = 2
    """Paths per pixel."""
    seed: Annotated[Whole, Field(lt=2**32)] = 0
    bounces: Annotated[Whole, Field(le=16)] = 2
    denoise: StrictBool = True
    glass_shadows: Literal["exclude", "native"] = "exclude"
    light_radius_m: Annotated[Amount, Field(le=10)] = 0.12
    """Of a light that states no `bulbradius`. The larger it is, the softer the shadows."""
    fill_reach_m: Annotated[Amount, Field(gt=0, le=1000)] = 1.5
    """How far away a thing can still shade a surface from ambient light, and from lights with no `castshadow`."""

    def for_repeat(self, number: int) -> Self:
        return self.model_copy(update={"seed": (self.seed + number * _SEED_STRIDE) % 2**32})
