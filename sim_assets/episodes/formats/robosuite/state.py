"""The datasets that form a demo's state."""

import re
from collections.abc import Sequence
from dataclasses import replace

from sim_assets.common.errors import UnsuitableOptions
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.alignment import Demo, Numbers, State
from sim_assets.episodes.formats.demos.series import BEFORE
from sim_assets.episodes.formats.robosuite.joints import LIBERO_NAMES, joint_names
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
    taken = {*chosen, *map(LIBERO_NAMES.get, chosen)}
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


def state_of(demo: Demo, datasets: Sequence[str], timings: Timings, skeleton: Skeleton | None) -> State:
    parts = [_numbers(demo, name, timings) for name in datasets]
    joints = [joint_names(skeleton, name, len(part.names)) for name, part in zip(datasets, parts, strict=True)]
    if any(joints):
        parts = [replace(part, recorded_names=names or part.names) for part, names in zip(parts, joints, strict=True)]
    return State.named_after(datasets, parts)


def _numbers(demo: Demo, name: str, timings: Timings) -> Numbers:
    """What describes an action, such as its reward, is only known in the next row."""
    after = timings.of(name) != BEFORE
    if name != "states":
        return demo.numbers(name, after=after)
    states = demo.numbers(name, after=after, spare=1)
    values = states.values[:, 1:]  # less the time, which no policy should see
    return Numbers(values, [f"qpos_qvel_{index}" for index in range(values.shape[1])], states.first)
