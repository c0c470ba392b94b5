"""UsdPreviewSurface, after its specification, and the main inputs of OmniPBR, SimPBR and OmniGlass."""

import cmath
import math
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import PurePosixPath
from typing import Any, Literal, NamedTuple

import numpy as np
from pxr import Sdf, UsdShade

from sim_assets.simulation.backends.mitsuba.worker.usd.pictures import read_picture, texture_of
from sim_assets.simulation.backends.mitsuba.worker.usd.reading import Reading, source_of
from sim_assets.simulation.worker.description import Texture
from sim_assets.simulation.worker.mdl_presets import COMPUTED, Preset, TextureFile, presets_in

_CHANNELS = {"r": 0, "g": 1, "b": 2, "a": 3}
_LUMINANCE = np.array([0.2126, 0.7152, 0.0722])
_OMNI_WHITE = 1000 * math.pi
"""The `emissive_intensity` that is taken for white."""
_OMNI_REFLECTANCE = 0.08
"""At a `specular_level` of 1."""
_TINTED_GLASS_OPACITY = 0.25
_OTHER_DEFAULTS: dict[str, dict[str, Any]] = {
    "OmniPBR_Opacity": {"enable_opacity": True},
    "SimPBR": {"enable_ORM_texture": True},
}
"""Materials with OmniPBR's inputs, and where their defaults differ."""


class Laying(NamedTuple):
    """Where a texture is read."""

    primvar: str | None = None
    """None for the mesh's first set of coordinates."""
    scale: tuple[float, ...] = (1, 1)
    rotation_deg: float = 0
    translation: tuple[float, ...] = (0, 0)
    projection: Literal["object", "world"] | None = None
    """Instead of any primvar: from the six sides of a box, in that frame."""
    repeats: bool = True


@dataclass(frozen=True, eq=False)
class Material:
    """Its colours are linear. The other fields are a part's."""

    name: str = ""
    colour: np.ndarray = field(default_factory=lambda: np.ones(3))
    colour_primvar: str | None = None
    """Takes the place of `colour`, on a mesh that has it."""
    texture: Texture | None = None
    laying: Laying = field(default_factory=Laying)
    glow: np.ndarray = field(default_factory=lambda: np.zeros(3))
    opacity: float = 1
    reflectance: float = 0.04
    roughness: float = 0.5
    metallic: float = 0
    refraction: float = 1


UNBOUND = Material(colour=np.full(3, 0.18), colour_primvar="displayColor")


class _Levels(NamedTuple):
    """Of each channel of a map."""

    mean: np.ndarray
    highest: np.ndarray


class Materials:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._omissions = reading.omissions
        self._known: dict[Any, Material] = {}
        self._texture = cache(self._texture_from)
        self._levels = cache(self._levels_from)
        self._presets_in = cache(presets_in)
        self._is_animated = False

    def bound_to(self, prim: Any) -> Material:
        """Directly, through an ancestor or through a collection."""
        binding = UsdShade.MaterialBindingAPI(prim)
        for purpose in (UsdShade.Tokens.full, UsdShade.Tokens.preview):
            material, _ = binding.ComputeBoundMaterial(purpose)
            if material:
                break
        else:
            if binding.GetDirectBindingRel() and binding.GetDirectBindingRel().GetTargets():
                self._omissions.add("materials that are bound but not in the stage", prim.GetPath())
            return UNBOUND
        key = source_of(material.GetPrim())
        if key in self._known:
            return self._known[key]
        self._is_animated = False
        translated = replace(self._translated(material), name=material.GetPrim().GetName())
        if not self._is_animated:
            self._known[key] = translated
        return translated

    def _translated(self, material: Any) -> Material:
        """Isaac Sim prefers the MDL shader, so that comes first."""
        shaders = [material.ComputeSurfaceSource(context)[0] for context in ("mdl", "", "mtlx")]
        kinds = [(_kind_of(shader), shader) for shader in shaders if shader]
        for kind, shader in kinds:
            module = getattr(shader.GetSourceAsset("mdl"), "resolvedPath", "")
            base, values = self._presets_in(module).get(kind, Preset(kind, {}))
            if base.startswith("OmniPBR") or base in _OTHER_DEFAULTS:
                return self._omni_pbr(shader, _OTHER_DEFAULTS.get(base, {}) | values)
            if base.startswith("OmniGlass"):
                return self._omni_glass(shader, values)
            if kind == "UsdPreviewSurface":
                return self._preview_surface(shader)
        what = f"materials of the shader `{kinds[0][0]}`" if kinds else "materials with no surface shader"
        self._omissions.add(what, material.GetPath())
        return UNBOUND

    def _preview_surface(self, shader: Any) -> Material:
        ior = self._constant(shader, "ior", 1.5)
        opacity = self._number(shader, "opacity", 1)
        if threshold := self._constant(shader, "opacityThreshold", 0):
            opacity = float(opacity >= threshold)
        # Most who lower the opacity want a thin sheet. Those who want glass state its index.
        is_glass = opacity < 1 and shader.GetInput("ior") and self._constant(shader, "opacityMode", "") != "presence"
        material = Material(
            glow=np.array(self._constant(shader, "emissiveColor", [0] * 3)),
            opacity=opacity,
            reflectance=((1 - ior) / (1 + ior)) ** 2,
            roughness=self._number(shader, "roughness", 0.5),
            refraction=max(1, ior) if is_glass else 1,
        )
        if self._constant(shader, "useSpecularWorkflow", 0):
            material = replace(material, reflectance=float(np.mean(self._constant(shader, "specularColor", [0] * 3))))
        else:
            material = replace(material, metallic=self._number(shader, "metallic", 0))
        for name in ("normal", "displacement", "emissiveColor", "specularColor"):
            if self._node(shader, name):
                self._leave_out(f"`{name}` maps", shader)
        if self._number(shader, "clearcoat", 0):
            self._leave_out("clear coats", shader)
        return self._with_diffuse_colour(material, shader)

    def _with_diffuse_colour(self, material: Material, shader: Any) -> Material:
        node = self._node(shader, "diffuseColor")
        if node is None:
            return replace(material, colour=np.array(self._constant(shader, "diffuseColor", [0.18] * 3)))
        kind = _kind_of(node)
        if kind.startswith("UsdPrimvarReader"):
            fallback = (np.ones(1) * (self._constant(node, "fallback", None) or 0))[:3] * np.ones(3)
            return replace(material, colour=fallback, colour_primvar=self._constant(node, "varname", None))
        if kind != "UsdUVTexture":
            self._leave_out(f"colours from the node `{kind}`", shader)
            return replace(material, colour=UNBOUND.colour, colour_primvar=UNBOUND.colour_primvar)

        if _source(shader, "diffuseColor").GetBaseName() in _CHANNELS:
            self._leave_out("the choice of one channel for a colour", shader)
        scale = np.array(self._constant(node, "scale", [1] * 4))[:3]
        bias = np.array(self._constant(node, "bias", [0] * 4))[:3]
        is_raw = self._constant(node, "sourceColorSpace", "auto") == "raw"
        # A plain factor stays out of the texels, so that materials share them.
        baked = (tuple(scale), tuple(bias)) if bias.any() else (1, 0)
        texture = self._texture(self._constant(node, "file", None), is_raw, *baked, 0)
        if texture is None:
            return replace(material, colour=np.array(self._constant(node, "fallback", [0.18] * 4))[:3])
        return replace(material, colour=np.ones(3) if bias.any() else scale, texture=texture, laying=self._laying(node))

    def _laying(self, texture: Any) -> Laying:
        wraps = {self._constant(texture, name, "repeat") for name in ("wrapS", "wrapT")}
        laying = Laying(repeats=wraps <= {"repeat", "useMetadata"})
        node = self._node(texture, "st")
        if node and _kind_of(node) == "UsdTransform2d":
            laying = laying._replace(
                scale=tuple(self._constant(node, "scale", (1, 1))),
                rotation_deg=self._constant(node, "rotation", 0),
                translation=tuple(self._constant(node, "translation", (0, 0))),
            )
            node = self._node(node, "in")
        if node and not _kind_of(node).startswith("UsdPrimvarReader"):
            self._leave_out(f"texture coordinates from the node `{_kind_of(node)}`", texture)
        return laying._replace(primvar=self._constant(node, "varname", None) if node else None)

    def _omni_pbr(self, shader: Any, preset: dict[str, Any]) -> Material:
        stated = partial(self._mdl_input, shader, preset)

        def blended(name: str, own_map: str, otherwise: float, orm_channel: int) -> float:
            constant = stated(f"{name}_constant", otherwise)
            influence = stated(f"{name}_texture_influence", 0)
            is_packed = stated("enable_ORM_texture")
            levels = self._levels(stated("ORM_texture" if is_packed else own_map), True) if influence else None
            if levels is None:
                return constant
            mean = levels.mean
            self._leave_out("the detail of roughness, metal and opacity maps", shader)
            return constant + influence * ((mean[orm_channel] if is_packed else mean[:3].mean()) - constant)

        adjustments = stated("albedo_brightness", 1), stated("albedo_add", 0), stated("albedo_desaturation", 0)
        texture = self._texture(stated("diffuse_texture"), _is_raw(shader, preset, "diffuse_texture"), *adjustments)
        colour = np.array(stated("diffuse_tint", [1] * 3)) * (
            1 if texture else stated("diffuse_color_constant", [0.2] * 3)
        )
        glow = np.array(stated("emissive_color", (1, 0.1, 0.1))) * stated("emissive_intensity", 40) / _OMNI_WHITE
        glows = stated("enable_emission", False)
        unread = ["normalmap_texture", "detail_normalmap_texture"]
        if glows:
            unread += ["emissive_color_texture", "emissive_mask_texture"]
        if stated("enable_opacity_texture"):
            unread.append("opacity_texture")
        for name in unread:
            if _is_named(stated(name)):
                self._leave_out(f"`{name}` maps", shader)
                glows = glows and not name.startswith("emissive")
        if stated("enable_clearcoat"):
            self._leave_out("clear coats", shader)
        for name in ("enable_transmission", "uv_space_index"):
            if stated(name):
                self._leave_out(f"the effect of `{name}`", shader)

        opacity = stated("opacity_constant", stated("alpha_constant", 1)) if stated("enable_opacity") else 1
        if threshold := stated("opacity_threshold"):
            opacity = float(opacity >= threshold)
        projection: Literal["object", "world"] = "world" if stated("world_or_object") else "object"
        # `rotation_translation_scale` in the MDL SDK's base.mdl turns last, clockwise, and about the picture's middle.
        rotation_deg = -stated("texture_rotate", 0)
        middle = 0.5 + 0.5j
        moved = complex(*stated("texture_translate", (0, 0))) - middle
        translation = middle + moved * cmath.rect(1, math.radians(rotation_deg))
        return Material(
            colour=colour,
            texture=texture,
            laying=Laying(
                scale=tuple(stated("texture_scale", (1, 1))),
                rotation_deg=rotation_deg,
                translation=(translation.real, translation.imag),
                projection=projection if stated("project_uvw") else None,
            ),
            glow=glow * bool(glows),
            opacity=opacity,
            reflectance=_OMNI_REFLECTANCE * stated("specular_level", 0.5),
            roughness=blended("reflection_roughness", "reflectionroughness_texture", 0.5, 1),
            metallic=blended("metallic", "metallic_texture", 0, 2),
        )

    def _omni_glass(self, shader: Any, preset: dict[str, Any]) -> Material:
        stated = partial(self._mdl_input, shader, preset)
        colour = np.array(stated("glass_color", [1] * 3))
        ior = stated("glass_ior", 1.491)
        for name in ("glass_color_texture", "roughness_texture", "normal_map_texture"):
            if _is_named(stated(name)):
                self._leave_out(f"`{name}` maps", shader)
        return Material(
            colour=colour,
            opacity=_TINTED_GLASS_OPACITY * float(np.clip(1 - colour.min(), 0.01, 1)),
            reflectance=((1 - ior) / (1 + ior)) ** 2,
            roughness=stated("frosting_roughness", 0),
            refraction=1 if stated("thin_walled", False) else max(1, ior),
        )

    def _mdl_input(self, shader: Any, preset: dict[str, Any], name: str, otherwise: Any = None) -> Any:
        """The stage's value goes before that of the material's own file."""
        if node := self._node(shader, name):
            self._leave_out(f"`{name}` from the node `{_kind_of(node)}`", shader)
        value = preset.get(name, otherwise)
        if value is COMPUTED:
            value = otherwise
            if not _source(shader, name):
                self._leave_out(f"the formula for `{name}`", shader)
        if isinstance(value, TextureFile):
            value = Sdf.AssetPath(value.path, value.path)
        return self._constant(shader, name, value)

    def _constant(self, shader: Any, name: str, otherwise: Any) -> Any:
        """An input's value, which may come through node graphs and the material's own inputs."""
        source = _source(shader, name)
        if source is None or UsdShade.Output.IsOutput(source):
            return otherwise
        self._is_animated |= source.ValueMightBeTimeVarying()
        value = source.Get(self._reading.time)
        if value is not None and otherwise is not None and np.shape(value) != np.shape(otherwise):
            self._omissions.add("shader inputs of the wrong type", source.GetPath())
            return otherwise
        return otherwise if value is None else value

    def _node(self, shader: Any, name: str) -> Any:
        """The shader that an input is connected to, or None."""
        source = _source(shader, name)
        return UsdShade.Shader(source.GetPrim()) if source and UsdShade.Output.IsOutput(source) else None

    def _number(self, shader: Any, name: str, otherwise: float) -> float:
        """A map counts as its mean. One of opacity counts as its highest, or a cut-out would make all a ghost."""
        node = self._node(shader, name)
        if node is None:
            return self._constant(shader, name, otherwise)
        if _kind_of(node) != "UsdUVTexture":
            self._leave_out(f"`{name}` from the node `{_kind_of(node)}`", shader)
            return otherwise
        is_raw = self._constant(node, "sourceColorSpace", "") != "sRGB"
        levels = self._levels(self._constant(node, "file", None), is_raw)
        if levels is None:
            return otherwise
        channel = _CHANNELS.get(_source(shader, name).GetBaseName(), 0)
        if levels.mean[channel] != levels.highest[channel]:
            self._leave_out("the detail of roughness, metal and opacity maps", shader)
        level = levels.highest if name == "opacity" else levels.mean
        return float((level * self._constant(node, "scale", [1] * 4) + self._constant(node, "bias", [0] * 4))[channel])

    def _texture_from(self, asset: Any, is_raw: bool, scale: Any, bias: Any, greying: float) -> Texture | None:
        picture = read_picture(asset, is_raw, self._omissions) if _is_named(asset) else None
        if picture is None:
            return None
        colours = picture[..., :3] * np.float32(scale) + np.float32(bias)
        if greying:
            colours += greying * ((colours @ _LUMINANCE)[..., None] - colours)
        return texture_of(colours[None])

    def _levels_from(self, asset: Any, is_raw: bool) -> _Levels | None:
        picture = read_picture(asset, is_raw, self._omissions) if _is_named(asset) else None
        return None if picture is None else _Levels(picture.mean(axis=(0, 1), dtype=float), picture.max(axis=(0, 1)))

    def _leave_out(self, what: str, shader: Any) -> None:
        self._omissions.add(what, shader.GetPath().GetParentPath())


def _source(shader: Any, name: str) -> Any:
    shader_input = shader.GetInput(name)
    return next(iter(shader_input.GetValueProducingAttributes()), None) if shader_input else None


def _is_raw(shader: Any, preset: dict[str, Any], name: str) -> bool:
    """Whether an MDL texture is marked as not being sRGB."""
    if source := _source(shader, name):
        return source.GetColorSpace() == "raw"
    return getattr(preset.get(name), "is_raw", False)


def _is_named(asset: Any) -> bool:
    return bool(getattr(asset, "path", ""))


def _kind_of(shader: Any) -> str:
    """Its id or, for MDL, its name in its file."""
    asset = shader.GetSourceAsset("mdl")
    if _is_named(asset):
        return shader.GetSourceAssetSubIdentifier("mdl") or PurePosixPath(asset.path).stem
    return (shader.GetShaderId() or "unnamed").removeprefix("ND_").removesuffix("_surfaceshader")
