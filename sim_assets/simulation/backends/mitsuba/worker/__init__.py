"""The path tracer's worker. It needs what MuJoCo's does, and `mitsuba` and `mitsuba-oidn`.

MuJoCo's `describing` turns a world into a `Description`, and `usd` does so with a stage. That is all that `tracer` and
the kernels behind it know of.
"""

from sim_assets.simulation.backends.mitsuba.worker.device import choose_device
from sim_assets.simulation.backends.mujoco.worker.opengl import load_mujoco


def start() -> object:
    load_mujoco()
    renderer = choose_device()  # before any module names one of Mitsuba's types, which depend on the device
    from sim_assets.simulation.backends.mitsuba.worker.service import MitsubaService

    return MitsubaService(renderer)
