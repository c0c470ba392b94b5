"""Random numbers that spread a pixel's samples evenly: Burley's shuffled, Owen-scrambled Sobol points (JCGT 2020).

Mitsuba's samplers are compiled for one number of samples, and seeded by a pixel's place among all cameras' pixels.
"""

import drjit as dr
import mitsuba as mi


def mixed(first: mi.UInt32, second: mi.UInt32 | int) -> mi.UInt32:
    value = first * 0x9E3779B1 + second
    value = (value ^ value >> 16) * 0x7FEB352D
    value = (value ^ value >> 15) * 0x846CA68B
    return value ^ value >> 16


def _scrambled(bits: mi.UInt32, seed: mi.UInt32) -> mi.UInt32:
    """Each bit is flipped or not by those below it. The result is reversed."""
    bits = bits + seed
    for factor in (0x6C50B47C, 0xB82F1E52, 0xC7AFE638, 0x8D22F6E6):
        bits = bits ^ bits * factor
    return dr.brev(bits)


def point(sample: mi.UInt32, seed: mi.UInt32) -> mi.Point2f:
    """A point of the unit square. Each seed gives a sequence of its own."""
    first = second = _scrambled(dr.brev(sample), seed)
    for shift, mask in ((1, 0xAAAAAAAA), (2, 0xCCCCCCCC), (4, 0xF0F0F0F0), (8, 0xFF00FF00), (16, 0xFFFF0000)):
        second = second ^ (second & mask) >> shift
    x = _scrambled(first, mixed(seed, 1))
    y = _scrambled(second, mixed(seed, 2))
    return mi.Point2f(mi.Float(x >> 8), mi.Float(y >> 8)) * 2.0**-24


def within_pixel(sample: mi.UInt32, samples: mi.Float) -> mi.Vector2f:
    """The same pattern in every pixel, centred on it, so that straight edges come out smooth."""
    count = mi.Float(sample)
    y = mi.Float(dr.brev(sample) >> 8) * 2.0**-24 + 0.5 / samples
    return mi.Vector2f((count + 0.5) / samples, y - dr.floor(y))
