"""Where RoboTwin's two layouts keep their joints and cameras, and what they keep twice."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sim_assets.common.errors import InvalidEpisode
from sim_assets.episodes.formats.demos.attributes import plain_attribute
from sim_assets.episodes.formats.trajectories import features
from sim_assets.episodes.formats.trajectories.reading import Trajectory, agree, numbered
from sim_assets.episodes.hdf5 import require
from sim_assets.episodes.model import Signal
from sim_assets.episodes.signals import SOLE_ARM, Feature, Series

_SIDES = ("left_", "right_", "")
_PHYSICS_HZ = 250
_STRIDE = 15
_MILLIMETRES = 1000
_TARGETS = "robotwin:joint_target"


class Layout(ABC):
    """Of one open file. Making it counts the rows."""

    name: str

    def __init__(self, trajectory: Trajectory) -> None:
        self.trajectory = trajectory
        self.own_actions: list[str] = []

    @abstractmethod
    def state(self) -> Signal: ...

    @abstractmethod
    def action(self) -> Signal: ...

    @abstractmethod
    def cameras(self) -> dict[str, str]:
        """The dataset of each."""

    @classmethod
    @abstractmethod
    def features_in(cls, signals: Mapping[str, Series]) -> dict[str, Series | None]: ...

    def rate(self) -> int:
        return self._rate_for_stride(_STRIDE)

    def _rate_for_stride(self, stride: float) -> int:
        why = f"RoboTwin saves a frame every {stride:g} steps of 1/{_PHYSICS_HZ} s, and at the ends of each motion"
        return self.trajectory.assumed_rate(max(1, round(_PHYSICS_HZ / stride)), why)

    def _joints(self, parts: Mapping[str, str], *, as_action: bool) -> Signal:
        """`parts` has the dataset of each arm and gripper, such as `left_arm`."""
        trajectory = self.trajectory
        names = []
        for part, dataset in parts.items():
            width = trajectory.whole(dataset).shape[1]
            names += [part] if width == 1 and part.endswith("gripper") else numbered(part, width)
        values = trajectory.side_by_side(list(parts.values()), as_action=as_action).values
        return _as_targets(values, names, as_action)

    def _present(self, arm: str, gripper: str) -> dict[str, str]:
        """Of the two templates for each side, left first, the datasets that are there."""
        parts = {}
        for side in _SIDES:
            parts[f"{side}arm"] = arm.format(side)
            parts[f"{side}gripper"] = gripper.format(side)
        return {part: dataset for part, dataset in parts.items() if dataset in self.trajectory.nodes}


def _as_targets(values: np.ndarray, names: list[str], as_action: bool) -> Signal:
    if as_action:
        return Signal(values, tuple(f"{name}_cmd" for name in names), _TARGETS, "next_target", absolute=True)
    return Signal(values, tuple(names), _TARGETS, "joint_target")


class FrameLayout(Layout):
    """The older one: N frames and no actions. Row t has frame t, and as its action the targets of frame t + 1."""

    name = "frames"
    _VECTOR = "joint_action/vector"
    _CAMERA = re.compile(r"observation/([^/]+)/rgb|([^/]+)_rgb")
    _VIEW = re.compile(r"observation/([^/]+)/.+")
    _HAND = re.compile(r"endpose/(?:(left|right)_)?endpose")

    def __init__(self, trajectory: Trajectory) -> None:
        super().__init__(trajectory)
        self._parts = self._present("joint_action/{}arm", "joint_action/{}gripper")
        self._hands = list(self._present("endpose/{}endpose", "endpose/{}gripper").values())
        has_vector = self._VECTOR in trajectory.nodes
        self.own_actions = [self._VECTOR] if has_vector else list(self._parts.values()) or self._hands
        require(self.own_actions, "it has neither `joint_action/vector` nor `endpose`")
        trajectory.count_steps(self.own_actions[0], less=1, spare=1)
        frames = trajectory.steps + 1
        for name in [*self._parts.values(), *self._hands, *self.cameras().values()]:
            shape = trajectory.nodes[name].shape or (0,)
            require(shape[0] == frames, f"`{name}` has {shape[0]} rows, and `{self.own_actions[0]}` has {frames}")
        if has_vector and self._parts:
            joined = np.hstack([trajectory.whole(name) for name in self._parts.values()])
            vector = trajectory.whole(self._VECTOR)
            if joined.shape != vector.shape:  # the vector has joints that no part has
                self._parts = {}
            elif np.isfinite(joined).all():
                require(agree(joined, vector), f"`{self._VECTOR}` differs from the arms and grippers that it joins")

    def state(self) -> Signal:
        used = [self._VECTOR, *self._parts.values()]
        if self._parts:
            others = [name for name in self.trajectory.under("joint_action") if name not in used]
            self.trajectory.warn_of_unused(others, "state")
        return self._targets(as_action=False)

    def action(self) -> Signal:
        return self._targets(as_action=True)

    def _targets(self, *, as_action: bool) -> Signal:
        if self._parts:
            return self._joints(self._parts, as_action=as_action)
        signal = self.trajectory.side_by_side(self.own_actions, as_action=as_action)
        if self.own_actions == self._hands:
            return replace(signal, absolute=True if as_action else None)
        return _as_targets(signal.values, numbered("joint", len(signal.names)), as_action)

    def cameras(self) -> dict[str, str]:
        matches = filter(None, map(self._CAMERA.fullmatch, self.trajectory.nodes))
        return {match[1] or match[2]: match[0] for match in matches}

    @classmethod
    def features_in(cls, signals: Mapping[str, Series]) -> dict[str, Series | None]:
        found: dict[str, Series | None] = {}
        for camera in dict.fromkeys(match[1] for name in signals if (match := cls._VIEW.fullmatch(name))):
            group = f"observation/{camera}"
            mask = signals.get(f"{group}/actor_segmentation") or signals.get(f"{group}/mesh_segmentation")
            found[Feature.DEPTH.of(camera)] = features.depth(signals.get(f"{group}/depth"), _MILLIMETRES)
            found[Feature.SEGMENTATION.of(camera)] = features.palette_segmentation(mask)
            found |= features.sapien_calibration(signals, group, camera)
        for name, series in signals.items():
            if match := cls._HAND.fullmatch(name):
                found[Feature.EEF_POSE.of(match[1] or SOLE_ARM)] = features.world_pose(series)
        return found


class PairLayout(Layout):
    """The newer one, "XPolicyLab v1.0": its writer has paired each state with the next target already."""

    name = "xpolicylab"
    _CAMERA = re.compile(r"vision/([^/]+)/colors")
    _VIEW = re.compile(r"vision/([^/]+)/.+")
    _HAND = re.compile(r"state/(?:(left|right)_)?ee_poses")

    def __init__(self, trajectory: Trajectory) -> None:
        super().__init__(trajectory)
        self._states = self._present("state/{}arm_joint_states", "state/{}ee_joint_states")
        self._actions = self._present("action/{}arm_joint_states", "action/{}ee_joint_states")
        self._is_robotwins = plain_attribute(trajectory.file, "source_format") is not None
        self.own_actions = list(self._actions.values()) or trajectory.under("action")
        require(self.own_actions, "`action` is missing")
        trajectory.count_steps(self.own_actions[0])
        trajectory.set_aside("instruction", "instructions", "subtasks")
        trajectory.set_aside(*(name for name in trajectory.under("vision") if self._is_constant(name)))
        if "subtasks" in trajectory.nodes:
            trajectory.warnings.append("`subtasks` is left out: the layout does not say how it refers to the rows.")

    def _is_constant(self, name: str) -> bool:
        return name.endswith("/shape") or (name.endswith("_matrix") and self.trajectory.nodes[name].ndim == 2)

    def state(self) -> Signal:
        return self._joints_of("state", self._states)

    def action(self) -> Signal:
        action = self._joints_of("action", self._actions)
        if self._states.keys() == self._actions.keys():
            self._check_shift(self._joints(self._states, as_action=False).values, action.values)
        return action

    def _joints_of(self, group: str, parts: Mapping[str, str]) -> Signal:
        trajectory = self.trajectory
        if not any(part.endswith("arm") for part in parts):
            raise trajectory.lacking(f"has no arm's joints in `{group}`", group)
        others = [name for name in trajectory.under(group) if name not in parts.values()]
        trajectory.warn_of_unused([name for name in others if not name.endswith(("ee_poses", "tcp_poses"))], group)
        return self._joints(parts, as_action=group == "action")

    def _check_shift(self, state: np.ndarray, action: np.ndarray) -> None:
        """Each action is stored again as the next row's state. Other writers of the layout store measured states."""
        if agree(action[:-1], state[1:]):
            return
        is_unshifted = agree(action, state)
        if is_unshifted or (len(state) > 3 and agree(action[:-2], state[2:])):
            whose = "its own row" if is_unshifted else "the row after the next"
            raise InvalidEpisode(
                f"{self.trajectory.location}: each action is the state of {whose}, where RoboTwin writes that of the "
                "next. Convert the recording again, or name the datasets to take as they are in the source's `action`."
            )
        if self._is_robotwins:
            self.trajectory.warnings.append(
                "The actions are not the next rows' states, as RoboTwin writes them. They are taken as they are."
            )

    def cameras(self) -> dict[str, str]:
        return {match[1]: match[0] for match in filter(None, map(self._CAMERA.fullmatch, self.trajectory.nodes))}

    def rate(self) -> int:
        """RoboTwin stores its stride as `frequency`, and the other writers of this layout their rate."""
        frequency = self.trajectory.number("additional_info/frequency")
        if not isinstance(frequency, int | float) or not 1 <= frequency <= 1000:
            return super().rate()
        if self._is_robotwins or frequency == _STRIDE:
            return self._rate_for_stride(frequency)
        why = f"that is the file's `frequency`, unless it counts steps of 1/{_PHYSICS_HZ} s as RoboTwin's does"
        return self.trajectory.assumed_rate(round(frequency), why)

    @staticmethod
    def _has_opencv_matrices(signals: Mapping[str, Series]) -> bool:
        """The writer stores OpenGL's camera to world if it has that, and else OpenCV's world to camera.

        The head camera looks down at the table, so its z axis points up in the first and down in the second.
        """
        head = features.from_opencv(signals.get("vision/cam_head/extrinsics_matrix"))
        return head is not None and bool(head.read()[0, 2, 2] < 0)

    @classmethod
    def features_in(cls, signals: Mapping[str, Series]) -> dict[str, Series | None]:
        to_extrinsics = features.from_opencv if cls._has_opencv_matrices(signals) else features.from_opengl
        found: dict[str, Series | None] = {}
        for camera in dict.fromkeys(match[1] for name in signals if (match := cls._VIEW.fullmatch(name))):
            group = f"vision/{camera}"
            found[Feature.INTRINSICS.of(camera)] = features.intrinsics(signals.get(f"{group}/intrinsic_matrix"))
            found[Feature.EXTRINSICS.of(camera)] = to_extrinsics(signals.get(f"{group}/extrinsics_matrix"))
            if depths := signals.get(f"{group}/depths"):  # the unit of float32, which RoboTwin never writes, is unknown
                is_millimetres = depths.dtype.kind != "f" or depths.dtype == np.float64
                found[Feature.DEPTH.of(camera)] = features.depth(depths, _MILLIMETRES) if is_millimetres else None
        for name, series in signals.items():
            if match := cls._HAND.fullmatch(name):
                found[Feature.EEF_POSE.of(match[1] or SOLE_ARM)] = features.world_pose(series)
        return found
