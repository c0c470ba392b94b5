"""The articulations and rigid objects of an open Isaac Sim stage, under RoboLab's field names."""

from collections.abc import Mapping

import numpy as np
import omni.physx
from isaacsim.core.experimental.prims import Articulation, RigidPrim
from isaacsim.core.experimental.utils import app
from isaacsim.core.rendering_manager import RenderingManager
from isaacsim.core.simulation_manager import SimulationManager

from sim_assets.common.errors import SimAssetsError
from sim_assets.simulation.worker.messages import Fields, StageMessage


class Bodies:
    """Starts physics, which joint states need. Only `step` advances it."""

    def __init__(self, scene: StageMessage) -> None:
        SimulationManager.setup_simulation(dt=1 / scene["physics_hz"], device="cpu")
        self._where = scene["where"]
        self._articulations = {
            f"articulation/{name}": Articulation(path) for name, path in scene["articulations"].items()
        }
        self._objects = {f"rigid_object/{name}": RigidPrim(path) for name, path in scene["objects"].items()}
        app.play()
        RenderingManager.render()
        SimulationManager.initialize_physics()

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
            if (velocity := fields.get(f"{name}/root_velocity")) is not None:
                body.set_velocities(velocity[None, :3], velocity[None, 3:])
        for name, articulation in self._articulations.items():
            if (positions := fields.get(f"{name}/joint_position")) is not None:
                if len(positions) != len(articulation.dof_names):
                    raise SimAssetsError(
                        f"{self._where}: `{name}` has {len(articulation.dof_names)} joints, but {len(positions)} were "
                        "recorded. Name the robot that the episode was recorded with."
                    )
                articulation.set_dof_positions(positions[None])
                articulation.set_dof_position_targets(positions[None])
            if (velocities := fields.get(f"{name}/joint_velocity")) is not None:
                articulation.set_dof_velocities(velocities[None])
        self._show()

    def step(self, joints: list[int], targets: np.ndarray, ticks: int) -> None:
        self.robot.set_dof_position_targets(targets[None], dof_indices=joints)
        SimulationManager.step(steps=ticks)
        self._show()

    def close(self) -> None:
        app.stop()

    def _all(self) -> dict[str, Articulation | RigidPrim]:
        return {**self._articulations, **self._objects}

    def _show(self) -> None:
        """Moves the links to their joints, and writes all poses to the stage that is rendered."""
        if view := SimulationManager.get_physics_simulation_view():
            view.update_articulations_kinematic()
        omni.physx.get_physx_interface().update_transformations(False, True)
