"""The debug views that need more than each pixel's thing and depth."""

from functools import cached_property
from typing import Any

import numpy as np

from sim_assets.simulation.backends.mitsuba.worker.tracer import Tracer
from sim_assets.simulation.backends.mujoco.worker import gbuffer
from sim_assets.simulation.worker.sight import Sight, Things, as_bytes

_DIRECTIONS = {"normal": "normal", "triangleNormal": "flat_normal", "tangentu": "tangent_u", "tangentv": "tangent_v"}
_OTHERS = ("barycentrics", "texcoord0", "nonVisualMaterialId", "anyHitCountHeatMap")
STATIC_VIEWS = (*gbuffer.STATIC_VIEWS, "tangentu", "tangentv", *_OTHERS)
_HEAT = np.array(
    [(0, 0, 0), (0, 0, 1), (0, 0.5, 1), (0, 1, 1), (0, 1, 0), (1, 1, 0), (1, 0.5, 0), (1, 0, 0), (1, 1, 1)]
)


class TracedSight(Sight):
    """Of the only camera that the tracer is showing. `materials` has a name for each thing."""

    def __init__(
        self, tracer: Tracer, thing_of_part: np.ndarray, things: Things, materials: list[str], camera: Any
    ) -> None:
        (parts,), (depth,) = tracer.parts_and_depth()
        super().__init__(np.append(thing_of_part, -1).take(parts, mode="wrap"), depth, things, camera)
        self._tracer = tracer
        self._materials = materials

    @cached_property
    def _found(self) -> dict[str, np.ndarray]:
        return {name: values[0] for name, values in self._tracer.attributes().items()}

    def _drawn(self, view: str) -> tuple[np.ndarray, str]:
        if view == "nonVisualMaterialId":
            return self._by_name(self._materials), "a colour per material name"
        found = self._found
        if view in _DIRECTIONS:
            return self._where_hit(0.5 + found[_DIRECTIONS[view]] / 2), "world x y z, from -1 to 1"
        if view == "barycentrics":
            return self._where_hit(found["barycentrics"]), "the weight of each corner"
        if view == "texcoord0":
            return self._where_hit(found["uv"] % 1), "red is u and green is v"
        if view == "anyHitCountHeatMap":
            most = len(_HEAT) - 1
            return as_bytes(_HEAT[found["hits"][..., 0].clip(max=most)]), f"surfaces: blue is 1, white {most} or more"
        triangles = np.pad(found["triangle"], ((0, 1), (0, 1), (0, 0)), "edge")
        here = triangles[:-1, :-1]
        return as_bytes((here != triangles[1:, :-1]) | (here != triangles[:-1, 1:])), "visible triangle edges"

    def _where_hit(self, colours: np.ndarray) -> np.ndarray:
        return as_bytes(np.where(self._hit, colours, 0))
