"""A description on the device. Kernels find every number in these tables, so one kernel serves all scenes."""

from dataclasses import dataclass
from types import SimpleNamespace

import drjit as dr
import mitsuba as mi
import numpy as np

from sim_assets.simulation.worker.description import record

_ALIGNMENT = 64

SETTINGS = record(
    width=1,
    height=1,
    samples=1,
    bounces=1,
    fill_reach=1,
    tinted_shadows=1,
    light_count=1,
    sky=1,
    surroundings=1,
    surroundings_colour=3,
    ambient=3,
    headlight=3,
    light_gamma=1,
)


@dataclass
class Tables:
    scene: mi.Scene
    """One mesh, with every triangle in its place in the world."""
    corners: mi.Float
    part_of_triangle: mi.UInt32
    parts: mi.Float
    lights: mi.Float
    cameras: mi.Float
    settings: mi.Float
    seed: mi.UInt32
    texels: mi.UInt32
    texture_levels: mi.UInt32


def upload(rows: np.ndarray) -> mi.Float:
    """A table without rows gets one of zeros, since a kernel cannot be given an empty array."""
    return mi.Float(_aligned((rows if len(rows) else np.zeros(1, rows.dtype)).view(np.float32)))


def upload_integers(values: np.ndarray) -> mi.UInt32:
    return mi.UInt32(_aligned(values.ravel().astype(np.uint32)))


def _aligned(values: np.ndarray) -> np.ndarray:
    """On a CPU Dr.Jit uses NumPy's memory in place, and would record its kernels anew for each chance alignment."""
    padded = np.zeros(len(values) + 2 * _ALIGNMENT // 4, values.dtype)
    copy = padded[-padded.ctypes.data % _ALIGNMENT // 4 :][: len(values)]
    copy[:] = values
    return copy


def read(kind: np.dtype, table: mi.Float, index: mi.UInt32, active: mi.Bool = True) -> SimpleNamespace:
    """Each lane's row, with a float or a vector under each of the names of `kind`."""
    values = dr.gather(mi.ArrayXf, table, index, active, shape=(kind.itemsize // 4, dr.width(index, active)))
    row = SimpleNamespace()
    for name, (field, offset, *_) in (kind.fields or {}).items():
        components = [values[offset // 4 + at] for at in range(field.itemsize // 4)]
        setattr(row, name, (mi.Float, mi.Vector2f, mi.Vector3f)[len(components) - 1](*components))
    return row


def turned(frame: SimpleNamespace, vector: mi.Vector3f) -> mi.Vector3f:
    """A vector of a part or a camera, in the world."""
    return frame.x_axis * vector.x + frame.y_axis * vector.y + frame.z_axis * vector.z
