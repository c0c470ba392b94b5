"""How a surface scatters light: a matte base under a GGX gloss, blended towards metal, or glass.

Mitsuba's BSDF plugins would be compiled into the kernel one material at a time, and so anew for every scene and look.
"""

from types import SimpleNamespace

import drjit as dr
import mitsuba as mi

from sim_assets.simulation.backends.mitsuba.worker.arithmetic import greater, lesser, mean, positive, root, unit

_LEAST_ALPHA = 0.004
_LEAST_HIGHLIGHT_ALPHA = 0.03
"""Lights have a size, so even a mirror's highlights do."""


def _facet_density(facet: mi.Vector3f, alpha: mi.Float) -> mi.Float:
    return 1 / (dr.pi * dr.square(alpha * (dr.square(facet.x / alpha) + dr.square(facet.y / alpha) + facet.z**2)))


def _unmasked(cosine: mi.Float, alpha: mi.Float) -> mi.Float:
    """Smith's share of the facets that a direction reaches."""
    return positive(2 * cosine / (cosine + dr.sqrt(dr.lerp(cosine * cosine, 1, alpha * alpha))))


def _visible_facet(seen_from: mi.Vector3f, alpha: mi.Float, random: mi.Point2f) -> mi.Vector3f:
    """By Dupuy and Benyoub's spherical caps (2023)."""
    stretch = mi.Vector3f(alpha, alpha, 1)
    seen_from = unit(seen_from * stretch)
    z = (1 - random.y) * (1 + seen_from.z) - seen_from.z
    sine, cosine = dr.sincos(dr.two_pi * random.x)
    radius = root(1 - z * z)
    return unit((mi.Vector3f(radius * cosine, radius * sine, z) + seen_from) * stretch)


def _refracted(seen_from: mi.Vector3f, facet: mi.Vector3f, ratio: mi.Float) -> tuple[mi.Vector3f, mi.Float]:
    """The direction inside, and the share that is reflected instead."""
    outside = positive(dr.dot(seen_from, facet))
    inside = root(1 - (1 - outside * outside) / (ratio * ratio))
    across = (outside - ratio * inside) / (outside + ratio * inside + 1e-9)
    along = (inside - ratio * outside) / (inside + ratio * outside + 1e-9)
    return facet * (outside / ratio - inside) - seen_from / ratio, (across * across + along * along) / 2


class Finish:
    """`normal` is on the side that the ray came from, and `albedo` is linear."""

    def __init__(self, part: SimpleNamespace, albedo: mi.Vector3f, normal: mi.Vector3f, arriving: mi.Vector3f) -> None:
        self._part = part
        self._albedo = albedo
        self._frame = mi.Frame3f(normal)
        self._arriving = arriving
        seen_from = self._frame.to_local(-arriving)
        seen_from.z = greater(seen_from.z, 0.02)
        self._seen_from = dr.normalize(seen_from)
        self._alpha = greater(dr.square(part.roughness), _LEAST_ALPHA)
        self._head_on = dr.lerp(mi.Vector3f(part.reflectance), albedo, part.metallic)
        # A rough surface gains less towards a grazing angle, and one with no gloss at all gains none.
        self._gloss = self._fresnel(self._seen_from.z, 1 - part.roughness)
        self.matte = albedo * (1 - part.metallic) * (1 - mean(self._gloss)) * part.opacity
        """The share of light that the base scatters."""
        self.total = self.matte + self._gloss * part.opacity

    def _fresnel(self, cosine: mi.Float, grazing: mi.Float | float) -> mi.Vector3f:
        strength = 25 * mean(self._head_on)
        gain = positive(lesser(strength, 1) * grazing - self._head_on)
        return self._head_on + gain * dr.power(positive(1 - cosine), 5)

    def highlight(self, to_light: mi.Vector3f) -> mi.Vector3f:
        """What the gloss sends back of a light, where a white matte surface would send 1."""
        alpha = greater(self._alpha, _LEAST_HIGHLIGHT_ALPHA)
        lit_from = self._frame.to_local(to_light)
        half = dr.normalize(lit_from + self._seen_from)
        unmasked = _unmasked(self._seen_from.z, alpha) * _unmasked(lit_from.z, alpha)
        shine = _facet_density(half, alpha) * unmasked / (4 * self._seen_from.z * lit_from.z)
        return dr.select(lit_from.z > 1e-3, dr.pi * shine * self._fresnel(dr.dot(half, lit_from), 1.0), 0)

    def scatter(self, random: mi.Point2f) -> tuple[mi.Vector3f, mi.Vector3f, mi.Bool]:
        """For an opaque surface: a direction to go on in, its weight, and whether the gloss chose it."""
        chance = mean(self._gloss) / (mean(self._gloss) + mean(self.matte) + 1e-9)
        is_glossy = random.x < chance
        random = mi.Point2f(dr.select(is_glossy, random.x / chance, (random.x - chance) / (1 - chance)), random.y)
        mirrored = mi.reflect(self._seen_from, _visible_facet(self._seen_from, self._alpha, random))
        glossy = self._gloss * _unmasked(mirrored.z, self._alpha) / chance
        x, y = mi.warp.square_to_uniform_disk_concentric(random)
        local = dr.select(is_glossy, mirrored, mi.Vector3f(x, y, root(1 - x * x - y * y)))
        return self._frame.to_world(local), dr.select(is_glossy, glossy, self.matte / (1 - chance)), is_glossy

    def cross(self, random: mi.Point2f, is_entering: mi.Bool) -> tuple[mi.Vector3f, mi.Vector3f, mi.Bool]:
        """For a clear surface: a direction to go on in, its weight, and whether that is through the surface."""
        part = self._part
        is_solid = part.refraction > 1
        ratio = dr.select(is_entering, part.refraction, 1 / part.refraction)
        spare = random.x * 64 - dr.floor(random.x * 64)
        facet = _visible_facet(self._seen_from, self._alpha, mi.Point2f(spare, random.y))
        bent, reflected = _refracted(self._seen_from, facet, ratio)
        passes = random.x >= dr.select(is_solid, reflected, mean(self._gloss))
        mirrored = self._frame.to_world(mi.reflect(self._seen_from, facet))
        direction = dr.select(passes, dr.select(is_solid, self._frame.to_world(bent), self._arriving), mirrored)
        tint = dr.select(is_solid & passes, dr.lerp(1, self._albedo, root(part.opacity)), 1)
        return direction, (1 - part.opacity) * tint, passes
