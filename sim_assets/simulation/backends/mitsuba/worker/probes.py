"""Kernels that send one ray through the middle of each pixel, for depth, masks and debug views."""

import drjit as dr
import mitsuba as mi

from sim_assets.simulation.backends.mitsuba.worker.arithmetic import unit
from sim_assets.simulation.backends.mitsuba.worker.surfaces import MOST_CROSSINGS, Pixel, Surface, ray
from sim_assets.simulation.backends.mitsuba.worker.tables import Tables

_MIDDLE = 0.5


def _follow(tables: Tables, pixel: Pixel, to_the_end: bool) -> tuple[mi.PreliminaryIntersection3f, mi.UInt32]:
    """The first hit that a camera sees, and the number of hits up to it or `to_the_end` of the ray."""
    origin, direction, length = pixel.ray(mi.Vector2f(_MIDDLE))

    def advance(going: mi.Bool, origin: mi.Vector3f, length: mi.Float, _: object, count: mi.UInt32) -> tuple:
        hit = tables.scene.ray_intersect_preliminary(ray(origin, direction, length), True, going)
        is_hit = going & hit.is_valid()
        surface = Surface(tables, hit, is_hit)
        going = is_hit & (count < MOST_CROSSINGS) & (surface.is_culled(direction) | to_the_end)
        return going, surface.leaving(direction), length - hit.t, hit, count + dr.select(is_hit, mi.UInt32(1), 0)

    start = (mi.Bool(True), origin, length, dr.zeros(mi.PreliminaryIntersection3f), mi.UInt32(0))
    *_, hit, count = dr.while_loop(start, lambda going, *_: going, advance)
    return hit, count


def parts_and_depth(tables: Tables, pixels: mi.UInt32) -> tuple[mi.Int32, mi.Float]:
    """Where there is nothing, the part is -1 and the depth infinite."""
    pixel = Pixel(tables, pixels)
    hit, _ = _follow(tables, pixel, to_the_end=False)
    is_hit = hit.is_valid()
    surface = Surface(tables, hit, is_hit)
    depth = dr.dot(pixel.camera.origin - surface.position, pixel.camera.z_axis)
    return dr.select(is_hit, mi.Int32(surface.part_number), -1), dr.select(is_hit, depth, dr.inf)


def attributes(tables: Tables, pixels: mi.UInt32) -> dict[str, mi.Vector3f]:
    """What the debug views show. Only `hits` means anything where there is nothing."""
    pixel = Pixel(tables, pixels)
    hit, _ = _follow(tables, pixel, to_the_end=False)
    _, hits = _follow(tables, pixel, to_the_end=True)
    surface = Surface(tables, hit, hit.is_valid())
    _, uv, (first, second) = surface.texture_place()
    handedness = dr.sign(first.x * second.y - first.y * second.x)
    edges = surface.edges
    return {
        "barycentrics": surface.weights,
        "uv": mi.Vector3f(uv.x, uv.y, 0),
        "flat_normal": surface.flat_normal,
        "normal": surface.normal,
        "tangent_u": unit(edges[0] * second.y - edges[1] * first.y) * handedness,
        "tangent_v": unit(edges[1] * first.x - edges[0] * second.x) * handedness,
        "triangle": mi.Vector3u(dr.select(hit.is_valid(), hit.prim_index + 1, 0)),
        "hits": mi.Vector3u(hits),
    }
