"""A scene for another renderer: its description in one state, and for any state the matrices that move that."""

from collections import Counter

import mujoco
import numpy as np

from sim_assets.common.errors import SimAssetsError
from sim_assets.simulation.backends.mujoco.worker.describing.omissions import not_drawn
from sim_assets.simulation.backends.mujoco.worker.describing.scene import MujocoScene
from sim_assets.simulation.backends.mujoco.worker.lenses import Lenses
from sim_assets.simulation.backends.mujoco.worker.world import World
from sim_assets.simulation.worker.description import (
    LIGHT_RADIUS_M,
    NO_TEXTURE,
    PART,
    PLACEMENT,
    Description,
    Shape,
    packed,
    rotation_of_row,
    scales_of,
)
from sim_assets.simulation.worker.messages import UNLABELLED, Geometry, Snapshot

_VANISHED = 1e-6
"""The scale of a part that a later state does not draw."""
_FINISH = [name for name in PART.names or () if name not in (*PLACEMENT, "texture_scale")]


class SharedScene:
    """Refuses a scene with a flex or a skin."""

    def __init__(self, world: World, cameras: Lenses) -> None:
        if world.model.nflex or world.model.nskin:
            raise SimAssetsError(f"{world.where}: has a flex or a skin, which cannot be written as USD.")
        self._world = world
        self._cameras = cameras
        self._source = MujocoScene(world.model, world.data, LIGHT_RADIUS_M)
        self._first, self._keys = self._describe()
        self._assets_revision = world.assets.revision

    def geometry(self, classes: list[str]) -> Geometry:
        model = self._world.model
        left_out = not_drawn(model, self._cameras.indices.values())
        if self._first.surroundings != NO_TEXTURE or self._first.surroundings_colour.any():
            left_out.append("the image light")
        return Geometry(
            description=packed(self._first),
            labels=[classes[geom] if geom >= 0 else UNLABELLED for geom, _, _ in self._keys],
            cameras=list(self._cameras.indices),
            resolution=self._cameras.size,
            centre_m=model.stat.center.tolist(),
            left_out=left_out,
        )

    def pose(self) -> Snapshot:
        """`transforms` are those of the parts, the lights and the cameras, with the translation in the last row.

        A part's is for its shape at the size that it first had. `restyled` says whether more than these has changed.
        """
        first = self._first
        now, keys = self._describe()
        numbers = {key: number for number, key in enumerate(keys)}
        found = np.array([numbers.get(key, -1) for key in self._keys], int)
        is_drawn = found >= 0
        parts = first.parts.copy()
        parts[is_drawn] = now.parts[found[is_drawn]]
        axes = (
            rotation_of_row(parts) / scales_of(first.parts)[:, None] * np.where(is_drawn, 1, _VANISHED)[:, None, None]
        )
        lights = now.lights if len(now.lights) == len(first.lights) else first.lights
        aims = np.array([_aimed(direction) for direction in lights["direction"]]).reshape(-1, 3, 3)

        rotations = np.concatenate([axes, aims, rotation_of_row(now.cameras)])
        matrices = np.tile(np.eye(4), (len(rotations), 1, 1))
        matrices[:, :3, :3] = rotations.transpose(0, 2, 1)
        matrices[:, 3, :3] = np.concatenate([parts["origin"], lights["position"], now.cameras["origin"]])
        is_same = (
            len(keys) == is_drawn.sum()
            and np.array_equal(parts[_FINISH], first.parts[_FINISH])
            and np.array_equal(now.lights["colour"], first.lights["colour"])
            and np.array_equal(now.cameras["focal_px"], first.cameras["focal_px"])
            and self._world.assets.revision == self._assets_revision
        )
        return {"transforms": matrices, "restyled": not is_same}

    def _describe(self) -> tuple[Description, list[tuple[int, Shape, int]]]:
        """Also what tells each part from the others in any state: its geom, its shape, and a count of equals."""
        cameras = self._cameras.rows()
        description, geoms = self._source.describe(self._cameras.scene, cameras)
        counts: Counter[tuple[int, Shape]] = Counter()
        keys = []
        for geom, shape in zip(geoms.tolist(), description.shapes, strict=True):
            keys.append((geom, shape, counts[geom, shape]))
            counts[geom, shape] += 1
        return description, keys


def _aimed(direction: np.ndarray) -> np.ndarray:
    """USD's lights shine along -z."""
    quaternion = np.empty(4)
    rotation = np.empty((3, 3))
    mujoco.mju_quatZ2Vec(quaternion, -direction.astype(float))
    mujoco.mju_quat2Mat(rotation.ravel(), quaternion)
    return rotation
