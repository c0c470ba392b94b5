"""The back ends by name, and the workers that run them."""

import os
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.textfiles import validate
from sim_assets.home.layout import Home
from sim_assets.home.settings import load_settings
from sim_assets.simulation import readiness
from sim_assets.simulation.builtin.tasks import FAMILIES
from sim_assets.simulation.options import Simulator
from sim_assets.simulation.profiles import MujocoProfile, OvrtxProfile, Profile, RtxProfile
from sim_assets.simulation.protocol import DEPTH, KINDS, RGB
from sim_assets.simulation.workers import Host, Worker

WORKER_CARD_VARIABLE = "SIM_ASSETS_WORKER_GPU"
"""Set in a cluster's GPU worker, whose own card goes before the one in the settings."""
_NO_TELEMETRY = {"OMNI_TELEMETRY_DISABLE_ANONYMOUS_DATA": "1", "NVIDIA_OMNIVERSE_PRODUCT_TELEMETRY_DISABLED": "1"}


class NoSimulator(SimAssetsError):
    """The episode needs a simulator that is not configured. No other is ever put in its place."""


@dataclass(frozen=True)
class Backend:
    name: str
    service: str
    """The module in `sim_assets.simulation` whose `start()` gives the `protocol.Service`."""
    distributions: tuple[str, ...]
    profile: type[Profile]
    can: tuple[str, ...]
    kinds: tuple[str, ...] = KINDS
    families: tuple[str, ...] = ()
    opens_usd: bool = False
    timeout_s: float = 1800
    """An RTX renderer's first start compiles its shaders."""
    revision: int = 1
    """Raise it when the same input gives other pixels or states, so that what was made from them is redone."""

    def require(self, ability: str) -> None:
        if ability not in self.can:
            able = ", ".join(name for name, each in BACKENDS.items() if ability in each.can)
            raise NoSimulator(f"The back end `{self.name}` cannot {ability}. These can: {able}.")

    def require_able(self, profile: Profile) -> None:
        if not isinstance(profile, self.profile):
            raise SimAssetsError(
                f"The profile `{profile.name}` needs {profile.needs}, which the back end `{self.name}` is not. "
                f"Choose a profile for {self.profile.needs}, such as `{self.profile().name}`."
            )


COLLECT, RENDER, REPLAY, VIEW = "collect", "render", "replay", "give debug views"
BUILT_IN = Backend(
    "mujoco",
    "builtin.service",
    ("mujoco-core", "mujoco"),
    MujocoProfile,
    (COLLECT, RENDER, REPLAY, VIEW),
    families=FAMILIES,
    timeout_s=300,
)
BACKENDS = {
    each.name: each
    for each in (
        BUILT_IN,
        Backend("isaacsim", "rtx.isaac", ("isaacsim",), RtxProfile, (COLLECT, RENDER, REPLAY), opens_usd=True),
        Backend("ovrtx", "rtx.ovrtx_service", ("ovrtx",), OvrtxProfile, (RENDER, VIEW), (RGB, DEPTH), opens_usd=True),
        Backend("maniguard", "rtx.upstream", ("maniguard",), RtxProfile, (RENDER,), (RGB,)),
        Backend("robolab", "rtx.upstream", ("robolab", "isaaclab"), RtxProfile, (REPLAY,), ()),
    )
}
_RECORDERS = {
    "omnigibson": ("OmniGibson", "maniguard"),
    "isaaclab": ("Isaac Lab (Isaac Sim)", "isaacsim"),
    "isaacsim": ("Isaac Sim", "isaacsim"),
    "robolab": ("RoboLab (Isaac Sim)", "robolab"),
    "mujoco": ("MuJoCo", "mujoco"),
}


def backend_named(name: str) -> Backend:
    if name not in BACKENDS:
        raise SimAssetsError(f"There is no back end `{name}`. Choose among: {', '.join(BACKENDS)}.")
    return BACKENDS[name]


_UNSET = Simulator()


class Simulators:
    """One worker per back end, from its first use until `close`."""

    def __init__(self, settings: Mapping[str, Simulator], relative_to: Path = Path()) -> None:
        self._settings = {backend_named(name).name: each.under(relative_to) for name, each in settings.items()}
        self._workers: dict[str, Worker] = {}
        self.host = Host()

    @classmethod
    def standalone(
        cls, options: Mapping[str, Any] | None, backend: str | None = None, home: Home | None = None
    ) -> "Simulators":
        """For a command: the home's `simulators` if there is a home, and `options` for `backend` or else for any."""
        home = home or Home.locate()
        stated = {name: each.under(home.root) for name, each in load_settings(home.settings_path).simulators.items()}
        plain = {
            key: [*map(os.fspath, value)]
            if key == "asset_dirs"
            else os.fspath(value)
            if isinstance(value, Path)
            else value
            for key, value in (options or {}).items()
            if value is not None
        }
        given = validate(Simulator, plain, "simulator").under(Path()).model_dump(include=set(plain))
        for name in BACKENDS:
            own = given if backend in (None, name) else {key: given[key] for key in given.keys() & {"asset_dirs"}}
            stated[name] = stated.get(name, Simulator()).model_copy(update=own)
        return cls(stated)

    def settings(self, backend: Backend) -> Simulator:
        return self._settings.get(backend.name) or _UNSET

    def is_configured(self, backend: Backend) -> bool:
        return backend == BUILT_IN or self.settings(backend).python is not None

    def for_recorder(self, simulator: str, where: object = None) -> Backend:
        """The back end that can restore what `simulator` recorded."""
        title, name = _RECORDERS.get(simulator, (simulator, ""))
        if not name or not self.is_configured(BACKENDS[name]):
            needs, remedy = f"{where}: needs" if where else "Needs", f" Set `simulators.{name}.python`." * bool(name)
            raise NoSimulator(f"{needs} {title}, which recorded it and is not configured.{remedy}")
        return BACKENDS[name]

    def version(self, backend: Backend) -> str:
        """Loads no simulator."""
        found = readiness.installed(backend.name, self._python(backend), backend.distributions)
        return f"{found.version}+{backend.revision}"

    def require_ready(self, backend: Backend) -> None:
        """Refuses quickly, and without importing anything of the vendor's."""
        python, settings = self._python(backend), self.settings(backend)
        readiness.installed(backend.name, python, backend.distributions)
        if backend != BUILT_IN:
            readiness.require_rtx(
                backend.name, python, settings, self._environment(backend).get("CUDA_VISIBLE_DEVICES")
            )

    def worker(self, backend: Backend) -> Worker:
        if backend.name not in self._workers:
            self.require_ready(backend)
            self._workers[backend.name] = Worker(
                backend.name,
                f"sim_assets.simulation.{backend.service}",
                self._python(backend),
                self.settings(backend).timeout_s or backend.timeout_s,
                self.host,
                self._environment(backend),
            )
        return self._workers[backend.name]

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()

    def _python(self, backend: Backend) -> str:
        if not self.is_configured(backend):
            raise NoSimulator(
                f"`{backend.name}` has no interpreter. Set `simulators.{backend.name}.python` (--python)."
            )
        return self.settings(backend).python or sys.executable

    def _environment(self, backend: Backend) -> dict[str, str]:
        environment, gpu = _NO_TELEMETRY | dict(os.environ), self.settings(backend).gpu
        if gpu is not None and WORKER_CARD_VARIABLE not in environment:
            environment["CUDA_VISIBLE_DEVICES"] = str(gpu)
        if (card := environment.get("CUDA_VISIBLE_DEVICES", "")).isdigit() and shutil.which("nvidia-smi"):
            # Neither EGL nor OmniGibson's renderer follows that variable. The order is that of nvidia-smi.
            environment = {
                "MUJOCO_EGL_DEVICE_ID": card,
                "OMNIGIBSON_GPU_ID": card,
                "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
            } | environment
        return environment
