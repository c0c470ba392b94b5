"""The joints that the values of a demo's datasets stand for."""

import re
from dataclasses import replace
from functools import partial

from sim_assets.episodes.formats.robosuite.skeleton import Skeleton
from sim_assets.episodes.model import Episode
from sim_assets.episodes.signals import Series, changed

_JOINT_CONTROLLERS = ("JOINT_POSITION", "JOINT_VELOCITY", "JOINT_TORQUE")
_JOINT_VALUES = re.compile(r"obs/robot(\d+)_(left_|right_)?(joint_pos|joint_vel|gripper_qpos|gripper_qvel)")
LIBERO_NAMES = {"obs/joint_states": "obs/robot0_joint_pos", "obs/gripper_states": "obs/robot0_gripper_qpos"}


def joint_names(skeleton: Skeleton | None, dataset: str, width: int) -> tuple[str, ...] | None:
    """The model's names for the values of a dataset; None unless it has as many such joints."""
    if skeleton is None:
        return None
    names = []
    if dataset == "states":
        names = skeleton.state_names()
    elif found := _JOINT_VALUES.fullmatch(LIBERO_NAMES.get(dataset, dataset)):
        robot, side, quantity = found.groups("")
        prefix = f"{'robot' if quantity.startswith('joint') else 'gripper'}{robot}_{side}"
        ending = "_velocity" if quantity.endswith("vel") else ""
        names = [joint.name + ending for joint in skeleton.joints if joint.name.startswith(prefix)]
    return tuple(names) if len(set(names)) == len(names) == width else None


def with_joint_names(episode: Episode, skeleton: Skeleton | None, controller: str) -> Episode:
    """With names on the signals that hold joints, and on an action that commands them."""
    action = episode.action
    arm = joint_names(skeleton, "obs/robot0_joint_pos", len(action.names) - 1)
    if arm and action.source == "actions" and controller.startswith(_JOINT_CONTROLLERS):
        action = replace(action, recorded_names=(*arm, "gripper"))
    return replace(episode, action=action, signals=changed(episode.signals, partial(_named, skeleton)))


def _named(skeleton: Skeleton | None, name: str, series: Series) -> Series:
    if len(series.shape) != 1:
        return series
    if name == "states":
        names = joint_names(skeleton, name, series.shape[0] - 1)
        return replace(series, names=names and ("time", *names))
    return replace(series, names=joint_names(skeleton, name.removeprefix("next_"), series.shape[0]))
