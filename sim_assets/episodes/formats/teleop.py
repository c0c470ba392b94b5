"""ManiGuard's teleop playback: T actions, and T + 1 observations that are each taken before one."""

from dataclasses import replace

import h5py

from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.alignment import Demo
from sim_assets.episodes.formats.demos.attributes import json_attribute, plain
from sim_assets.episodes.formats.demos.files import DemoFormat, Survey
from sim_assets.episodes.formats.demos.images import find_images
from sim_assets.episodes.formats.source import meanings
from sim_assets.episodes.hdf5 import require
from sim_assets.episodes.model import Episode, Location, ReadOptions, Signal, choose_rate

_STATES = {"joint": "joint", "eef": "eef_8d_axisangle"}
_ACTIONS = {"joint_passthrough": "applied", "ik_delta_to_joint_from_states": meanings.NEXT_ACHIEVED}


class TeleopFormat(DemoFormat):
    name = "maniguard-teleop"

    def recognises(self, survey: Survey) -> bool:
        return "controller_mode" in survey.attributes and "n_cams" in survey.attributes

    def read_demo(self, file: h5py.File, location: Location, options: ReadOptions) -> Episode:
        demo, data = Demo(file, location, options, "action"), file["data"]
        stated = {name: plain(hdf5.attribute(data, name)) for name in ("controller_mode", "action_source")}
        for (name, value), known in zip(stated.items(), (_STATES, _ACTIONS), strict=True):
            require(value in known, f"its `{name}` is {value!r}, not one of {', '.join(known)}")
        meaning, source = _STATES[stated["controller_mode"]], _ACTIONS[stated["action_source"]]
        state = [demo.numbers(name, after=False, spare=1) for name in options.state or ["obs/state"]]
        if not options.state:
            require(len(state[0].names) == 8, f"`{demo.root}/obs/state` does not have 8 values a row")
            state = [replace(state[0], names=meanings.state_names(meaning, 8))]
        return demo.episode(
            fps=choose_rate(None, location.path, options, demo.warnings),
            state=state,
            state_meaning="+".join(options.state or [meaning]),
            state_source="+".join(options.state or ["policy_state"]),
            action=Signal(demo.actions, meanings.action_names("joint", demo.actions.shape[1], source), "joint", source),
            pictures=find_images(demo, spare=1),
            metadata=stated,
            provenance={
                "simulator": "omnigibson",
                "robot": "FrankaPanda",
                "profile": json_attribute(data, "source_profile") or None,
            },
        )
