"""One scripted pick and place. Only contact and friction carry the cube, and the outcome is read off the scene."""

from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from sim_assets.episodes.source.manifest import MJCF_SCENE
from sim_assets.episodes.source.recorder import Observation
from sim_assets.simulation.builtin.cameras import Cameras, xyzw
from sim_assets.simulation.builtin.controller import ARM_JOINTS, CLOSED, OPEN, Planner
from sim_assets.simulation.builtin.stage import take_snapshot
from sim_assets.simulation.builtin.tasks import CUBE_HALF_M, PHYSICS_HZ, draw_layout
from sim_assets.simulation.profiles import Profile
from sim_assets.simulation.protocol import Segment

ACTION_HZ = 30
_ROBOT_JOINTS = ARM_JOINTS + 2
_FINGER_OPEN_M = 0.04
_START = np.array([0.42, 0.0, 0.22])
_TRAVEL_HEIGHT_M = 0.14


class Script:
    """The physics and the script, without cameras."""

    def __init__(self, family: str, task: int, draw: int, seed: int) -> None:
        self.layout = layout = draw_layout(family, task, draw, seed)
        self.model = mujoco.MjModel.from_xml_string(layout.mjcf)
        self.data = mujoco.MjData(self.model)
        self.tick = 0
        self._planner = Planner(self.model, _START, layout.elbow_swivel)
        self._lifted = False
        self.data.qpos[:_ROBOT_JOINTS] = self.data.ctrl[:] = [*self._planner.joints, _FINGER_OPEN_M, _FINGER_OPEN_M]
        mujoco.mj_forward(self.model, self.data)

    def segments(self) -> Iterator[Segment]:
        layout, move = self.layout, self._planner.move

        def over(place: np.ndarray, height: float) -> np.ndarray:
            return np.array([*place, height])

        target, support, yaw = layout.seen_target, layout.seen_support, layout.target_yaw
        yield Segment("approach", move(over(target, _TRAVEL_HEIGHT_M), yaw, OPEN, 16))
        yield Segment("descend", move(over(target, CUBE_HALF_M), yaw, OPEN, 13))
        yield Segment("grasp", move(over(target, CUBE_HALF_M), yaw, CLOSED, 8))
        yield Segment("lift", last := move(over(target, _TRAVEL_HEIGHT_M), yaw, CLOSED, 12))
        self._lifted = bool(self.data.body(layout.target).xpos[2] > _TRAVEL_HEIGHT_M / 2)
        if self._lifted:
            release_height = layout.support_top_m + CUBE_HALF_M + 0.002
            yield Segment("carry", move(over(support, _TRAVEL_HEIGHT_M), 0, CLOSED, 22))
            yield Segment("lower", move(over(support, release_height), 0, CLOSED, 12))
            yield Segment("release", move(over(support, release_height), 0, OPEN, 7))
            yield Segment("retreat", last := move(over(support, _TRAVEL_HEIGHT_M + 0.03), 0, OPEN, 10))
        yield Segment("settle", np.repeat(last[-1:], 5, axis=0), issued=False)

    def step(self, command: np.ndarray) -> None:
        """Joint targets are ramped across the interval, as a real arm's controller does between commands."""
        ticks, previous = PHYSICS_HZ // ACTION_HZ, self.data.ctrl[:ARM_JOINTS].copy()
        self.data.ctrl[ARM_JOINTS:] = _FINGER_OPEN_M if command[ARM_JOINTS] > 0 else 0
        for tick in range(1, ticks + 1):
            self.data.ctrl[:ARM_JOINTS] = previous + (command[:ARM_JOINTS] - previous) * tick / ticks
            mujoco.mj_step(self.model, self.data)
        self.tick += ticks
        # After a step, body poses still belong to the state before it. Pictures must show the new one.
        mujoco.mj_fwdPosition(self.model, self.data)

    def result(self) -> dict[str, Any]:
        layout = self.layout
        target, support = self.data.body(layout.target).xpos, self.data.body(layout.support).xpos
        distance = float(np.linalg.norm((target - support)[:2]))
        resting = abs(target[2] - layout.support_top_m - CUBE_HALF_M) < 0.004
        success = bool(self._lifted and resting and distance < layout.support_half_m)
        reason = "success" if success else "goal_not_reached" if self._lifted else "grasp_missed"
        return {"success": success, "goal_reached": success, "termination_reason": reason, "goal_distance_m": distance}


class ScriptedAttempt(Script):
    def __init__(self, family: str, task: int, draw: int, seed: int, profile: Profile) -> None:
        super().__init__(family, task, draw, seed)
        model = self.model
        self._cameras = Cameras(model, profile)
        bodies = (model.body(index) for index in range(1, model.nbody))
        self._objects = sorted(body.name for body in bodies if body.name == "tray" or body.name.endswith("_cube"))
        self.files = {MJCF_SCENE: self.layout.mjcf.encode()}
        self.manifest: dict[str, Any] = {
            "action_hz": ACTION_HZ,
            "physics_hz": PHYSICS_HZ,
            "scene": {"prompt": self.layout.prompt, "activity_name": family, "scene_file": MJCF_SCENE},
            "configuration": {
                "robot": "sim_assets_arm",
                "state_mode": "joint",
                "action_space": "joint",
                "action_frequency": ACTION_HZ,
                "physics_frequency": PHYSICS_HZ,
            },
            "runtime": self._cameras.runtime,
            "joint_names": [model.joint(index).name for index in range(_ROBOT_JOINTS)],
            "joint_groups": {"arm": list(range(ARM_JOINTS)), "gripper": list(range(ARM_JOINTS, _ROBOT_JOINTS))},
            "object_names": self._objects,
        }

    def observe(self) -> Observation:
        data = self.data
        joints, tool = data.qpos[:_ROBOT_JOINTS], data.site("tool")
        tool_pose = [*tool.xpos, *xyzw(tool.xmat)]
        robot = {
            "q": joints,
            "dq": data.qvel[:_ROBOT_JOINTS],
            "eef_pose_world": tool_pose,
            "eef_pose_robot": tool_pose,  # the robot's base is the world's origin
            "policy_state": [*joints[:ARM_JOINTS], joints[ARM_JOINTS:].mean()],
        }
        poses = [[*data.body(name).xpos, *xyzw(data.body(name).xmat)] for name in self._objects]
        return Observation(
            sim_time_s=self.tick / PHYSICS_HZ,
            physics_tick=self.tick,
            images=self._cameras.render(data),
            robot={name: np.array(values, np.float32) for name, values in robot.items()},
            objects={"pose_world": np.array(poses, np.float32)},
            metadata={"camera_metadata": self._cameras.calibration(data), "render_metadata": {"renderer": "mujoco"}},
            snapshot=take_snapshot(self.model, data),
        )

    def close(self) -> None:
        self._cameras.close()
