"""The datasets that form a demo's state, and the joints that their values stand for."""

import re
from collections.abc import Sequence

from sim_assets.common.errors import UnsuitableOptions
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.alignment import Demo, Numbers
from sim_assets.episodes.formats.demos.series import BEFORE
from sim_assets.episodes.formats.robosuite.skeleton import Skeleton
from sim_assets.episodes.formats.robosuite.timing import Timings

_USUAL = (
    ("obs/joint_states", "obs/gripper_states"),
    ("obs/robot0_joint_pos", "obs/robot0_gripper_qpos", "obs/robot1_joint_pos", "obs/robot1_gripper_qpos"),
    (
        "obs/robot0_eef_pos",
        "obs/robot0_eef_quat",
        "obs/robot0_gripper_qpos",
        "obs/robot1_eef_pos",
        "obs/robot1_eef_quat",
        "obs/robot1_gripper_qpos",
    ),
    ("states",),
)
_ROBOT_PART = re.compile(r"robot\d+_(?!.*_to_)\w*(?:_qpos|joint_pos|(?:base|torso|head|hand|eef)_(?:pos|quat))")
_END_EFFECTOR = re.compile(r"obs/(robot\d+)_\w*eef_(?:pos|quat)")
_JOINT_VALUES = re.compile(r"obs/robot(\d+)_(left_|right_)?(joint_pos|joint_vel|gripper_qpos|gripper_qvel)")
_LIBERO_NAMES = {"obs/joint_states": "obs/robot0_joint_pos", "obs/gripper_states": "obs/robot0_gripper_qpos"}


def usual_state(demo: Demo) -> list[str]:
    """Parts of the robots that these datasets leave out are named in a warning."""
    usual = next((names for names in _USUAL if demo.has(names[0])), None)
    parts = [f"obs/{name}" for name in hdf5.members(demo.group, "obs") if _ROBOT_PART.fullmatch(name)]
    parts = [name for name in parts if not _follows_from_joints(name, parts)]
    if usual is None:
        if parts:
            return parts
        raise UnsuitableOptions(f"{demo.location}: has no joint or end-effector state. Name its datasets in `state`.")
    chosen = [name for name in usual if demo.has(name)]
    taken = {*chosen, *map(_LIBERO_NAMES.get, chosen)}
    left_out = [name for name in parts if name not in taken]
    if left_out and chosen != ["states"]:
        demo.warnings.append(
            f"The state leaves out {', '.join(f'`{name}`' for name in left_out)}. To take all of the robot, set this "
            f"source's `state` to [{', '.join(chosen + left_out)}]."
        )
    return chosen


def _follows_from_joints(name: str, parts: Sequence[str]) -> bool:
    hand = _END_EFFECTOR.fullmatch(name)
    return hand is not None and f"obs/{hand[1]}_joint_pos" in parts


def numbers_of(demo: Demo, name: str, timings: Timings) -> Numbers:
    """What describes an action, such as its reward, is only known in the next row."""
    after = timings.of(name) != BEFORE
    if name != "states":
        return demo.numbers(name, after=after)
    states = demo.numbers(name, after=after, spare=1)
    values = states.values[:, 1:]  # less the time, which no policy should see
    return Numbers(values, [f"qpos_qvel_{index}" for index in range(values.shape[1])], states.first)


def joint_names(skeleton: Skeleton | None, dataset: str, width: int) -> tuple[str, ...] | None:
    """The model's names for the values of a dataset; None unless it has as many such joints."""
    if skeleton is None:
        return None
    names = []
    if dataset == "states":
        names = skeleton.state_names()
    elif found := _JOINT_VALUES.fullmatch(_LIBERO_NAMES.get(dataset, dataset)):
        robot, side, quantity = found.groups("")
        prefix = f"{'robot' if quantity.startswith('joint') else 'gripper'}{robot}_{side}"
        ending = "_velocity" if quantity.endswith("vel") else ""
        names = [joint.name + ending for joint in skeleton.joints if joint.name.startswith(prefix)]
    return tuple(names) if len(set(names)) == len(names) == width else None
