"""The triangles of a mesh or of one of UsdGeom's implicit shapes, with their normals and primvars."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pxr import UsdGeom

from sim_assets.simulation.backends.mitsuba.worker.usd.materials import Laying
from sim_assets.simulation.backends.mitsuba.worker.usd.polygons import area_vectors, triangulate
from sim_assets.simulation.backends.mitsuba.worker.usd.reading import Reading
from sim_assets.simulation.backends.mujoco.worker.describing import shapes
from sim_assets.simulation.worker.description import Shape, flat_normals

_SLICES = 48
_LEAST_SMOOTH_COSINE = 0.8
_USUAL_COORDINATES = ("st", "st0", "st_0", "UVMap", "uv")
_AXES = {"X": [2, 0, 1], "Y": [1, 2, 0], "Z": [0, 1, 2]}
"""The order of coordinates that turns z into that axis."""


@dataclass(frozen=True, eq=False)
class Triangles:
    """Each array has a row per triangle, and in it one per corner, anticlockwise from outside."""

    positions: np.ndarray
    normals: np.ndarray
    faces: np.ndarray
    """The polygon that each corner is of."""
    points: np.ndarray | None = None
    face_corners: np.ndarray | None = None
    """What `vertex` and `faceVarying` primvars are indexed by. An implicit shape has neither."""
    st: np.ndarray | None = None
    """An implicit shape's own coordinates."""

    def spread(self, values: Any, interpolation: str) -> np.ndarray | None:
        """A primvar's value at each corner, or None if it has too few."""
        rows = {"constant": self.faces * 0, "uniform": self.faces, "faceVarying": self.face_corners}.get(
            interpolation, self.points
        )
        if rows is None or values is None or len(values) <= rows.max(initial=0):
            return None
        return np.array(values, np.float32).reshape(len(values), -1)[rows]


def triangles_of(prim: Any, reading: Reading) -> Triangles | None:
    """None for what has none, or cannot be drawn and is then named."""
    if prim.IsA(UsdGeom.Mesh):
        return _mesh(prim, reading)
    shape = _implicit(prim, reading)
    if shape is None:
        reading.omissions.add(f"prims of the type {prim.GetTypeName()}", prim.GetPath())
        return None
    corners = shape.corners.reshape(-1, 3)
    order = _AXES[reading.value(prim, "axis", "Z")]
    st = corners["uv"] * [1, -1] + [0, 1]
    return Triangles(
        corners["position"][..., order], corners["normal"][..., order], np.zeros(corners.shape, int), st=st
    )


def _mesh(prim: Any, reading: Reading) -> Triangles | None:
    positions = np.array(reading.value(prim, "points", ()), np.float32).reshape(-1, 3)
    counts = np.array(reading.value(prim, "faceVertexCounts", ()), int)
    indices = np.array(reading.value(prim, "faceVertexIndices", ()), int)
    is_indexed = counts.sum() == len(indices) and ((indices >= 0) & (indices < len(positions))).all()
    if not is_indexed or (counts < 0).any() or not np.isfinite(positions).all():
        reading.omissions.add("meshes whose faces do not fit their points", prim.GetPath())
        return None
    face_corners, faces = triangulate(counts, positions[indices])
    is_solid = ~np.isin(faces, np.array(reading.value(prim, "holeIndices", ()), int))
    face_corners = face_corners[is_solid]
    if not len(face_corners):
        return None
    if reading.value(prim, "orientation") == UsdGeom.Tokens.leftHanded:
        face_corners = face_corners[:, ::-1]
    points = indices[face_corners]
    corners = positions[points]
    flat = flat_normals(corners.reshape(-1, 3)).reshape(corners.shape)
    triangles = Triangles(corners, flat, np.repeat(faces[is_solid, None], 3, axis=1), points, face_corners)

    mesh = UsdGeom.Mesh(prim)
    normals = primvar_values(triangles, prim, "normals", reading)
    if normals is None:
        normals = triangles.spread(reading.value(prim, "normals"), mesh.GetNormalsInterpolation())
    if normals is None and reading.value(prim, "subdivisionScheme") in ("catmullClark", "loop"):
        if mesh.GetSubdivisionSchemeAttr().HasAuthoredValue():
            reading.omissions.add("the subdivision of meshes", prim.GetPath())
        normals = _smoothed(points, corners, flat)
    if normals is not None:
        triangles.normals[...] = normals
    return triangles


def _smoothed(points: np.ndarray, corners: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """Sharp edges stay so, since the mesh keeps its outline."""
    sums = np.zeros((points.max() + 1, 3))
    np.add.at(sums, points, area_vectors(corners)[:, None])
    smooth = (sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-30))[points]
    return np.where((smooth * flat).sum(axis=2, keepdims=True) < _LEAST_SMOOTH_COSINE, flat, smooth)


def _implicit(prim: Any, reading: Reading) -> Shape | None:
    """About z."""
    kind = prim.GetTypeName().removesuffix("_1")
    radius = reading.value(prim, "radius", 0)
    bottom = reading.value(prim, "radiusBottom", radius)
    top = 0 if kind == "Cone" else reading.value(prim, "radiusTop", radius)
    half = reading.value(prim, "height", 0) / 2
    if kind == "Cube":
        return _scaled(shapes.box(), reading.value(prim, "size") / 2)
    if kind == "Sphere":
        return _scaled(shapes.sphere(_SLICES, _SLICES // 2), radius)
    if kind == "Plane":
        sides = [reading.value(prim, "width") / 2, reading.value(prim, "length") / 2]
        # The width lies along x, or along z if x is the axis.
        return _scaled(shapes.plane(0, 0), [*(sides if reading.value(prim, "axis") == "Z" else sides[::-1]), 1])
    if kind in ("Cylinder", "Cone"):
        slope = np.arctan2(bottom - top, 2 * half)
        radii = np.array([0, bottom, bottom, top, top, 0])
        heights = np.repeat([-half, half], 3)
        slopes = np.repeat([-np.pi / 2, slope, np.pi / 2], 2)
    elif kind == "Capsule":
        quarter = np.linspace(0, np.pi / 2, _SLICES // 4 + 1)
        slopes = np.concatenate([quarter - np.pi / 2, quarter])
        sizes = np.repeat([bottom, top], len(quarter))
        radii = sizes * np.cos(slopes)
        heights = sizes * np.sin(slopes) + np.repeat([-half, half], len(quarter))
    else:
        return None
    return shapes.turned(radii, heights, slopes, (heights[-1] - heights) / (np.ptp(heights) or 1), _SLICES)


def _scaled(shape: Shape, scale: Any) -> Shape:
    corners = shape.corners.copy()
    corners["position"] *= np.float32(scale)
    return Shape(corners)


def primvar_values(triangles: Triangles, prim: Any, name: str, reading: Reading) -> np.ndarray | None:
    """At each corner, whether it is indexed or inherited. None if there is none that fits."""
    primvar = UsdGeom.PrimvarsAPI(prim).FindPrimvarWithInheritance(name)
    if not primvar or not primvar.HasValue():
        return None
    stored = primvar.Get(reading.time)
    values = np.array(stored if primvar.GetTypeName().isArray else [stored])
    if not values.ndim or not len(values):
        return None
    indices = np.array(primvar.GetIndices(reading.time) if primvar.IsIndexed() else np.arange(len(values)), int)
    is_indexed = ((indices >= 0) & (indices < len(values))).all()
    spread = triangles.spread(values[indices], primvar.GetInterpolation()) if is_indexed else None
    if spread is None:
        reading.omissions.add("primvars that do not fit their mesh", primvar.GetAttr().GetPath())
    return spread


def coordinate_sets(prim: Any) -> list[str]:
    """The names of its sets of texture coordinates, the usual one first."""
    primvars = UsdGeom.PrimvarsAPI(prim).GetPrimvarsWithAuthoredValues()
    names = [
        primvar.GetPrimvarName()
        for primvar in primvars
        if str(primvar.GetTypeName()).startswith(("texCoord", "float2["))
    ]
    return sorted(names, key=lambda name: name not in _USUAL_COORDINATES)


def laid(st: np.ndarray, laying: Laying) -> np.ndarray:
    """As UsdTransform2d moves them, and then from the top left, as a description has them."""
    moved = (st[..., 0] * laying.scale[0] + 1j * st[..., 1] * laying.scale[1]) * np.exp(
        1j * np.radians(laying.rotation_deg)
    )
    return np.stack([moved.real + laying.translation[0], 1 - moved.imag - laying.translation[1]], axis=-1)


def projected(positions: np.ndarray) -> np.ndarray:
    """Coordinates for each triangle's corners, from the side of a box that it faces.

    As with `compute_cubic_transform` in the MDL SDK's base.mdl, no side is mirrored when it is seen from outside.
    """
    normals = area_vectors(positions)
    normals[(normals * positions[:, 0]).sum(axis=1) < 0] *= -1
    axes = np.abs(normals).argmax(axis=1)
    st = np.take_along_axis(positions, np.array([[1, 2], [0, 2], [0, 1]])[axes][:, None], axis=2)
    st[..., 0] *= np.sign(np.take_along_axis(normals * [1, -1, 1], axes[:, None], axis=1))
    return st
