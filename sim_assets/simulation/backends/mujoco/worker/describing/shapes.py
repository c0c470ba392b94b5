"""MuJoCo's shapes as triangles, with the facets, normals and texture coordinates of its `render_context.c`.

The built-in ones reach from -1 to 1, and a part's axes give them their size.
"""

from functools import cache
from typing import Any

import mujoco
import numpy as np

from sim_assets.simulation.worker.description import Shape, flat_normals, shape_of

# Small triangles near the middle of an endless plane keep hits there precise.
_ENDLESS_STEPS = np.array([-1, -1 / 4, -1 / 16, -1 / 64, -1 / 256, 1 / 256, 1 / 64, 1 / 16, 1 / 4, 1])
_LEAST_SMOOTH_COSINE = 0.8


def _triangles(grid: np.ndarray) -> np.ndarray:
    """The corners of a grid of values, which faces whoever sees its columns go right and its rows go up."""
    quads = [grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[:-1, :-1], grid[1:, 1:], grid[1:, :-1]]
    return np.stack(quads, axis=2).reshape(-1, grid.shape[-1])


def _joined(*shapes: Shape) -> Shape:
    return Shape(np.concatenate([shape.corners for shape in shapes]))


def turned(radii: np.ndarray, heights: np.ndarray, slopes: np.ndarray, v: np.ndarray, slices: int) -> Shape:
    """An outline, from the bottom up, turned about z. `slopes` are the normals' angles above the horizontal."""
    u = np.linspace(0, 1, slices + 1)
    x = np.cos(2 * np.pi * (u % 1))
    y = np.sin(2 * np.pi * (u % 1))
    radii, heights, slopes, v = (np.asarray(values, float)[:, None] for values in (radii, heights, slopes, v))
    columns = [radii * x, radii * y, heights, np.cos(slopes) * x, np.cos(slopes) * y, np.sin(slopes), u, v]
    corners = _triangles(np.stack(np.broadcast_arrays(*columns), axis=-1))
    return shape_of(corners[:, :3], corners[:, 3:6], corners[:, 6:])


def _zone(lowest: float, highest: float, slices: int, stacks: int) -> Shape:
    angles = np.linspace(lowest, highest, stacks + 1)
    return turned(np.cos(angles).round(12), np.sin(angles), angles, np.linspace(1, 0, stacks + 1), slices)


@cache
def sphere(slices: int, stacks: int) -> Shape:
    return _zone(-np.pi / 2, np.pi / 2, slices, max(2, stacks // 2 * 2))


@cache
def dome(side: int, slices: int, stacks: int) -> Shape:
    """Half a sphere that closes a tube: at the top for the `side` 1, and at the bottom for -1."""
    half = _zone(min(0, side * np.pi / 2), max(0, side * np.pi / 2), slices, max(1, stacks // 2))
    half.corners["position"][:, 2] += side
    return half


@cache
def tube(slices: int) -> Shape:
    return turned(np.ones(2), np.array([-1, 1]), np.zeros(2), np.array([1, 0]), slices)


@cache
def cylinder(slices: int) -> Shape:
    ends = []
    for side, radii in ((-1, [0, 1]), (1, [1, 0])):
        end = turned(np.array(radii), np.full(2, side), np.full(2, side * np.pi / 2), np.zeros(2), slices)
        end.corners["uv"] = 0.5 + 0.5 * end.corners["position"][:, :2]
        ends.append(end)
    return _joined(tube(slices), *ends)


@cache
def box() -> Shape:
    sides = []
    for axis, across, up, facing in ((2, 0, 1, 1), (0, 1, 2, 1), (1, 0, 2, -1)):
        for side in (1, -1):
            grid = np.zeros((2, 2, 3))
            grid[..., axis] = side
            grid[..., across] = [-1, 1]
            grid[..., up] = [[-side * facing], [side * facing]]
            corners = _triangles(grid)
            sides.append(shape_of(corners, uv=0.5 + corners[:, [across, up]] * [0.5, -0.5]))
    return _joined(*sides)


@cache
def plane(endless_x_m: float, endless_y_m: float) -> Shape:
    """A side that is not 0 is endless, and reaches that far."""
    x, y = (_ENDLESS_STEPS * reach if reach else np.array([-1, 1]) for reach in (endless_x_m, endless_y_m))
    corners = _triangles(np.stack(np.broadcast_arrays(x, y[:, None], 0.0), axis=-1))
    return shape_of(corners, uv=corners[:, :2] * [0.5, -0.5] + np.where([endless_x_m, endless_y_m], 0, 0.5))


def mesh(model: mujoco.MjModel, index: int) -> Shape:
    faces = slice(model.mesh_faceadr[index], model.mesh_faceadr[index] + model.mesh_facenum[index])
    positions = model.mesh_vert[model.mesh_vertadr[index] + model.mesh_face[faces].ravel()]
    normals = model.mesh_normal[model.mesh_normaladr[index] + model.mesh_facenormal[faces].ravel()]
    if model.mesh_texcoordadr[index] >= 0:
        uv = model.mesh_texcoord[model.mesh_texcoordadr[index] + model.mesh_facetexcoord[faces].ravel()]
        return shape_of(positions, normals, uv)
    flat = flat_normals(positions)
    is_sharp = (normals * flat).sum(axis=1, keepdims=True) < _LEAST_SMOOTH_COSINE
    return shape_of(positions, np.where(is_sharp, flat, normals))


def height_field(model: mujoco.MjModel, index: int) -> Shape:
    rows = model.hfield_nrow[index]
    columns = model.hfield_ncol[index]
    x, y, height, base = model.hfield_size[index]
    heights = model.hfield_data[model.hfield_adr[index] :][: rows * columns].reshape(rows, columns) * height
    top = np.stack(np.broadcast_arrays(np.linspace(-x, x, columns), np.linspace(-y, y, rows)[:, None], heights), -1)
    bottom = top * [1, 1, 0] - [0, 0, base]
    rims: list[Any] = [np.s_[0, :], np.s_[:, -1], np.s_[-1, ::-1], np.s_[::-1, 0]]
    grids = [top, bottom[[-1, 0]][:, [0, -1]], *(np.stack([bottom[rim], top[rim]]) for rim in rims)]
    return shape_of(np.concatenate([_triangles(grid) for grid in grids]))


def skin(model: mujoco.MjModel, scene: mujoco.MjvScene, index: int) -> Shape:
    """In the world, as it is now."""
    corners = model.skin_face[model.skin_faceadr[index] :][: model.skin_facenum[index]].ravel()
    vertices = scene.skinvertadr[index] + corners
    has_uv = model.skin_texcoordadr[index] >= 0
    uv = model.skin_texcoord[model.skin_texcoordadr[index] + corners] if has_uv else None
    return shape_of(scene.skinvert.reshape(-1, 3)[vertices], scene.skinnormal.reshape(-1, 3)[vertices], uv)


def flex(scene: mujoco.MjvScene, index: int, first: int, count: int) -> Shape:
    """Those of its faces, in the world, as they are now."""
    faces = slice(scene.flexfaceadr[index] + first, scene.flexfaceadr[index] + first + count)
    uv = scene.flextexcoord.reshape(-1, 6)[faces]
    return shape_of(scene.flexface.reshape(-1, 9)[faces], scene.flexnormal.reshape(-1, 9)[faces], uv)
