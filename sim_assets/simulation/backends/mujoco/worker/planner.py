"""Straight-line tool motions as joint targets, by damped least-squares inverse kinematics."""

import mujoco
import numpy as np

ARM_JOINTS = 7
OPEN = 1.0
CLOSED = -1.0
_REST = np.array([0.0, 0.25, 0.0, 1.55, 0.0, 1.35, 0.0])
_DAMPING = 1e-4 * np.eye(6)


class Planner:
    """Works on a copy of the scene, so planning moves nothing. The tool always points down."""

    def __init__(self, model: mujoco.MjModel, position: np.ndarray, elbow_swivel: float) -> None:
        self._model = model
        self._data = mujoco.MjData(model)
        self._tool = model.site("tool").id
        self._posture = _REST + np.array([0, 0, elbow_swivel, 0, 0, 0, 0])
        self.joints = self._posture.copy()
        self._pose = np.array([*position, 0.0])
        self._solve(self._pose, iterations=60)

    def move(self, position: np.ndarray, yaw: float, gripper: float, steps: int) -> np.ndarray:
        """`steps` commands that start and end at rest: seven joint targets, then the gripper."""
        start = self._pose
        self._pose = np.array([*position, yaw])
        commands = np.full((steps, ARM_JOINTS + 1), gripper, np.float32)
        for step in range(steps):
            share = (1 - np.cos(np.pi * (step + 1) / steps)) / 2
            self._solve(start + share * (self._pose - start), iterations=4)
            commands[step, :ARM_JOINTS] = self.joints
        return commands

    def _solve(self, pose: np.ndarray, iterations: int) -> None:
        model = self._model
        data = self._data
        cos = np.cos(pose[3])
        sin = np.sin(pose[3])
        wanted = np.array([[-cos, -sin, 0], [-sin, cos, 0], [0, 0, -1]])
        jacobian = np.zeros((6, model.nv))
        for _ in range(iterations):
            data.qpos[:ARM_JOINTS] = self.joints
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], self._tool)
            axes = data.site_xmat[self._tool].reshape(3, 3)
            error = np.concatenate([pose[:3] - data.site_xpos[self._tool], np.cross(axes.T, wanted.T).sum(axis=0) / 2])
            arm = jacobian[:, :ARM_JOINTS]
            inverse = arm.T @ np.linalg.inv(arm @ arm.T + _DAMPING)
            # The seventh joint's freedom goes to staying near the preferred posture.
            towards_posture = (np.eye(ARM_JOINTS) - inverse @ arm) @ (self._posture - self.joints)
            self.joints = self.joints + inverse @ error + 0.2 * towards_posture
