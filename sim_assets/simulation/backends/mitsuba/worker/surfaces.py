"""Rays from the cameras, and what a ray finds where it hits."""

from types import SimpleNamespace

import drjit as dr
import mitsuba as mi

from sim_assets.simulation.backends.mitsuba.worker import textures
from sim_assets.simulation.backends.mitsuba.worker.arithmetic import greater, positive, unit
from sim_assets.simulation.backends.mitsuba.worker.tables import SETTINGS, Tables, read, turned
from sim_assets.simulation.worker.description import CAMERA, CORNER, PART, Mapping

MOST_CROSSINGS = 32
"""How many surfaces a ray may pass through."""


def ray(origin: mi.Vector3f, direction: mi.Vector3f, length: mi.Float) -> mi.Ray3f:
    made = mi.Ray3f(mi.Point3f(origin), direction)
    made.maxt = mi.Float(length)
    return made


class Pixel:
    """One of the pixels of all cameras, which are numbered camera by camera and row by row."""

    def __init__(self, tables: Tables, number: mi.UInt32) -> None:
        self.settings = read(SETTINGS, tables.settings, dr.zeros(mi.UInt32, dr.width(number)))
        # An idle lane reads zeros, and dividing by one would crash a CPU.
        width = mi.UInt32(greater(self.settings.width, 1))
        area = width * mi.UInt32(greater(self.settings.height, 1))
        self.camera = read(CAMERA, tables.cameras, number // area)
        self.in_picture = number % area
        self._corner = mi.Vector2f(mi.Float(self.in_picture % width), mi.Float(self.in_picture // width))

    def ray(self, offset: mi.Vector2f) -> tuple[mi.Vector3f, mi.Vector3f, mi.Float]:
        """The origin, direction and length of a ray from the near plane to the far one."""
        camera = self.camera
        x, y = (self._corner + offset - camera.centre_px) / camera.focal_px
        aside = turned(camera, mi.Vector3f(x, -y, 0))
        is_flat = camera.orthographic > 0
        ahead = dr.select(is_flat, 0, aside) - camera.z_axis
        origin = camera.origin + dr.select(is_flat, aside, 0) + ahead * camera.near
        return origin, unit(ahead), dr.norm(ahead) * (camera.far - camera.near)

    def width_at(self, distance: mi.Float) -> mi.Float:
        return dr.select(self.camera.orthographic > 0, 1, distance + self.camera.near) / self.camera.focal_px.y


def part_hit(tables: Tables, hit: mi.PreliminaryIntersection3f, active: mi.Bool) -> tuple[mi.UInt32, SimpleNamespace]:
    number = dr.gather(mi.UInt32, tables.part_of_triangle, hit.prim_index, active)
    return number, read(PART, tables.parts, number, active)


class Surface:
    """Its normals point outwards, whichever side was hit."""

    def __init__(self, tables: Tables, hit: mi.PreliminaryIntersection3f, active: mi.Bool) -> None:
        self._tables = tables
        self._active = active
        self.part_number, self.part = part_hit(tables, hit, active)
        part = self.part
        self._corners = corners = [read(CORNER, tables.corners, 3 * hit.prim_index + at, active) for at in range(3)]
        self.weights = mi.Vector3f(1 - hit.prim_uv.x - hit.prim_uv.y, hit.prim_uv.x, hit.prim_uv.y)
        self.edges = [turned(part, corner.position - corners[0].position) for corner in corners[1:]]
        self._local = self._blend([corner.position for corner in corners])
        self.position = turned(part, self._local) + part.origin
        across = dr.cross(*self.edges)
        self._doubled_area = dr.norm(across)
        self.flat_normal = unit(across)
        cofactors = SimpleNamespace(
            x_axis=dr.cross(part.y_axis, part.z_axis),
            y_axis=dr.cross(part.z_axis, part.x_axis),
            z_axis=dr.cross(part.x_axis, part.y_axis),
        )
        self._normals = [unit(turned(cofactors, corner.normal)) for corner in corners]
        smooth = unit(self._blend(self._normals))
        self.normal = dr.select(dr.dot(smooth, self.flat_normal) > 0, smooth, self.flat_normal)
        self._margin = 1e-6 * (2 + dr.norm(self.position) + dr.norm(self.edges[0]) + dr.norm(self.edges[1]))

    def _blend(self, values: list) -> mi.Vector3f:
        return values[0] * self.weights.x + values[1] * self.weights.y + values[2] * self.weights.z

    def is_culled(self, direction: mi.Vector3f) -> mi.Bool:
        """Whether a camera sees through it, as one inside a gripper's housing has to."""
        return (dr.dot(direction, self.flat_normal) > 0) & (self.part.two_sided == 0)

    def leaving(self, direction: mi.Vector3f) -> mi.Vector3f:
        """Where a ray in that direction starts, so as not to hit this triangle again."""
        return self.position + self.flat_normal * dr.copysign(self._margin, dr.dot(direction, self.flat_normal))

    def rounded(self) -> mi.Vector3f:
        """The way to the curved surface that the normals imply, from where facets do not shadow each other.

        This is Hanika's remedy for the shadow terminator (Ray Tracing Gems II, chapter 4).
        """
        inside = self.edges[0] * self.weights.y + self.edges[1] * self.weights.z
        depths = [
            dr.dot(corner - inside, normal) for corner, normal in zip([0, *self.edges], self._normals, strict=True)
        ]
        return self._blend([positive(depth) * normal for depth, normal in zip(depths, self._normals, strict=True)])

    def texture_place(self) -> tuple[mi.UInt32, mi.Vector2f, list[mi.Vector2f]]:
        """The texture's face, the coordinates on it, and how they change along the two edges."""
        part = self.part
        is_cube = part.mapping == Mapping.CUBE.value
        scale = mi.Vector2f(part.texture_scale.x, part.texture_scale.y)
        flat = [
            dr.select(part.mapping == Mapping.UV.value, corner.uv, mi.Vector2f(corner.position.x, corner.position.y))
            for corner in self._corners
        ]
        outward = self._local * part.texture_scale
        face, on_face = textures.cube_face(outward)
        changes = []
        for at in (1, 2):
            step = (self._corners[at].position - self._corners[0].position) * part.texture_scale
            changes.append(dr.select(is_cube, textures.cube_change(outward, step), (flat[at] - flat[0]) * scale))
        uv = dr.select(is_cube, on_face, self._blend(flat) * scale + part.texture_offset)
        return dr.select(is_cube, face, 0), uv, changes

    def texture_colour(self, width: mi.Float) -> mi.Vector3f:
        """Averaged over a patch that wide."""
        face, uv, (first, second) = self.texture_place()
        per_metre = dr.sqrt(dr.abs(first.x * second.y - first.y * second.x) / self._doubled_area)
        return textures.look_up(self._tables, self.part.texture, face, uv, width * per_metre, self._active)
