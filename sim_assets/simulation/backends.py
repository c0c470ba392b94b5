"""The back ends, by name."""

from sim_assets.errors import SimAssetsError
from sim_assets.simulation.builtin.backend import MujocoBackend
from sim_assets.simulation.protocol import Backend, NoSimulator

_BACKENDS: dict[str, Backend] = {"mujoco": MujocoBackend()}
_TITLES = {"omnigibson": "OmniGibson", "isaaclab": "Isaac Lab (Isaac Sim)"}


def backend_named(name: str) -> Backend:
    if name not in _BACKENDS:
        raise SimAssetsError(f"There is no back end `{name}`. Choose among: {', '.join(_BACKENDS)}.")
    return _BACKENDS[name]


def backend_for(simulator: str) -> Backend:
    """The back end that can restore what `simulator` recorded."""
    if simulator not in _BACKENDS:
        raise NoSimulator(f"Needs {_TITLES.get(simulator, simulator)}, which recorded it and is not configured.")
    return _BACKENDS[simulator]
