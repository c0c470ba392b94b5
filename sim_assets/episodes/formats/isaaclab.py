"""Isaac Lab and Mimic demo files. `obs[t]` is taken before `actions[t]`, and everything else after it."""

from dataclasses import replace
from typing import Any

import h5py

from sim_assets.common.errors import UnsuitableOptions
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.alignment import Demo, Numbers, State
from sim_assets.episodes.formats.demos.attributes import json_attribute, plain_attribute
from sim_assets.episodes.formats.demos.files import DemoFormat, Survey
from sim_assets.episodes.formats.demos.images import find_images
from sim_assets.episodes.model import Episode, Location, ReadOptions, choose_rate

ISAACLAB = "isaaclab"
_GYM_TYPE = 2


class IsaacLabFormat(DemoFormat):
    name = ISAACLAB
    has_restorable_states = True
    stage_simulator = ISAACLAB

    def recognises(self, survey: Survey) -> bool:
        if survey.has_state_group or survey.initial_state is not None:
            return True
        return survey.environment_type == _GYM_TYPE and "states" not in survey.members

    def read_demo(self, file: h5py.File, location: Location, options: ReadOptions) -> Episode:
        demo = Demo(file, location, options)
        demo.require_declared_length()
        env_args = json_attribute(file["data"], "env_args")
        return demo.episode(
            fps=choose_rate(rate_of(env_args), location.path, options, demo.warnings),
            state=read_state(demo),
            action=demo.own_actions(f"isaaclab:{env_args.get('env_name') or 'unnamed'}"),
            pictures=find_images(demo),
            metadata={"env_args": env_args, "format_version": plain_attribute(file, "format_version", 0)},
            provenance={"simulator": "isaaclab", "runtime": env_args},
        )


def rate_of(env_args: dict[str, Any]) -> float | None:
    """The steps per second that `env_args` states, if it does."""
    timing = env_args.get("sim_args")
    if not isinstance(timing, dict):
        return None
    return rate_from(timing.get("dt"), timing.get("decimation"))


def rate_from(physics_step_s: Any, decimation: Any) -> float | None:
    """The steps per second that two JSON values give; None unless both are numbers other than 0."""
    try:
        return 1 / (float(physics_step_s) * float(decimation))
    except (TypeError, ValueError, ArithmeticError):
        return None


def read_state(demo: Demo) -> State:
    """The datasets that the user chose, or else the absolute joint positions."""
    wxyz = not plain_attribute(demo.file, "format_version", 0)
    if chosen := demo.options.state:
        return State.named_after(chosen, [_numbers(demo, name, wxyz) for name in chosen])
    articulations = hdf5.members(demo.file, f"{demo.root}/states/articulation")
    if "robot" in articulations:
        articulations = ["robot"]
    if not articulations:
        if not demo.has("obs/joint_pos"):
            raise UnsuitableOptions(f"{demo.location}: has no joint positions. Name its state's datasets in `state`.")
        # Isaac Lab's own observation is an offset from the default pose, so it gets another meaning.
        return State([_numbers(demo, "obs/joint_pos", wxyz)], meaning="joint_observation", source="obs/joint_pos")
    parts = []
    for name in articulations:
        part = _numbers(demo, f"states/articulation/{name}/joint_position", wxyz)
        prefix = f"{name}_" if len(articulations) > 1 else ""
        parts.append(replace(part, names=[f"{prefix}joint_{index}" for index in range(len(part.names))]))
    return State(parts, meaning="joint_position", source="joint_position")


def _numbers(demo: Demo, name: str, wxyz: bool) -> Numbers:
    is_observation = name.startswith("obs/")
    if not wxyz and is_observation and name.endswith(("quat", "orientation")):
        demo.warnings.append(f"`{name}` is read as x y z w. In a file converted from Isaac Lab 2 it is still w x y z.")
    start = f"initial_state/{name.removeprefix('states/')}" if name.startswith("states/") else None
    return demo.numbers(name, after=not is_observation, start=start, wxyz=wxyz)
