"""The names of the joints that a source episode's state and action stand for."""

from dataclasses import replace

import h5py
import numpy as np

from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.episodes.model import Signal


def with_joint_names(file: h5py.File, recording: Recording, state: Signal, action: Signal) -> tuple[Signal, Signal]:
    """Both, with `recorded_names` where the recording shows which joint each value is."""
    joints = recording.manifest.joint_names or []
    if not joints or len(set(joints)) != len(joints):
        return state, action
    shown = _joints_in_policy_state(file, joints)
    arm = _declared_arm(recording, joints)
    if not arm and (recording.manifest.configuration or {}).get("state_mode") == "joint":
        arm = shown[: hdf5.dataset(file, "robot/policy_state").shape[1] - 1] if shown else []

    def named(signal: Signal) -> Signal:
        width = len(signal.names)
        if signal.meaning == "joint" and arm and len(arm) == width - 1 and "gripper" not in arm:
            return replace(signal, recorded_names=(*arm, "gripper"))
        if signal.source == "policy_state" and len(shown) == width:
            return replace(signal, recorded_names=tuple(shown))
        return signal

    return named(state), _with_actuator_names(recording, named(action))


def _with_actuator_names(recording: Recording, action: Signal) -> Signal:
    """Commands that go straight to MuJoCo's actuators are named after those."""
    names = recording.document.get("actuator_names")
    is_direct = (recording.manifest.configuration or {}).get("direct_controls") is True
    if action.recorded_names or not is_direct or action.source == "raw" or not isinstance(names, list):
        return action
    distinct = tuple(dict.fromkeys(map(str, names)))
    return replace(action, recorded_names=distinct) if len(distinct) == len(names) == len(action.names) else action


def _declared_arm(recording: Recording, joints: list[str]) -> list[str]:
    groups = recording.document.get("joint_groups")
    indices = groups.get("arm") if isinstance(groups, dict) else None
    if not isinstance(indices, list) or not all(type(index) is int and 0 <= index < len(joints) for index in indices):
        return []
    return [joints[index] for index in dict.fromkeys(indices)]


def _joints_in_policy_state(file: h5py.File, joints: list[str]) -> list[str]:
    """The first joints, as far as `robot/policy_state` starts with their very positions."""
    nodes = [hdf5.find(file, f"robot/{field}") for field in ("policy_state", "q")]
    if not all(isinstance(node, h5py.Dataset) and node.ndim == 2 for node in nodes):
        return []
    state = hdf5.column(file, "robot/policy_state", 2)
    positions = hdf5.column(file, "robot/q", 2)
    if positions.shape[1] != len(joints):
        return []
    width = min(state.shape[1], len(joints))
    is_same = np.isclose(state[:, :width], positions[:, :width], atol=1e-6).all(axis=0)
    return joints[: int(np.cumprod(is_same).sum())]
