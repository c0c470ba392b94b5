"""ALOHA, Mobile ALOHA and ACT: a file per episode, whose row t holds an action and what was seen before it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.attributes import plain_attribute
from sim_assets.episodes.formats.stated_outcomes import outcome_in_name, truth_of
from sim_assets.episodes.formats.trajectories import features
from sim_assets.episodes.formats.trajectories.files import EpisodeFileFormat
from sim_assets.episodes.formats.trajectories.jpegs import JpegStack, stored_picture
from sim_assets.episodes.formats.trajectories.outline import Outline
from sim_assets.episodes.formats.trajectories.reading import Trajectory, numbered
from sim_assets.episodes.model import Episode, Location, ReadOptions, Signal, choose_rate
from sim_assets.episodes.signals import Feature, Series

_RATE = 50
_ARM = ("waist", "shoulder", "elbow", "forearm_roll", "wrist_angle", "wrist_rotate", "gripper")
_JOINTS = tuple(f"{side}_{joint}" for side in ("left", "right") for joint in _ARM)
_BASE = ("base_linear_velocity", "base_angular_velocity")
_POSITIONS = "observations/qpos"
_OF_THE_JOINTS = (_POSITIONS, "observations/qvel", "observations/effort")
_IMAGES = "observations/images/"
_LENGTHS = "compress_len"
_DEPTH = re.compile(r"observations/(?:images_depth|depth_images|depths?)/(.+)|observations/images/(.+)_depth")
_NO_CAMERA = re.compile(r"(?:^|[_/])(?:depths?|masks?|seg|segmentation)(?:[_/]|$)")
# The makers' writers store none of these, but many that derive from them do.
_RATE_NAMES = ("fps", "frame_rate")
_INSTRUCTION_NAMES = ("instruction", "language_instruction", "language_raw", "prompt")


class AlohaFormat(EpisodeFileFormat):
    name = "aloha"
    accept = ".episode.success != false"

    def recognises(self, outline: Outline) -> bool:
        return outline.has(_POSITIONS)

    def resembles(self, outline: Outline) -> bool:
        return outline.has("observations")

    def is_named_like_own(self, path: Path) -> bool:
        return re.fullmatch(r"episode_[0-9]+\.hdf5", path.name) is not None

    def read_file(self, file: h5py.File, location: Location, options: ReadOptions) -> Episode:
        trajectory = Trajectory(file, location, options)
        trajectory.set_aside(_LENGTHS)
        own_actions = _own_actions(trajectory)
        trajectory.count_steps(own_actions[0])
        state = trajectory.chosen_state() or _state(trajectory)
        action = trajectory.chosen_action() or _action(trajectory, own_actions)
        if np.array_equal(state.values, action.values[:, : len(state.names)]):
            trajectory.warnings.append(
                "Each action equals the state of its own row, so a policy would learn to stand still. Record the "
                "leader arms' positions as the action, or name another dataset in the source's `action`."
            )
        simulated = plain_attribute(file, "sim")
        return trajectory.episode(
            choices=_take_cameras(trajectory),
            fps=_rate(trajectory),
            state=state,
            action=action,
            own_actions=own_actions,
            instruction=_instruction(trajectory),
            success=_success(trajectory),
            why_unknown="ALOHA's files do not hold it",
            features=_features,
            metadata={"sim": simulated},
            provenance={"simulator": "mujoco" if simulated else "unknown"},
        )


def _own_actions(trajectory: Trajectory) -> list[str]:
    if "action" in trajectory.nodes:
        return [name for name in ("action", "base_action") if name in trajectory.nodes]
    chosen = list(trajectory.options.action or [trajectory.options.action_source])
    if not trajectory.nodes.keys() >= set(chosen):
        raise trajectory.lacking("has no dataset `action`", "action")
    return chosen


def _joint_names(width: int) -> list[str]:
    return list(_JOINTS) if width == len(_JOINTS) else numbered("joint", width)


def _state(trajectory: Trajectory) -> Signal:
    if _POSITIONS not in trajectory.nodes:
        raise trajectory.lacking(f"has no dataset `{_POSITIONS}`", "state")
    values = trajectory.whole(_POSITIONS)
    others = [name for name in trajectory.under("observations") if name not in _OF_THE_JOINTS]
    trajectory.warn_of_unused(others, "state")
    return Signal(values, tuple(_joint_names(values.shape[1])), "aloha:joint_position", "qpos")


def _action(trajectory: Trajectory, datasets: list[str]) -> Signal:
    """The arms' targets and then, as Mobile ALOHA trains on it, the velocities of the base."""
    arms = trajectory.whole("action")
    names = [f"{joint}_cmd" for joint in _joint_names(arms.shape[1])]
    others = [name for name in trajectory.nodes if "action" in name.partition("/")[0] and name not in datasets]
    trajectory.warn_of_unused(others, "action")
    if "base_action" not in datasets:
        return Signal(arms, tuple(names), "aloha:joint_position", "action", absolute=True)
    base = trajectory.whole("base_action")
    names += _BASE if base.shape[1] == len(_BASE) else numbered("base", base.shape[1])
    if not base.any():
        trajectory.warnings.append(
            "The action ends with `base_action`, which is all 0. To drop it, set the source's `action` to [action]."
        )
    meaning = "aloha:joint_position+base_velocity"
    return Signal(np.hstack([arms, base]), tuple(names), meaning, "action+base_action", absolute=False)


def _take_cameras(trajectory: Trajectory) -> dict[str, Any]:
    """Returns the choices that were made. A stated `bgr` is applied afterwards, as for any format."""
    stated = trajectory.options.colour_order
    cameras = {
        name.removeprefix(_IMAGES).removeprefix("observations/").replace("/", "."): name
        for name in trajectory.nodes
        if not _NO_CAMERA.search(name) and (name.startswith(_IMAGES) or trajectory.could_be_camera(name))
    }
    stacks = trajectory.take_cameras(cameras, lambda data: stated is None)
    encoded = [stack.path for stack in stacks if isinstance(stack, JpegStack)]
    if not encoded:
        return {}
    if stated is None and not all(stack.is_grey for stack in stacks if isinstance(stack, JpegStack)):
        trajectory.warnings.append(
            "The file does not say in which order its JPEGs or PNGs hold the colours. They are read as ALOHA's "
            "own loader reads them, with red and blue swapped back. Look at a preview, and settle it with "
            "--colour-order: `bgr` if the colours are right, and `rgb` if not."
        )
    _check_lengths(trajectory, encoded)
    return {"colour_order": stated or "bgr"}


def _check_lengths(trajectory: Trajectory, cameras: list[str]) -> None:
    """`compress_len` has a row per camera, in an order that is not stored."""
    node = trajectory.nodes.get(_LENGTHS)
    if node is None or node.ndim != 2 or node.shape[1] < trajectory.steps:
        return
    rows = [0, trajectory.steps // 2, trajectory.steps - 1]
    declared = hdf5.column(trajectory.file, _LENGTHS, 2)[:, rows].tolist()
    for path in cameras:
        if [len(stored_picture(trajectory.file, path, row)) for row in rows] not in declared:
            trajectory.warnings.append(
                f"The JPEGs of `{path}` do not have the lengths in `{_LENGTHS}`, so they were changed or moved after "
                "recording. Check that they still belong to their rows."
            )


def _rate(trajectory: Trajectory) -> int:
    for name in _RATE_NAMES:
        rate = plain_attribute(trajectory.file, name)
        if isinstance(rate, int | float):
            return choose_rate(rate, trajectory.location.path, trajectory.options, trajectory.warnings)
    return trajectory.assumed_rate(_RATE, "that of ALOHA's and ACT's recorders")


def _instruction(trajectory: Trajectory) -> Any:
    for name in _INSTRUCTION_NAMES:
        for text in [plain_attribute(trajectory.file, name), *trajectory.texts(name)]:
            if isinstance(text, str) and text.strip():
                return text
    return None


def _success(trajectory: Trajectory) -> bool | None:
    stated = [outcome_in_name(trajectory.location.path), truth_of(plain_attribute(trajectory.file, "success"))]
    stated.append(trajectory.number("success"))
    if "success" in trajectory.nodes and trajectory.has_row_per_step("success"):
        stated.append(bool(trajectory.whole("success")[-1].all()))
    known = [bool(value) for value in stated if value in (True, False)]
    if known:
        return all(known)
    trajectory.warnings.append(
        "No outcome is recorded, and ALOHA's recorders save failed attempts too. Unless `accept` says otherwise, "
        "every episode is taken. Move failures to a folder `failed`, or name them in `exclude`."
    )
    return None


def _features(signals: Mapping[str, Series]) -> dict[str, Series | None]:
    found = {str(Feature.REWARD): features.reward(signals.get("reward") or signals.get("rewards"))}
    for name, series in signals.items():
        # These come from ROS, where 16 bits are millimetres and floats are metres. 8 bits are scaled at will.
        if (match := _DEPTH.fullmatch(name)) and series.dtype.itemsize > 1:
            units_per_metre = 1 if series.dtype.kind == "f" else 1000
            found[Feature.DEPTH.of(match[1] or match[2])] = features.depth(series, units_per_metre)
    return found
