"""MuJoCo's worker. It needs only MuJoCo, PyOpenGL, NumPy and Python 3.10."""

from sim_assets.common.errors import BrokenEnvironment
from sim_assets.simulation.backends.mujoco.worker.opengl import open_context


def start() -> object:
    context = open_context()  # before any module imports MuJoCo, which picks its OpenGL platform at that moment
    import mujoco

    if not hasattr(mujoco, "MjSpec"):
        raise BrokenEnvironment(
            f"The simulator's interpreter has MuJoCo {mujoco.__version__}, but 3.2 or later is needed. "
            "Give another as `simulators.mujoco.python` (--python)."
        )
    from sim_assets.simulation.backends.mujoco.worker.simulator import MujocoService

    return MujocoService(context)
