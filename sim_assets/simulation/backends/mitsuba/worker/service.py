"""MuJoCo's worker, with the path tracer in place of MuJoCo's renderer. It also opens USD stages."""

import gc
from collections.abc import Generator
from importlib import metadata, util
from typing import TYPE_CHECKING, Any

import mujoco

from sim_assets import __version__
from sim_assets.common.errors import BrokenEnvironment, SimAssetsError
from sim_assets.simulation.backends.mitsuba.worker import views
from sim_assets.simulation.backends.mitsuba.worker.cameras import TracedCameras
from sim_assets.simulation.backends.mitsuba.worker.denoising import DENOISER
from sim_assets.simulation.backends.mitsuba.worker.tracer import Tracer
from sim_assets.simulation.backends.mujoco.worker.describing.omissions import not_drawn
from sim_assets.simulation.backends.mujoco.worker.simulator import MujocoService
from sim_assets.simulation.backends.mujoco.worker.world import World
from sim_assets.simulation.worker.messages import (
    Calibration,
    Document,
    Frames,
    LightMove,
    Look,
    Opened,
    Rendered,
    Renderer,
    Snapshot,
    Viewed,
    ViewPicture,
)
from sim_assets.simulation.worker.runtime import describe_runtime

if TYPE_CHECKING:
    from sim_assets.simulation.backends.mitsuba.worker.usd.service import StageService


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
        self._stage: StageService | None = None

    def open(self, scene: Any, profile: Document, moved_lights: list[LightMove]) -> Opened:
        if self._stage:
            self._stage = None
            gc.collect()  # while anything holds a layer, USD gives that in place of the file
        if "usd" not in scene:
            return super().open(scene, profile, moved_lights)
        if moved_lights:
            raise SimAssetsError(
                f"{scene['where']}: `renders.moved_lights` is for MuJoCo's scenes. Move it in the stage."
            )
        if util.find_spec("pxr") is None:
            raise BrokenEnvironment("USD stages need usd-core. Install it for `simulators.mitsuba.python`.")
        from sim_assets.simulation.backends.mitsuba.worker.usd.service import StageService

        self._stage = StageService(scene, profile, self._tracer)
        runtime = self._runtime.copy()
        runtime["packages"] = runtime["packages"] | {"usd-core": metadata.version("usd-core")}
        runtime["render_settings"] = _settings_of(profile) | self._stage.settings()
        return Opened(runtime=runtime, changes=[], labels=self._stage.labels)

    def render(self, snapshots: list[Snapshot], kinds: list[str]) -> Generator[Frames, None, Rendered]:
        return self._stage.render(snapshots, kinds) if self._stage else super().render(snapshots, kinds)

    def look(self) -> Look:
        return self._stage.look() if self._stage else super().look()

    def calibrate(self, snapshots: list[Snapshot]) -> dict[str, Calibration]:
        return self._stage.calibrate(snapshots) if self._stage else super().calibrate(snapshots)

    def debug_views(self, snapshots: list[Snapshot], views: list[str]) -> Generator[ViewPicture, None, Viewed]:
        return self._stage.debug_views(snapshots, views) if self._stage else super().debug_views(snapshots, views)

    def _open_cameras(self, world: World, profile: Document) -> TracedCameras:
        cameras = TracedCameras(world, profile, self._tracer)
        left_out = not_drawn(world.model, cameras.indices.values())
        self._runtime["render_settings"] = _settings_of(profile) | {"not_drawn": left_out}
        return cameras

    def _gbuffer(self, camera: str) -> views.TracedSight:
        return self._cameras.sight(self._world, camera)


def _settings_of(profile: Document) -> Document:
    return {
        "samples": profile["samples"],
        "seed": profile["seed"],
        "denoiser": DENOISER if profile["denoise"] else None,
    }
