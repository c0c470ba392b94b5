"""Isaac Sim's renderer under the `high_fidelity` profile."""

import math
from typing import Any

import carb.settings
import numpy as np
import omni.graph.core
import omni.replicator.core as replicator
from isaacsim.core.rendering_manager import RenderingManager
from isaacsim.core.simulation_manager import SimulationManager
from pxr import Usd, UsdGeom

from sim_assets.common.errors import SimAssetsError, SimulationFailed
from sim_assets.simulation.worker.messages import DEPTH, KINDS, RGB, SEGMENTATION, Document, Frames

_ENABLED = (
    *("translucency", "reflections", "shadows", "indirectDiffuse", "ambientOcclusion", "reflections/denoiser"),
    *("indirectDiffuse/denoiser", "directLighting/sampledLighting", "raytracing/cached"),
)
SETTINGS: dict[str, Any] = {
    "/rtx/rendermode": "RaytracedLighting",
    "/rtx/post/aa/op": 4,  # DLAA
    "/rtx/post/dlss/execMode": 2,  # quality
    "/rtx-transient/dldenoiser/enabled": True,  # ray reconstruction
    "/rtx/post/tonemap/op": 6,  # ACES
    "/rtx/post/motionblur/enabled": False,
    "/rtx/post/dof/enabled": False,
    "/rtx/post/dof/overrideEnabled": True,
    "/rtx-transient/dlssg/enabled": False,
    **{f"/rtx/{name}/enabled": True for name in _ENABLED},
    "/rtx/translucency/maxRefractionBounces": 6,
    "/rtx/ambientOcclusion/denoiserMode": 0,
    "/rtx/raytracing/subpixel/mode": 1,
    "/rtx/sceneDb/ambientLightIntensity": 1.0,
}
_DISPATCHER = "/Render/PostProcess/SDGPipeline/PostProcessDispatcher"


def _read_back() -> dict[str, Any]:
    actual = {key: carb.settings.get_settings().get(key) for key in SETTINGS}
    if wrong := [key for key, value in SETTINGS.items() if actual[key] != value]:
        raise SimAssetsError(
            f"Isaac Sim's setting {wrong[0]} reads back as {actual[wrong[0]]!r}, not {SETTINGS[wrong[0]]!r}, so this "
            "version or card cannot honour `high_fidelity`."
        )
    return actual


class Cameras:
    def __init__(self, stage: Any, prims: dict[str, str], profile: Document, labels: list[str]) -> None:
        self._stage = stage
        self._prims = prims
        self._labels = labels
        self._size = tuple(profile["resolution"])
        self._deliveries = profile["render_deliveries"]
        for key, value in SETTINGS.items():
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
        replicator.orchestrator.pause()
        RenderingManager.render()
        self.settings = {"requested": SETTINGS, "actual": _read_back()}

    def render(self, kinds: list[str]) -> Frames:
        """By kind and camera, once the profile's number of frames has been delivered with physics frozen."""
        before = SimulationManager.get_simulation_time(), SimulationManager.get_num_physics_steps()
        clock = self._clock()
        delivered = 0
        for _ in range(4 * self._deliveries):
            RenderingManager.render()
            if self._clock() != clock:
                delivered += 1
            clock = self._clock()
            if delivered == self._deliveries:
                break
        else:
            raise SimulationFailed(f"The renderer delivered {delivered} of {self._deliveries} frames. Check its log.")
        if before != (SimulationManager.get_simulation_time(), SimulationManager.get_num_physics_steps()):
            raise SimulationFailed("Physics advanced while a frame was rendered, so the frame shows another state.")
        _read_back()
        return {kind: {name: self._frame(kind, name) for name in self._prims} for kind in kinds}

    def calibration(self) -> Document:
        described = {}
        height, width = self._size
        for name, path in self._prims.items():
            camera = UsdGeom.Camera(self._stage.GetPrimAtPath(path))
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

    def _clock(self) -> Any:
        node = omni.graph.core.get_node_by_path(_DISPATCHER)
        return node and [
            node.get_attribute(f"outputs:referenceTime{part}").get() for part in ("Numerator", "Denominator")
        ]

    def _frame(self, kind: str, camera: str) -> np.ndarray:
        data = self._annotators[kind, camera].get_data()
        values = np.array(data["data"] if kind == SEGMENTATION else data)
        if values.shape[:2] != self._size:
            raise SimulationFailed(f"`{camera}` gave {kind} of shape {values.shape}, not {self._size}.")
        if kind == RGB:
            return values[..., :3]
        if kind == DEPTH:
            return values.reshape(self._size).astype(np.float32)
        indices = np.ones(self._size, np.uint16)
        for code, label in data["info"]["idToLabels"].items():
            if label.get("class") in self._labels:
                indices[values.reshape(self._size) == int(code)] = self._labels.index(label["class"])
        return indices
