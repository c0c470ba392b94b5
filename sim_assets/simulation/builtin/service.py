"""The entry point of the built-in simulator's worker."""

from sim_assets.simulation.builtin.opengl import open_context
from sim_assets.simulation.protocol import Service


def start() -> Service:
    context = open_context()  # before any module imports MuJoCo, which picks its OpenGL platform at that moment
    from sim_assets.simulation.builtin.simulator import Mujoco

    return Mujoco(context)
