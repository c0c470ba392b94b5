"""ManiGuard's teleop playback: T actions, and T + 1 observations that are each taken before one."""

from dataclasses import replace

import h5py

from sim_assets.episodes.formats.demos.alignment import Demo, State
from sim_assets.episodes.formats.demos.attributes import json_attribute, plain_attribute
from sim_assets.episodes.formats.demos.files import DemoFormat, Survey
from sim_assets.episodes.formats.demos.images import find_images
from sim_assets.episodes.formats.source import meanings
from sim_assets.episodes.hdf5 import require
from sim_assets.episodes.model import Episode, Location, ReadOptions, Signal, choose_rate

_STATE_WIDTH = 8
_STATES = {"joint": "joint", "eef": "eef_8d_axisangle"}
_ACTIONS = {"joint_passthrough": "applied", "ik_delta_to_joint_from_states": meanings.NEXT_ACHIEVED}


class TeleopFormat(DemoFormat):
    name = "maniguard-teleop"

    def recognises(self, survey: Survey) -> bool:
        return "controller_mode" in survey.attributes and "n_cams" in survey.attributes

    def read_demo(self, file: h5py.File, location: Location, options: ReadOptions) -> Episode:
        demo = Demo(file, location, options, actions_name="action")
        data = file["data"]
        mode = _one_of(data, "controller_mode", _STATES)
        stated_source = _one_of(data, "action_source", _ACTIONS)
        source = _ACTIONS[stated_source]
        state = _read_state(demo, _STATES[mode])
        return demo.episode(
            fps=choose_rate(None, location.path, options, demo.warnings),
            state=state,
            action=Signal(demo.actions, meanings.action_names("joint", demo.actions.shape[1], source), "joint", source),
            pictures=find_images(demo, spare=1),
            metadata={"controller_mode": mode, "action_source": stated_source},
            provenance={
                "simulator": "omnigibson",
                "robot": "FrankaPanda",
                "profile": json_attribute(data, "source_profile") or None,
            },
        )


def _one_of(data: h5py.Group, name: str, known: dict[str, str]) -> str:
    value = plain_attribute(data, name)
    require(value in known, f"its `{name}` is {value!r}, not one of {', '.join(known)}")
    return value


def _read_state(demo: Demo, meaning: str) -> State:
    if chosen := demo.options.state:
        return State.named_after(chosen, [demo.numbers(name, after=False, spare=1) for name in chosen])
    numbers = demo.numbers("obs/state", after=False, spare=1)
    require(len(numbers.names) == _STATE_WIDTH, f"`{demo.root}/obs/state` does not have {_STATE_WIDTH} values a row")
    return State([replace(numbers, names=meanings.state_names(meaning, _STATE_WIDTH))], meaning, "policy_state")
