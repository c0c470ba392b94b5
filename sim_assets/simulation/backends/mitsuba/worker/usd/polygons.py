"""Cutting polygons into triangles."""

import numpy as np


def triangulate(counts: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`corners` has the positions of each polygon in turn. Returns each triangle's rows of it, and its polygon."""
    starts = np.cumsum(counts) - counts
    shares = np.maximum(counts - 2, 0)
    firsts = np.cumsum(shares) - shares
    polygons = np.repeat(np.arange(len(counts)), shares)
    second = starts[polygons] + np.arange(len(polygons)) - firsts[polygons] + 1
    triangles = np.stack([starts[polygons], second, second + 1], axis=1)
    if counts.max(initial=0) <= 3:
        return triangles, polygons

    areas = area_vectors(corners[triangles])
    normals = np.zeros((len(counts), 3))
    np.add.at(normals, polygons, areas)
    # A fan that folds back on itself covers what the polygon does not.
    for polygon in np.unique(polygons[(areas * normals[polygons]).sum(axis=1) < 0]):
        outline = corners[starts[polygon] :][: counts[polygon]]
        triangles[firsts[polygon] :][: shares[polygon]] = starts[polygon] + _without_ears(outline, normals[polygon])
    return triangles, polygons


def area_vectors(triangles: np.ndarray) -> np.ndarray:
    """Along each triangle's normal, and twice its area long."""
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])


def _without_ears(outline: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Cuts off one convex corner after another that has no other corner in it."""
    axis = int(np.abs(normal).argmax())
    flat = outline[:, (axis + 1) % 3] + 1j * np.sign(normal[axis]) * outline[:, (axis + 2) % 3]
    left = list(range(len(outline)))

    def is_ear(at: int) -> bool:
        a, b, c = flat[[left[at - 2], left[at - 1], left[at]]]
        others = flat[left]
        others = others[(others != a) & (others != b) & (others != c)]
        sides = [(np.conj(end - start) * (others - start)).imag >= 0 for start, end in ((a, b), (b, c), (c, a))]
        return (np.conj(b - a) * (c - b)).imag > 0 and not np.all(sides, axis=0).any()

    triangles = []
    while len(left) > 2:
        at = next(filter(is_ear, range(len(left))), 0)  # an outline that crosses itself may have none
        triangles.append([left[at - 2], left[at - 1], left[at]])
        del left[at - 1]
    return np.array(triangles)
