"""A stage as the path tracer takes it: that of a recording, or a file by itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.names import safe_name
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.isaaclab.state import recorded_joint_names
from sim_assets.episodes.model import Location
from sim_assets.simulation.options import Stage
from sim_assets.simulation.scenes.base import Scene
from sim_assets.simulation.scenes.stage import OwnStage, require_usd
from sim_assets.simulation.worker.messages import LookRequest, NewCamera, StageMessage
from sim_assets.simulation.worker.usd_marks import RESOLUTION

_OVERVIEW = "overview"
_OVERVIEW_FROM = np.array([1.6, -1.6, 1.2])
"""By the radius of the stage."""


@dataclass(frozen=True)
class TracedStage(Scene):
    own: OwnStage
    look: LookRequest | None = None
    new_cameras: Sequence[NewCamera] = ()

    def located(self, asset_dirs: Sequence[Path] = ()) -> StageMessage:
        require_usd()
        from sim_assets.simulation.scenes.stage_checks import check_for_tracing

        described = self.own.stage
        unresolved = check_for_tracing(Path(described.usd), described, self.own.where)
        message = self.own.message()
        message["unresolved"] = unresolved
        message["joint_order"] = described.joint_order or {}
        message["new_cameras"] = list(self.new_cameras)
        if self.look:
            message["look"] = self.look
        return message

    def camera_names(self) -> list[str]:
        return [*self.own.stage.cameras, *(camera["name"] for camera in self.new_cameras)]

    def require_cameras(self, names: Sequence[str]) -> None:
        known = self.camera_names()
        if missing := [name for name in names if name not in known]:
            raise SimAssetsError(f"{self.own.where}: has no camera `{missing[0]}`. Choose among: {', '.join(known)}.")


class StageFile(NamedTuple):
    scene: TracedStage
    time_codes: list[float]
    """One for each frame."""
    fps: float
    resolution: list[int] | None
    """That which `to-usd` wrote its cameras for."""


def read_stage_file(path: Path) -> StageFile:
    """With all its cameras, or an overview if it has none."""
    require_usd()
    from pxr import Usd, UsdGeom

    from sim_assets.simulation.scenes.stage_checks import open_stage

    stage = open_stage(path)
    prims = [prim for prim in stage.Traverse(Usd.TraverseInstanceProxies()) if prim.IsA(UsdGeom.Camera)]
    names = [safe_name(prim.GetDisplayName() or prim.GetName()) for prim in prims]
    cameras = {
        name if names.count(name) == 1 else "_".join(str(prim.GetPath()).split("/")[1:]): str(prim.GetPath())
        for name, prim in zip(names, prims, strict=True)
    }
    own = OwnStage(Stage.model_construct(usd=str(path), cameras=cameras), str(path))
    sizes = [list(prim.GetAttribute(RESOLUTION).Get()) for prim in prims if prim.HasAttribute(RESOLUTION)]
    fps = stage.GetFramesPerSecond()
    step = stage.GetTimeCodesPerSecond() / fps
    start = stage.GetStartTimeCode()
    frames = 1 + max(0, math.floor((stage.GetEndTimeCode() - start) / step + 1e-6)) if _is_animated(stage) else 1
    return StageFile(
        TracedStage(own, new_cameras=[] if cameras else [_overview(stage)]),
        [start + frame * step for frame in range(frames)],
        fps,
        next(iter(sizes), None),
    )


def with_recorded_joints(own: OwnStage, location: Location) -> OwnStage:
    """The joints that a demo names in `joint_names` are its `joint_order`, unless the description has one."""
    with hdf5.opened(location.path) as file:
        demo = file[f"data/{location.group}"]
        recorded = {name: names for name in own.stage.articulations if (names := recorded_joint_names(demo, name))}
    order = recorded | (own.stage.joint_order or {})
    return replace(own, stage=own.stage.model_copy(update={"joint_order": order or None}))


def _is_animated(stage: Any) -> bool:
    """Omniverse gives every stage a range of time codes."""
    from pxr import Usd

    prims = stage.Traverse(Usd.TraverseInstanceProxies())
    return any(attribute.ValueMightBeTimeVarying() for prim in prims for attribute in prim.GetAuthoredAttributes())


def _overview(stage: Any) -> NewCamera:
    from pxr import UsdGeom

    bounds = UsdGeom.BBoxCache(stage.GetStartTimeCode(), [UsdGeom.Tokens.default_, UsdGeom.Tokens.render])
    box = bounds.ComputeWorldBound(stage.GetPseudoRoot()).ComputeAlignedRange()
    if box.IsEmpty():
        raise SimAssetsError(f"{stage.GetRootLayer().realPath}: has no camera and nothing to see. Name another stage.")
    unit_m = UsdGeom.GetStageMetersPerUnit(stage)
    x, y, z = box.GetMidpoint() * unit_m
    centre = np.array([x, -z, y] if UsdGeom.GetStageUpAxis(stage) == UsdGeom.Tokens.y else [x, y, z])
    position = centre + _OVERVIEW_FROM * (box.GetSize().GetLength() * unit_m / 2 or 1)
    return NewCamera(
        name=_OVERVIEW, body=None, position=position.tolist(), look_at=centre.tolist(), up=[0, 0, 1], fovy=45
    )
