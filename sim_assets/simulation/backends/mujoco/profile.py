"""The profile of MuJoCo's own renderer."""

from typing import Annotated, Literal

from pydantic import Field

from sim_assets.common.sections import Whole
from sim_assets.simulation.profiles import Name, Profile


class MujocoProfile(Profile):
    needs = "MuJoCo's renderer"

    name: Name = "mujoco"
    renderer: Literal["mujoco"] = "mujoco"
    shadow_size: Annotated[Whole, Field(le=8192)] = 2048
    """The side of the shadow map; 0 for no shadows."""
    antialiasing_samples: Literal[0, 2, 4] = 4
