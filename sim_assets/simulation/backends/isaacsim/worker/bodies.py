"""The articulations and rigid objects of an open Isaac Sim stage, under RoboLab's field names."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import omni.physx
from isaacsim.core.experimental.prims import Articulation, RigidPrim
from isaacsim.core.simulation_manager import SimulationManager
from pxr import Gf, Usd, UsdGeom, UsdPhysics

from sim_assets.common.errors import SimAssetsError, SimulationFailed
from sim_assets.simulation.backends.isaacsim.worker.release import Release
from sim_assets.simulation.worker.messages import Fields, StageMessage

_SAME_PLACE_M = 1e-3
_SAME_TURN = math.cos(0.01 / 2)
"""The product of two quaternions that are 0.01 rad apart."""


class Bodies:
    """Starts physics, which joint states need. Only `step` advances it."""

    def __init__(self, release: Release, stage: Any, scene: StageMessage) -> None:
        self._release = release
        self._where = scene["where"]
        self._step_s: float | None = None
        self.set_step(1 / scene["physics_hz"])
        self._articulations = {
            f"articulation/{name}": Articulation(path) for name, path in scene["articulations"].items()
        }
        self._objects = {f"rigid_object/{name}": RigidPrim(path) for name, path in scene["objects"].items()}
        roots = [*scene["articulations"].values(), *scene["objects"].values()]
        parts = (prim for root in roots for prim in Usd.PrimRange(stage.GetPrimAtPath(root)))
        self._parts = {prim: RigidPrim(str(prim.GetPath())) for prim in parts if prim.HasAPI(UsdPhysics.RigidBodyAPI)}
        objects = {f"rigid_object/{name}": stage.GetPrimAtPath(path) for name, path in scene["objects"].items()}
        self._kinematic = {
            name: prim
            for name, prim in objects.items()
            if UsdPhysics.RigidBodyAPI(prim).GetKinematicEnabledAttr().Get()
        }
        release.start_physics()

    def set_step(self, step_s: float) -> None:
        """Refuses a step that PhysX cannot take: it keeps a whole number of them a second."""
        if step_s == self._step_s:
            return
        self._step_s = step_s
        # Its rate is rounded down, and 1 / (1 / 93) is just under 93.
        self._release.set_up_physics(math.nextafter(step_s, 0))
        actual = float(SimulationManager.get_physics_dt())
        if not math.isclose(actual, step_s, rel_tol=1e-4):
            raise SimAssetsError(
                f"{self._where}: Isaac Sim steps by {actual:g} s where {step_s:g} s was asked for. "
                "Make `physics_hz`, and 1 / `sim.dt` in env_cfg.json, a whole number."
            )

    @property
    def robot(self) -> Articulation:
        return self._articulations["articulation/robot"]

    def joint_indices(self, names: list[str]) -> list[int]:
        known = self.robot.dof_names
        if unknown := [name for name in names if name not in known]:
            raise SimAssetsError(
                f"{self._where}: the robot has no joint `{unknown[0]}`. Choose among: {', '.join(known)}."
            )
        return [known.index(name) for name in names]

    def fields(self) -> Fields:
        fields = {}
        for name, body in self._all().items():
            fields[f"{name}/root_pose"] = np.hstack([part.numpy()[0] for part in body.get_world_poses()])
            fields[f"{name}/root_velocity"] = np.hstack([part.numpy()[0] for part in body.get_velocities()])
        for name, articulation in self._articulations.items():
            fields[f"{name}/joint_position"] = articulation.get_dof_positions().numpy()[0]
            fields[f"{name}/joint_velocity"] = articulation.get_dof_velocities().numpy()[0]
        return {name: np.array(values, np.float32) for name, values in fields.items()}

    def restore(self, fields: Mapping[str, np.ndarray]) -> None:
        for name, body in self._all().items():
            if (pose := fields.get(f"{name}/root_pose")) is not None:
                body.set_world_poses(pose[None, :3], pose[None, 3:])
                if name in self._kinematic:  # PhysX never writes such a pose to the stage
                    _place(self._kinematic[name], pose)
            if (velocity := fields.get(f"{name}/root_velocity")) is not None and name not in self._kinematic:
                body.set_velocities(velocity[None, :3], velocity[None, 3:])
        for name, articulation in self._articulations.items():
            if (positions := fields.get(f"{name}/joint_position")) is not None:
                if len(positions) != len(articulation.dof_names):
                    raise SimAssetsError(
                        f"{self._where}: `{name}` has {len(articulation.dof_names)} joints, but {len(positions)} were "
                        "recorded. Name the robot that the episode was recorded with."
                    )
                articulation.set_dof_positions(positions[None])  # and their targets
            if (velocities := fields.get(f"{name}/joint_velocity")) is not None:
                articulation.set_dof_velocities(velocities[None])
                # That made them the drives' targets too, which would push against every later position target.
                articulation.set_dof_velocity_targets(np.zeros_like(velocities)[None])
        self._show()

    def step(self, joints: list[int], targets: np.ndarray, ticks: int) -> None:
        self.robot.set_dof_position_targets(targets[None], dof_indices=joints)
        self._release.step_physics(ticks)
        self._show()

    def close(self) -> None:
        self._release.stop_physics()

    def _all(self) -> dict[str, Articulation | RigidPrim]:
        return {**self._articulations, **self._objects}

    def _show(self) -> None:
        """Moves the links to their joints and writes all poses to the stage that is rendered, with no step.

        NVIDIA's examples take a step for that, which would change the state. PhysX writes only the bodies that were
        awake in its last step, so the result is checked.
        """
        SimulationManager.get_physics_sim_view().update_articulations_kinematic()
        omni.physx.get_physx_interface().update_transformations(
            updateToFastCache=True, updateToUsd=True, updateVelocitiesToUsd=True, outputVelocitiesLocalSpace=False
        )
        transforms = UsdGeom.XformCache()
        for prim, part in self._parts.items():
            position, orientation = (values.numpy()[0] for values in part.get_world_poses())
            shown = transforms.GetLocalToWorldTransform(prim).RemoveScaleShear()
            rotation = shown.ExtractRotationQuat()
            distance = np.linalg.norm(np.array(shown.ExtractTranslation()) - position)
            likeness = abs(np.dot([rotation.GetReal(), *rotation.GetImaginary()], orientation))
            if distance > _SAME_PLACE_M or likeness < _SAME_TURN:
                raise SimulationFailed(
                    f"{self._where}: Isaac Sim did not write the pose of {prim.GetPath()} to the stage, so a frame "
                    "would show another state. If it has `physxRigidBody:startsAsleep`, turn that off."
                )


def _place(prim: Any, pose: np.ndarray) -> None:
    """Gives the prim that pose in the world, and keeps its scale."""
    x, y, z, w, *axis = pose.tolist()
    placed = Gf.Matrix4d(Gf.Rotation(Gf.Quatd(w, *axis).GetNormalized()), Gf.Vec3d(x, y, z))
    transforms = UsdGeom.XformCache()
    present = transforms.GetLocalToWorldTransform(prim)
    scale = present * present.RemoveScaleShear().GetInverse()
    from_world = transforms.GetParentToWorldTransform(prim).GetInverse()
    UsdGeom.Xformable(prim).MakeMatrixXform().Set(scale * placed * from_world)
