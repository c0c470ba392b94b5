"""Rendering a model's cameras under a profile."""

import math
from typing import Any

import mujoco
import numpy as np

from sim_assets import __version__
from sim_assets.errors import SimAssetsError
from sim_assets.simulation.builtin.opengl import describe_context, open_context
from sim_assets.simulation.profiles import Profile


def xyzw(rotation: np.ndarray) -> np.ndarray:
    """A rotation matrix as the quaternion that source episodes store. MuJoCo's own order is w x y z."""
    quaternion = np.empty(4)
    mujoco.mju_mat2Quat(quaternion, rotation.ravel())
    return quaternion[[1, 2, 3, 0]]


class Cameras:
    def __init__(self, model: mujoco.MjModel, profile: Profile) -> None:
        self._model, self._size = model, profile.size
        known = [model.camera(index).name for index in range(model.ncam)]
        self._cameras = {}
        for name in profile.camera_keys:
            if name not in known:
                raise SimAssetsError(
                    f"The profile `{profile.name}` asks for the camera `{name}`, which the scene lacks. "
                    f"Choose `camera_keys` among: {', '.join(known)}."
                )
            camera = self._cameras[name] = mujoco.MjvCamera()
            camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, known.index(name)

        height, width = profile.size
        model.vis.global_.offheight, model.vis.global_.offwidth = height, width
        model.vis.quality.shadowsize = profile.shadow_size
        model.vis.quality.offsamples = profile.antialiasing_samples
        self._opengl = open_context(width, height)
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._scene = mujoco.MjvScene(model, maxgeom=2 * model.ngeom + 1000)
        self._scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = profile.shadow_size > 0
        self._options = mujoco.MjvOption()
        self._viewport = mujoco.MjrRect(0, 0, width, height)
        self.runtime: dict[str, Any] = {
            "simulator": "mujoco",
            "packages": {"mujoco": mujoco.__version__, "sim_assets": __version__, "numpy": np.__version__},
            "renderer": describe_context(),
        }

    def render(self, data: mujoco.MjData) -> dict[str, np.ndarray]:
        self._opengl.make_current()
        pictures = {}
        for name, camera in self._cameras.items():
            mujoco.mjv_updateScene(
                self._model, data, self._options, None, camera, mujoco.mjtCatBit.mjCAT_ALL, self._scene
            )
            mujoco.mjr_render(self._viewport, self._scene, self._context)
            bottom_up = np.empty((*self._size, 3), np.uint8)
            mujoco.mjr_readPixels(bottom_up, None, self._viewport, self._context)
            pictures[name] = bottom_up[::-1]
        return pictures

    def calibration(self, data: mujoco.MjData) -> dict[str, Any]:
        height, width = self._size
        described = {}
        for name, camera in self._cameras.items():
            index = camera.fixedcamid
            focal_px = height / 2 / math.tan(math.radians(self._model.cam_fovy[index]) / 2)
            described[name] = {
                "position_world_m": data.cam_xpos[index].tolist(),
                "orientation_world_xyzw": xyzw(data.cam_xmat[index]).tolist(),
                "intrinsic_matrix": [[focal_px, 0.0, width / 2], [0.0, focal_px, height / 2], [0.0, 0.0, 1.0]],
                "resolution_hw": [height, width],
                "horizontal_fov_rad": 2 * math.atan(width / 2 / focal_px),
                "camera_axes": "looks along -Z, with +X right and +Y up",
            }
        return described

    def close(self) -> None:
        self._opengl.make_current()
        self._context.free()
        self._opengl.free()
