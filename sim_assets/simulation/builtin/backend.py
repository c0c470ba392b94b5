"""MuJoCo behind the simulator protocol. The simulator itself is loaded only once there is work for it."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path

from sim_assets.settings import MovedLight
from sim_assets.simulation.builtin.opengl import load_mujoco
from sim_assets.simulation.builtin.tasks import FAMILIES
from sim_assets.simulation.profiles import Profile
from sim_assets.simulation.protocol import Attempt, Stage

# Raise when the same snapshot and profile give other pixels, so that re-renders are redone.
VERSION = 1


class MujocoBackend:
    name = "mujoco"
    families: Sequence[str] = FAMILIES

    def __init__(self) -> None:
        self._version = ""

    def version(self) -> str:
        self._version = self._version or f"{version('mujoco-core')}+{VERSION}"
        return self._version

    @contextmanager
    def attempt(self, family: str, task: int, draw: int, seed: int, profile: Profile) -> Iterator[Attempt]:
        load_mujoco()
        from sim_assets.simulation.builtin.attempt import ScriptedAttempt

        with closing(ScriptedAttempt(family, task, draw, seed, profile)) as attempt:
            yield attempt

    @contextmanager
    def stage(self, episode: Path, profile: Profile, moved_lights: Sequence[MovedLight]) -> Iterator[Stage]:
        load_mujoco()
        from sim_assets.simulation.builtin.stage import RecordedStage

        with closing(RecordedStage(episode, profile, moved_lights)) as stage:
            yield stage
