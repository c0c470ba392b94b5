"""The back ends by name, and the workers that run them."""

import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from sim_assets.errors import BrokenEnvironment, SimAssetsError
from sim_assets.simulation.builtin.tasks import FAMILIES
from sim_assets.simulation.options import Simulator
from sim_assets.simulation.profiles import MujocoProfile, Profile
from sim_assets.simulation.workers import Host, Worker
from sim_assets.textfiles import validate


class NoSimulator(SimAssetsError):
    """The episode needs a simulator that is not configured. No other is ever put in its place."""


@dataclass(frozen=True)
class Backend:
    name: str
    service: str
    """The module whose `start()` gives the `protocol.Service`."""
    distributions: tuple[str, ...]
    revision: int
    """Raise it when the same input gives other pixels or states, so that what was made from them is redone."""
    profile: type[Profile]
    families: tuple[str, ...] = ()

    def require_able(self, profile: Profile) -> None:
        if not isinstance(profile, self.profile):
            raise SimAssetsError(
                f"The profile `{profile.name}` needs {profile.needs}, which the back end `{self.name}` is not. "
                f"Choose a profile for {self.profile.needs}, such as `{self.profile().name}`."
            )


BACKENDS = {
    "mujoco": Backend(
        "mujoco", "sim_assets.simulation.builtin.service", ("mujoco-core", "mujoco"), 1, MujocoProfile, FAMILIES
    )
}
_TITLES = {"omnigibson": "OmniGibson", "isaaclab": "Isaac Lab (Isaac Sim)", "robolab": "RoboLab (Isaac Sim)"}
_TITLES |= dict.fromkeys(("maniguard-raw", "maniguard-teleop"), "OmniGibson") | dict.fromkeys(
    ("libero", "robomimic"), "robosuite"
)


def backend_named(name: str) -> Backend:
    if name not in BACKENDS:
        raise SimAssetsError(f"There is no back end `{name}`. Choose among: {', '.join(BACKENDS)}.")
    return BACKENDS[name]


def backend_for(simulator: str, where: object = None) -> Backend:
    """The back end that can restore what `simulator` recorded."""
    if simulator not in BACKENDS:
        needs = f"{where}: needs" if where else "Needs"
        raise NoSimulator(f"{needs} {_TITLES.get(simulator, simulator)}, which recorded it and is not configured.")
    return BACKENDS[simulator]


_VERSION_SCRIPT = """import sys, importlib.metadata as m
print(next(each.version for name in sys.argv[1:] for each in m.distributions(name=name)))"""


@cache
def installed_version(python: str, distributions: tuple[str, ...]) -> str:
    """Of the first of `distributions` that is there. Nothing of it is imported."""
    if python == sys.executable and (
        found := [each.version for name in distributions for each in metadata.distributions(name=name)]
    ):
        return found[0]
    try:
        asked = subprocess.run(
            [python, "-c", _VERSION_SCRIPT, *distributions], capture_output=True, text=True, timeout=60
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BrokenEnvironment(f"{python}: cannot be run ({error}). Correct it under `simulators`.") from None
    if asked.returncode:
        raise BrokenEnvironment(f"{python}: lacks `{distributions[0]}`. Install it there, with dagster-pipes.")
    return asked.stdout.strip()


class Simulators:
    """One worker per back end, from its first use until `close`."""

    def __init__(self, settings: Mapping[str, Simulator], relative_to: Path = Path()) -> None:
        for name in settings:
            backend_named(name)
        self._settings, self._root = settings, relative_to.absolute()
        self._workers: dict[str, Worker] = {}
        self.host = Host()

    @classmethod
    def standalone(cls, options: Mapping[str, Any] | None) -> "Simulators":
        """For a command, whose options go for whichever back end it needs."""
        plain = {key: os.fspath(value) if isinstance(value, Path) else value for key, value in (options or {}).items()}
        plain["asset_dirs"] = [os.fspath(folder) for folder in plain.get("asset_dirs") or ()]
        return cls(dict.fromkeys(BACKENDS, validate(Simulator, plain, "simulator")))

    def version(self, backend: Backend) -> str:
        """Loads no simulator."""
        return f"{installed_version(self._python(backend), backend.distributions)}+{backend.revision}"

    def asset_dirs(self, backend: Backend) -> list[Path]:
        return [self._root / os.path.expanduser(folder) for folder in self._of(backend).asset_dirs]

    def worker(self, backend: Backend) -> Worker:
        if backend.name not in self._workers:
            self._workers[backend.name] = Worker(
                backend.name, backend.service, self._python(backend), self._of(backend).timeout_s, self.host
            )
        return self._workers[backend.name]

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()

    def _of(self, backend: Backend) -> Simulator:
        return self._settings.get(backend.name, Simulator())

    def _python(self, backend: Backend) -> str:
        named = self._of(backend).python or sys.executable
        return str(self._root / os.path.expanduser(named)) if "/" in named else named
