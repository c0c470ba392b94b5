"""A stage's cameras, and those that a recipe adds, as rows of a description."""

import math
from typing import Any

import numpy as np
from pxr import UsdGeom

from sim_assets.simulation.backends.mitsuba.worker.usd.reading import Reading, rigid
from sim_assets.simulation.backends.mujoco.worker.looks.cameras import aim
from sim_assets.simulation.worker.description import CAMERA, place
from sim_assets.simulation.worker.messages import NewCamera
from sim_assets.simulation.worker.usd_marks import RESOLUTION

_APERTURE_UNIT = 0.1
"""Of the stage's unit."""
_NEW_CLIPPING_M = (0.01, 10_000)


def camera_row(prim: Any, size: list[int], reading: Reading) -> np.ndarray:
    """As in Isaac Sim, the horizontal aperture spans the picture, and pixels are square."""
    height, width = size
    is_flat = reading.value(prim, "projection") == UsdGeom.Tokens.orthographic
    across = reading.value(prim, "horizontalAperture")
    down = across * height / width
    made_for = reading.value(prim, RESOLUTION)
    if made_for and made_for[0] * width == made_for[1] * height:
        down = reading.value(prim, "verticalAperture")
    per_aperture = np.array([width / across, height / down])
    offsets = np.array(
        [-reading.value(prim, "horizontalApertureOffset"), reading.value(prim, "verticalApertureOffset")]
    )

    row = np.zeros((), CAMERA)
    place(row, rigid(reading.matrix(prim)))
    row["focal_px"] = per_aperture * (
        1 / (_APERTURE_UNIT * reading.unit_m) if is_flat else reading.value(prim, "focalLength")
    )
    row["centre_px"] = np.array([width, height]) / 2 + offsets * per_aperture
    row["near"], row["far"] = np.array(reading.value(prim, "clippingRange")) * reading.unit_m
    row["orthographic"] = is_flat
    if reading.value(prim, "fStop"):
        reading.omissions.add("depth of field", prim.GetPath())
    models = [reading.value(prim, name, "pinhole") for name in ("cameraProjectionType", "omni:lensdistortion:model")]
    if set(models) != {"pinhole"}:
        reading.omissions.add("lens distortion", prim.GetPath())
    return row


def new_camera_row(camera: NewCamera, frame: np.ndarray, size: list[int]) -> np.ndarray:
    """`frame` is that of its body."""
    height, width = size
    mount = np.eye(4)
    mount[:3, :3] = aim(camera)
    mount[:3, 3] = camera["position"]
    row = np.zeros((), CAMERA)
    place(row, frame @ mount)
    row["focal_px"] = height / 2 / math.tan(math.radians(camera["fovy"]) / 2)
    row["centre_px"] = width / 2, height / 2
    row["near"], row["far"] = _NEW_CLIPPING_M
    return row
