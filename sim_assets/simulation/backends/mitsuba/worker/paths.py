"""The kernel that follows paths of light from each pixel.

Mitsuba's own integrators know only physical lights and cannot light what is behind glass. This one has the lights of
a description, and makes the denoiser's guide on the way.
"""

from dataclasses import dataclass, replace

import drjit as dr
import mitsuba as mi

from sim_assets.simulation.backends.mitsuba.worker import sampling
from sim_assets.simulation.backends.mitsuba.worker.arithmetic import greater, lesser, linear, mean, positive
from sim_assets.simulation.backends.mitsuba.worker.lighting import Illumination, openness
from sim_assets.simulation.backends.mitsuba.worker.scattering import Finish
from sim_assets.simulation.backends.mitsuba.worker.surfaces import MOST_CROSSINGS, Pixel, Surface, ray
from sim_assets.simulation.backends.mitsuba.worker.tables import Tables
from sim_assets.simulation.backends.mitsuba.worker.textures import look_around

_BRIGHTEST = 3.0
"""Of one sample, where 1 is white. A brighter one would stay as a speck."""
_DIMMEST_WEIGHT = 0.002
_LEAST_GUIDE = 1e-4
"""A guide of 0 means that nothing is there. What is dark there is not denoised, and a gloss would stay as specks."""
_TEXTURE_BLUR_PX = 0.6
_BOUNCED_BLUR = 0.05
"""The width of a bounced ray, by its length."""


@dataclass
class _Path:
    going: mi.Bool
    origin: mi.Vector3f
    direction: mi.Vector3f
    length: mi.Float
    steps: mi.UInt32
    bounces: mi.UInt32
    travelled: mi.Float
    """Since the camera or the last bounce."""
    is_matte: mi.Bool
    """Whether the last bounce was."""
    has_escaped: mi.Bool
    weight: mi.Vector3f
    fill_share: mi.Float
    """The share of the path that has not yet been given fill light."""
    fill: mi.Vector3f
    """What it is given if it gets far from its last bounce."""
    light: mi.Vector3f
    albedo: mi.Vector3f


def trace(tables: Tables, pixels: mi.UInt32) -> tuple[mi.Float, mi.Float]:
    """Returns three floats of linear light and three of albedo for each pixel, by its number."""
    samples = Pixel(tables, pixels).settings.samples

    def add(sample: mi.UInt32, light: mi.Vector3f, albedo: mi.Vector3f) -> tuple:
        (path,) = dr.while_loop(
            (_start(Pixel(tables, pixels), sample),),
            lambda path: path.going,
            lambda path: (_step(tables, pixels, path, sample),),
        )
        around = _around(tables, Pixel(tables, pixels), path)
        seen = path.albedo + dr.select(path.bounces == 0, around, 0)
        return sample + 1, light + _tamed(path.light + around, _BRIGHTEST), albedo + _tamed(seen, 1)

    start = (dr.zeros(mi.UInt32, dr.width(pixels)), mi.Vector3f(0), mi.Vector3f(0))
    _, light, albedo = dr.while_loop(start, lambda sample, *_: mi.Float(sample) < samples, add)
    return _in_place(light / samples, pixels), _in_place(albedo / samples, pixels)


def _in_place(colours: mi.Vector3f, pixels: mi.UInt32) -> mi.Float:
    layer = dr.empty(mi.Float, 3 * dr.width(pixels))
    dr.scatter(layer, colours, pixels)
    return layer


def _tamed(colour: mi.Vector3f, most: float) -> mi.Vector3f:
    """NaN becomes 0."""
    return lesser(positive(colour), most)


def _start(pixel: Pixel, sample: mi.UInt32) -> _Path:
    origin, direction, length = pixel.ray(sampling.within_pixel(sample, pixel.settings.samples))
    return replace(
        dr.zeros(_Path),
        going=mi.Bool(True),
        origin=origin,
        direction=direction,
        length=length,
        weight=mi.Vector3f(1),
        fill_share=mi.Float(1),
    )


def _around(tables: Tables, pixel: Pixel, path: _Path) -> mi.Vector3f:
    """What a path that has left the scene finds there. The sky is seen and mirrored, but lights nothing."""
    settings = pixel.settings
    sees_sky = ~path.is_matte & (settings.sky >= 0)
    texture = dr.select(sees_sky, settings.sky, settings.surroundings)
    blur = dr.select(path.is_matte, 0.25, 0.5 * _TEXTURE_BLUR_PX / pixel.camera.focal_px.y)
    colour = look_around(tables, texture, path.direction, blur, path.has_escaped)
    colour = linear(colour * dr.select(sees_sky, 1, settings.surroundings_colour))
    fill = path.fill * path.fill_share
    # A gloss has fill light to mirror where the sky is darker, or else metal under no sky would be black.
    found = dr.select(path.is_matte, colour + fill, greater(colour, fill))
    return dr.select(path.has_escaped, path.weight * found, 0)


def _step(tables: Tables, pixels: mi.UInt32, path: _Path, sample: mi.UInt32) -> _Path:
    """Goes to the next surface, gathers the light there, and chooses how to go on."""
    hit = tables.scene.ray_intersect_preliminary(ray(path.origin, path.direction, path.length), False, path.going)
    is_hit = path.going & hit.is_valid()
    pixel = Pixel(tables, pixels)
    settings = pixel.settings
    seed = sampling.mixed(sampling.mixed(sampling.mixed(tables.seed, 0), pixel.in_picture), path.steps)
    surface = Surface(tables, hit, is_hit)
    part = surface.part
    is_first = path.bounces == 0
    is_clear = part.opacity < 1
    is_culled = is_first & ~is_clear & surface.is_culled(path.direction)
    is_shaded = is_hit & ~is_culled
    travelled = path.travelled + hit.t

    facing = -dr.dot(path.direction, surface.flat_normal)
    is_front = facing > 0
    normal = surface.normal * dr.sign(facing)
    width = dr.select(is_first, _TEXTURE_BLUR_PX * pixel.width_at(travelled), _BOUNCED_BLUR * travelled)
    albedo = linear(lesser(part.colour, 1) * surface.texture_colour(width * dr.rsqrt(dr.abs(facing) + 1e-3)))
    finish = Finish(part, albedo, normal, path.direction)

    random = sampling.point(sample, sampling.mixed(seed, 3))
    lights = Illumination(tables, pixel, part, surface.position, normal, random.x, is_shaded)
    to_bulb = lights.to_bulb(sampling.point(sample, sampling.mixed(seed, 4)))
    above = surface.leaving(-path.direction) + dr.select(is_front, surface.rounded(), 0)
    direct = lights.direct * (finish.matte + finish.highlight(lights.to_light) * lights.shine)
    direct = dr.select(is_shaded, path.weight * direct, 0)

    is_last = mi.Float(path.bounces) >= settings.bounces
    opened = dr.select(path.is_matte, openness(travelled, settings.fill_reach), 0)
    fill_share = path.fill_share * (1 - opened)
    # A path that does not bounce here cannot find out what shades the ambient light.
    fill = (lights.headlight + dr.select(is_clear | is_last, lights.ambient, 0)) * finish.matte
    fill += dr.select(is_last, lights.fill * (finish.total - finish.matte), 0)
    # The headlight is no lamp, and shines only in metal, which has no other way to show it.
    fill += lights.headlight * finish.highlight(pixel.camera.z_axis) * dr.select(is_first, part.metallic, 0)
    gathered = fill * fill_share + (lights.emitted * albedo + path.fill * path.fill_share * opened) * part.opacity

    random = sampling.point(sample, sampling.mixed(seed, 5))
    scattered, scattered_weight, is_glossy = finish.scatter(random)
    crossed, crossed_weight, passes = finish.cross(random, is_front)
    is_bounce = is_shaded & ~is_clear
    direction = dr.select(is_shaded, dr.select(is_clear, crossed, scattered), path.direction)
    weight = path.weight * dr.select(is_shaded, dr.select(is_clear, crossed_weight, scattered_weight), 1)
    goes_on = is_hit & ~(is_bounce & is_last) & (mean(weight) > _DIMMEST_WEIGHT) & (path.steps < MOST_CROSSINGS)
    guide = dr.select(is_shaded & is_first, path.weight * part.opacity, 0)
    onward = _Path(
        going=goes_on,
        origin=dr.select(is_bounce, above, surface.leaving(direction)),
        direction=direction,
        length=dr.select(is_culled | (is_clear & passes), path.length - hit.t, pixel.camera.far),
        steps=path.steps + 1,
        bounces=path.bounces + dr.select(is_bounce, mi.UInt32(1), 0),
        travelled=dr.select(is_bounce, 0, travelled),
        is_matte=dr.select(is_bounce, ~is_glossy, path.is_matte),
        has_escaped=~is_hit,
        weight=weight,
        fill_share=dr.select(is_bounce, fill_share, path.fill_share),
        fill=dr.select(is_bounce, dr.select(is_glossy, lights.fill, lights.ambient), path.fill),
        light=path.light + dr.select(is_shaded, path.weight * gathered, 0),
        albedo=path.albedo + dr.select(is_shaded, guide * greater(albedo, _LEAST_GUIDE), 0),
    )
    # Last, because a card saves all that is still needed around each ray. As in MuJoCo, nothing shades what is clear.
    onward.light += direct * lights.unshaded(tables, settings, above, to_bulb, ~is_clear & (mean(direct) > 0))
    return onward
