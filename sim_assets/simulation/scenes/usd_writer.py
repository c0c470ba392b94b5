"""A MuJoCo scene as a USD stage: one flat prim per part, light and camera, in metres with z up."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from pxr import Gf, Sdf, Tf, Usd, UsdGeom, UsdLux, UsdSemantics, UsdShade, Vt

from sim_assets.simulation.scenes.usd_materials import Materials
from sim_assets.simulation.worker import cube_maps
from sim_assets.simulation.worker.description import NO_TEXTURE, Description, Shape, scales_of, unpacked
from sim_assets.simulation.worker.messages import Geometry, StageMessage
from sim_assets.simulation.worker.usd_marks import ATTENUATION, HEADLIGHT, OPENGL_LIGHTS, RESOLUTION, WHITE_NITS

_TYPES = Sdf.ValueTypeNames
_APERTURE = 20.0
_APERTURES_PER_M = 10
_SMALLEST_BULB_M = 0.001
_SKY_HEIGHT = 512


def write_stage(
    path: Path, geometry: Geometry, frames: Iterable[np.ndarray], fps: float, animated: bool, textures: Path
) -> StageMessage:
    """Poses the stage as in the first of `frames` and, if `animated`, adds each as a time sample.

    The pictures go to the folder `textures`, and the stage looks for it beside itself. Returns the stage as a worker
    takes it.
    """
    description = unpacked(geometry["description"])
    stage = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.z)
    UsdGeom.SetStageMetersPerUnit(stage, 1)
    stage.GetRootLayer().customLayerData = {OPENGL_LIGHTS: True}
    stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, "/World").GetPrim())
    materials = Materials(stage, description.textures, textures)
    labels = geometry["labels"]
    meshes = [
        _mesh(stage, f"/World/{Tf.MakeValidIdentifier(label)}_{at}", shape, part, label, materials)
        for at, (shape, part, label) in enumerate(zip(description.shapes, description.parts, labels, strict=True))
    ]
    lights = [
        _light(stage, f"/World/light{at}", row, geometry["centre_m"]) for at, row in enumerate(description.lights)
    ]
    cameras = {
        name: _camera(stage, f"/World/{Tf.MakeValidIdentifier(name)}_camera{at}", name, row, geometry["resolution"])
        for at, (name, row) in enumerate(zip(geometry["cameras"], description.cameras, strict=True))
    }
    _domes(stage, description, materials)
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
    stage.SetFramesPerSecond(fps)
    stage.GetRootLayer().Export(str(path))
    return {
        "usd": str(path),
        "articulations": {},
        "objects": {},
        "cameras": {name: str(camera.GetPath()) for name, camera in cameras.items()},
        "labels": {str(prim.GetPath()): label for prim, label in zip(meshes, labels, strict=True)},
        "moving": [str(prim.GetPath()) for prim in moving],
    }


def has_coordinates(path: Path) -> bool:
    """Whether any mesh of a stage that `write_stage` wrote has texture coordinates."""
    stage = Usd.Stage.Open(str(path))
    return any(prim.HasAttribute("primvars:st") for prim in stage.Traverse())


def _mesh(stage: Any, path: str, shape: Shape, part: Any, label: str, materials: Materials) -> Any:
    """At the part's size, so that its transform is rigid."""
    mesh = UsdGeom.Mesh.Define(stage, path)
    prim = mesh.GetPrim()
    scale = scales_of(part)
    points, indices = _distinct(shape.corners["position"] * scale)
    mesh.CreatePointsAttr(Vt.Vec3fArray.FromNumpy(points))
    mesh.CreateExtentAttr(Vt.Vec3fArray.FromNumpy(np.stack([points.min(axis=0), points.max(axis=0)])))
    mesh.CreateFaceVertexCountsAttr(Vt.IntArray.FromNumpy(np.full(len(indices) // 3, 3, np.int32)))
    mesh.CreateFaceVertexIndicesAttr(indices)
    mesh.CreateSubdivisionSchemeAttr(UsdGeom.Tokens.none)
    normals = shape.corners["normal"] / scale
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    mesh.CreateNormalsAttr(Vt.Vec3fArray.FromNumpy(normals.astype(np.float32)))
    mesh.SetNormalsInterpolation(UsdGeom.Tokens.faceVarying)

    primvars = UsdGeom.PrimvarsAPI(prim)
    material, st = materials.coat(shape, part)
    if np.ptp(st, axis=0).any():
        coordinates = Vt.Vec2fArray.FromNumpy(st.astype(np.float32))
        primvars.CreatePrimvar("st", _TYPES.TexCoord2fArray, UsdGeom.Tokens.faceVarying).Set(coordinates)
    UsdShade.MaterialBindingAPI.Apply(prim).Bind(material)
    mesh.CreateDisplayColorAttr([materials.mean_colour(part)])
    UsdSemantics.LabelsAPI.Apply(prim, "class").CreateLabelsAttr([label])
    # `singleSided` and `doNotCastShadows` are Omniverse's.
    if part["two_sided"]:
        mesh.CreateDoubleSidedAttr(True)
    else:
        prim.CreateAttribute("singleSided", _TYPES.Bool).Set(True)
    if not part["casts_shadow"]:
        primvars.CreatePrimvar("doNotCastShadows", _TYPES.Bool).Set(True)
    return mesh


def _distinct(positions: np.ndarray) -> tuple[np.ndarray, Any]:
    """The points, and each corner's."""
    positions = np.ascontiguousarray(positions, np.float32)
    _, firsts, indices = np.unique(positions.view("V12").ravel(), return_index=True, return_inverse=True)
    return positions[firsts], Vt.IntArray.FromNumpy(indices.astype(np.int32))


def _shine(light: Any, colour: np.ndarray, full: float) -> None:
    """`full` is the intensity that stands for a level of 1."""
    light.CreateIntensityAttr(full * float(colour.max()))
    light.CreateColorAttr(Gf.Vec3f(*(colour / (colour.max() or 1)).tolist()))


def _light(stage: Any, path: str, row: Any, centre_m: list[float]) -> Any:
    if row["directional"]:
        light = UsdLux.DistantLight.Define(stage, path)
        light.CreateAngleAttr(2 * math.degrees(row["radius"]))
        light.CreateNormalizeAttr(True)
        _shine(light, row["colour"], math.pi * WHITE_NITS)
    else:
        light = UsdLux.SphereLight.Define(stage, path)
        radius = max(float(row["radius"]), _SMALLEST_BULB_M)
        light.CreateRadiusAttr(radius)
        # By the inverse square, it is as bright as MuJoCo's at the middle of the scene.
        distance = max(math.dist(row["position"], centre_m), radius)
        gain = distance**2 / (float(row["attenuation"] @ [1, distance, distance**2]) or 1)
        _shine(light, row["colour"], WHITE_NITS * gain / radius**2)
        light.GetPrim().CreateAttribute(ATTENUATION, _TYPES.Float3).Set(Gf.Vec3f(*(row["attenuation"] * gain).tolist()))
    light.CreateSpecularAttr(float(row["shine"]))
    if not row["casts_shadow"]:
        UsdLux.ShadowAPI.Apply(light.GetPrim()).CreateShadowEnableAttr(False)
    if row["cos_outer"] >= -1:
        inner, outer = (math.degrees(math.acos(row[name])) for name in ("cos_inner", "cos_outer"))
        shaping = UsdLux.ShapingAPI.Apply(light.GetPrim())
        shaping.CreateShapingConeAngleAttr(outer)
        shaping.CreateShapingConeSoftnessAttr(1 - inner / outer if outer else 0)
        shaping.CreateShapingFocusAttr(float(row["exponent"]))
    return light


def _domes(stage: Any, description: Description, materials: Materials) -> None:
    """One that lights and is not seen and, for the sky, one that is seen and lights nothing."""
    ambient = UsdLux.DomeLight.Define(stage, "/World/ambient")
    _shine(ambient, description.ambient + description.headlight / 2, WHITE_NITS)
    ambient.GetPrim().CreateAttribute(HEADLIGHT, _TYPES.Color3f).Set(Gf.Vec3f(*description.headlight.tolist()))
    ambient.GetPrim().CreateAttribute("visibleInPrimaryRay", _TYPES.Bool).Set(False)
    if description.sky == NO_TEXTURE:
        return
    sky = UsdLux.DomeLight.Define(stage, "/World/sky")
    sky.CreateIntensityAttr(WHITE_NITS)
    sky.CreateDiffuseAttr(0)
    sky.CreateTextureFormatAttr(UsdLux.Tokens.latlong)
    sky.OrientToStageUpAxis()
    latitudes = (0.5 - (np.arange(_SKY_HEIGHT)[:, None] + 0.5) / _SKY_HEIGHT) * np.pi
    longitudes = (1 - (np.arange(2 * _SKY_HEIGHT) + 0.5) / _SKY_HEIGHT) * np.pi
    around = np.cos(latitudes)
    directions = np.broadcast_arrays(around * np.sin(longitudes), np.sin(latitudes), around * np.cos(longitudes))
    picture = cube_maps.look_up(description.textures[description.sky].faces, np.stack(directions, axis=-1))
    sky.CreateTextureFileAttr(materials.store(picture))


def _camera(stage: Any, path: str, name: str, row: Any, resolution: list[int]) -> Any:
    height, width = resolution
    (fx, fy), (cx, cy) = row["focal_px"].tolist(), row["centre_px"].tolist()
    camera = UsdGeom.Camera.Define(stage, path)
    camera.GetPrim().SetDisplayName(name)
    if row["orthographic"]:
        camera.CreateProjectionAttr(UsdGeom.Tokens.orthographic)
        focal = float(_APERTURES_PER_M)
    else:
        focal = _APERTURE * fy / height
        camera.CreateFocalLengthAttr(focal)
    camera.CreateVerticalApertureAttr(focal * height / fy)
    camera.CreateHorizontalApertureAttr(focal * width / fx)
    camera.CreateHorizontalApertureOffsetAttr(focal * (width / 2 - cx) / fx)
    camera.CreateVerticalApertureOffsetAttr(focal * (cy - height / 2) / fy)
    camera.CreateClippingRangeAttr(Gf.Vec2f(float(row["near"]), float(row["far"])))
    camera.GetPrim().CreateAttribute(RESOLUTION, _TYPES.Int2).Set(Gf.Vec2i(height, width))
    return camera
