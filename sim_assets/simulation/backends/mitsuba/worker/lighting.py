"""The light that reaches a point.

Levels add up as a display shows them, as they do in a rasteriser, and only the sums are made linear. So a surface
that nothing shades is as bright as the rasteriser makes it, and so is one in full shadow, before any light bounces.
A description with `linear_light` has levels that are linear from the start.
"""

from types import SimpleNamespace

import drjit as dr
import mitsuba as mi

from sim_assets.simulation.backends.mitsuba.worker.arithmetic import (
    greater,
    lesser,
    mean,
    positive,
    power,
    unit,
)
from sim_assets.simulation.backends.mitsuba.worker.surfaces import MOST_CROSSINGS, Pixel, part_hit, ray
from sim_assets.simulation.backends.mitsuba.worker.tables import Tables, read
from sim_assets.simulation.worker.description import LIGHT


def _smooth_step(share: mi.Float) -> mi.Float:
    share = lesser(positive(share), 1)
    return share * share * (3 - 2 * share)


def openness(distance: mi.Float, reach: mi.Float) -> mi.Float:
    """How much fill light gets past something at that distance: none if it is near, and all from `reach` on."""
    return _smooth_step(2 * distance / reach - 1)


def _towards(light: SimpleNamespace, position: mi.Vector3f) -> tuple[mi.Vector3f, mi.Float]:
    offset = light.position - position
    direction = dr.select(light.directional > 0, -light.direction, unit(offset))
    return direction, dr.dot(offset, direction)


def _level(light: SimpleNamespace, position: mi.Vector3f, normal: mi.Vector3f) -> mi.Vector3f:
    direction, distance = _towards(light, position)
    on_axis = -dr.dot(direction, light.direction)
    beam = dr.select(light.exponent > 0, power(on_axis, light.exponent), 1)
    beam *= _smooth_step((on_axis - light.cos_outer) / (light.cos_inner - light.cos_outer + 1e-9))
    falloff = dr.dot(light.attenuation, mi.Vector3f(1, distance, distance * distance))
    return light.colour * positive(dr.dot(normal, direction)) * beam / (falloff + 1e-9)


class Illumination:
    """Each kind's linear light at a point if nothing shades it, and one of the lights, drawn by its share."""

    def __init__(
        self,
        tables: Tables,
        pixel: Pixel,
        part: SimpleNamespace,
        position: mi.Vector3f,
        normal: mi.Vector3f,
        random: mi.Float,
        active: mi.Bool,
    ) -> None:
        settings = pixel.settings

        def linear(level: mi.Vector3f) -> mi.Vector3f:
            return power(level, settings.light_gamma)

        def add(
            index: mi.UInt32, total: mi.Vector3f, shadowless: mi.Vector3f, chosen: mi.UInt32, random: mi.Float
        ) -> tuple:
            light = read(LIGHT, tables.lights, index)
            level = _level(light, position, normal)
            total = total + level
            chance = mean(level) / (mean(total) + 1e-20)
            is_taken = random < chance
            random = lesser(dr.select(is_taken, random / chance, (random - chance) / (1 - chance)), 0.999999)
            shadowless = shadowless + dr.select(light.casts_shadow > 0, 0, level)
            return index + 1, total, shadowless, dr.select(is_taken, index, chosen), random

        _, direct, shadowless, chosen, _ = dr.while_loop(
            (mi.UInt32(0), mi.Vector3f(0), mi.Vector3f(0), mi.UInt32(0), mi.Float(random)),
            lambda index, *_: active & (mi.Float(index) < settings.light_count),
            add,
        )
        headlight = settings.headlight * positive(dr.dot(normal, pixel.camera.z_axis))
        fill = settings.ambient + headlight
        # OpenGL clips a lit colour at white before the texture darkens it, and adds the lights with shadows after.
        most = dr.select((part.texture >= 0) & (settings.light_gamma > 1), 1 / (part.colour + 1e-6), dr.inf)
        filled = linear(lesser(fill, most))
        lit = linear(lesser(fill + shadowless, most) + direct - shadowless)

        self.fill = filled
        self.ambient = filled * settings.ambient / (fill + 1e-9)
        self.headlight = filled - self.ambient
        self.emitted = linear(fill + part.emission) - linear(fill)
        self._light = read(LIGHT, tables.lights, chosen, active)
        level = _level(self._light, position, normal)
        self.direct = positive(lit - filled) * level / (direct + 1e-9) * mean(direct) / (mean(level) + 1e-9)
        """That of all lights, if all are shaded as the drawn one is."""
        self.shine = dr.lerp(self._light.shine, 1, part.metallic)
        self.to_light, self._distance = _towards(self._light, position)

    def to_bulb(self, random: mi.Point2f) -> mi.Vector3f:
        """The direction of a point on the drawn light."""
        light = self._light
        x, y = mi.warp.square_to_uniform_disk_concentric(random)
        spread = light.radius / dr.select(light.directional > 0, 1, self._distance + light.radius)
        return unit(mi.Frame3f(self.to_light).to_world(mi.Vector3f(x * spread, y * spread, 1)))

    def unshaded(
        self, tables: Tables, settings: SimpleNamespace, origin: mi.Vector3f, direction: mi.Vector3f, active: mi.Bool
    ) -> mi.Vector3f:
        """The share of the drawn light that comes from that direction."""
        light = self._light
        # As in a shadow map, what lies behind a directional light's position casts no full shadow.
        shadowed = dr.select(light.casts_shadow > 0, self._distance, 0)
        length = greater(shadowed, settings.fill_reach)
        length = dr.select(light.directional > 0, length, lesser(length, self._distance))

        def advance(going: mi.Bool, crossings: mi.UInt32, travelled: mi.Float, share: mi.Vector3f) -> tuple:
            onward = ray(origin + direction * travelled, direction, length - travelled)
            hit = tables.scene.ray_intersect_preliminary(onward, False, going)
            is_hit = going & hit.is_valid()
            _, part = part_hit(tables, hit, is_hit)
            travelled = (travelled + hit.t) * 1.00001 + 2e-5
            is_clear = (part.opacity < 1) | (part.casts_shadow == 0)
            tinted = (1 - part.opacity) * dr.lerp(1, part.colour, part.opacity)
            passed = dr.select(is_clear, dr.select(settings.tinted_shadows * part.casts_shadow > 0, tinted, 1), 0)
            passed = dr.lerp(passed, 1, dr.select(travelled < shadowed, 0, openness(travelled, settings.fill_reach)))
            going = is_hit & is_clear & (crossings < MOST_CROSSINGS) & (travelled < length)
            return going, crossings + 1, travelled, dr.select(is_hit, share * passed, share)

        start = (mi.Bool(active), mi.UInt32(0), mi.Float(0), mi.Vector3f(1))
        return dr.while_loop(start, lambda going, *_: going, advance)[-1]
