"""The back ends as the settings configure them, and the workers that run them."""

import os
import shutil
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sim_assets.common.errors import NoSimulator
from sim_assets.common.extras import install_command
from sim_assets.common.parallel import CORES, ordered_map
from sim_assets.common.textfiles import validate
from sim_assets.simulation.backends.base import Backend
from sim_assets.simulation.backends.registry import all_backends, backend_named
from sim_assets.simulation.interpreters import is_installed_here, simulator_version
from sim_assets.simulation.options import Simulator
from sim_assets.simulation.worker.process import Host, Worker

WORKER_CARD_VARIABLE = "SIM_ASSETS_WORKER_GPU"
"""Set in a cluster's GPU worker, whose own card goes before the one in the settings."""
_NO_TELEMETRY = {"OMNI_TELEMETRY_DISABLE_ANONYMOUS_DATA": "1", "NVIDIA_OMNIVERSE_PRODUCT_TELEMETRY_DISABLED": "1"}
_TAKING_TURNS = {"__GL_YIELD": "USLEEP"}
"""Otherwise NVIDIA's OpenGL keeps a core busy while it waits for the card."""
_UNSET = Simulator()
_DEPUTY = "deputy"
_DEPUTY_TIMEOUT_S = 1e8
"""It is silent for a whole episode, and times its workers itself."""


class _Lane(threading.local):
    number = 0


class Simulators:
    """One worker per back end, from its first use until `close`; and one more for each thread of a `pool`."""

    def __init__(self, settings: Mapping[str, Simulator], relative_to: Path = Path()) -> None:
        self.stated = {backend_named(name).name: stated.under(relative_to) for name, stated in settings.items()}
        self._workers: dict[tuple[int, str], Worker] = {}
        self._lane = _Lane()
        self.interrupted = threading.Event()
        self.host = Host()

    def overridden(self, options: Mapping[str, Any], backend: str | None = None) -> "Simulators":
        """Returns these with a command's `options` in effect: for `backend`, or else for all.

        `asset_dirs` goes for all in any case, since the recorder's back end finds the assets for another renderer.
        """
        stated = {key: _as_setting(value) for key, value in options.items() if value is not None}
        given = validate(Simulator, stated, "simulator").under(Path()).model_dump(include=set(stated))
        shared = {key: value for key, value in given.items() if key == "asset_dirs"}
        settings = {}
        for candidate in all_backends():
            update = given if backend in (None, candidate.name) else shared
            settings[candidate.name] = self.settings(candidate).model_copy(update=update)
        return Simulators(settings)

    def settings(self, backend: Backend) -> Simulator:
        return self.stated.get(backend.name, _UNSET)

    def is_configured(self, backend: Backend) -> bool:
        if self.settings(backend).python is not None:
            return True
        return not backend.needs_own_python and (backend.extra is None or is_installed_here(backend))

    def configured(self) -> list[Backend]:
        return [backend for backend in all_backends() if self.is_configured(backend)]

    def for_recorder(self, simulator: str, where: object = None) -> Backend:
        """Returns the back end for what `simulator` recorded. Raises `NoSimulator` if it is not configured."""
        needs = f"{where}: needs" if where else "Needs"
        for backend in all_backends():
            if simulator not in backend.recorders:
                continue
            if self.is_configured(backend):
                return backend
            remedy = _remedy(backend)
            for other in all_backends():
                if simulator in other.stands_in_for:
                    remedy += f" For pictures alone, you can choose the back end `{other.name}`, with a `stage`."
            raise NoSimulator(
                f"{needs} {backend.recorders[simulator]}, which recorded it and is not configured. {remedy}"
            )
        raise NoSimulator(f"{needs} {simulator}, which recorded it and is not configured.")

    def package_version(self, backend: Backend) -> str:
        """Returns the simulator's version, without loading it."""
        return simulator_version(backend, self._python(backend))

    def version(self, backend: Backend) -> str:
        """Returns what fingerprints cover of a back end: the simulator's version, and our revision."""
        return f"{self.package_version(backend)}+{backend.revision}"

    def require_ready(self, backend: Backend) -> None:
        """Refuses quickly, and without importing anything of the vendor's."""
        self.package_version(backend)
        backend.require_ready(self._python(backend), self.settings(backend), self._environment(backend))

    def workers(self, backend: Backend, usual: int | None = None) -> int:
        """Returns how many of its workers may run at once: as set, or else the `usual` number, if the cores allow.

        That is the back end's own by default. Within a pool it is 1, since the pool fills the machine already.
        """
        if self.is_pooled:
            return 1
        return self.settings(backend).workers or max(1, min(usual or backend.usual_workers, CORES - 1))

    @property
    def is_pooled(self) -> bool:
        """Whether this thread is one of a pool's."""
        return self._lane.number > 0

    def take_lane(self, number: int) -> None:
        """From now on, this thread gets the workers of that number. It is for `pool` alone."""
        self._lane.number = number

    def worker(self, backend: Backend) -> Worker:
        key = self._lane.number, backend.name
        if key not in self._workers:
            self.require_ready(backend)
            self._workers[key] = Worker(
                backend.name,
                backend.worker_module,
                self._python(backend),
                self.settings(backend).timeout_s or backend.timeout_s,
                self.host,
                self._environment(backend),
                self.interrupted,
            )
        return self._workers[key]

    def deputy(self, module: str) -> Worker:
        """Returns this thread's process of the platform's own interpreter. It is for `deputy` alone."""
        key = self._lane.number, _DEPUTY
        if key not in self._workers:
            self._workers[key] = Worker(
                _DEPUTY, module, sys.executable, _DEPUTY_TIMEOUT_S, self.host, self._inherited(), self.interrupted
            )
        return self._workers[key]

    def close(self) -> None:
        workers = list(self._workers.values())
        self._workers.clear()
        list(ordered_map(Worker.close, workers, len(workers)))

    def _python(self, backend: Backend) -> str:
        if not self.is_configured(backend):
            if backend.extra:
                raise NoSimulator(f"`{backend.name}` is not installed. {_remedy(backend)}")
            raise NoSimulator(
                f"`{backend.name}` has no interpreter. Set `simulators.{backend.name}.python` (--python)."
            )
        return self.settings(backend).python or sys.executable

    def _inherited(self) -> dict[str, str]:
        return (_TAKING_TURNS if self.is_pooled else {}) | dict(os.environ)

    def _environment(self, backend: Backend) -> dict[str, str]:
        environment = _NO_TELEMETRY | self._inherited()
        gpu = self.settings(backend).gpu
        if gpu is not None and WORKER_CARD_VARIABLE not in environment:
            environment["CUDA_VISIBLE_DEVICES"] = str(gpu)
        card = environment.get("CUDA_VISIBLE_DEVICES", "")
        if card.isdigit() and shutil.which("nvidia-smi"):
            environment.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # as nvidia-smi numbers them
            for variable in backend.card_variables:
                environment.setdefault(variable, card)
        return environment


def _remedy(backend: Backend) -> str:
    """How to get a back end that is not configured."""
    if backend.extra:
        return f"Install it with: {install_command(backend.extra)}"
    return f"Set `simulators.{backend.name}.python`."


def _as_setting(value: Any) -> Any:
    """Returns `value` with its paths as text."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple | set):
        return [_as_setting(item) for item in value]
    return value
