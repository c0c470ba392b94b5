"""Describing what MuJoCo's own renderer would draw of a world as it is now, after its `render_gl3.c`."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sim_assets.simulation.backends.mujoco.worker.describing import shapes
from sim_assets.simulation.backends.mujoco.worker.describing.materials import Materials
from sim_assets.simulation.worker.description import LIGHT, PART, Description, Shape

_KINDS = mujoco.mjtGeom
_LIGHTS = mujoco.mjtLightType
_ROUND = (int(_KINDS.mjGEOM_SPHERE), int(_KINDS.mjGEOM_ELLIPSOID))
_MESHES = (int(_KINDS.mjGEOM_MESH), int(_KINDS.mjGEOM_SDF))
_DEFAULT_BULB_M = np.float32(0.02)
_DEFAULT_SPECULAR = 0.3
_DIRECTIONAL_DISTANCE_M = 2
"""A directional light's shadows are as soft as those of its bulb at this distance."""
_AMBIENT_WITHOUT_LIGHTS = 0.3
_UNTURNED = np.eye(3)
_UNSCALED = (1, 1, 1)
_NOWHERE = np.zeros(3)


class _Piece(NamedTuple):
    shape: Shape
    position: np.ndarray
    rotation: np.ndarray
    scale: Any


class MujocoScene:
    """Meshes and textures are read when first drawn, and everything else for each description."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, light_radius_m: float) -> None:
        self._model = model
        self._data = data
        self._light_radius_m = light_radius_m
        self._materials = Materials(model)
        self._mesh = cache(partial(shapes.mesh, model))
        self._height_field = cache(partial(shapes.height_field, model))
        self._slices = model.vis.quality.numslices
        self._stacks = model.vis.quality.numstacks

    def describe(self, scene: mujoco.MjvScene, cameras: np.ndarray) -> tuple[Description, np.ndarray]:
        """Also returns each part's geom, or -2 if it is something else, such as a site. `scene` must be up to date."""
        model = self._model
        owners = []
        pieces = []
        for drawn in scene.geoms[: scene.ngeom]:
            for piece in self._pieces(scene, drawn):
                owners.append(drawn)
                pieces.append(piece)
        parts = np.zeros(len(pieces), PART)
        if pieces:
            _, positions, rotations, scales = zip(*pieces, strict=True)
            axes = np.array(rotations) * np.array(scales)[:, None, :]
            for column, name in enumerate(("x_axis", "y_axis", "z_axis")):
                parts[name] = axes[:, :, column]
            parts["origin"] = positions
            self._materials.paint(parts, owners)

        kinds = np.where(model.light_active, model.light_type, -1)
        is_image = kinds == int(_LIGHTS.mjLIGHT_IMAGE)
        shining = np.flatnonzero((kinds >= 0) & ~is_image)
        headlight = model.vis.headlight
        ambient = model.light_ambient[shining].sum(axis=0) + headlight.ambient * bool(headlight.active)
        if not headlight.active and not model.light_active.any():
            ambient += _AMBIENT_WITHOUT_LIGHTS
        image = np.flatnonzero(is_image)[:1]
        description = Description(
            shapes=[piece.shape for piece in pieces],
            parts=parts,
            lights=self._lights(shining),
            cameras=cameras,
            ambient=ambient,
            headlight=headlight.diffuse * bool(headlight.active),
            sky=self._materials.sky(),
            surroundings=self._materials.cube(model.light_texid[image[0]] if len(image) else -1),
            surroundings_colour=model.light_diffuse[image].sum(axis=0),
            textures=list(self._materials.textures),
        )
        geom = int(mujoco.mjtObj.mjOBJ_GEOM)
        return description, np.array([drawn.objid if drawn.objtype == geom else -2 for drawn in owners], int)

    def _pieces(self, scene: mujoco.MjvScene, drawn: mujoco.MjvGeom) -> Iterator[_Piece]:
        kind = drawn.type
        if kind in _MESHES:
            if drawn.dataid >= 0:
                yield _Piece(self._mesh(drawn.dataid // 2), drawn.pos, drawn.mat, _UNSCALED)
        elif kind == _KINDS.mjGEOM_BOX.value:
            yield _Piece(shapes.box(), drawn.pos, drawn.mat, drawn.size)
        elif kind == _KINDS.mjGEOM_CYLINDER.value:
            yield _Piece(shapes.cylinder(self._slices), drawn.pos, drawn.mat, drawn.size)
        elif kind in _ROUND:
            yield _Piece(shapes.sphere(self._slices, self._stacks), drawn.pos, drawn.mat, drawn.size)
        elif kind == _KINDS.mjGEOM_CAPSULE.value:
            yield from self._capsule(drawn.pos, drawn.mat, drawn.size[0], drawn.size[2])
        elif kind == _KINDS.mjGEOM_PLANE.value:
            yield self._plane(drawn)
        elif kind == _KINDS.mjGEOM_HFIELD.value:
            yield _Piece(self._height_field(drawn.dataid), drawn.pos, drawn.mat, _UNSCALED)
        elif kind == _KINDS.mjGEOM_SKIN.value:
            yield _Piece(shapes.skin(self._model, scene, drawn.objid), _NOWHERE, _UNTURNED, _UNSCALED)
        elif kind == _KINDS.mjGEOM_FLEX.value:
            yield from self._flex(scene, drawn)

    def _capsule(self, middle: np.ndarray, rotation: np.ndarray, radius: float, half: float) -> Iterator[_Piece]:
        yield _Piece(shapes.tube(self._slices), middle, rotation, (radius, radius, half))
        for side in (1, -1):
            dome = shapes.dome(side, self._slices, self._stacks)
            yield _Piece(dome, middle + side * (half - radius) * rotation[:, 2], rotation, (radius,) * 3)

    def _plane(self, drawn: mujoco.MjvGeom) -> _Piece:
        sides = drawn.size[:2].tolist()
        reach_m = 2 * self._model.vis.map.zfar * self._model.stat.extent
        shape = shapes.plane(*(0 if side > 0 else reach_m for side in sides))
        # MuJoCo moves an endless plane along with the camera, but one description serves all cameras.
        position = self._data.geom_xpos[drawn.objid]
        return _Piece(shape, position, drawn.mat, [side if side > 0 else 1 for side in (*sides, 1)])

    def _flex(self, scene: mujoco.MjvScene, drawn: mujoco.MjvGeom) -> Iterator[_Piece]:
        index = drawn.objid
        radius, first, count = drawn.size.tolist()
        if scene.flexfaceused[index]:
            if drawn.dataid < 0:  # otherwise it is one material's share of the faces
                first, count = 0, scene.flexfaceused[index]
            yield _Piece(shapes.flex(scene, index, int(first), int(count)), _NOWHERE, _UNTURNED, _UNSCALED)
            return
        edges = scene.flexedge.reshape(-1, 2)[scene.flexedgeadr[index] :][: scene.flexedgenum[index]]
        for start, end in scene.flexvert.reshape(-1, 3)[scene.flexvertadr[index] + edges].astype(float):
            quaternion = np.empty(4)
            rotation = np.empty((3, 3))
            mujoco.mju_quatZ2Vec(quaternion, end - start)
            mujoco.mju_quat2Mat(rotation.ravel(), quaternion)
            yield from self._capsule((start + end) / 2, rotation, radius, float(np.linalg.norm(end - start)) / 2)

    def _lights(self, indices: np.ndarray) -> np.ndarray:
        model = self._model
        is_spot = model.light_type[indices] == int(_LIGHTS.mjLIGHT_SPOT)
        is_directional = model.light_type[indices] == int(_LIGHTS.mjLIGHT_DIRECTIONAL)
        bulbs_m = model.light_bulbradius[indices]
        radii_m = np.where(bulbs_m == _DEFAULT_BULB_M, self._light_radius_m, bulbs_m)
        lights = np.zeros(len(indices), LIGHT)
        lights["position"] = self._data.light_xpos[indices]
        lights["direction"] = self._data.light_xdir[indices]
        lights["colour"] = model.light_diffuse[indices]
        lights["shine"] = (model.light_specular[indices].mean(axis=1) / _DEFAULT_SPECULAR).clip(0, 1)
        lights["directional"] = is_directional
        cutoffs = np.radians(model.light_cutoff[indices])
        has_beam = is_spot & (cutoffs < 3)  # OpenGL's 180° stands for none
        blur = cutoffs * model.light_softness[indices] / 2
        lights["cos_inner"] = np.where(has_beam, np.cos(cutoffs - blur), -2)
        lights["cos_outer"] = np.where(has_beam, np.cos(cutoffs + blur), -3)
        lights["exponent"] = model.light_exponent[indices] * has_beam
        lights["attenuation"] = np.where(is_directional[:, None], [1, 0, 0], model.light_attenuation[indices])
        lights["radius"] = np.where(is_directional, radii_m / _DIRECTIONAL_DISTANCE_M, radii_m)
        lights["casts_shadow"] = model.light_castshadow[indices]
        return lights
