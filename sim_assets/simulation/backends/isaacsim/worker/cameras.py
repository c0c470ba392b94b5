"""Isaac Sim's renderer under the `high_fidelity` profile."""

import math
from typing import Any

import carb.settings
import numpy as np
import omni.replicator.core as replicator
from isaacsim.core.simulation_manager import SimulationManager
from pxr import Usd, UsdGeom

from sim_assets.common.errors import SimAssetsError, SimulationFailed
from sim_assets.simulation.backends.isaacsim.worker.labels import Labels
from sim_assets.simulation.backends.isaacsim.worker.release import Release
from sim_assets.simulation.worker.messages import DEPTH, KINDS, RGB, SEGMENTATION, Document, Frames

_SETTINGS: dict[str, Any] = {
    "/rtx/post/aa/op": 4,  # DLAA
    "/rtx/post/dlss/execMode": 2,  # quality
    "/rtx-transient/dldenoiser/enabled": True,  # ray reconstruction
    "/rtx/post/tonemap/op": 6,  # ACES
    "/rtx/post/motionblur/enabled": False,
    "/rtx/post/dof/enabled": False,
    "/rtx/post/dof/overrideEnabled": True,
    "/rtx-transient/dlssg/enabled": False,
}
_COLD_FRAMES = 4
"""A render product's first frames are noisy. NVIDIA's replay example discards so many."""


class Cameras:
    def __init__(self, release: Release, stage: Any, prims: dict[str, str], profile: Document, labels: Labels) -> None:
        self._prims = {name: stage.GetPrimAtPath(path) for name, path in prims.items()}
        self._labels = labels
        self._size = tuple(profile["resolution"])
        self._subframes = profile["render_deliveries"]
        self.requested = release.RENDER_SETTINGS | _SETTINGS
        for key, value in self.requested.items():
            carb.settings.get_settings().set(key, value)
        replicator.orchestrator.set_capture_on_play(False)
        self._products = {
            name: replicator.create.render_product(path, self._size[::-1]) for name, path in prims.items()
        }
        self._annotators = {}
        for name, product in self._products.items():
            for kind in KINDS:
                options = {"init_params": {"colorize": False}} if kind == SEGMENTATION else {}
                self._annotators[kind, name] = replicator.AnnotatorRegistry.get_annotator(kind, **options)
                self._annotators[kind, name].attach(product)

    def read_back(self) -> dict[str, Any]:
        """Returns the render settings as they stand. Refuses if one is not as requested."""
        actual = {key: carb.settings.get_settings().get(key) for key in self.requested}
        for key, value in self.requested.items():
            if actual[key] != value:
                raise SimAssetsError(
                    f"Isaac Sim's setting {key} reads back as {actual[key]!r}, not {value!r}, so this "
                    "version or card cannot honour `high_fidelity`."
                )
        return actual

    def warm_up(self) -> None:
        for _ in range(_COLD_FRAMES):
            self._capture()

    def render(self, kinds: list[str]) -> Frames:
        """By kind and camera, after the profile's number of subframes, with physics frozen."""
        before = SimulationManager.get_simulation_time(), SimulationManager.get_num_physics_steps()
        self._capture()
        if before != (SimulationManager.get_simulation_time(), SimulationManager.get_num_physics_steps()):
            raise SimulationFailed("Physics advanced while a frame was rendered, so the frame shows another state.")
        self.read_back()
        return {kind: {name: self._frame(kind, name) for name in self._prims} for kind in kinds}

    def calibration(self) -> Document:
        described = {}
        height, width = self._size
        for name, prim in self._prims.items():
            camera = UsdGeom.Camera(prim)
            pose = camera.ComputeLocalToWorldTransform(Usd.TimeCode.Default()).RemoveScaleShear()
            rotation = pose.ExtractRotationQuat()
            focal_px = width * camera.GetFocalLengthAttr().Get() / camera.GetHorizontalApertureAttr().Get()
            described[name] = {
                "position_world_m": list(pose.ExtractTranslation()),
                "orientation_world_xyzw": [*rotation.GetImaginary(), rotation.GetReal()],
                "intrinsic_matrix": [[focal_px, 0, width / 2], [0, focal_px, height / 2], [0, 0, 1]],
                "resolution_hw": [height, width],
                "horizontal_fov_rad": 2 * math.atan(width / 2 / focal_px),
                "camera_axes": "looks along -Z, with +X right and +Y up",
            }
        return described

    def close(self) -> None:
        for annotator in self._annotators.values():
            annotator.detach()
        for product in self._products.values():
            product.destroy()

    def _capture(self) -> None:
        replicator.orchestrator.step(rt_subframes=self._subframes, delta_time=0.0, pause_timeline=False)

    def _frame(self, kind: str, camera: str) -> np.ndarray:
        data = self._annotators[kind, camera].get_data()
        values = np.array(data["data"] if kind == SEGMENTATION else data)
        if values.shape[:2] != self._size:
            raise SimulationFailed(f"`{camera}` gave {kind} of shape {values.shape}, not {self._size}. Check its log.")
        if kind == RGB:
            return values[..., :3]
        if kind == DEPTH:
            return values.reshape(self._size).astype(np.float32)
        return self._labels.indices(values.reshape(self._size), data["info"]["idToLabels"])
