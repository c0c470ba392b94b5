"""What there is to draw at one moment, in terms of no simulator and no renderer.

Lengths are metres. Colours and light levels are as a display shows them: a white surface that faces a light of 0.5
comes out mid-grey. Parts, lights and cameras are rows of floats, which go to the device as they are.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np

NO_TEXTURE = -1
PLACEMENT = ("x_axis", "y_axis", "z_axis", "origin")
LIGHT_RADIUS_M = 0.12
"""Of a light that states no size."""
GAMMA = 2.2
"""A display colour to this power is linear."""


def record(**widths: int) -> np.dtype:
    """A row with that many floats under each name, padded so that a device loads it four at a time."""
    fields = [(name, np.float32, (width,) if width > 1 else ()) for name, width in widths.items()]
    if padding := -sum(widths.values()) % 4:
        fields.append(("padding", np.float32, (padding,)))
    return np.dtype(fields)


class Mapping(IntEnum):
    """What a texture is looked up by, after `texture_scale` and `texture_offset`."""

    UV = 0
    PLANAR = 1
    """The shape's own x and y."""
    CUBE = 2
    """The direction from the shape's origin."""


CORNER = record(position=3, normal=3, uv=2)
"""Of a triangle. `uv` starts at the top left of a texture."""

PART = record(
    # Where the shape's axes and origin are in the world. The axes' lengths scale it.
    x_axis=3,
    y_axis=3,
    z_axis=3,
    origin=3,
    colour=3,
    opacity=1,
    emission=1,  # a light level, which the colour multiplies
    reflectance=1,  # head-on, of what is not metal
    roughness=1,
    metallic=1,
    refraction=1,  # the index; at 1 a part is seen through as a thin sheet is
    two_sided=1,  # otherwise cameras see through its back
    casts_shadow=1,
    texture=1,  # multiplies the colour
    mapping=1,
    texture_scale=3,
    texture_offset=2,
)

LIGHT = record(
    position=3,
    direction=3,
    colour=3,
    shine=1,  # how much of its highlight shows on what is not metal
    directional=1,
    cos_inner=1,  # the beam fades between these two angles from `direction`
    cos_outer=1,
    exponent=1,  # of the cosine to `direction`
    attenuation=3,  # constant, linear and quadratic
    radius=1,  # for a directional light, in radians
    casts_shadow=1,  # otherwise only what is near shades it
)

CAMERA = record(
    # It looks along -z, with x right and y up.
    x_axis=3,
    y_axis=3,
    z_axis=3,
    origin=3,
    focal_px=2,  # if orthographic, pixels per metre
    centre_px=2,
    near=1,
    far=1,
    orthographic=1,
)


@dataclass(frozen=True, eq=False)
class Shape:
    """Never changed: a source that keeps the object spares the renderer taking it in again."""

    corners: np.ndarray
    """Three `CORNER` rows per triangle, anticlockwise from outside."""


@dataclass(frozen=True, eq=False)
class Texture:
    """Never changed, like a shape."""

    faces: np.ndarray
    """8-bit RGB pictures: one that repeats, or the six of a cube in OpenGL's order."""


@dataclass(frozen=True)
class Description:
    shapes: list[Shape]
    parts: np.ndarray
    """A `PART` row for each shape."""
    textures: list[Texture]
    lights: np.ndarray
    cameras: np.ndarray
    ambient: np.ndarray
    headlight: np.ndarray
    """Shines where each camera looks, for that camera alone."""
    sky: int
    """The cube texture that is seen where there is nothing. Its y is the world's z."""
    surroundings: int
    """A cube texture, laid as the sky is, that lights the scene."""
    surroundings_colour: np.ndarray
    linear_light: bool = False
    """Whether light levels are linear, and add up as real light does. Colours are still as a display shows them."""


def packed(description: Description) -> dict[str, Any]:
    """As a message: with plain arrays."""
    return vars(description) | {
        "shapes": [shape.corners.view(np.float32) for shape in description.shapes],
        "textures": [texture.faces for texture in description.textures],
        **{name: getattr(description, name).view(np.float32) for name in ("parts", "lights", "cameras")},
    }


def unpacked(message: dict[str, Any]) -> Description:
    return replace(
        Description(**message),
        shapes=[Shape(corners.view(CORNER)) for corners in message["shapes"]],
        textures=[Texture(faces) for faces in message["textures"]],
        parts=message["parts"].view(PART),
        lights=message["lights"].view(LIGHT),
        cameras=message["cameras"].view(CAMERA),
    )


def rotation_of_row(rows: Any) -> np.ndarray:
    """The matrix whose columns are the axes of a part or a camera, or one for each of several."""
    return np.stack([rows["x_axis"], rows["y_axis"], rows["z_axis"]], axis=-1).astype(float)


def scales_of(parts: Any) -> np.ndarray:
    """The lengths of their axes, of which none is 0."""
    return np.maximum(np.linalg.norm(rotation_of_row(parts), axis=-2), 1e-9)


def place(rows: Any, matrices: np.ndarray) -> None:
    """Gives parts or cameras the axes and origins of 4 × 4 matrices."""
    for column, name in enumerate(PLACEMENT):
        rows[name] = matrices[..., :3, column]


def intrinsics_of(camera: Any) -> np.ndarray:
    (fx, fy), (cx, cy) = camera["focal_px"], camera["centre_px"]
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float)


def shape_of(positions: np.ndarray, normals: np.ndarray | None = None, uv: np.ndarray | None = None) -> Shape:
    """Each array has a row per corner. By default the triangles are flat."""
    corners = np.zeros(np.size(positions) // 3, CORNER)
    corners["position"] = np.reshape(positions, (-1, 3))
    corners["normal"] = flat_normals(corners["position"]) if normals is None else np.reshape(normals, (-1, 3))
    if uv is not None:
        corners["uv"] = np.reshape(uv, (-1, 2))
    return Shape(corners)


def flat_normals(positions: np.ndarray) -> np.ndarray:
    """For each corner, its triangle's."""
    first, second, third = positions[0::3], positions[1::3], positions[2::3]
    normals = np.cross(second - first, third - first)
    return np.repeat(normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30), 3, axis=0)
