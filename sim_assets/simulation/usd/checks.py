"""Checking the names in a stage description against the stage, before a simulator spends a minute starting."""

import difflib
from pathlib import Path
from typing import Any

from pxr import Sdf, Tf, Usd, UsdGeom, UsdPhysics

from sim_assets.common.errors import SimAssetsError, SimulationFailed
from sim_assets.simulation.options import Stage


def check_stage(path: Path, described: Stage, where: str) -> None:
    try:
        stage = Usd.Stage.Open(str(path))
    except Tf.ErrorException:
        raise SimulationFailed(f"{path}: is missing, or is not a USD stage. Restore it, or correct `usd`.") from None
    if errors := stage.GetCompositionErrors():
        cause = " ".join(str(errors[0]).split())
        raise SimulationFailed(
            f"{path}: refers to something that is missing ({cause}). Restore it, or flatten the stage."
        )
    if UsdGeom.GetStageMetersPerUnit(stage) != 1:
        raise SimAssetsError(
            f"{path}: its unit is not the metre, which recorded poses are in. Set `metersPerUnit` to 1."
        )
    every = list(stage.Traverse(Usd.TraverseInstanceProxies()))

    def under(prim: Any) -> list[Any]:
        return list(Usd.PrimRange(prim, Usd.TraverseInstanceProxies()))

    wanted = (
        ("cameras", "camera", described.cameras, lambda prim: prim.IsA(UsdGeom.Camera)),
        (
            "articulations",
            "articulation",
            described.articulations,
            lambda prim: any(each.HasAPI(UsdPhysics.ArticulationRootAPI) for each in under(prim)),
        ),
        ("objects", "rigid body", described.objects, lambda prim: prim.HasAPI(UsdPhysics.RigidBodyAPI)),
    )
    for key, noun, prims, fits in wanted:
        for name, named in prims.items():
            prim = Sdf.Path.IsValidPathString(named) and named.startswith("/") and stage.GetPrimAtPath(named)
            if not prim or not fits(prim):
                known = difflib.get_close_matches(named, [str(each.GetPath()) for each in every if fits(each)], 5, 0)
                raise SimAssetsError(
                    f"{where}: `{key}.{name}` is {named}, which is no {noun} in {path}. "
                    f"Choose among: {', '.join(known) or 'none'}."
                )
    if "robot" in described.articulations:
        joints = [
            each.GetName()
            for each in under(stage.GetPrimAtPath(described.articulations["robot"]))
            if each.IsA(UsdPhysics.Joint)
        ]
        for name in [*described.joints, *(described.gripper.joints if described.gripper else ())]:
            if name not in joints:
                raise SimAssetsError(
                    f"{where}: the robot in {path} has no joint `{name}`. Choose among: {', '.join(joints)}."
                )
