"""Does all that MuJoCo's back end does, with path-traced pictures. MuJoCo still does the physics.

It also renders USD stages: by themselves, or in the states of a demo that was recorded in one.
"""

from dataclasses import replace
from pathlib import Path

from sim_assets.simulation.backends.mitsuba.profile import PathTracedProfile
from sim_assets.simulation.backends.mujoco.backend import Mujoco
from sim_assets.simulation.backends.registry import backend_named
from sim_assets.simulation.profiles import Profile
from sim_assets.simulation.scenes.stage import OwnStage
from sim_assets.simulation.scenes.traced_stage import TracedStage, read_stage_file
from sim_assets.simulation.self_test import Findings, on_known_geometry
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.states import States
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
    scene_suffixes = (".usd", ".usda", ".usdc", ".usdz")
    stands_in_for = ("isaaclab",)

    def named_profiles(self) -> list[Profile]:
        return [PathTracedProfile()]

    def opengl(self, simulators: Simulators) -> None:
        return None

    def asset_dirs(self, simulators: Simulators) -> list[str]:
        return [*super().asset_dirs(simulators), *backend_named(Mujoco.name).asset_dirs(simulators)]

    def adopt(self, states: States, profile: Profile, simulators: Simulators) -> States:
        if not isinstance(states.scene, OwnStage):
            return super().adopt(states, profile, simulators)
        return replace(states, backend=self, scene=TracedStage(states.scene), profile=None)

    def states_of_scene(self, path: Path, fps: float) -> States:
        file = read_stage_file(path)
        return States(
            where=str(path),
            backend=self,
            scene=file.scene,
            ids=list(range(len(file.time_codes))),
            snapshots=lambda ids: ({"time_code": file.time_codes[at]} for at in ids),
            fps=file.fps,
            profile=self.profile().with_resolution(file.resolution).model_dump(),
            cameras=file.scene.camera_names(),
        )

    def self_test(self, simulators: Simulators, episode: Path | None) -> Findings:
        return on_known_geometry(self, simulators, PathTracedProfile(resolution=[64, 64]))  # quick on a CPU too

    def _plain_profile(self) -> Profile:
        return PathTracedProfile()
