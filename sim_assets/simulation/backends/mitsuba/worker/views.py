"""The debug views that need more than each pixel's geom and depth."""

import zlib
from functools import cached_property

import numpy as np

from sim_assets.simulation.backends.mitsuba.worker.cameras import TracedCameras
from sim_assets.simulation.backends.mujoco.worker import gbuffer
from sim_assets.simulation.backends.mujoco.worker.gbuffer import GBuffer, as_bytes, code_colours

_DIRECTIONS = {"normal": "normal", "triangleNormal": "flat_normal", "tangentu": "tangent_u", "tangentv": "tangent_v"}
_OTHERS = ("barycentrics", "texcoord0", "nonVisualMaterialId", "anyHitCountHeatMap")
STATIC_VIEWS = (*gbuffer.STATIC_VIEWS, "tangentu", "tangentv", *_OTHERS)
_HEAT = np.array(
    [(0, 0, 0), (0, 0, 1), (0, 0.5, 1), (0, 1, 1), (0, 1, 0), (1, 1, 0), (1, 0.5, 0), (1, 0, 0), (1, 1, 1)]
)


class TracedGBuffer(GBuffer):
    _cameras: TracedCameras

    @cached_property
    def _found(self) -> dict[str, np.ndarray]:
        return self._cameras.attributes(self._camera)

    def _drawn(self, view: str) -> tuple[np.ndarray, str]:
        if view == "nonVisualMaterialId":
            model = self._world.model
            names = [model.material(material).name if material >= 0 else "" for material in model.geom_matid]
            return code_colours([zlib.crc32(name.encode()) for name in names])[self.geoms], "a colour per material name"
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
