"""What the columns of a source episode's state and action mean, and their names."""

from collections.abc import Mapping, Sequence
from typing import Any

NEXT_ACHIEVED = "next_achieved"
"""The source of actions that are the joint positions reached one step later, and no commands."""

_POSITION = ("eef_x", "eef_y", "eef_z")
_AXIS_ANGLE = ("eef_rotvec_x", "eef_rotvec_y", "eef_rotvec_z")
_FINGERS = ("finger_0", "finger_1")
_POSE = (*_POSITION, "eef_qx", "eef_qy", "eef_qz", "eef_qw")
_END_EFFECTOR = {
    "eef_8d_axisangle": (*_POSITION, *_AXIS_ANGLE, *_FINGERS),
    "eef_8d": (*_POSITION, "eef_roll", "eef_pitch", "eef_yaw", *_FINGERS),
    "eef_7d": (*_POSITION, *_AXIS_ANGLE, "gripper"),
    "eef_pose_world": _POSE,
    "eef_pose_robot": _POSE,
}


def state_meaning(configuration: Mapping[str, Any], state_field: str) -> str | None:
    meaning = configuration.get("state_mode") if state_field == "policy_state" else state_field
    return None if meaning is None else str(meaning)


def action_meaning(configuration: Mapping[str, Any], action_source: str) -> str | None:
    if configuration.get("action_space"):
        return str(configuration["action_space"])
    if configuration.get("controller_preset") == "joint_position_raw" and action_source != "raw":
        return "joint"
    return None


def state_names(meaning: str | None, width: int, joint_names: Sequence[str] = ()) -> tuple[str, ...]:
    """A meaning with a fixed layout gives that layout's names, whatever `width` is."""
    if meaning == "joint":
        return (*(f"arm_q{index}" for index in range(width - 1)), "gripper")
    if meaning in ("q", "dq"):
        joints = joint_names if len(joint_names) == width else [f"joint_{index}" for index in range(width)]
        return tuple(joint if meaning == "q" else f"{joint}_velocity" for joint in joints)
    return _END_EFFECTOR.get(meaning or "") or tuple(f"state_{index}" for index in range(width))


def action_names(meaning: str | None, width: int, source: str = "applied") -> tuple[str, ...]:
    if meaning == "joint":
        ending = "next" if source == NEXT_ACHIEVED else "cmd"
        return (*(f"arm_q{index}_{ending}" for index in range(width - 1)), "gripper_cmd")
    return tuple(f"action_{index}" for index in range(width))
