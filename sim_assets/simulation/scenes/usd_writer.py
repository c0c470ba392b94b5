"""A MuJoCo scene as a USD stage: one flat prim per geom, light and camera, in metres with z up."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from pxr import Gf, Sdf, Tf, Usd, UsdGeom, UsdLux, UsdShade, Vt

from sim_assets.common.errors import SimAssetsError
from sim_assets.simulation.worker.messages import Document, Geometry, Light, Mesh, StageMessage

_APERTURE = 20.0
# The intensities that stand for a MuJoCo light of 1. The two renderers' lighting is only roughly alike.
_DISTANT = 3000
_DOME = 1000
_SPHERE = 6e5


def write_stage(
    path: Path, geometry: Geometry, frames: Iterable[np.ndarray], fps: float, animated: bool
) -> StageMessage:
    """Poses the stage as in the first of `frames` and, if `animated`, adds each as a time sample.

    Returns the stage as a worker takes it. Refuses an orthographic camera.
    """
    stage = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.z)
    UsdGeom.SetStageMetersPerUnit(stage, 1)
    stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, "/World").GetPrim())
    meshes = [
        _mesh(stage, f"/World/{Tf.MakeValidIdentifier(mesh['label'])}_{at}", mesh)
        for at, mesh in enumerate(geometry["meshes"])
    ]
    lights = [_light(stage, f"/World/light{at}", light) for at, light in enumerate(geometry["lights"])]
    cameras = {
        name: _camera(stage, f"/World/{Tf.MakeValidIdentifier(name)}_camera{at}", calibration, geometry["clipping_m"])
        for at, (name, calibration) in enumerate(geometry["cameras"].items())
    }
    _shine(UsdLux.DomeLight.Define(stage, "/World/ambient"), geometry["ambient"], _DOME)
    moving = [*meshes, *lights, *cameras.values()]
    operations = [prim.AddTransformOp() for prim in moving]
    for frame, matrices in enumerate(frames):
        for operation, matrix in zip(operations, map(Gf.Matrix4d, matrices.tolist()), strict=True):
            if frame == 0:
                operation.Set(matrix, Usd.TimeCode.Default())
            if animated:
                operation.Set(matrix, frame)
        stage.SetEndTimeCode(frame)
    stage.SetStartTimeCode(0)
    stage.SetTimeCodesPerSecond(fps)
    stage.GetRootLayer().Export(str(path))
    return {
        "usd": str(path),
        "articulations": {},
        "objects": {},
        "cameras": {name: str(camera.GetPath()) for name, camera in cameras.items()},
        "labels": {str(prim.GetPath()): mesh["label"] for prim, mesh in zip(meshes, geometry["meshes"], strict=True)},
        "moving": [str(prim.GetPath()) for prim in moving],
    }


def _mesh(stage: Any, path: str, described: Mesh) -> Any:
    mesh = UsdGeom.Mesh.Define(stage, path)
    points = described["points"].astype(np.float32)
    mesh.CreatePointsAttr(Vt.Vec3fArray.FromNumpy(points))
    mesh.CreateExtentAttr(Vt.Vec3fArray.FromNumpy(np.stack([points.min(axis=0), points.max(axis=0)])))
    mesh.CreateFaceVertexCountsAttr([3] * len(described["triangles"]))
    mesh.CreateFaceVertexIndicesAttr(Vt.IntArray.FromNumpy(described["triangles"].astype(np.int32).ravel()))
    mesh.CreateSubdivisionSchemeAttr(UsdGeom.Tokens.none)
    *shown, opacity = described["rgba"]
    colour = Gf.ConvertDisplayToLinear(Gf.Vec3f(*shown))
    mesh.CreateDisplayColorAttr([colour])
    if not opacity:
        mesh.MakeInvisible()
    material = UsdShade.Material.Define(stage, f"{path}/material")
    shader = UsdShade.Shader.Define(stage, f"{path}/material/surface")
    shader.CreateIdAttr("UsdPreviewSurface")
    shader.CreateInput("diffuseColor", Sdf.ValueTypeNames.Color3f).Set(colour)
    shader.CreateInput("opacity", Sdf.ValueTypeNames.Float).Set(opacity)
    material.CreateSurfaceOutput().ConnectToSource(shader.ConnectableAPI(), "surface")
    UsdShade.MaterialBindingAPI.Apply(mesh.GetPrim()).Bind(material)
    return mesh


def _shine(light: Any, colour: list[float], full: float) -> Any:
    light.CreateIntensityAttr(full * max(colour))
    light.CreateColorAttr(Gf.Vec3f(*colour) / (max(colour) or 1))
    return light


def _light(stage: Any, path: str, described: Light) -> Any:
    if described["directional"]:
        return _shine(UsdLux.DistantLight.Define(stage, path), described["colour"], _DISTANT)
    light = UsdLux.SphereLight.Define(stage, path)
    light.CreateRadiusAttr(0.1)
    UsdLux.ShapingAPI.Apply(light.GetPrim()).CreateShapingConeAngleAttr(described["cone_deg"])
    return _shine(light, described["colour"], _SPHERE)


def _camera(stage: Any, path: str, calibration: Document, clipping_m: list[float]) -> Any:
    if calibration["projection"] != "perspective":
        raise SimAssetsError("An orthographic camera cannot be written as USD. Leave it out with --cameras.")
    (fx, _, cx), (_, fy, cy), _ = calibration["intrinsic_matrix"]
    height, width = calibration["resolution_hw"]
    camera = UsdGeom.Camera.Define(stage, path)
    focal = _APERTURE * fy / height
    camera.CreateFocalLengthAttr(focal)
    camera.CreateVerticalApertureAttr(_APERTURE)
    camera.CreateHorizontalApertureAttr(focal * width / fx)
    camera.CreateHorizontalApertureOffsetAttr(focal * (width / 2 - cx) / fx)
    camera.CreateVerticalApertureOffsetAttr(focal * (cy - height / 2) / fy)
    camera.CreateClippingRangeAttr(Gf.Vec2f(*clipping_m))
    return camera
