"""Which geoms are mere scenery, and so may change their colour. The objects of a task are not."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import mujoco
import numpy as np

from sim_assets.simulation.worker.words import SCENERY, words_of

NAMED_LENGTH_M = 0.3
"""Anything shorter is no scenery, whatever its name: a `table_marker`, say."""
LARGE_M = 0.6
_DRAWN_GROUPS = 3


def is_fixed(model: mujoco.MjModel, body: int) -> bool:
    """Whether it can never move."""
    return model.body_weldid[body] == 0 and model.body_mocapid[model.body_rootid[body]] < 0


def changeable_geoms(
    model: mujoco.MjModel, also: Sequence[str], keep: Sequence[str], coloured: Sequence[str], hidden: Sequence[int]
) -> list[int]:
    """The scenery that has none of the words in `coloured`, and what `also` names; but nothing that `keep` names."""
    jointed_roots = set(model.body_rootid[model.jnt_bodyid].tolist())
    chosen = []
    for geom in range(model.ngeom):
        if model.geom_group[geom] >= _DRAWN_GROUPS or model.geom_group[geom] in hidden:
            continue
        names = names_of(model, geom)
        if any_matches(names, keep):
            continue
        is_told = any(words_of(name) & set(coloured) for name in _own_names(model, geom))
        if any_matches(names, also) or (not is_told and _is_scenery(model, geom, jointed_roots)):
            chosen.append(geom)
    return chosen


def unmatched(model: mujoco.MjModel, patterns: Sequence[str]) -> list[str]:
    names = list({"sky", *(name for geom in range(model.ngeom) for name in names_of(model, geom))})
    return [pattern for pattern in patterns if not any_matches(names, [pattern])]


def names_of(model: mujoco.MjModel, geom: int) -> list[str]:
    """Its own, its material's, and those of its body and of all that carry that."""
    names = _own_names(model, geom)
    body = model.body_parentid[model.geom_bodyid[geom]]
    while body:
        names.append(model.body(body).name)
        body = model.body_parentid[body]
    return names


def _own_names(model: mujoco.MjModel, geom: int) -> list[str]:
    body = model.geom_bodyid[geom]
    material = model.geom_matid[geom]
    return [
        model.geom(geom).name,
        model.body(body).name if body else "",
        model.material(material).name if material >= 0 else "",
    ]


def any_matches(names: Sequence[str], patterns: Sequence[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for name in names for pattern in patterns)


def _is_scenery(model: mujoco.MjModel, geom: int, jointed_roots: set[int]) -> bool:
    """It cannot move. Either it is called a table, a wall or the like, or it is large and no part of a mechanism."""
    body = model.geom_bodyid[geom]
    if not is_fixed(model, body):
        return False
    if model.geom_type[geom] == int(mujoco.mjtGeom.mjGEOM_PLANE):
        half_sides = [0, *(side or np.inf for side in model.geom_size[geom, :2])]
    else:
        half_sides = model.geom_aabb[geom, 3:]
    _, width, length = 2 * np.sort(half_sides)
    name = next(filter(None, _own_names(model, geom)), "")
    if words_of(name) & SCENERY and length >= NAMED_LENGTH_M:
        return True
    return width >= LARGE_M and model.body_rootid[body] not in jointed_roots
