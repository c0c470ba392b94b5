"""ManiGuard's teleop playback: T actions, and T + 1 observations that are each taken before one."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import h5py
import numpy as np

from sim_assets.episodes.formats.demos.alignment import Demo, State
from sim_assets.episodes.formats.demos.attributes import json_attribute, plain_attribute
from sim_assets.episodes.formats.demos.files import DemoFormat, Survey
from sim_assets.episodes.formats.demos.images import find_images
from sim_assets.episodes.formats.demos.series import BEFORE, OF_ACTION, Timing, reward_among
from sim_assets.episodes.formats.source import meanings
from sim_assets.episodes.hdf5 import require
from sim_assets.episodes.model import Episode, Location, ReadOptions, Signal, choose_rate
from sim_assets.episodes.rotations import quaternions_of_axis_angles
from sim_assets.episodes.signals import POSE_NAMES, SOLE_ARM, Feature, Series

_STATE_WIDTH = 8
_STATES = {"joint": "joint", "eef": "eef_8d_axisangle"}
_ACTIONS = {"joint_passthrough": "applied", "ik_delta_to_joint_from_states": meanings.NEXT_ACHIEVED}
_OF_ACTION = ("action", "reward", "rewards", "terminated", "truncated", "done", "dones")


class TeleopFormat(DemoFormat):
    name = "maniguard-teleop"

    def recognises(self, survey: Survey) -> bool:
        signs = ("controller_mode" in survey.attributes, "n_cams" in survey.attributes, "action" in survey.members)
        return sum(signs) >= 2

    def read_demo(self, file: h5py.File, location: Location, options: ReadOptions) -> Episode:
        demo = Demo(file, location, options, actions_name="action")
        data = file["data"]
        mode = _one_of(demo, "controller_mode", _STATES)
        stated_source = _one_of(demo, "action_source", _ACTIONS)
        state = _read_state(demo, _STATES.get(mode or ""))
        return demo.episode(
            fps=choose_rate(None, location.path, options, demo.warnings),
            state=state,
            action=_action(demo, stated_source),
            pictures=find_images(demo, spare=1),
            metadata={"controller_mode": mode, "action_source": stated_source},
            provenance={
                "simulator": "omnigibson",
                "robot": "FrankaPanda",
                "profile": json_attribute(data, "source_profile") or None,
            },
            timing=_timing,
            features=partial(_features, mode),
        )


def _one_of(demo: Demo, name: str, known: dict[str, str]) -> str | None:
    value = plain_attribute(demo.file["data"], name)
    if value is None:
        demo.warnings.append(f"The file has no attribute `{name}`, so the meaning of some of its numbers is unknown.")
        return None
    require(value in known, f"its `{name}` is {value!r}, not one of {', '.join(known)}")
    return value


def _action(demo: Demo, stated_source: str | None) -> Signal:
    if stated_source is None:
        return replace(demo.own_actions("maniguard-teleop"), source="action")
    source = _ACTIONS[stated_source]
    return Signal(demo.actions, meanings.action_names("joint", demo.actions.shape[1], source), "joint", source)


def _timing(name: str) -> Timing:
    return OF_ACTION if name in _OF_ACTION else BEFORE


def _features(mode: str | None, group: h5py.Group, signals: Mapping[str, Series]) -> dict[str, Series]:
    features = reward_among(signals)
    state = signals.get("obs/state")
    if mode == "eef" and state and state.shape == (_STATE_WIDTH,) and state.dtype.kind == "f":
        pose = state.converted(lambda rows: np.hstack([rows[:, :3], quaternions_of_axis_angles(rows[:, 3:6])]))
        features[Feature.EEF_POSE.of(SOLE_ARM)] = replace(pose, names=POSE_NAMES, meaning="in the frame of `obs/state`")
    return features


def _read_state(demo: Demo, meaning: str | None) -> State:
    if chosen := demo.options.state:
        return State.named_after(chosen, [demo.numbers(name, after=False, spare=1) for name in chosen])
    numbers = demo.numbers("obs/state", after=False, spare=1)
    if meaning is None:
        return State.named_after(["obs/state"], [numbers])
    require(len(numbers.names) == _STATE_WIDTH, f"`{demo.root}/obs/state` does not have {_STATE_WIDTH} values a row")
    return State([replace(numbers, names=meanings.state_names(meaning, _STATE_WIDTH))], meaning, "policy_state")
