"""Where an articulation's links are for given joint positions, from the joints that UsdPhysics parses."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pxr import Usd, UsdPhysics

from sim_assets.common.errors import SimAssetsError
from sim_assets.simulation.backends.mitsuba.worker.usd.reading import Reading, pose_matrix
from sim_assets.simulation.backends.mujoco.worker.looks.chance import rotation_of

_TYPES = UsdPhysics.ObjectType
_AXES = {UsdPhysics.Axis.X: 0, UsdPhysics.Axis.Y: 1, UsdPhysics.Axis.Z: 2}
_SLACK_RAD = 0.5
_LEAST_SLACK_M = 0.02
"""Physics lets a joint pass its limits a little. One that slides may also pass them by half its travel."""


class _Mimic(NamedTuple):
    """position = factor × the leader's + offset, in radians and metres."""

    leader: Any
    factor: float
    offset: float


@dataclass(frozen=True)
class _Joint:
    path: Any
    parent: Any
    child: Any
    in_parent: np.ndarray
    to_child: np.ndarray
    axis: np.ndarray | None
    """None for a fixed joint. It is reversed where the parent is `body1`, since a position is body1's from body0."""
    turns: bool
    limits: tuple[float, float]
    """In radians or metres."""

    def can_be_at(self, position: float) -> bool:
        lower, upper = self.limits
        slack = _SLACK_RAD if self.turns else max(_LEAST_SLACK_M, (upper - lower) / 2)
        return lower - slack <= position <= upper + slack

    def transform(self, position: float) -> np.ndarray:
        """From the child's frame to the parent's."""
        motion = np.eye(4)
        if self.axis is not None and self.turns:
            motion[:3, :3] = rotation_of(list(self.axis * math.degrees(position)))
        elif self.axis is not None:
            motion[:3, 3] = self.axis * position
        return self.in_parent @ motion @ self.to_child


class Physics:
    """The articulations and joints of a whole stage."""

    def __init__(self, stage: Any) -> None:
        self.articulations: list[Any] = []
        joints: dict[Any, Any] = {}
        for kind, (paths, described) in UsdPhysics.UsdPhysicsLoadStageFromPrimRange(stage, ["/"]).items():
            if kind == _TYPES.Articulation:
                self.articulations = list(described)
            elif described and isinstance(described[0], UsdPhysics.JointDesc):
                joints.update(zip(paths, described, strict=True))
        paths = (prim.GetPath() for prim in stage.Traverse(Usd.TraverseInstanceProxies()))
        self.joints = {path: joints[path] for path in paths if path in joints}
        """In the stage's order."""


class Articulation:
    def __init__(
        self, name: str, prim: Any, order: Sequence[str] | None, physics: Physics, reading: Reading, where: str
    ) -> None:
        """`order` names the joints that are recorded. By default all are, in PhysX's order: breadth first."""
        self._name = name
        self._where = where
        self._reading = reading
        self.root = self._root_under(prim, physics)
        self._joints = self._tree(physics)
        self.links = [self.root, *(joint.child for joint in self._joints)]
        moving = {joint.path: joint for joint in self._joints if joint.axis is not None}
        self._moving = moving
        self._mimics = {path: mimic for path in moving if (mimic := self._mimic(path, moving))}
        self.order = list(moving)
        self._is_stated = order is not None
        if order is not None:
            by_name = {path.name: path for path in moving}
            if unknown := [joint for joint in order if joint not in by_name]:
                raise SimAssetsError(
                    f"{where}: `{name}` has no moving joint `{unknown[0]}` in the stage. In `joint_order.{name}`, "
                    f"list the recorded joints, among: {', '.join(by_name)}."
                )
            self.order = [by_name[joint] for joint in order]

    def frames(self, root: np.ndarray, positions: np.ndarray) -> dict[Any, np.ndarray]:
        """Of each link, by its path."""
        values = dict(zip(self._recorded(len(positions)), positions.tolist(), strict=True))
        for path, position in values.items():
            self._require_possible(self._moving[path], position)
        for _ in self._mimics:  # a leader may follow another
            for path, mimic in self._mimics.items():
                if path not in values and mimic.leader in values:
                    values[path] = mimic.factor * values[mimic.leader] + mimic.offset
        frames = {self.root: root}
        for joint in self._joints:
            frames[joint.child] = frames[joint.parent] @ joint.transform(values.get(joint.path, 0))
        return frames

    def _require_possible(self, joint: _Joint, position: float) -> None:
        """Nothing else shows that the joints are in another order than they were recorded in."""
        if joint.can_be_at(position):
            return
        lower, upper = joint.limits
        raise SimAssetsError(
            f"{self._where}: the recording puts `{joint.path.name}` of `{self._name}` at {position:.3g} "
            f"{'rad' if joint.turns else 'm'}, far outside its limits in the stage, {lower:.3g} to {upper:.3g}. List "
            f"the joints in `joint_order.{self._name}` as they were recorded; they were taken to be "
            f"{', '.join(path.name for path in self.order)}. If that is right, correct the stage's limits or its unit."
        )

    def _recorded(self, count: int) -> list[Any]:
        """PhysX records mimic joints like any other. Some converters leave them out."""
        leaders = [path for path in self.order if path not in self._mimics]
        if count == len(self.order):
            return self.order
        if count == len(leaders) and not self._is_stated:
            return leaders
        raise SimAssetsError(
            f"{self._where}: `{self._name}` has {count} recorded joints, but {len(self.order)} here: "
            f"{', '.join(path.name for path in self.order)}. Name the robot that the episode was recorded with, or "
            f"list the recorded joints in `joint_order.{self._name}`."
        )

    def _root_under(self, prim: Any, physics: Physics) -> Any:
        found = [
            root
            for articulation in physics.articulations
            if articulation.primPath.HasPrefix(prim.GetPath())
            for root in articulation.rootPrims
        ]
        if len(found) != 1:
            raise SimAssetsError(
                f"{self._where}: `articulations.{self._name}` is {prim.GetPath()}, which holds {len(found)} sets of "
                "jointed rigid bodies. Name a prim with one."
            )
        to_world = physics.joints.get(found[0])
        if to_world is None:
            return found[0]
        return to_world.body1 if self._is_link(to_world.body1) else to_world.body0

    def _is_link(self, path: Any) -> bool:
        return bool(path) and self._reading.stage.GetPrimAtPath(path).HasAPI(UsdPhysics.RigidBodyAPI)

    def _tree(self, physics: Physics) -> list[_Joint]:
        """A joint that would close a loop is left out."""
        touching: dict[Any, list[Any]] = {}
        for described in physics.joints.values():
            if described.body0 and described.body1 and described.jointEnabled and not described.excludeFromArticulation:
                touching.setdefault(described.body0, []).append(described)
                touching.setdefault(described.body1, []).append(described)
        joints = []
        reached = {self.root}
        waiting = deque([self.root])
        while waiting:
            parent = waiting.popleft()
            for described in touching.get(parent, ()):
                child = described.body1 if described.body0 == parent else described.body0
                if child not in reached and self._is_link(child):
                    reached.add(child)
                    waiting.append(child)
                    joints.append(self._joint(described, parent, child))
        return joints

    def _joint(self, described: Any, parent: Any, child: Any) -> _Joint:
        if described.type not in (_TYPES.FixedJoint, _TYPES.RevoluteJoint, _TYPES.PrismaticJoint):
            raise SimAssetsError(
                f"{self._where}: the joint {described.primPath} is a {described.type}, and the path tracer poses only "
                "revolute, prismatic and fixed ones. Replace it by those, or use `isaacsim`."
            )
        unit_m = self._reading.unit_m
        frames = [
            pose_matrix(np.array(described.localPose0Position) * unit_m, described.localPose0Orientation),
            pose_matrix(np.array(described.localPose1Position) * unit_m, described.localPose1Orientation),
        ]
        sign = 1 if described.body0 == parent else -1
        in_parent, in_child = frames[::sign]
        axis = None if described.type == _TYPES.FixedJoint else sign * np.eye(3)[_AXES[described.axis]]
        turns = described.type == _TYPES.RevoluteJoint
        limits = -math.inf, math.inf
        if axis is not None and described.limit.enabled and described.limit.lower <= described.limit.upper:
            unit = math.radians(1) if turns else unit_m
            limits = described.limit.lower * unit, described.limit.upper * unit
        return _Joint(described.primPath, parent, child, in_parent, np.linalg.inv(in_child), axis, turns, limits)

    def _mimic(self, path: Any, moving: dict[Any, _Joint]) -> _Mimic | None:
        """PhysxMimicJointAPI has position + gearing × reference + offset = 0, in degrees and the stage's unit."""
        reading = self._reading
        prim = reading.stage.GetPrimAtPath(path)
        for relationship in prim.GetRelationships():
            prefix, _, name = relationship.GetName().rpartition(":")
            leader = next(iter(relationship.GetTargets()), None)
            if prefix.startswith("physxMimicJoint:") and name == "referenceJoint" and leader in moving:
                own, leaders = (math.radians(1) if moving[joint].turns else reading.unit_m for joint in (path, leader))
                gearing = reading.value(prim, f"{prefix}:gearing", 1)
                return _Mimic(leader, -gearing * own / leaders, -reading.value(prim, f"{prefix}:offset", 0) * own)
        return None
