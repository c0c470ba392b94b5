"""Isaac Lab and Mimic demo files. `obs[t]` is taken before `actions[t]`, and everything else after it."""

from dataclasses import replace
from typing import Any

import h5py

from sim_assets.common.errors import UnsuitableOptions
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.alignment import Demo, Numbers
from sim_assets.episodes.formats.demos.attributes import json_attribute, plain
from sim_assets.episodes.formats.demos.files import DemoFormat, Survey
from sim_assets.episodes.formats.demos.images import find_images
from sim_assets.episodes.model import Episode, Location, ReadOptions, choose_rate

ISAACLAB = "isaaclab"
_GYM_TYPE = 2


class IsaacLabFormat(DemoFormat):
    name = ISAACLAB
    has_restorable_states = True

    def recognises(self, survey: Survey) -> bool:
        if survey.has_state_group or survey.initial_state is not None:
            return True
        return survey.environment_type == _GYM_TYPE and "states" not in survey.members

    def read_demo(self, file: h5py.File, location: Location, options: ReadOptions) -> Episode:
        demo, env_args = Demo(file, location, options), json_attribute(file["data"], "env_args")
        demo.require_declared_length()
        return demo.episode(
            fps=choose_rate(rate_of(env_args.get("sim_args")), location.path, options, demo.warnings),
            **read_state(demo),
            action=demo.own_actions(f"isaaclab:{env_args.get('env_name') or 'unnamed'}"),
            pictures=find_images(demo),
            metadata={"env_args": env_args, "format_version": plain(hdf5.attribute(file, "format_version", 0))},
            provenance={"simulator": "isaaclab", "runtime": env_args},
        )


def rate_of(timing: Any) -> float | None:
    try:
        return 1 / (float(timing["dt"]) * float(timing["decimation"]))
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return None


def read_state(demo: Demo) -> dict[str, Any]:
    """The datasets that the user chose, or else the absolute joint positions."""
    wxyz = not plain(hdf5.attribute(demo.file, "format_version", 0))

    def numbers(name: str) -> Numbers:
        start = f"initial_state/{name.removeprefix('states/')}" if name.startswith("states/") else None
        if not wxyz and name.startswith("obs/") and name.endswith(("quat", "orientation")):
            demo.warnings.append(
                f"`{name}` is read as x y z w. In a file converted from Isaac Lab 2 it is still w x y z."
            )
        return demo.numbers(name, after=not name.startswith("obs/"), start=start, wxyz=wxyz)

    if chosen := demo.options.state:
        return {
            "state": list(map(numbers, chosen)),
            "state_meaning": "+".join(chosen),
            "state_source": "+".join(chosen),
        }
    articulations = hdf5.members(demo.file, f"{demo.root}/states/articulation")
    articulations = ["robot"] if "robot" in articulations else articulations
    if not articulations:
        if not demo.has("obs/joint_pos"):
            raise UnsuitableOptions(f"{demo.location}: has no joint positions. Name its state's datasets in `state`.")
        # Isaac Lab's own observation is an offset from the default pose, so it gets another meaning.
        return {
            "state": [numbers("obs/joint_pos")],
            "state_meaning": "joint_observation",
            "state_source": "obs/joint_pos",
        }
    state = []
    for name in articulations:
        part, prefix = numbers(f"states/articulation/{name}/joint_position"), f"{name}_" * (len(articulations) > 1)
        state.append(replace(part, names=[f"{prefix}joint_{index}" for index in range(len(part.names))]))
    return {"state": state, "state_meaning": "joint_position", "state_source": "joint_position"}
