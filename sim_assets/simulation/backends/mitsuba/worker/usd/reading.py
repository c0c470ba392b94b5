"""What every part of reading a stage needs: the moment, the way to the world, and the list of what is left out."""

from typing import Any

import numpy as np
from pxr import Gf, Usd, UsdGeom

from sim_assets.simulation.worker.description import GAMMA

Y_UP_TO_Z_UP = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
_NAMED = 3


class Omissions:
    """What cannot be drawn, by kind, so that a stage with a thousand normal maps gives one line."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, None]] = {}

    def add(self, what: str, name: object) -> None:
        self._names.setdefault(what, {})[str(name)] = None

    def lines(self) -> list[str]:
        lines = []
        for what, names in self._names.items():
            more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
            lines.append(f"{what} ({', '.join(list(names)[:_NAMED])}{more})")
        return lines


class Reading:
    def __init__(self, stage: Any) -> None:
        self.stage = stage
        self.omissions = Omissions()
        self.unit_m: float = UsdGeom.GetStageMetersPerUnit(stage)
        self._to_world = np.diag([self.unit_m] * 3 + [1.0])
        if UsdGeom.GetStageUpAxis(stage) == UsdGeom.Tokens.y:
            self._to_world[:3, :3] = Y_UP_TO_Z_UP * self.unit_m
        self.go_to(stage.GetStartTimeCode())

    def go_to(self, time_code: float) -> None:
        self.time = Usd.TimeCode(time_code)
        self._transforms = UsdGeom.XformCache(self.time)

    def matrix(self, prim: Any) -> np.ndarray:
        """From the prim's own frame to the world."""
        return self._to_world @ np.array(self._transforms.GetLocalToWorldTransform(prim)).T

    def in_stage(self, matrix: np.ndarray) -> np.ndarray:
        """A matrix to the world, as one to the stage's own axes and unit."""
        return np.linalg.inv(self._to_world) @ matrix

    def value(self, prim: Any, name: str, otherwise: Any = None) -> Any:
        attribute = prim.GetAttribute(name)
        value = attribute.Get(self.time) if attribute else None
        return otherwise if value is None else value


def rigid(matrix: np.ndarray) -> np.ndarray:
    """Without its scale."""
    result = np.eye(4)
    result[:3, :3] = np.array(Gf.Matrix4d(matrix.T.tolist()).RemoveScaleShear()).T[:3, :3]
    result[:3, 3] = matrix[:3, 3]
    return result


def pose_matrix(position: Any, rotation: Any) -> np.ndarray:
    """`rotation` is one of USD's quaternions."""
    matrix = np.eye(4)
    matrix[:3, :3] = np.array(Gf.Matrix3d(Gf.Quatd(rotation).GetNormalized())).T
    matrix[:3, 3] = position
    return matrix


def shown(linear: Any) -> np.ndarray:
    """A linear colour as a display shows it."""
    return np.clip(linear, 0, None) ** (1 / GAMMA)


def source_of(prim: Any) -> Any:
    """The path that all instances of the prim have in common."""
    return (prim.GetPrimInPrototype() if prim.IsInstanceProxy() else prim).GetPath()
