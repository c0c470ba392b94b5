"""MuJoCo's worker. It needs only MuJoCo, PyOpenGL, NumPy and Python 3.10."""

from sim_assets.simulation.backends.mujoco.worker.opengl import open_context


def start() -> object:
    context = open_context()  # before any module imports MuJoCo, which picks its OpenGL platform at that moment
    from sim_assets.simulation.backends.mujoco.worker.simulator import MujocoService

    return MujocoService(context)
