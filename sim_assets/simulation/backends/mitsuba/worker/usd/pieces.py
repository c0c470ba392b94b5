"""Walking a stage for all that is to be drawn: a piece for each material of each shape, and the lights."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pxr import Usd, UsdGeom, UsdLux, UsdShade, UsdSkel

from sim_assets.common.errors import SimAssetsError
from sim_assets.simulation.backends.mitsuba.worker.usd import meshes
from sim_assets.simulation.backends.mitsuba.worker.usd.materials import UNBOUND, Material, Materials
from sim_assets.simulation.backends.mitsuba.worker.usd.meshes import Triangles
from sim_assets.simulation.backends.mitsuba.worker.usd.pictures import texture_of
from sim_assets.simulation.backends.mitsuba.worker.usd.reading import Reading, source_of
from sim_assets.simulation.worker.description import Shape, Texture, shape_of
from sim_assets.simulation.worker.usd_marks import OPENGL_LIGHTS

MOST_TRIANGLES = 30_000_000
"""The tracer keeps every instance's own, at about 300 bytes each."""
_MOST_INSTANCES = 1_000_000
_CHILDREN = Usd.TraverseInstanceProxies(Usd.PrimIsActive & Usd.PrimIsLoaded & Usd.PrimHasDefiningSpecifier)
_PALETTE_WIDTH = 1024
_CULLING = "rtx:hydra:faceCulling:enabled"
"""Omniverse heeds `singleSided` only with this setting, which is off by default. `to-usd`'s stages always mean it."""


@dataclass(frozen=True)
class Piece:
    prim: Any
    shape: Shape
    matrix: np.ndarray
    material: Material
    has_coordinates: bool
    is_two_sided: bool
    casts_shadow: bool
    instancer: Any = None
    """The outermost one that placed it. Its prim may be elsewhere in the stage."""


class Walk:
    """Shapes that are not animated are made once, for all instances and moments."""

    def __init__(self, reading: Reading, where: str) -> None:
        self._reading = reading
        self._where = where
        self._materials = Materials(reading)
        self._lasting: dict[Any, Any] = {}
        self._passing: dict[Any, Any] = {}
        self._lights: list[Any] = []
        marks = reading.stage.GetRootLayer().customLayerData
        self._culls = bool(marks.get("renderSettings", {}).get(_CULLING) or marks.get(OPENGL_LIGHTS))

    def everything(self) -> tuple[list[Piece], list[Any]]:
        """The pieces and the prims of the lights, at the reading's moment."""
        self._passing = {}
        self._lights = []
        pieces = list(self._under(self._reading.stage.GetPseudoRoot()))
        self._require_few(sum(len(piece.shape.corners) for piece in pieces) // 3, MOST_TRIANGLES, "triangles")
        return [self._right_side_out(piece) for piece in pieces], self._lights

    def _under(self, prim: Any, purpose: str = UsdGeom.Tokens.default_) -> Iterator[Piece]:
        reading = self._reading
        if reading.value(prim, "visibility") == UsdGeom.Tokens.invisible or prim.IsA(UsdShade.Material):
            return
        if prim.HasAttribute("purpose") and prim.GetAttribute("purpose").HasAuthoredValue():
            purpose = reading.value(prim, "purpose")
        is_drawn = purpose not in (UsdGeom.Tokens.guide, UsdGeom.Tokens.proxy)
        if prim.IsA(UsdGeom.PointInstancer):
            yield from self._instances(prim) if is_drawn else ()
            return
        if is_drawn and prim.HasAPI(UsdLux.LightAPI):
            self._lights.append(prim)
        if is_drawn and prim.IsA(UsdGeom.Gprim):
            yield from self._pieces(prim)
        elif prim.IsA(UsdSkel.Root):
            reading.omissions.add("the bending of skeletons", prim.GetPath())
        for child in prim.GetFilteredChildren(_CHILDREN):
            if prim.IsAbstract() or not child.IsAbstract():  # a class is drawn only as an instancer's prototype
                yield from self._under(child, purpose)

    def _instances(self, prim: Any) -> Iterator[Piece]:
        reading = self._reading
        instancer = UsdGeom.PointInstancer(prim)
        chosen = np.array(reading.value(prim, "protoIndices", ()), int)
        self._require_few(len(chosen), _MOST_INSTANCES, "instances")
        prototypes = [reading.stage.GetPrimAtPath(path) for path in instancer.GetPrototypesRel().GetTargets()]
        transforms = instancer.ComputeInstanceTransformsAtTime(
            reading.time, reading.time, instancer.IncludeProtoXform, instancer.IgnoreMask
        )
        is_whole = all(prototype and not prim.GetPath().HasPrefix(prototype.GetPath()) for prototype in prototypes)
        if len(transforms) != len(chosen) or not is_whole:
            reading.omissions.add("point instancers whose prototypes or arrays do not fit", prim.GetPath())
            return
        if not len(chosen):
            return
        for primvar in UsdGeom.PrimvarsAPI(prim).GetPrimvarsWithAuthoredValues():
            if primvar.GetInterpolation() != UsdGeom.Tokens.constant:
                reading.omissions.add("primvars with a value for each instance", primvar.GetAttr().GetPath())
        is_shown = np.array(instancer.ComputeMaskAtTime(reading.time) or True, bool)
        placed = reading.matrix(prim) @ np.array(transforms).transpose(0, 2, 1)
        lights = len(self._lights)
        for number, prototype in enumerate(prototypes):
            matrices = placed[is_shown & (chosen == number)]
            from_world = np.linalg.pinv(reading.matrix(prototype))
            pieces = list(self._under(prototype))
            self._require_few(len(pieces) * len(matrices), _MOST_INSTANCES, "instances")
            for piece in pieces:
                for matrix in matrices @ from_world @ piece.matrix:
                    yield replace(piece, matrix=matrix, instancer=prim)
        for light in self._lights[lights:]:
            reading.omissions.add("lights in point instancers", light.GetPath())
        del self._lights[lights:]

    def _pieces(self, prim: Any) -> Iterator[Piece]:
        reading = self._reading
        key = source_of(prim)
        is_lasting = key in self._lasting or not _is_animated(prim)
        made = (self._lasting if is_lasting else self._passing).setdefault(key, {})
        if "triangles" not in made:
            made["triangles"] = meshes.triangles_of(prim, reading)
            made["shares"] = made["triangles"] and self._shares(prim, made["triangles"])
        triangles = made["triangles"]
        matrix = reading.matrix(prim)
        if triangles is None or not np.isfinite(matrix).all():
            return

        for subset, chosen in made["shares"].items():
            material = self._materials.bound_to(prim.GetChild(subset) if subset else prim)
            material = self._with_constants(material, prim)
            is_in_world = material.texture and material.laying.projection == "world"
            look = (
                subset,
                material.laying,
                material.colour_primvar,
                bool(material.texture),
                is_in_world and matrix.tobytes(),
            )
            if look not in made:
                made[look] = self._shape(prim, triangles, chosen, material, matrix)
            shape, has_coordinates, palette = made[look]
            if palette:
                material = replace(material, colour=np.ones(3), texture=palette)
            # Omniverse's own attributes. Its renderer shows both sides of a mesh, whatever `doubleSided` says.
            is_two_sided = not (self._culls and reading.value(prim, "singleSided", False))
            casts_shadow = not self._constant(prim, "doNotCastShadows")
            yield Piece(prim, shape, matrix, material, has_coordinates, is_two_sided, casts_shadow)

    def _shares(self, prim: Any, triangles: Triangles) -> dict[str, np.ndarray]:
        """The triangles of each subset that has a material, by its name, and under "" the rest."""
        is_left = np.ones(len(triangles.faces), bool)
        shares = {}
        for subset in UsdGeom.Subset.GetGeomSubsets(UsdGeom.Imageable(prim), UsdGeom.Tokens.face):
            child = subset.GetPrim()
            is_bound = any(name.startswith("material:binding") for name in child.GetAuthoredPropertyNames())
            if is_bound or subset.GetFamilyNameAttr().Get() == UsdShade.Tokens.materialBind:
                is_in = is_left & np.isin(triangles.faces[:, 0], self._reading.value(child, "indices", ()))
                shares[child.GetName()] = np.flatnonzero(is_in)
                is_left &= ~is_in
        shares[""] = np.flatnonzero(is_left)
        return {name: chosen for name, chosen in shares.items() if len(chosen)}

    def _with_constants(self, material: Material, prim: Any) -> Material:
        """With the primvars that it reads, where they are the same all over."""
        if material.colour_primvar is None:
            return material
        if material.colour is UNBOUND.colour and (opacity := self._constant(prim, "displayOpacity")) is not None:
            material = replace(material, opacity=opacity)
        colour = self._constant(prim, material.colour_primvar)
        if colour is None:
            return material
        return replace(material, colour=(np.ones(1) * colour)[:3] * np.ones(3), colour_primvar=None)

    def _constant(self, prim: Any, name: Any) -> Any:
        primvar = UsdGeom.PrimvarsAPI(prim).FindPrimvarWithInheritance(name)
        value = primvar.ComputeFlattened(self._reading.time) if primvar else None
        if value is None or not primvar.GetTypeName().isArray:
            return value
        return value[0] if len(value) == 1 else None

    def _shape(
        self, prim: Any, triangles: Triangles, chosen: np.ndarray, material: Material, matrix: np.ndarray
    ) -> tuple[Shape, bool, Texture | None]:
        """Also whether it has texture coordinates, and the texture of its triangles' own colours, if any."""
        reading = self._reading
        positions = triangles.positions[chosen]
        normals = triangles.normals[chosen]
        colours = (
            meshes.primvar_values(triangles, prim, material.colour_primvar, reading)
            if material.colour_primvar
            else None
        )
        if colours is not None:
            palette, uv = _palette(colours[chosen].mean(axis=1)[:, :3])
            return shape_of(positions, normals, uv), False, palette

        laying = material.laying
        if material.texture and laying.projection:
            frame = reading.in_stage(matrix) if laying.projection == "world" else np.eye(4)
            st = meshes.projected(positions @ frame[:3, :3].T + frame[:3, 3])
            return shape_of(positions, normals, meshes.laid(st, laying)), True, None
        sets = meshes.coordinate_sets(prim)
        name = laying.primvar if laying.primvar in sets else next(iter(sets), None)
        found = meshes.primvar_values(triangles, prim, name, reading) if name else triangles.st
        if found is None:
            if material.texture:
                reading.omissions.add("textures on meshes with no texture coordinates", prim.GetPath())
            return shape_of(positions, normals), False, None
        uv = meshes.laid(found[chosen], laying)
        if material.texture and not laying.repeats and np.abs(uv - 0.5).max() > 0.501:
            reading.omissions.add("wrap modes other than `repeat`", prim.GetPath())
        return shape_of(positions, normals, uv), True, None

    def _right_side_out(self, piece: Piece) -> Piece:
        """A mirroring transform would turn its triangles inside out."""
        if np.linalg.det(piece.matrix) >= 0:
            return piece
        mirrored = self._lasting if source_of(piece.prim) in self._lasting else self._passing
        if piece.shape not in mirrored:
            corners = piece.shape.corners[::-1].copy()
            corners["normal"] *= -1
            mirrored[piece.shape] = Shape(corners)
        return replace(piece, shape=mirrored[piece.shape])

    def _require_few(self, count: int, most: int, noun: str) -> None:
        if count > most:
            raise SimAssetsError(
                f"{self._where}: has {count:,} {noun}, and the path tracer takes {most:,}. "
                "Deactivate what no camera sees, such as the other environments."
            )


def _is_animated(prim: Any) -> bool:
    """Whether its shape is, as opposed to its place."""
    attributes = (attribute for attribute in prim.GetAuthoredAttributes() if attribute.ValueMightBeTimeVarying())
    return any(not attribute.GetName().startswith(("xformOp", "visibility")) for attribute in attributes)


def _palette(colours: np.ndarray) -> tuple[Texture, np.ndarray]:
    """A texel for each triangle, and the coordinates that put its three corners in the middle of that."""
    height = -(-len(colours) // _PALETTE_WIDTH)
    texels = np.zeros((height * _PALETTE_WIDTH, 3))
    texels[: len(colours)] = colours
    rows, columns = np.divmod(np.arange(len(colours)), _PALETTE_WIDTH)
    uv = np.stack([(columns + 0.5) / _PALETTE_WIDTH, (rows + 0.5) / height], axis=1)
    return texture_of(texels.reshape(1, height, _PALETTE_WIDTH, 3)), np.repeat(uv, 3, axis=0)
