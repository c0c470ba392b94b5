"""Checking the names in a stage description against the stage, before a simulator spends a minute starting."""

import difflib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pxr import Sdf, Tf, Usd, UsdGeom, UsdPhysics

from sim_assets.common.errors import SimAssetsError, SimulationFailed
from sim_assets.common.lfs import pointer_message
from sim_assets.simulation.options import Stage


def check_stage(path: Path, described: Stage, where: str) -> None:
    """Refuses a stage that is not whole or not in metres, and a prim or joint that is not what it is described as."""
    try:
        stage = Usd.Stage.Open(str(path))
    except Tf.ErrorException:
        damage = f"{path}: is missing, or is not a USD stage. Restore it, or correct `usd`."
        raise SimulationFailed(pointer_message(path) or damage) from None
    if errors := stage.GetCompositionErrors():
        for layer in stage.GetUsedLayers():
            for named in layer.GetCompositionAssetDependencies():
                if pointer := pointer_message(layer.ComputeAbsolutePath(named)):
                    raise SimulationFailed(pointer)
        cause = " ".join(str(errors[0]).split())
        raise SimulationFailed(
            f"{path}: refers to something that is missing ({cause}). Restore it, or flatten the stage."
        )
    if UsdGeom.GetStageMetersPerUnit(stage) != 1:
        raise SimAssetsError(
            f"{path}: its unit is not the metre, which recorded poses are in. Set `metersPerUnit` to 1."
        )

    def check_prims(key: str, prims: Mapping[str, str], noun: str, fits: Callable[[Any], bool]) -> None:
        for name, named in prims.items():
            prim = _prim_at(stage, named)
            if prim and fits(prim):
                continue
            fitting = [str(other.GetPath()) for other in stage.Traverse(Usd.TraverseInstanceProxies()) if fits(other)]
            nearest = difflib.get_close_matches(named, fitting, n=5, cutoff=0)
            raise SimAssetsError(
                f"{where}: `{key}.{name}` is {named}, which is no {noun} in {path}. "
                f"Choose among: {', '.join(nearest) or 'none'}."
            )

    check_prims("cameras", described.cameras, "camera", lambda prim: prim.IsA(UsdGeom.Camera))
    check_prims("articulations", described.articulations, "articulation", _is_articulation)
    check_prims("objects", described.objects, "rigid body", lambda prim: prim.HasAPI(UsdPhysics.RigidBodyAPI))
    if "robot" not in described.articulations:
        return
    robot = stage.GetPrimAtPath(described.articulations["robot"])
    joints = [prim.GetName() for prim in _under(robot) if prim.IsA(UsdPhysics.Joint)]
    fingers = described.gripper.joints if described.gripper else []
    for name in [*described.joints, *fingers]:
        if name not in joints:
            raise SimAssetsError(
                f"{where}: the robot in {path} has no joint `{name}`. Choose among: {', '.join(joints)}."
            )


def _prim_at(stage: Any, named: str) -> Any:
    if not named.startswith("/") or not Sdf.Path.IsValidPathString(named):
        return None
    return stage.GetPrimAtPath(named)


def _under(prim: Any) -> list[Any]:
    return list(Usd.PrimRange(prim, Usd.TraverseInstanceProxies()))


def _is_articulation(prim: Any) -> bool:
    return any(part.HasAPI(UsdPhysics.ArticulationRootAPI) for part in _under(prim))
