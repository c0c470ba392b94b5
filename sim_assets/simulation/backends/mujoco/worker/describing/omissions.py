"""Naming what a MuJoCo scene has that its description lacks."""

from collections.abc import Iterable
from typing import Any

import mujoco
import numpy as np

from sim_assets.simulation.backends.mujoco.worker.describing.materials import is_drawable

_ROLES = mujoco.mjtTextureRole
_IGNORED_ROLES = ("occlusion", "roughness", "metallic", "normal", "opacity", "emissive", "rgba", "orm")


def not_drawn(model: mujoco.MjModel, cameras: Iterable[int]) -> list[str]:
    found = []
    for camera in cameras:
        if (
            model.cam_projection[camera] == int(mujoco.mjtProjection.mjPROJ_FISHEYE)
            or model.cam_distortion[camera].any()
        ):
            found.append(f"the lens distortion of the camera {_name(model.camera(camera))}")
    for material in range(model.nmat):
        for role in _IGNORED_ROLES:
            if model.mat_texid[material, int(getattr(_ROLES, f"mjTEXROLE_{role.upper()}"))] >= 0:
                found.append(f"the {role} layer of the material {_name(model.material(material))}")
    for texture in range(model.ntex):
        if not is_drawable(model, texture) and texture in model.mat_texid[:, int(_ROLES.mjTEXROLE_RGB)]:
            found.append(f"the texture {_name(model.texture(texture))}, which is grey or compressed")
    images = np.flatnonzero(model.light_active & (model.light_type == int(mujoco.mjtLightType.mjLIGHT_IMAGE)))
    for light in images[1:]:
        found.append(f"the light {_name(model.light(light))}, which is not the first image light")
    for light in images[:1]:
        texture = model.light_texid[light]
        is_flat = texture >= 0 and model.tex_type[texture] == int(mujoco.mjtTexture.mjTEXTURE_2D)
        if is_flat or (texture >= 0 and not is_drawable(model, texture)):
            found.append(f"the texture of the light {_name(model.light(light))}, which is no cube of RGB pictures")
    if (model.sensor_type == int(mujoco.mjtSensor.mjSENS_RANGEFINDER)).any():
        found.append("the rays of rangefinders")
    return found


def _name(element: Any) -> str:
    return f"`{element.name}`" if element.name else f"number {element.id}"
