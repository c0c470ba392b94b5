"""The articulations and rigid objects that a recording moves."""

from typing import Any

import numpy as np
from pxr import Gf, Sdf, Usd, UsdPhysics

from sim_assets.common.errors import SimAssetsError
from sim_assets.simulation.backends.mitsuba.worker.usd.articulations import Articulation, Physics
from sim_assets.simulation.backends.mitsuba.worker.usd.reading import Reading, pose_matrix, rigid
from sim_assets.simulation.worker.messages import Fields, StageMessage
from sim_assets.simulation.worker.usd_marks import ENVIRONMENT


class Bodies:
    def __init__(self, scene: StageMessage, reading: Reading) -> None:
        stage = reading.stage
        self._where = scene["where"]
        self._articulations = {}
        if scene["articulations"]:
            physics = Physics(stage)
            self._articulations = {
                name: Articulation(
                    name, stage.GetPrimAtPath(path), scene["joint_order"].get(name), physics, reading, self._where
                )
                for name, path in scene["articulations"].items()
            }
        self._objects = {name: Sdf.Path(path) for name, path in scene["objects"].items()}
        paths = [*self._objects.values(), *(link for robot in self._articulations.values() for link in robot.links)]
        self._at_rest = {path: rigid(reading.matrix(stage.GetPrimAtPath(path))) for path in paths}
        self._numbers = {path: number for number, path in enumerate(self._at_rest)}
        self._from_rest = np.linalg.inv(np.array([*self._at_rest.values(), np.eye(4)]))
        for path in scene["articulations"].values():
            for prim in Usd.PrimRange(stage.GetPrimAtPath(path), Usd.TraverseInstanceProxies()):
                if prim.HasAPI(UsdPhysics.RigidBodyAPI) and self.carrier(prim) < 0:
                    reading.omissions.add("the motion of bodies that are no link of their articulation", prim.GetPath())

        environment = next(filter(None, (ENVIRONMENT.match(str(path)) for path in paths)), None)
        self.origin = reading.matrix(stage.GetPrimAtPath(environment[0]))[:3, 3] if environment else np.zeros(3)
        """Isaac Lab records positions from here: the origin of the environment that the bodies are in."""

    def joint_names(self) -> dict[str, list[str]]:
        return {name: [path.name for path in robot.order] for name, robot in self._articulations.items()}

    def by_name(self) -> dict[str, Any]:
        """Each one's path, under its prim's name, its path and its name in the recording."""
        names = {path.name: path for path in reversed(self._at_rest)} | {str(path): path for path in self._at_rest}
        return names | self._objects | {name: robot.root for name, robot in self._articulations.items()}

    def places(self) -> list[np.ndarray]:
        """Where the stage has them."""
        return [frame[:3, 3] for frame in self._at_rest.values()]

    def carrier(self, prim: Any) -> int:
        """The number of the nearest body that the prim is or is under, or -1."""
        return next((self._numbers[path] for path in prim.GetPath().GetAncestorsRange() if path in self._numbers), -1)

    def motions(self, fields: Fields) -> np.ndarray:
        """For each body, the matrix that takes it from its place in the stage to where it is. The last is for none."""
        frames = dict(self._at_rest)
        for name, path in self._objects.items():
            frames[path] = self._root(fields, f"rigid_object/{name}/root_pose", path)
        for name, robot in self._articulations.items():
            root = self._root(fields, f"articulation/{name}/root_pose", robot.root)
            if (joints := f"articulation/{name}/joint_position") in fields:
                frames |= robot.frames(root, self._numbers_in(fields, joints))
            else:
                moved = root @ np.linalg.inv(self._at_rest[robot.root])
                frames |= {link: moved @ self._at_rest[link] for link in robot.links}
        return np.array([*frames.values(), np.eye(4)]) @ self._from_rest

    def _root(self, fields: Fields, name: str, path: Any) -> np.ndarray:
        if name not in fields:
            return self._at_rest[path]
        pose = self._numbers_in(fields, name)
        if len(pose) != 7:
            raise SimAssetsError(f"{self._where}: `{name}` has {len(pose)} values, where a pose has 7. Restore it.")
        return pose_matrix(pose[:3] + self.origin, Gf.Quatd(*pose[3:].tolist()))

    def _numbers_in(self, fields: Fields, name: str) -> np.ndarray:
        values = np.ravel(fields[name]).astype(float)
        if not np.isfinite(values).all():
            raise SimAssetsError(f"{self._where}: `{name}` is not finite in the recording. Leave that episode out.")
        return values
