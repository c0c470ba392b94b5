"""The list of back ends."""

from functools import cache
from importlib import import_module
from typing import TypeVar

from sim_assets.common.errors import NoSimulator, SimAssetsError
from sim_assets.simulation.backends.base import Ability, Backend
from sim_assets.simulation.options import DEFAULT_BACKEND

CLASSES = [
    "sim_assets.simulation.backends.mujoco.backend:Mujoco",
    "sim_assets.simulation.backends.isaacsim.backend:IsaacSim",
    "sim_assets.simulation.backends.ovrtx.backend:Ovrtx",
    "sim_assets.simulation.backends.maniguard.backend:ManiGuard",
    "sim_assets.simulation.backends.robolab.backend:RoboLab",
    "sim_assets.simulation.backends.mitsuba.backend:Mitsuba",
]
"""Named rather than imported, since they are built from the modules that look them up."""

Able = TypeVar("Able", bound=Ability)


@cache
def _instance(path: str) -> Backend:
    module, _, name = path.partition(":")
    return getattr(import_module(module), name)()


def all_backends() -> list[Backend]:
    return [_instance(path) for path in CLASSES]


def backend_named(name: str) -> Backend:
    """Refuses an unknown name, listing the known ones."""
    for backend in all_backends():
        if backend.name == name:
            return backend
    known = ", ".join(backend.name for backend in all_backends())
    raise SimAssetsError(f"There is no back end `{name}`. Choose among: {known}.")


def default_backend() -> Backend:
    return backend_named(DEFAULT_BACKEND)


def able_to(ability: type[Able], backend: Backend) -> Able:
    """Returns `backend` as one with that ability. Otherwise raises `NoSimulator`, naming those that have it."""
    if isinstance(backend, ability):
        return backend
    able = ", ".join(other.name for other in all_backends() if isinstance(other, ability))
    raise NoSimulator(f"The back end `{backend.name}` cannot {ability.verb}. These can: {able}.")
