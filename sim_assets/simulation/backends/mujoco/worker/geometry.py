"""A scene's shapes, lights and cameras as plain meshes and matrices, for another renderer."""

from itertools import product

import mujoco
import numpy as np

from sim_assets.common.errors import SimAssetsError
from sim_assets.simulation.backends.mujoco.worker.lenses import Lenses
from sim_assets.simulation.backends.mujoco.worker.world import World
from sim_assets.simulation.worker.messages import Geometry, Light, Mesh

_SLICES = 48
_STACKS = 24
_ENDLESS_M = 100
_DRAWN_GROUPS = 3

Surface = tuple[np.ndarray, np.ndarray]
"""Points, and triangles that wind anticlockwise from outside."""


def _turned(outline: list[tuple[float, float]]) -> Surface:
    """The surface of (radius, height) points, from the bottom up, turned about z."""
    angles = np.arange(_SLICES) * 2 * np.pi / _SLICES
    points = [
        (radius * np.cos(angle), radius * np.sin(angle), height) for radius, height in outline for angle in angles
    ]
    here = np.arange((len(outline) - 1) * _SLICES)
    beside = here - here % _SLICES + (here + 1) % _SLICES
    return np.array(points), np.concatenate(
        [np.stack([here, beside, beside + _SLICES], 1), np.stack([here, beside + _SLICES, here + _SLICES], 1)]
    )


def _rounded(radius: float, half_length: float) -> Surface:
    quarter = np.linspace(0, np.pi / 2, _STACKS // 2 + 1)
    top = [(radius * np.cos(angle), half_length + radius * np.sin(angle)) for angle in quarter]
    return _turned([(across, -height) for across, height in reversed(top)] + top[0 if half_length else 1 :])


def _surface(world: World, geom: int) -> Surface:
    model = world.model
    kinds = mujoco.mjtGeom
    kind = kinds(model.geom_type[geom])
    x, y, z = model.geom_size[geom]
    if kind == kinds.mjGEOM_PLANE:
        corners = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]) * [x or _ENDLESS_M, y or _ENDLESS_M, 0]
        return corners, np.array([(0, 1, 2), (0, 2, 3)])
    if kind == kinds.mjGEOM_BOX:
        sides = np.array([(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)])
        return np.array(list(product((-x, x), (-y, y), (-z, z)))), np.concatenate([sides[:, :3], sides[:, [0, 2, 3]]])
    if kind in (kinds.mjGEOM_SPHERE, kinds.mjGEOM_CAPSULE):
        return _rounded(x, y if kind == kinds.mjGEOM_CAPSULE else 0)
    if kind == kinds.mjGEOM_ELLIPSOID:
        points, triangles = _rounded(1, 0)
        return points * [x, y, z], triangles
    if kind == kinds.mjGEOM_CYLINDER:
        return _turned([(0, -y), (x, -y), (x, y), (0, y)])
    if kind != kinds.mjGEOM_MESH:
        raise SimAssetsError(f"{world.where}: geom {geom} is a height field or an SDF, which cannot be written as USD.")
    mesh = model.geom_dataid[geom]
    points = model.mesh_vert[model.mesh_vertadr[mesh] :]
    triangles = model.mesh_face[model.mesh_faceadr[mesh] :]
    return points[: model.mesh_vertnum[mesh]].copy(), triangles[: model.mesh_facenum[mesh]].copy()


def _colour(model: mujoco.MjModel, geom: int) -> list[float]:
    """A texture counts as its mean colour."""
    rgba = model.geom_rgba[geom].copy()
    material = model.geom_matid[geom]
    if material < 0:
        return rgba.tolist()
    if np.array_equal(rgba, [0.5, 0.5, 0.5, 1]):
        rgba = model.mat_rgba[material].copy()
    texture = model.mat_texid[material, int(mujoco.mjtTextureRole.mjTEXROLE_RGB)]
    if texture >= 0:
        channels = model.tex_nchannel[texture]
        size = model.tex_width[texture] * model.tex_height[texture] * channels
        texels = model.tex_data[model.tex_adr[texture] :][:size]
        rgba[:3] *= texels.reshape(-1, channels).mean(axis=0)[:3] / 255
    return rgba.tolist()


def _drawn(world: World) -> list[int]:
    groups = world.model.geom_group
    return np.flatnonzero((groups < _DRAWN_GROUPS) & ~np.isin(groups, world.hidden_groups)).tolist()


def _mesh(world: World, geom: int, label: str) -> Mesh:
    points, triangles = _surface(world, geom)
    return Mesh(points=points, triangles=triangles, rgba=_colour(world.model, geom), label=label)


def _light(model: mujoco.MjModel, index: int) -> Light:
    light = model.light(index)
    directional = int(light.type[0]) == int(mujoco.mjtLightType.mjLIGHT_DIRECTIONAL)
    return Light(colour=light.diffuse.tolist(), directional=directional, cone_deg=float(light.cutoff[0]))


def describe_geometry(world: World, cameras: Lenses, classes: list[str]) -> Geometry:
    """Refuses a scene with a flex, a skin, a height field or an SDF."""
    model = world.model
    if model.nflex or model.nskin:
        raise SimAssetsError(f"{world.where}: has a flex or a skin, which cannot be written as USD.")
    return Geometry(
        meshes=[_mesh(world, geom, classes[geom]) for geom in _drawn(world)],
        lights=[_light(model, index) for index in range(model.nlight)],
        ambient=(model.vis.headlight.ambient + model.vis.headlight.diffuse / 2).tolist(),
        cameras=cameras.calibration(),
        clipping_m=[model.stat.extent * model.vis.map.znear, model.stat.extent * model.vis.map.zfar],
    )


def transforms(world: World, cameras: Lenses) -> np.ndarray:
    """Of the meshes, the lights and the cameras, as USD has them: the translation is the last row."""
    data = world.data
    geoms = _drawn(world)
    views = list(cameras.indices.values())
    lights = np.zeros((world.model.nlight, 9))
    for rotation, direction in zip(lights, data.light_xdir, strict=True):
        quaternion = np.empty(4)
        mujoco.mju_quatZ2Vec(quaternion, -direction)
        mujoco.mju_quat2Mat(rotation, quaternion)
    rotations = np.concatenate([data.geom_xmat[geoms], lights, data.cam_xmat[views]]).reshape(-1, 3, 3)
    matrices = np.tile(np.eye(4), (len(rotations), 1, 1))
    matrices[:, :3, :3] = rotations.transpose(0, 2, 1)
    matrices[:, 3, :3] = np.concatenate([data.geom_xpos[geoms], data.light_xpos, data.cam_xpos[views]])
    return matrices
