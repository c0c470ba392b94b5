"""`high_fidelity`, the profile of the back ends that render with Omniverse."""

from typing import Annotated, Literal

from pydantic import AfterValidator

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.sections import Count
from sim_assets.episodes.formats.source.manifest import STANDARD_CAMERAS
from sim_assets.simulation.profiles import Name, Profile

_RENDERER_HZ = 60


def _square(sides: list[int]) -> list[int]:
    if len(sides) != 2 or sides[0] != sides[1] or sides[0] < 640:
        raise ValueError("should be two equal numbers of at least 640.")
    return sides


def _all_five(names: list[str]) -> list[str]:
    if sorted(names) != sorted(STANDARD_CAMERAS):
        raise ValueError(f"should be these five, in any order: {', '.join(STANDARD_CAMERAS)}.")
    return names


class RtxProfile(Profile):
    """ManiGuard's profile. Most keys allow one value, and are there so that a recording states them."""

    needs = "an RTX renderer"
    named_after_file = False

    name: Name = "high_fidelity"
    resolution: Annotated[list[Count], AfterValidator(_square)] = [640, 640]
    camera_keys: Annotated[list[str], AfterValidator(_all_five)] = list(STANDARD_CAMERAS)
    renderer: Literal["RaytracedLighting"] = "RaytracedLighting"
    denoiser: Literal["ray_reconstruction"] = "ray_reconstruction"
    tonemap: Literal["aces"] = "aces"
    render_deliveries: Count = 4
    glass_shadows: Literal["exclude_omniglass", "native"] = "exclude_omniglass"
    motion_blur: Literal[False] = False
    depth_of_field: Literal[False] = False
    frame_generation: Literal[False] = False

    def require_rates(self, physics_hz: float, action_hz: float) -> None:
        if physics_hz % _RENDERER_HZ or _RENDERER_HZ % action_hz:
            raise SimAssetsError(
                f"The profile `{self.name}` renders at {_RENDERER_HZ} Hz, which does not fit physics at "
                f"{physics_hz:g} Hz and control at {action_hz:g} Hz. Choose a multiple and a divisor of it."
            )
