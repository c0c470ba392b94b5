"""Seeded values. They are rounded before they are used, so the lineage has them exactly."""

import colorsys
import math
import random
from collections.abc import Sequence

import numpy as np

_DIGITS = 4


class Chance:
    """The draws for one light, surface or camera. They depend on its name, and not on what else the scene has."""

    def __init__(self, seed: int, kind: str, name: str) -> None:
        self._random = random.Random(f"{seed}/{kind}/{name}")  # Python keeps its `random()` the same across versions

    def between(self, low: float, high: float) -> float:
        return round(low + (high - low) * self._random.random(), _DIGITS)

    def one_of(self, choices: Sequence[str]) -> str:
        return choices[int(self._random.random() * len(choices))]

    def in_ball(self, radius: float) -> list[float]:
        """Evenly over its volume."""
        while True:
            point = [2 * self._random.random() - 1 for _ in range(3)]
            if math.hypot(*point) <= 1:
                return [round(radius * part, _DIGITS) for part in point]

    def colour(self, saturation: float, least_value: float) -> list[float]:
        """Of any hue, and up to that saturation."""
        rgb = colorsys.hsv_to_rgb(self.between(0, 1), self.between(0, saturation), self.between(least_value, 1))
        return [round(part, _DIGITS) for part in rgb]


def rotation_of(turn_deg: Sequence[float]) -> np.ndarray:
    """The matrix of a vector along the axis, whose length is the angle."""
    angle = math.hypot(*turn_deg)
    if not angle:
        return np.eye(3)
    cross = np.cross(np.eye(3), np.array(turn_deg) / angle)
    return np.eye(3) + math.sin(math.radians(angle)) * cross + (1 - math.cos(math.radians(angle))) * cross @ cross
