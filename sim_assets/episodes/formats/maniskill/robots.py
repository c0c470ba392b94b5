"""Which of a ManiSkill recording's numbers are the robots' joints, and what its actions mean."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sim_assets.common.errors import InvalidEpisode
from sim_assets.episodes.formats.trajectories.reading import Trajectory, agree, numbered
from sim_assets.episodes.model import Signal

ARTICULATIONS = "env_states/articulations"
_ROOT_VALUES = 13
"""An articulation's row holds its root's pose and velocity, and then its joints' positions and their velocities."""
_OBSERVED = re.compile(r"obs/agent/(?:(.+)/)?qpos")
_ROBOT = re.compile(r"panda|fetch|xarm|so10[01]|widowx|unitree_|anymal|ur_10e|koch|xlerobot|googlerobot|.*-agent-[0-9]")
_ONE_OF_SEVERAL = re.compile(r"-agent-[0-9]+$")
_PANDAS = ("panda", "panda_wristcam")
_PANDA_ARM = tuple(f"panda_joint{number}" for number in range(1, 8))
_PANDA_JOINTS = (*_PANDA_ARM, "panda_finger_joint1", "panda_finger_joint2")
_POSITION = ("eef_x", "eef_y", "eef_z")
_POSE = (*_POSITION, "eef_rx", "eef_ry", "eef_rz")
_PANDA_ACTIONS = {
    "pd_joint_pos": (_PANDA_ARM, "cmd"),
    "pd_joint_delta_pos": (_PANDA_ARM, "delta"),
    "pd_joint_target_delta_pos": (_PANDA_ARM, "delta"),
    "pd_joint_vel": (_PANDA_ARM, "velocity"),
    "pd_ee_pose": (_POSE, "cmd"),
    "pd_ee_delta_pos": (_POSITION, "delta"),
    "pd_ee_target_delta_pos": (_POSITION, "delta"),
    "pd_ee_delta_pose": (_POSE, "delta"),
    "pd_ee_target_delta_pose": (_POSE, "delta"),
}
# Their `pd_joint_pos` moves a base, a body or a hand by velocities or steps.
_PARTLY_RELATIVE = ("fetch", "xlerobot", "xarm7_ability")


@dataclass(frozen=True)
class Robot:
    """One robot's joint positions."""

    name: str | None
    """That of its articulation, such as `panda` or `panda-agent-1`; None if the file does not tell."""
    positions: np.ndarray
    """T + 1 rows."""

    @property
    def model(self) -> str | None:
        return self.name and _ONE_OF_SEVERAL.sub("", self.name)


def find_robots(trajectory: Trajectory, declared: Sequence[str]) -> list[Robot]:
    """From the observations, or else the simulator's states. `declared` are the models that the JSON names."""
    articulations = _articulations(trajectory)
    observed = [match for name in trajectory.nodes if (match := _OBSERVED.fullmatch(name))]
    robots = []
    for match in observed:
        positions = trajectory.whole(match[0])
        name = _twin_of(trajectory, match[0], positions, articulations)
        if name is None and match[1]:
            name = "-agent-".join(match[1].rsplit("-", 1))
        elif name is None and len(declared) == 1:
            name = declared[0]
        robots.append(Robot(name, positions))
    if robots:
        return robots
    candidates = [Robot(name, positions) for name, positions in articulations.items()]
    robots = [robot for robot in candidates if robot.model in declared or _ROBOT.match(robot.name or "")]
    if not robots and len(candidates) > 1:
        trajectory.warnings.append(
            f"The file does not say which of {', '.join(articulations)} is the robot, so the state has the joints of "
            "all. Name the datasets to take in the source's `state`."
        )
    if robots and "obs" in trajectory.nodes:  # a flat observation begins with the first robot's positions
        start = trajectory.whole("obs")[:, : robots[0].positions.shape[1]]
        _require_not_shifted(trajectory, "obs", start, {str(robots[0].name): robots[0].positions})
    return robots or candidates


def _articulations(trajectory: Trajectory) -> dict[str, np.ndarray]:
    """The joint positions of each that has joints."""
    found = {}
    for name in trajectory.under(ARTICULATIONS):
        values = trajectory.whole(name)
        joints = (values.shape[1] - _ROOT_VALUES) // 2
        if joints > 0:
            found[name.removeprefix(f"{ARTICULATIONS}/")] = values[:, _ROOT_VALUES : _ROOT_VALUES + joints]
    return found


def _twin_of(
    trajectory: Trajectory, dataset: str, positions: np.ndarray, articulations: dict[str, np.ndarray]
) -> str | None:
    """The articulation whose joints were observed as `positions`."""
    alike = {name: values for name, values in articulations.items() if values.shape[1] == positions.shape[1]}
    for name, values in alike.items():
        if _same_rows(positions, values):
            return name
    _require_not_shifted(trajectory, dataset, positions, alike)
    if alike:
        trajectory.warnings.append(
            f"`{dataset}` differs from the joints in `env_states`, so it could not be checked that the observations "
            "belong to their rows."
        )
    return None


def _same_rows(one: np.ndarray, other: np.ndarray) -> bool:
    """Row 0 does not count: a replay can set the first state after it has been observed."""
    rows = min(len(one), len(other))
    return agree(one[1:rows], other[1:rows])


def _require_not_shifted(
    trajectory: Trajectory, dataset: str, positions: np.ndarray, articulations: dict[str, np.ndarray]
) -> None:
    for name, values in articulations.items():
        if trajectory.steps < 3 or _same_rows(positions, values):
            continue
        if _same_rows(positions, values[1:]) or _same_rows(positions[1:], values):
            raise InvalidEpisode(
                f"{trajectory.location}: `{dataset}` is one step off from the same joints in `{ARTICULATIONS}/{name}`, "
                "so the observations do not belong to their actions. Make the file again with ManiSkill's "
                "`replay_trajectory`."
            )


def state_of(trajectory: Trajectory, robots: Sequence[Robot]) -> Signal:
    """All the robots' joint positions, or else a flat observation."""
    if not robots:
        if "obs" not in trajectory.nodes:
            raise trajectory.lacking("has no joint positions", "state")
        trajectory.warnings.append(
            "The file does not say which values are the robot's, so the state is all of `obs`, with what it holds of "
            "the objects. To tell them apart, record with `record_env_state`."
        )
        return trajectory.side_by_side(["obs"])
    names = []
    for number, robot in enumerate(robots):
        width = robot.positions.shape[1]
        is_panda = robot.model in _PANDAS and width == len(_PANDA_JOINTS)
        prefix = f"robot{number}_" if len(robots) > 1 else ""
        names += [prefix + joint for joint in (_PANDA_JOINTS if is_panda else numbered("joint", width))]
    values = np.hstack([robot.positions[: trajectory.steps] for robot in robots])
    return Signal(values, tuple(names), "joint_position", "qpos")


def action_of(trajectory: Trajectory, datasets: Sequence[str], modes: Sequence[str], robots: Sequence[Robot]) -> Signal:
    """`modes` has the control mode of each robot, or none."""
    action = trajectory.side_by_side(datasets)
    width = len(action.names)
    names = action.names if list(datasets) != ["actions"] else tuple(numbered("action", width))
    models = [robot.model for robot in robots]
    if len(modes) == 1 and len(models) == 1 and models[0] in _PANDAS and modes[0] in _PANDA_ACTIONS:
        arm, ending = _PANDA_ACTIONS[modes[0]]
        if list(datasets) == ["actions"] and width == len(arm) + 1:
            names = (*(f"{name}_{ending}" for name in arm), "gripper_cmd")
    meaning = f"maniskill:{'+'.join(modes) or 'unknown'}"
    return replace(action, names=names, meaning=meaning, source="actions", absolute=_is_absolute(modes, models))


def _is_absolute(modes: Sequence[str], models: Sequence[str | None]) -> bool | None:
    if any("delta" in mode or "vel" in mode for mode in modes) or set(models) & set(_PARTLY_RELATIVE):
        return False
    if modes and set(modes) <= {"pd_joint_pos", "pd_ee_pose"} and models and all(models):
        return True
    return None
