"""Checking the names in a stage description against the stage, before a simulator spends a minute starting."""

import difflib
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pxr import Pcp, Sdf, Tf, Usd, UsdGeom, UsdPhysics

from sim_assets.common.errors import SimAssetsError, SimulationFailed
from sim_assets.common.lfs import pointer_message
from sim_assets.simulation.options import Stage
from sim_assets.simulation.worker.usd_marks import ENVIRONMENT
from sim_assets.simulation.worker.usd_warnings import without_warnings

_ASSET = re.compile("@([^@]+)@")
_REMOTE = re.compile(r"^(\w{2,}):/+")
"""USD drops one of the two slashes."""
_ROBOT_SIZES_M = (0.03, 20)
"""A robot that is a hundred times too small or too large is outside these."""


def open_stage(path: Path) -> Any:
    """Refuses a root file that cannot be read, and a layer that Git LFS has not fetched."""
    try:
        with without_warnings():
            stage = Usd.Stage.Open(str(path))
    except Tf.ErrorException as error:
        cause = " ".join(error.args[0].commentary.split())
        damage = f"{path}: is missing, or is not a USD stage ({cause}). Restore it, or correct `usd`."
        raise SimulationFailed(pointer_message(path) or damage) from None
    if stage.GetCompositionErrors():
        for layer in stage.GetUsedLayers():
            for named in layer.GetCompositionAssetDependencies():
                if pointer := pointer_message(layer.ComputeAbsolutePath(named)):
                    raise SimulationFailed(pointer)
    return stage


def check_stage(path: Path, described: Stage, where: str) -> None:
    """Refuses a stage that is not whole or not in metres, and a prim or joint that is not what it is described as."""
    stage = open_stage(path)
    if errors := stage.GetCompositionErrors():
        raise SimulationFailed(
            f"{path}: refers to something that is missing ({_in_words(errors[0])}). Restore it, or flatten the stage."
        )
    if UsdGeom.GetStageMetersPerUnit(stage) != 1:
        raise SimAssetsError(
            f"{path}: its unit is not the metre, which recorded poses are in. Set `metersPerUnit` to 1."
        )
    _check_names(stage, path, described, where)


def check_for_tracing(path: Path, described: Stage, where: str) -> list[list[str]]:
    """As `check_stage`, in any unit. Returns what it refers to in vain, unless a recorded body needs that file."""
    stage = open_stage(path)
    bodies = [*described.articulations.values(), *described.objects.values()]
    needed = [Sdf.Path(named) for named in bodies if _is_path(named)]
    unresolved = []
    for error in stage.GetCompositionErrors():
        site = error.rootSite.path
        named = _ASSET.search(str(error))
        if error.errorType not in (Pcp.ErrorType_InvalidAssetPath, Pcp.ErrorType_InvalidSublayerPath) or not named:
            unresolved.append(["references that do not resolve", str(site)])
            continue
        asset, is_remote = _REMOTE.subn(r"\1://", named[1])
        for body in needed:
            if site.HasPrefix(body) or (body.HasPrefix(site) and not stage.GetPrimAtPath(body)):
                fault = "remote, and never fetched" if is_remote else "missing or damaged"
                raise SimulationFailed(
                    f"{path}: {body} needs {asset}, which is {fault}. Refer to a copy on this machine, such as "
                    "Isaac Sim's Collect Asset makes."
                )
        unresolved.append(["remote layers, which are never fetched" if is_remote else "missing layers", asset])
    for name in (described.joint_order or {}).keys() - described.articulations.keys():
        raise SimAssetsError(
            f"{where}: `joint_order` has `{name}`, which `articulations` lacks. Use a name from there."
        )
    for key in ("metersPerUnit", "upAxis"):
        if bodies and not stage.HasAuthoredMetadata(key):
            raise SimAssetsError(
                f"{path}: states no `{key}`, so recorded poses cannot be placed in it. State it in that file: "
                'Isaac Lab has `metersPerUnit = 1` and `upAxis = "Z"`.'
            )
    _check_names(stage, path, described, where)
    _check_one_environment(described, where)
    _check_size(stage, path, described)
    return unresolved


def _check_one_environment(described: Stage, where: str) -> None:
    """Recorded positions count from one origin."""
    named = [*described.articulations.values(), *described.objects.values()]
    if not named:
        return
    found = sorted({match[0] for match in map(ENVIRONMENT.match, [*named, *described.cameras.values()]) if match})
    if len(found) > 1:
        raise SimAssetsError(f"{where}: names prims in both {found[0]} and {found[1]}. Take all from one environment.")


def _check_size(stage: Any, path: Path, described: Stage) -> None:
    """USD does not convert a layer in another unit, and a new stage is often in centimetres."""
    bounds = UsdGeom.BBoxCache(stage.GetStartTimeCode(), [UsdGeom.Tokens.default_, UsdGeom.Tokens.render])
    unit_m = UsdGeom.GetStageMetersPerUnit(stage)
    sizes = {}
    for named in described.articulations.values():
        box = bounds.ComputeWorldBound(stage.GetPrimAtPath(named)).ComputeAlignedRange()
        if not box.IsEmpty():
            sizes[named] = box.GetSize().GetLength() * unit_m
    least, most = _ROBOT_SIZES_M
    if sizes and not any(least <= size <= most for size in sizes.values()):
        named, size = next(iter(sizes.items()))
        raise SimAssetsError(
            f"{path}: with its `metersPerUnit` of {unit_m:g}, {named} is {size:.3g} m across, where a robot has "
            f"{least:g} to {most:g} m. Correct that unit, or scale what the stage refers to in another."
        )


def _in_words(error: Any) -> str:
    return " ".join(str(error).split())


def _check_names(stage: Any, path: Path, described: Stage, where: str) -> None:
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
    names: dict[str, str] = {}
    for name, named in [*described.articulations.items(), *described.objects.items()]:
        if named in names:
            raise SimAssetsError(f"{where}: `{names[named]}` and `{name}` are both {named}. Give each its own prim.")
        names[named] = name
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


def _is_path(named: str) -> bool:
    return named.startswith("/") and bool(Sdf.Path.IsValidPathString(named))


def _prim_at(stage: Any, named: str) -> Any:
    return stage.GetPrimAtPath(named) if _is_path(named) else None


def _under(prim: Any) -> list[Any]:
    return list(Usd.PrimRange(prim, Usd.TraverseInstanceProxies()))


def _is_articulation(prim: Any) -> bool:
    return any(part.HasAPI(UsdPhysics.ArticulationRootAPI) for part in _under(prim))
