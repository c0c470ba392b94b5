"""Further cameras, and cameras that are a little out of place."""

import math
from collections.abc import Sequence

import mujoco
import numpy as np

from sim_assets.common.errors import UnsuitableOptions
from sim_assets.simulation.backends.mujoco.worker.looks.chance import Chance, rotation_of
from sim_assets.simulation.backends.mujoco.worker.looks.scenery import is_fixed
from sim_assets.simulation.worker.messages import Document, NewCamera

_AIMED = (int(mujoco.mjtCamLight.mjCAMLIGHT_TARGETBODY), int(mujoco.mjtCamLight.mjCAMLIGHT_TARGETBODYCOM))


def add(spec: mujoco.MjSpec, cameras: Sequence[NewCamera], where: str) -> None:
    """To the last body, which makes them the model's last cameras. `mount` then puts each in its place."""
    taken = {camera.name for camera in spec.cameras}
    for camera in cameras:
        if camera["name"] in taken:
            raise UnsuitableOptions(
                f"{where}: has a camera `{camera['name']}` already. Give the new one in `render.cameras` another name."
            )
        spec.bodies[-1].add_camera(name=camera["name"], fovy=camera["fovy"])


def mount(model: mujoco.MjModel, cameras: Sequence[NewCamera], where: str) -> None:
    for camera in cameras:
        body = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, camera["body"]) if camera["body"] else 0
        if body < 0:
            known = ", ".join(filter(None, (model.body(index).name for index in range(model.nbody))))
            raise UnsuitableOptions(
                f"{where}: has no body `{camera['body']}`. For the camera `{camera['name']}` in `render.cameras`, "
                f"choose among: {known}."
            )
        index = model.camera(camera["name"]).id
        model.cam_bodyid[index] = body
        model.cam_mode[index] = int(mujoco.mjtCamLight.mjCAMLIGHT_FIXED)
        model.cam_pos[index] = camera["position"]
        mujoco.mju_mat2Quat(model.cam_quat[index], aim(camera).ravel())


def aim(camera: NewCamera) -> np.ndarray:
    """MuJoCo's cameras look along -z, with y up. One that looks along `up` has the x axis to its right."""
    back = np.subtract(camera["position"], camera["look_at"], dtype=float)
    back /= np.linalg.norm(back)
    right = np.cross(camera["up"], back)
    if np.linalg.norm(right) < 1e-6:
        right = np.array([1.0, 0, 0]) if abs(back[0]) < 0.5 else np.array([0, 1.0, 0])
    up = np.cross(back, right)
    up /= np.linalg.norm(up)
    return np.column_stack([np.cross(up, back), up, back])


def vary(model: mujoco.MjModel, data: mujoco.MjData, seed: int, ranges: Document) -> dict[str, Document]:
    """Returns what was drawn, by camera. A shift and a turn are in the camera's own axes."""
    drawn = {}
    for camera in range(model.ncam):
        name = model.camera(camera).name
        if not name:
            continue
        is_carried = not is_fixed(model, model.cam_bodyid[camera])
        values = draw(seed, name, ranges, is_carried)
        if model.cam_mode[camera] in _AIMED:
            if is_carried or not is_fixed(model, model.cam_targetbodyid[camera]):
                values["turn_deg"] = [0, 0, 0]  # it has to go on following its target
            else:
                model.cam_mode[camera] = int(mujoco.mjtCamLight.mjCAMLIGHT_FIXED)
        drawn[name] = values
        _move(model, data, camera, values)
        _zoom(model, camera, values["zoom"])
    return drawn


def draw(seed: int, name: str, ranges: Document, is_carried: bool) -> Document:
    chance = Chance(seed, "camera", name)
    return {
        "shift_m": chance.in_ball(ranges["carried_position_m" if is_carried else "position_m"]),
        "turn_deg": chance.in_ball(ranges["rotation_deg"]),
        "zoom": chance.between(*ranges["zoom"]),
    }


def _move(model: mujoco.MjModel, data: mujoco.MjData, camera: int, values: Document) -> None:
    axes = data.cam_xmat[camera].reshape(3, 3)
    shift = axes @ values["shift_m"]
    turned = axes @ rotation_of(values["turn_deg"])
    to_body = data.xmat[model.cam_bodyid[camera]].reshape(3, 3).T
    model.cam_pos[camera] += to_body @ shift
    mujoco.mju_mat2Quat(model.cam_quat[camera], (to_body @ turned).ravel())
    # These place a camera that tracks a body.
    model.cam_pos0[camera] += shift
    model.cam_poscom0[camera] += shift
    model.cam_mat0[camera] = turned.ravel()


def _zoom(model: mujoco.MjModel, camera: int, zoom: float) -> None:
    if zoom == 1:
        return
    model.cam_intrinsic[camera, :2] *= zoom  # the focal lengths, which count if it has a sensor's size
    half_angle = math.radians(model.cam_fovy[camera]) / 2
    model.cam_fovy[camera] = math.degrees(2 * math.atan(math.tan(half_angle) / zoom))
