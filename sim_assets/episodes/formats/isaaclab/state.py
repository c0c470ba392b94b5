"""The robot's state in an Isaac Lab demo. What of the robot it leaves out is named in a warning."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import h5py
import numpy as np

from sim_assets.common.errors import UnsuitableOptions
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.alignment import Demo, Numbers, State
from sim_assets.episodes.formats.demos.attributes import names_attribute
from sim_assets.episodes.formats.demos.images import is_observation
from sim_assets.episodes.formats.demos.lags import leading_rows
from sim_assets.episodes.formats.demos.series import AFTER
from sim_assets.episodes.formats.isaaclab.quaternions import has_w_first, observations_have_w_first
from sim_assets.episodes.formats.isaaclab.timing import Schedule

_ROBOT = re.compile(
    r"(?:^|_)(?:robot|arm|hand|gripper|humanoid|torso|follower|franka|panda|kuka|xarm|ur)\d*e?(?:_|$)", re.IGNORECASE
)
_OBSERVED_JOINTS = ("obs/joint_pos", "obs/robot_joint_pos")
_OTHER_PART = re.compile(r"(?:hand|gripper|finger|base|root|left|right|torso|head).*(?:pos|position|state)$")
# In metres, or in parts of a quaternion.
_BASE_MOVES = 0.02


def robots_among(articulations: Sequence[str]) -> list[str]:
    """Those that are named like a robot or a part of one; all, if none is. The others are furniture."""
    return [name for name in articulations if _ROBOT.search(name)] or list(articulations)


def read_state(demo: Demo, schedule: Schedule) -> State:
    """The datasets that the user chose, or else the absolute joint positions."""
    if chosen := demo.options.state:
        return State.named_after(chosen, [_numbers(demo, name, schedule) for name in chosen])
    articulations = hdf5.members(demo.file, f"{demo.root}/states/articulation")
    if not articulations:
        return _observed_state(demo, schedule)
    robots = robots_among(articulations)
    _name_what_is_left_out(demo, robots, articulations)
    parts = []
    for robot in robots:
        part = _numbers(demo, _joints_of(robot), schedule)
        prefix = f"{robot}_" if len(robots) > 1 else ""
        names = [f"{prefix}joint_{index}" for index in range(len(part.names))]
        recorded = [f"{prefix}{name}" for name in recorded_joint_names(demo.group, robot)]
        parts.append(replace(part, names=names, recorded_names=recorded))
    return State(parts, meaning="joint_position", source="joint_position")


def _joints_of(articulation: str) -> str:
    return f"states/articulation/{articulation}/joint_position"


def recorded_joint_names(demo: h5py.Group, articulation: str) -> list[str]:
    """Isaac Lab records none, but teams add a `joint_names` attribute, at any level. The nearest that fits counts."""
    node = hdf5.find(demo, _joints_of(articulation))
    if not isinstance(node, h5py.Dataset):
        return []
    for holder in (node, node.parent, demo, demo.parent):
        names = names_attribute(holder, "joint_names")
        if len(names) == math.prod(node.shape[1:]):
            return names
    return []


def _observed_state(demo: Demo, schedule: Schedule) -> State:
    source = next(filter(demo.has, _OBSERVED_JOINTS), None)
    if source is None:
        raise UnsuitableOptions(
            f"{demo.location}: has no joint positions. Name its state's datasets in `state`, among: "
            f"{', '.join(demo.choosable()[:60])}."
        )
    others = [name for name, node in demo.datasets("obs").items() if node.ndim == 2 and _OTHER_PART.search(name)]
    if others:
        demo.warnings.append(f"The state is `{source}`, without {_listed(others)}. {_remedy([source, *others])}")
    # Isaac Lab's own observation is an offset from the default pose, so it gets another meaning.
    return State([_numbers(demo, source, schedule)], meaning="joint_observation", source=source)


def _name_what_is_left_out(demo: Demo, robots: list[str], articulations: list[str]) -> None:
    taken = [_joints_of(robot) for robot in robots]
    if others := [name for name in articulations if name not in robots]:
        demo.warnings.append(
            f"The state has the joints of {_listed(robots)}, and not those of {_listed(others)}. "
            f"{_remedy([*taken, *map(_joints_of, others)])}"
        )
    elif len(robots) > 1:
        demo.warnings.append(
            f"The state has the joints of {_listed(robots)}. To choose among them, set `state` (--state), "
            f"such as to `[{taken[0]}]`."
        )
    roots = [f"states/articulation/{robot}/root_pose" for robot in robots]
    if moving := [root for root in roots if _moves(hdf5.find(demo.group, root))]:
        demo.warnings.append(f"The robot's base moves, and its pose is not in the state. {_remedy([*taken, *moving])}")
    if grippers := list(demo.datasets("states/gripper")):
        demo.warnings.append(f"The surface gripper is not in the state. {_remedy([*taken, *grippers])}")


def _moves(root_pose: object) -> bool:
    """A quaternion may change its sign while the base stands still."""
    if not isinstance(root_pose, h5py.Dataset):
        return False
    poses = leading_rows(root_pose)
    if not poses.size or not np.isfinite(poses).all():
        return False
    return bool(np.ptp(np.hstack([poses[:, :3], np.abs(poses[:, 3:])]), axis=0).max() > _BASE_MOVES)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _remedy(datasets: Sequence[str]) -> str:
    return f"To take it all, set `state` (--state) to `[{', '.join(datasets)}]`."


def _numbers(demo: Demo, name: str, schedule: Schedule) -> Numbers:
    is_observed = is_observation(name.partition("/")[0])
    timing = schedule(name) or AFTER
    if timing.of_action and not is_observed:  # a row's state must not give its own action away
        timing = AFTER
    wxyz = has_w_first(demo.file)
    if not wxyz and is_observed and name.endswith(("quat", "orientation")):
        told = observations_have_w_first(demo.group)
        wxyz = bool(told)
        if told is None:
            demo.warnings.append(
                f"`{name}` is read as x y z w. In a file converted from Isaac Lab 2 it is still w x y z."
            )
    spare = schedule.spare(after=timing.after)
    if not spare:
        demo.refuse_surplus_row(name, "set `state` (--state) to datasets with a row per action")
    return demo.numbers(
        name, after=timing.after, start=timing.start, start_row=timing.start_row, wxyz=wxyz, spare=spare
    )
