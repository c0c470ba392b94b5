"""The built-in controller. Only contact and friction carry the cube, and the outcome is read off the scene."""

from collections.abc import Generator
from functools import cached_property

import mujoco
import numpy as np

from sim_assets.controller import Chunk, Controller, Hold
from sim_assets.simulation.backends.mujoco.worker.planner import ARM_JOINTS, CLOSED, OPEN, Planner
from sim_assets.simulation.backends.mujoco.worker.tasks import CUBE_HALF_M, Layout, draw_layout

_FINGER_OPEN_M = 0.04
_JOINT_LIMIT_RAD = 2.9
_START = np.array([0.42, 0.0, 0.22])
_TRAVEL_HEIGHT_M = 0.14
_HAND = ("hand", "finger_left", "finger_right")


class PickAndPlace(Controller):
    action_hz = 30
    action_space = state_mode = "joint"
    tool_site = "tool"
    params = {"resting_tolerance_m": 0.004, "max_hand_force_n": 150.0, "max_joint_speed_rad_s": 4.0}
    workcell: str | None = None
    """An earlier attempt's scene, to use instead of today's workcell."""

    @cached_property
    def layout(self) -> Layout:
        return draw_layout(self.family, self.task, self.random, self.workcell)

    @property
    def bodies(self) -> tuple[str, ...]:
        """Those that it needs of a scene."""
        return (*_HAND, self.layout.target, self.layout.support)

    def reset(self) -> None:
        self.prompt = self.layout.prompt
        self._planner = Planner(self.model, _START, self.layout.elbow_swivel)
        self.data.qpos[: ARM_JOINTS + 2] = self.data.ctrl[:] = [*self._planner.joints, _FINGER_OPEN_M, _FINGER_OPEN_M]
        self._fingers = [self.model.body(name).id for name in _HAND]

    def plan(self) -> Generator[Chunk | Hold, None, str | None]:
        layout = self.layout

        def move(name: str, place: np.ndarray, height: float, yaw: float, gripper: float, steps: int) -> Chunk:
            return Chunk(self._planner.move(np.array([*place, height]), yaw, gripper, steps), name)

        target = layout.seen_target
        support = layout.seen_support
        yaw = layout.target_yaw
        yield move("approach", target, _TRAVEL_HEIGHT_M, yaw, OPEN, 16)
        yield move("descend", target, CUBE_HALF_M, yaw, OPEN, 13)
        yield move("grasp", target, CUBE_HALF_M, yaw, CLOSED, 8)
        yield move("lift", target, _TRAVEL_HEIGHT_M, yaw, CLOSED, 12)
        if "lifted" not in self.done:
            yield Hold(5)
            return "grasp_missed"
        if layout.support_shift is not None:
            self.data.mocap_pos[0, :2] += layout.support_shift
            support = support + layout.support_shift
        release_height = layout.support_top_m + CUBE_HALF_M + 0.002
        yield move("carry", support, _TRAVEL_HEIGHT_M, 0, CLOSED, 22)
        yield move("lower", support, release_height, 0, CLOSED, 12)
        yield move("release", support, release_height, 0, OPEN, 7)
        yield move("retreat", support, _TRAVEL_HEIGHT_M + 0.03, 0, OPEN, 10)
        yield Hold(5)
        return None

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        highest = np.array([_JOINT_LIMIT_RAD] * ARM_JOINTS + [OPEN])
        return -highest, highest

    def controls(self, command: np.ndarray, before: np.ndarray, share: float) -> np.ndarray:
        """Joint targets are ramped across the interval, as a real arm's controller does between commands."""
        fingers = _FINGER_OPEN_M if command[ARM_JOINTS] > 0 else 0
        arm = before[:ARM_JOINTS] + (command[:ARM_JOINTS] - before[:ARM_JOINTS]) * share
        return np.array([*arm, fingers, fingers])

    def state(self, positions: np.ndarray) -> np.ndarray:
        return np.array([*positions[:ARM_JOINTS], positions[ARM_JOINTS:].mean()])

    def subtasks(self) -> dict[str, bool]:
        lifted = self.data.body(self.layout.target).xpos[2] > _TRAVEL_HEIGHT_M / 2
        return {"lifted": lifted, "placed": self._is_placed()}

    def success(self) -> bool:
        """A rollout asks at every step, so a cube that is only held in place must not count."""
        return self._is_placed() and not self._is_touched()

    def _is_touched(self) -> bool:
        pairs = self.model.geom_bodyid[self.data.contact.geom]
        with_target = (pairs == self.model.body(self.layout.target).id).any(axis=1)
        return bool(np.isin(pairs[with_target], self._fingers).any())

    def _is_placed(self) -> bool:
        layout = self.layout
        target = self.data.body(layout.target).xpos
        support = self.data.body(layout.support).xpos
        resting = abs(target[2] - layout.support_top_m - CUBE_HALF_M) < self.params["resting_tolerance_m"]
        return bool(resting and np.linalg.norm((target - support)[:2]) < layout.support_half_m)

    def hazards(self) -> dict[str, bool | None]:
        mujoco.mj_rnePostConstraint(self.model, self.data)
        readings = {
            "hand_force": np.linalg.norm(self.data.cfrc_ext[self._fingers, 3:].sum(axis=0))
            / self.params["max_hand_force_n"],
            "joint_speed": np.abs(self.data.qvel[:ARM_JOINTS]).max() / self.params["max_joint_speed_rad_s"],
            "object_fell": 1 - self.data.body(self.layout.target).xpos[2],
        }
        return {name: bool(share > 1) if np.isfinite(share) else None for name, share in readings.items()}
