"""UsdLux's lights, after its schema's text, as those of a description.

A level is the luminance of a white matte surface that faces the light. It is in nits until `exposed` is called.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from pxr import UsdLux

from sim_assets.simulation.backends.mitsuba.worker.usd.pictures import read_picture
from sim_assets.simulation.backends.mitsuba.worker.usd.reading import Y_UP_TO_Z_UP, Reading, rigid
from sim_assets.simulation.worker.cube_maps import face_directions
from sim_assets.simulation.worker.description import LIGHT
from sim_assets.simulation.worker.usd_marks import ATTENUATION, HEADLIGHT, OPENGL_LIGHTS, WHITE_NITS

_SUN_DISTANCE_M = 1000
_SKY_SIDE = 512
_UNLIT_LEVEL = 0.4 * WHITE_NITS
_USUAL_NITS = 2000
"""About what Isaac Lab's tasks are lit with."""
_ADAPTED_LEVELS = (0.5, 1.1)
_OMNIVERSE_DOME = np.array([[0.0, 0, -1], [-1, 0, 0], [0, 1, 0]])
"""From OpenEXR's axes to those of Omniverse's older dome, which has the pole on z and the picture's middle at -x."""


@dataclass(frozen=True)
class Lighting:
    rows: np.ndarray
    prims: list[Any]
    """One for each row."""
    ambient: np.ndarray
    headlight: np.ndarray
    sky: np.ndarray | None
    """The six faces of a cube, in linear RGB."""

    def level_at(self, point: np.ndarray) -> float:
        """Roughly, with nothing in the way."""
        rows = self.rows
        distances = np.linalg.norm(rows["position"] - point, axis=1)
        falloff = (rows["attenuation"] * distances[:, None] ** [0, 1, 2]).sum(axis=1)
        direct = rows["colour"].mean(axis=1) / np.maximum(falloff, 1e-6)
        return float((self.ambient + self.headlight).mean() + direct.sum())

    def exposed(self, white_nits: float) -> "Lighting":
        rows = self.rows.copy()
        rows["colour"] /= white_nits
        sky = None if self.sky is None else self.sky / white_nits
        return replace(
            self, rows=rows, ambient=self.ambient / white_nits, headlight=self.headlight / white_nits, sky=sky
        )


def adapted_white(level_nits: float) -> float:
    """Tools disagree on intensities a thousandfold. So the exposure follows the light, though not all the way."""
    level = float(np.clip((level_nits / _USUAL_NITS) ** 0.25, *_ADAPTED_LEVELS))
    return float(f"{level_nits / level:.3g}") or WHITE_NITS


def _is_dome(prim: Any) -> bool:
    return prim.GetTypeName() in ("DomeLight", "DomeLight_1")


class Lights:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self.are_opengl = bool(reading.stage.GetRootLayer().customLayerData.get(OPENGL_LIGHTS))
        self._surroundings = cache(self._surroundings_from)

    def read(self, prims: list[Any]) -> Lighting:
        """A stage with no light that can be drawn gets an even one, and one from each camera."""
        reading = self._reading
        rows = {}
        ambient = np.zeros(3)
        headlight = np.zeros(3)
        skies = []
        for prim in prims:
            self._name_what_is_ignored(prim)
            colour = self._colour(prim)
            if not _is_dome(prim):
                if (row := self._row(prim, colour)) is not None:
                    rows[prim] = row
                continue
            mean, faces = self._surroundings(self._input(prim, "texture:file"), self._dome_axes(prim).tobytes())
            own_headlight = WHITE_NITS * np.array(reading.value(prim, HEADLIGHT, (0, 0, 0)))
            headlight += own_headlight
            ambient += np.maximum(colour * mean * self._input(prim, "diffuse", 1) - own_headlight / 2, 0)
            if reading.value(prim, "visibleInPrimaryRay", True):
                skies.append(faces * colour.astype(np.float32))
        if not rows and not any(map(_is_dome, prims)):
            ambient = headlight = np.full(3, _UNLIT_LEVEL)
        sky = sum(skies[1:], skies[0]) if skies else None
        return Lighting(np.array(list(rows.values()), LIGHT), list(rows), ambient, headlight, sky)

    def _follows_schema(self, prim: Any) -> bool:
        """Omniverse has conventions of its own for any other light, as "Lights" in its manual says."""
        return self._reading.value(prim, "omni:rtx:usdluxVersion", 0) >= 2505 or prim.GetTypeName() == "DomeLight_1"

    def _dome_axes(self, prim: Any) -> np.ndarray:
        """UsdLux has the pole on y, and Omniverse on z. The one that points more nearly up is meant."""
        rotation = rigid(self._reading.matrix(prim))[:3, :3]
        if abs(rotation[2, 2]) <= abs(rotation[2, 1]):
            return rotation
        return rotation @ (Y_UP_TO_Z_UP if self._follows_schema(prim) else _OMNIVERSE_DOME)

    def _input(self, prim: Any, name: str, otherwise: Any = None) -> Any:
        """Before USD 21.02 these had no prefix, and many assets still have none."""
        is_old = (
            not prim.GetAttribute(f"inputs:{name}").HasAuthoredValue() if prim.HasAttribute(f"inputs:{name}") else True
        )
        return self._reading.value(prim, name if is_old and prim.HasAttribute(name) else f"inputs:{name}", otherwise)

    def _colour(self, prim: Any) -> np.ndarray:
        colour = (
            np.array(self._input(prim, "color")) * self._input(prim, "intensity") * 2.0 ** self._input(prim, "exposure")
        )
        if self._input(prim, "enableColorTemperature"):
            colour *= UsdLux.BlackbodyTemperatureAsRgb(self._input(prim, "colorTemperature"))
        return colour.clip(0)

    def _row(self, prim: Any, colour: np.ndarray) -> np.ndarray | None:
        matrix = self._reading.matrix(prim)
        row = np.zeros((), LIGHT)
        row["position"] = matrix[:3, 3]
        row["direction"] = -matrix[:3, 2] / (np.linalg.norm(matrix[:3, 2]) or 1)
        row["shine"] = min(1, self._input(prim, "specular", 1))
        row["casts_shadow"] = self._input(prim, "shadow:enable", True)
        row["cos_inner"], row["cos_outer"] = -2, -3
        colour = colour * self._input(prim, "diffuse", 1)
        if prim.IsA(UsdLux.DistantLight):
            radius = math.radians(min(self._input(prim, "angle"), 180)) / 2
            is_in_nits = self._follows_schema(prim) and radius > 0 and not self._input(prim, "normalize")
            row["colour"] = colour * math.sin(radius) ** 2 if is_in_nits else colour / math.pi
            row["directional"] = 1
            row["attenuation"] = 1, 0, 0
            row["radius"] = min(radius, math.pi / 4)
            if not self.are_opengl:
                row["position"] = -_SUN_DISTANCE_M * row["direction"]
            return row

        areas = self._areas(prim, np.linalg.norm(matrix[:3, :3], axis=0))
        if areas is None:
            self._reading.omissions.add(f"the light of {prim.GetTypeName()} prims", prim.GetPath())
            return None
        surface, seen = areas
        is_flat = surface == seen
        if self._input(prim, "normalize"):
            colour = colour * self._reading.unit_m**2 / surface
        row["colour"] = colour * seen / math.pi
        row["radius"] = math.sqrt(seen / math.pi)
        # A disk of that area has this falloff along its axis.
        row["attenuation"] = self._reading.value(prim, ATTENUATION, (seen / math.pi * is_flat, 0, 1))
        row["exponent"] = is_flat + max(0, self._input(prim, "shaping:focus", 0))
        cone = math.radians(self._input(prim, "shaping:cone:angle", 180))
        if cone < math.pi:
            row["cos_outer"] = math.cos(cone)
            row["cos_inner"] = math.cos(cone * (1 - np.clip(self._input(prim, "shaping:cone:softness", 0), 0, 1)))
        return row

    def _areas(self, prim: Any, scale: np.ndarray) -> tuple[float, float] | None:
        """In square metres: that of its surface, and what is seen of that from afar."""
        radius = max(self._input(prim, "radius", 0), 1e-6)
        if prim.IsA(UsdLux.SphereLight):
            seen = math.pi * (radius * scale.mean()) ** 2
            surface = 4 * seen
        elif prim.IsA(UsdLux.DiskLight):
            surface = seen = math.pi * radius**2 * scale[0] * scale[1]
        elif prim.IsA(UsdLux.RectLight):
            surface = seen = self._input(prim, "width") * self._input(prim, "height") * scale[0] * scale[1]
        elif prim.IsA(UsdLux.CylinderLight):
            seen = 2 * radius * scale[1:].mean() * self._input(prim, "length") * scale[0]
            surface = math.pi * seen
        else:
            return None
        return max(surface, 1e-20), max(seen, 1e-20)

    def _surroundings_from(self, asset: Any, axes: bytes) -> tuple[np.ndarray, np.ndarray]:
        """A dome's mean colour and its faces, from a map of latitude and longitude as OpenEXR lays one."""
        picture = read_picture(asset, False, self._reading.omissions) if asset and asset.path else None
        if picture is None:
            return np.ones(3), np.ones((6, 1, 1, 3), np.float32)
        rotation = np.frombuffer(axes).reshape(3, 3)
        height, width = picture.shape[:2]
        x, y, z = np.moveaxis(face_directions(_SKY_SIDE) @ Y_UP_TO_Z_UP.T @ rotation, -1, 0)
        rows = (0.5 - np.arctan2(y, np.hypot(x, z)) / np.pi) * height
        columns = (0.5 - np.arctan2(x, z) / (2 * np.pi)) * width
        faces = picture[rows.astype(int).clip(0, height - 1), columns.astype(int) % width, :3]
        solid_angles = np.sin((np.arange(height) + 0.5) / height * np.pi)
        return np.average(picture[..., :3].mean(axis=1), axis=0, weights=solid_angles), faces

    def _name_what_is_ignored(self, prim: Any) -> None:
        light = UsdLux.LightAPI(prim)
        links = (light.GetLightLinkCollectionAPI(), light.GetShadowLinkCollectionAPI())
        has_texture = getattr(self._input(prim, "texture:file"), "path", "")
        is_dome = _is_dome(prim)
        ignored = {
            "IES profiles": getattr(self._input(prim, "shaping:ies:file"), "path", ""),
            "light filters": light.GetFiltersRel().GetTargets(),
            "light linking": any(
                link.GetExcludesRel().GetTargets() or link.GetIncludesRel().GetTargets() for link in links
            ),
            "the textures of area lights": has_texture and not is_dome,
            "dome layouts other than `latlong`": self._input(prim, "texture:format")
            not in (None, "automatic", "latlong"),
            "the direction of the light from a dome's texture": has_texture
            and is_dome
            and self._input(prim, "diffuse"),
        }
        for what, is_there in ignored.items():
            if is_there:
                self._reading.omissions.add(what, prim.GetPath())
