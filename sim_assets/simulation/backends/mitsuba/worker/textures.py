"""All textures in one buffer, each with its smaller levels, and looking them up.

Mitsuba's own textures have neither cube maps nor levels, and each would be compiled into the kernel.
"""

import drjit as dr
import mitsuba as mi
import numpy as np

from sim_assets.simulation.backends.mitsuba.worker.tables import Tables, upload_integers
from sim_assets.simulation.worker.description import Texture

_LEVELS = 16


def pack(textures: list[Texture]) -> tuple[mi.UInt32, mi.UInt32]:
    """Returns the texels, and for each texture and level its first texel, width, height and number of faces."""
    texels = [np.zeros(2, np.uint32)]
    levels = np.ones((len(textures) + 1, _LEVELS, 4), np.uint32)
    start = len(texels[0])
    for number, texture in enumerate(textures):
        faces = np.zeros((*texture.faces.shape[:3], 4), np.uint8)
        faces[..., :3] = texture.faces
        for level in range(_LEVELS):
            count, height, width, _ = faces.shape
            levels[number, level] = start, width, height, count
            texels.append(faces.view(np.uint32).ravel())
            start += len(texels[-1])
            faces = _halved(_halved(faces, 1), 2)
    return upload_integers(np.concatenate(texels)), upload_integers(levels)


def _halved(faces: np.ndarray, axis: int) -> np.ndarray:
    if faces.shape[axis] == 1:
        return faces
    before = (slice(None),) * axis
    first = faces[(*before, slice(0, -1, 2))]
    second = faces[(*before, slice(1, None, 2))]
    # The mean without leaving 8 bits, rounded down along one axis and up along the other.
    half = (first ^ second) >> 1
    return (first & second) + half if axis == 1 else (first | second) - half


def _on_face(direction: mi.Vector3f, vector: mi.Vector3f) -> tuple[mi.UInt32, mi.Vector2f, mi.Float]:
    """The face that `direction` points at, as OpenGL has them, and `vector` along that face and out of it."""
    size = dr.abs(direction)
    on_x = (size.x >= size.y) & (size.x >= size.z)
    on_y = ~on_x & (size.y >= size.z)
    sign = dr.sign(dr.select(on_x, direction.x, dr.select(on_y, direction.y, direction.z)))
    face = dr.select(on_x, mi.UInt32(0), dr.select(on_y, mi.UInt32(2), 4)) + dr.select(sign < 0, mi.UInt32(1), 0)
    x, y, z = vector
    along = mi.Vector2f(dr.select(on_x, -z * sign, dr.select(on_y, x, x * sign)), dr.select(on_y, z * sign, -y))
    return face, along, sign * dr.select(on_x, x, dr.select(on_y, y, z))


def cube_face(direction: mi.Vector3f) -> tuple[mi.UInt32, mi.Vector2f]:
    """The face that a direction points at, and where on it."""
    face, along, out = _on_face(direction, direction)
    return face, 0.5 + 0.5 * along / (out + 1e-20)


def cube_change(direction: mi.Vector3f, step: mi.Vector3f) -> mi.Vector2f:
    """The derivative of that place, along `step`."""
    _, along, out = _on_face(direction, direction)
    _, step_along, step_out = _on_face(direction, step)
    return 0.5 * (step_along * out - along * step_out) / (out * out + 1e-20)


def look_up(
    tables: Tables, texture: mi.Float, face: mi.UInt32, uv: mi.Vector2f, blur: mi.Float, active: mi.Bool
) -> mi.Vector3f:
    """The display colour, averaged over about `blur` of the texture's side. It is white where there is no texture."""
    active = active & (texture >= 0)
    first_level = mi.UInt32(dr.select(active, texture, 0)) * _LEVELS
    _, width, height, _ = dr.gather(mi.Vector4u, tables.texture_levels, first_level, active)
    level = dr.log2(blur * dr.sqrt(mi.Float(width * height)))
    level = dr.minimum(mi.UInt32(dr.select(level > 0, level + 0.5, 0)), _LEVELS - 1)
    start, width, height, faces = dr.gather(mi.Vector4u, tables.texture_levels, first_level + level, active)

    size = mi.Vector2i(mi.Int32(width), mi.Int32(height))
    repeats = faces == 1
    at = dr.select(repeats, uv - dr.floor(uv), uv) * mi.Vector2f(size) - 0.5
    low = mi.Vector2i(dr.floor(at))
    weight = at - mi.Vector2f(low)
    high = low + 1
    low = dr.clip(dr.select(repeats & (low < 0), size - 1, low), 0, size - 1)
    high = dr.clip(dr.select(repeats & (high >= size), 0, high), 0, size - 1)

    def texel(x: mi.Int32, y: mi.Int32) -> mi.Vector3f:
        index = start + (face * height + mi.UInt32(y)) * width + mi.UInt32(x)
        packed = dr.gather(mi.UInt32, tables.texels, index, active)
        return mi.Vector3f(*(mi.Float(packed >> shift & 255) for shift in (0, 8, 16)))

    upper = dr.lerp(texel(low.x, low.y), texel(high.x, low.y), weight.x)
    lower = dr.lerp(texel(low.x, high.y), texel(high.x, high.y), weight.x)
    return dr.select(active, dr.lerp(upper, lower, weight.y) / 255, 1)


def look_around(
    tables: Tables, texture: mi.Float, direction: mi.Vector3f, blur: mi.Float, active: mi.Bool
) -> mi.Vector3f:
    """The colour of a cube texture that surrounds the world."""
    face, uv = cube_face(mi.Vector3f(direction.x, direction.z, -direction.y))
    return look_up(tables, texture, face, uv, blur, active)
