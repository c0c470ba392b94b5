"""Keeping OmniGlass from casting shadows, in the session layer, so that the stage's own files never change."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pxr import Sdf, Usd, UsdGeom, UsdShade

_FLAG = "primvars:doNotCastShadows"


def _is_glass(prim: Any) -> bool:
    binding = UsdShade.MaterialBindingAPI(prim)
    if not prim.IsA(UsdGeom.Mesh) or binding.GetMaterialBindSubsets():
        return False
    material = binding.ComputeBoundMaterial()[0]
    shader = material and material.ComputeSurfaceSource("mdl")[0]
    asset = shader and shader.GetSourceAsset("mdl")
    return (
        bool(asset)
        and asset.path.rpartition("/")[2] == "OmniGlass.mdl"
        and shader.GetSourceAssetSubIdentifier("mdl") == "OmniGlass"
    )


@contextmanager
def glass_without_shadows(stage: Any) -> Iterator[list[str]]:
    """Gives the meshes that it changed. Afterwards the session layer says of them what it said before."""
    session = stage.GetSessionLayer()
    saved = Sdf.Layer.CreateAnonymous()
    meshes = [prim for prim in stage.Traverse() if _is_glass(prim)]
    paths = [prim.GetPath().AppendProperty(_FLAG) for prim in meshes]
    with Usd.EditContext(stage, session):
        for prim, path in zip(meshes, paths, strict=True):
            if session.GetPropertyAtPath(path):
                Sdf.CreatePrimInLayer(saved, prim.GetPath())
                Sdf.CopySpec(session, path, saved, path)
            prim.CreateAttribute(_FLAG, Sdf.ValueTypeNames.Bool).Set(True)
    try:
        yield [str(prim.GetPath()) for prim in meshes]
    finally:
        with Usd.EditContext(stage, session):
            for prim, path in zip(meshes, paths, strict=True):
                prim.RemoveProperty(_FLAG)
                if saved.GetPropertyAtPath(path):
                    Sdf.CopySpec(saved, path, session, path)
