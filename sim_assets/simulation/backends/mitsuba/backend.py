"""Does all that MuJoCo's back end does, with path-traced pictures. MuJoCo still does the physics."""

from pathlib import Path

from sim_assets.simulation.backends.mitsuba.profile import PathTracedProfile
from sim_assets.simulation.backends.mujoco.backend import Mujoco
from sim_assets.simulation.backends.registry import backend_named
from sim_assets.simulation.profiles import Profile
from sim_assets.simulation.self_test import Findings, on_known_geometry
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.worker.messages import RGB


class Mitsuba(Mujoco):
    name = "mitsuba"
    distributions = ("mitsuba",)
    extra = "mitsuba"
    version_prefix = "3.9."
    revision = 1
    profile = PathTracedProfile
    noisy_kinds = (RGB,)
    recorders = {"mitsuba": "the path tracer"}
    timeout_s = 1800  # a CPU takes long over many samples
    usual_workers = 3
    card_variables = ()
    scene_suffixes = ()

    def named_profiles(self) -> list[Profile]:
        return [PathTracedProfile()]

    def opengl(self, simulators: Simulators) -> None:
        return None

    def asset_dirs(self, simulators: Simulators) -> list[str]:
        return [*super().asset_dirs(simulators), *backend_named(Mujoco.name).asset_dirs(simulators)]

    def self_test(self, simulators: Simulators, episode: Path | None) -> Findings:
        return on_known_geometry(self, simulators, PathTracedProfile(resolution=[64, 64]))  # quick on a CPU too

    def _plain_profile(self) -> Profile:
        return PathTracedProfile()
