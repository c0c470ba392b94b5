"""A description's parts as UsdPreviewSurface materials, with their textures as PNG files."""

import hashlib
import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pxr import Gf, Sdf, UsdGeom, UsdShade

from sim_assets.common.publish import write_file
from sim_assets.media.pictures import png_bytes
from sim_assets.simulation.worker import cube_maps
from sim_assets.simulation.worker.description import GAMMA, NO_TEXTURE, Mapping, Shape, Texture

_TYPES = Sdf.ValueTypeNames
_FINISH = ("colour", "opacity", "emission", "reflectance", "roughness", "metallic", "refraction")
_LONGEST_TILE = 512
_WIDEST_REACH = 2


class Materials:
    """Parts that look alike share one. The pictures go to `folder`, which is beside the stage."""

    def __init__(self, stage: Any, textures: list[Texture], folder: Path) -> None:
        self._stage = stage
        self._textures = textures
        self._folder = folder
        self._files: dict[object, str] = {}
        self._materials: dict[object, Any] = {}
        UsdGeom.Scope.Define(stage, "/World/Looks")

    def coat(self, shape: Shape, part: Any) -> tuple[Any, np.ndarray]:
        """The part's material, and each corner's texture coordinates, from the bottom left."""
        number = int(part["texture"])
        corners = shape.corners
        file = None
        if number == NO_TEXTURE:
            uv = corners["uv"]
        elif part["mapping"] == Mapping.CUBE:
            file, uv = self._unfolded(number, corners["position"], part["texture_scale"])
        else:
            flat = corners["uv"] if part["mapping"] == Mapping.UV else corners["position"][:, :2]
            uv = flat * part["texture_scale"][:2] + part["texture_offset"]
            if number not in self._files:
                self._files[number] = self.store(self._textures[number].faces[0])
            file = self._files[number]
        key = file, *(part[name].tobytes() for name in _FINISH)
        if key not in self._materials:
            self._materials[key] = self._material(f"/World/Looks/material{len(self._materials)}", part, file)
        return self._materials[key], uv * [1, -1] + [0, 1]

    def mean_colour(self, part: Any) -> Any:
        """Linear."""
        colour = part["colour"]
        if part["texture"] != NO_TEXTURE:
            colour = colour * self._textures[int(part["texture"])].faces[:, ::7, ::7].mean(axis=(0, 1, 2)) / 255
        return Gf.Vec3f(*(colour**GAMMA).tolist())

    def store(self, picture: np.ndarray) -> str:
        """Returns its path from the stage. It is named after its content, so no other stage's file is changed."""
        content = png_bytes(Image.fromarray(picture))
        name = f"{hashlib.sha256(content).hexdigest()[:16]}.png"
        write_file(self._folder / name, content)
        return f"./{self._folder.name}/{name}"

    def _unfolded(self, number: int, positions: np.ndarray, scale: np.ndarray) -> tuple[str, np.ndarray]:
        """USD has no cube textures. So this is a strip of what the six sides of the shape's box show of one."""
        half_sides = np.maximum(np.abs(positions).max(axis=0), 1e-9)
        in_box = (positions / half_sides).reshape(-1, 3, 3)
        faces = np.repeat(cube_maps.faces_of(in_box.mean(axis=1)), 3)
        on_face = cube_maps.on_faces(in_box.reshape(-1, 3), faces)
        reach = float(np.clip(np.ceil(np.abs(on_face).max() * 4 - 1e-3) / 4, 1, _WIDEST_REACH))
        cube = self._textures[number].faces
        side = _LONGEST_TILE if cube.shape[1] > _LONGEST_TILE / 4 else _LONGEST_TILE // 2
        stretch = half_sides * scale
        key = number, reach, *(stretch / stretch.max()).round(3).tolist()
        if key not in self._files:
            tiles = cube_maps.look_up(cube, cube_maps.face_directions(side, reach) * stretch)
            self._files[key] = self.store(tiles.reshape(6 * side, side, 3))
        u, v = (0.5 + on_face / reach / 2).clip(0.5 / side, 1 - 0.5 / side).T
        return self._files[key], np.stack([u, (faces + v) / 6], axis=1)

    def _material(self, path: str, part: Any, file: str | None) -> Any:
        material = UsdShade.Material.Define(self._stage, path)
        surface = self._shader(f"{path}/surface", "UsdPreviewSurface")
        material.CreateSurfaceOutput().ConnectToSource(surface.CreateOutput("surface", _TYPES.Token))
        colour = Gf.Vec3f(*(part["colour"] ** GAMMA).tolist())
        mirroring = math.sqrt(min(part["reflectance"], 0.9))
        is_glass = part["refraction"] > 1
        numbers = {name: part[name] for name in ("opacity", "roughness", "metallic")}
        numbers["ior"] = part["refraction"] if is_glass else (1 + mirroring) / (1 - mirroring)
        for name, value in numbers.items():
            surface.CreateInput(name, _TYPES.Float).Set(float(value))
        if part["opacity"] < 1 and not is_glass:
            surface.CreateInput("opacityMode", _TYPES.Token).Set("presence")
        if part["emission"]:
            surface.CreateInput("emissiveColor", _TYPES.Color3f).Set(colour * float(part["emission"] ** GAMMA))
        diffuse = surface.CreateInput("diffuseColor", _TYPES.Color3f)
        if file is None:
            diffuse.Set(colour)
            return material

        coordinates = self._shader(f"{path}/coordinates", "UsdPrimvarReader_float2")
        coordinates.CreateInput("varname", _TYPES.String).Set("st")
        texture = self._shader(f"{path}/texture", "UsdUVTexture")
        texture.CreateInput("file", _TYPES.Asset).Set(file)
        texture.CreateInput("scale", _TYPES.Float4).Set(Gf.Vec4f(*colour, 1))
        for name, token in {"sourceColorSpace": "sRGB", "wrapS": "repeat", "wrapT": "repeat"}.items():
            texture.CreateInput(name, _TYPES.Token).Set(token)
        texture.CreateInput("st", _TYPES.Float2).ConnectToSource(coordinates.CreateOutput("result", _TYPES.Float2))
        diffuse.ConnectToSource(texture.CreateOutput("rgb", _TYPES.Float3))
        return material

    def _shader(self, path: str, kind: str) -> Any:
        shader = UsdShade.Shader.Define(self._stage, path)
        shader.CreateIdAttr(kind)
        return shader
