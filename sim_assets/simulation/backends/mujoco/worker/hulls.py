"""Hiding the shapes that a robot collides with, where its model has others to be seen in their place.

robosuite keeps them in group 0, which MuJoCo draws. A scene's own floor and objects are in that group too.
"""

import mujoco
import numpy as np

_HIDDEN_GROUP = 3
_LEAST_COVERED = 0.5


def hide_hulls(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """Hides each colliding geom of group 0 that lies mostly within the visual geoms of the same rigid part.

    Those are the opaque ones of groups 1 and 2 that collide with nothing.
    """
    collides = (model.geom_contype != 0) | (model.geom_conaffinity != 0)
    opacity = np.minimum(model.geom_rgba[:, 3], np.append(model.mat_rgba[:, 3], 1)[model.geom_matid])
    is_visual = np.isin(model.geom_group, (1, 2)) & ~collides & (opacity == 1)
    parts = model.body_rootid[model.geom_bodyid] * model.nbody + model.body_weldid[model.geom_bodyid]
    for part in np.unique(parts[is_visual & (model.geom_bodyid > 0)]):
        visuals = np.flatnonzero(is_visual & (parts == part))
        for geom in np.flatnonzero(collides & (model.geom_group == 0) & (parts == part)).tolist():
            if _covered_share(model, data, geom, visuals) >= _LEAST_COVERED:
                model.geom_group[geom] = _HIDDEN_GROUP


def _covered_share(model: mujoco.MjModel, data: mujoco.MjData, geom: int, visuals: np.ndarray) -> float:
    """How much of the geom's bounding box those of the visuals fill, along the geom's axes. A sticker fills none."""
    to_geom = data.geom_xmat[geom].reshape(3, 3).T
    turns = to_geom @ data.geom_xmat[visuals].reshape(-1, 3, 3)
    middles = (data.geom_xpos[visuals] - data.geom_xpos[geom]) @ to_geom.T
    middles += np.einsum("vij,vj->vi", turns, model.geom_aabb[visuals, :3])
    reaches = np.einsum("vij,vj->vi", np.abs(turns), model.geom_aabb[visuals, 3:])
    middle, reach = model.geom_aabb[geom].reshape(2, 3)
    highest = np.minimum(middles + reaches, middle + reach)
    lowest = np.maximum(middles - reaches, middle - reach)
    return float(np.prod((highest - lowest).clip(0) / (2 * reach).clip(1e-9), axis=1).sum())
