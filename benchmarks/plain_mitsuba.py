"""Mitsuba's plain loop: its own integrator and materials, not frozen, not denoised, and writing nothing.

Usage: EPISODE STATES SIDE. Prints the frames a second, without the start and the first state.
"""

import sys
import time

import mitsuba as mi
import mujoco
import numpy as np

from sim_assets.episodes.formats.source.manifest import STANDARD_CAMERAS
from sim_assets.simulation.backends.mujoco.worker.describing.scene import MujocoScene
from sim_assets.simulation.backends.mujoco.worker.world import World
from sim_assets.simulation.recorded import one_episode, states_of
from sim_assets.simulation.simulators import Simulators

SAMPLES = 4
BOUNCES = 2

mi.set_variant("cuda_ad_rgb", "llvm_ad_rgb")
states = states_of(one_episode(sys.argv[1]), Simulators({}))
side = int(sys.argv[3])
world = World(states.scene.located())
model = world.model
data = world.data


def pose(position: np.ndarray, rotation: np.ndarray) -> mi.ScalarTransform4f:
    matrix = np.eye(4)
    matrix[:3, :3] = rotation.reshape(3, 3)
    matrix[:3, 3] = position
    return mi.ScalarTransform4f(matrix)


def camera_pose(name: str) -> mi.ScalarTransform4f:
    return pose(data.camera(name).xpos, data.camera(name).xmat.reshape(3, 3) * [-1, 1, -1])


def mesh_of(positions: np.ndarray, part: np.void) -> mi.Mesh:
    material = {"type": "principled", "base_color": {"type": "rgb", "value": (part["colour"] ** 2.2).tolist()}}
    material |= {"roughness": float(part["roughness"]), "metallic": float(part["metallic"])}
    properties = mi.Properties()
    properties["bsdf"] = mi.load_dict(material)
    mesh = mi.Mesh("part", len(positions), len(positions) // 3, properties)
    buffers = mi.traverse(mesh)
    buffers["vertex_positions"] = positions.astype(np.float32).ravel()
    buffers["faces"] = np.arange(len(positions), dtype=np.uint32)
    buffers.update()
    return mesh


def scene_and_bodies() -> tuple[mi.Scene, list[int]]:
    """An instance per body, and all cameras in one launch."""
    drawn = mujoco.MjvScene(model, 1000)
    mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, mujoco.MjvCamera(), mujoco.mjtCatBit.mjCAT_ALL, drawn)
    description, geoms = MujocoScene(model, data, 0).describe(drawn, np.zeros(0))
    groups = {}
    for shape, part, body in zip(description.shapes, description.parts, model.geom_bodyid[geoms], strict=True):
        placed = shape.corners["position"] @ [part["x_axis"], part["y_axis"], part["z_axis"]] + part["origin"]
        group = groups.setdefault(int(body), {"type": "shapegroup"})
        group[f"part{len(group)}"] = mesh_of((placed - data.xpos[body]) @ data.xmat[body].reshape(3, 3), part)
    film = {"type": "hdrfilm", "width": side * len(STANDARD_CAMERAS), "height": side, "rfilter": {"type": "box"}}
    sensor = {"type": "batch", "film": film}
    for name in STANDARD_CAMERAS:
        sensor[name] = {"type": "perspective", "fov": float(model.camera(name).fovy[0]), "to_world": camera_pose(name)}
    scene = {
        "type": "scene",
        "integrator": {"type": "path", "max_depth": BOUNCES + 2},
        "sensor": sensor,
        "sky": {"type": "constant", "radiance": 0.3},
        "lamp": {"type": "point", "position": data.light_xpos[0].tolist(), "intensity": 12.0},
    }
    for body, group in groups.items():
        scene[f"group{body}"] = group
        scene[f"body{body}"] = {"type": "instance", "shapes": {"type": "ref", "id": f"group{body}"}}
    return mi.load_dict(scene), list(groups)


scene, bodies = scene_and_bodies()
parameters = mi.traverse(scene)
finished = []
for snapshot in states.snapshots(states.ids[: int(sys.argv[2])]):
    world.restore(snapshot)
    for body in bodies:
        parameters[f"body{body}.to_world"] = pose(data.xpos[body], data.xmat[body])
    for name in STANDARD_CAMERAS:
        parameters[f"sensor.{name}.to_world"] = camera_pose(name)
    parameters.update()
    picture = np.array(mi.util.convert_to_bitmap(mi.render(scene, spp=SAMPLES)))
    finished.append(time.perf_counter())
assert picture.std() > 10, "the picture is blank"
print(len(STANDARD_CAMERAS) * (len(finished) - 1) / (finished[-1] - finished[0]))
