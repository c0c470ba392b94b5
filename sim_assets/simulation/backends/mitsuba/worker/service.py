"""MuJoCo's worker, with the path tracer in place of MuJoCo's renderer."""

from importlib import metadata

import mujoco

from sim_assets import __version__
from sim_assets.simulation.backends.mitsuba.worker import views
from sim_assets.simulation.backends.mitsuba.worker.cameras import TracedCameras
from sim_assets.simulation.backends.mitsuba.worker.denoising import DENOISER
from sim_assets.simulation.backends.mitsuba.worker.omissions import not_drawn
from sim_assets.simulation.backends.mitsuba.worker.tracer import Tracer
from sim_assets.simulation.backends.mujoco.worker.simulator import MujocoService
from sim_assets.simulation.backends.mujoco.worker.world import World
from sim_assets.simulation.worker.messages import Document, Renderer
from sim_assets.simulation.worker.runtime import describe_runtime


class MitsubaService(MujocoService):
    static_views = views.STATIC_VIEWS
    lacks_view = "MuJoCo's meshes have one set of texture coordinates."

    _cameras: TracedCameras

    def __init__(self, renderer: Renderer) -> None:
        mujoco.set_mju_user_warning(print)  # instead of a log file in the working folder
        packages = {name: metadata.version(name) for name in ("mitsuba", "drjit")}
        packages |= {"mujoco": mujoco.__version__, "sim_assets": __version__}
        self._runtime = describe_runtime("mitsuba", packages, renderer)
        self._tracer = Tracer()

    def _open_cameras(self, world: World, profile: Document) -> TracedCameras:
        cameras = TracedCameras(world, profile, self._tracer)
        self._runtime["render_settings"] = {
            "samples": profile["samples"],
            "seed": profile["seed"],
            "denoiser": DENOISER if profile["denoise"] else None,
            "not_drawn": not_drawn(world.model, cameras.indices.values()),
        }
        return cameras

    def _gbuffer(self, camera: str) -> views.TracedSight:
        return self._cameras.sight(self._world, camera)
