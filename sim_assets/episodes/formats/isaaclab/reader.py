"""An Isaac Lab demo as an `Episode`."""

import re
from dataclasses import replace
from typing import Any

import h5py

from sim_assets.episodes.formats.base import ENV_CONFIG
from sim_assets.episodes.formats.demos.alignment import Demo, Pictures
from sim_assets.episodes.formats.demos.attributes import json_attribute, plain_attribute
from sim_assets.episodes.formats.demos.files import DemoFormat, Survey
from sim_assets.episodes.formats.demos.images import find_images
from sim_assets.episodes.formats.isaaclab.features import features_of_demo
from sim_assets.episodes.formats.isaaclab.sensors import sensor_features
from sim_assets.episodes.formats.isaaclab.state import read_state
from sim_assets.episodes.formats.isaaclab.timing import Schedule, schedule_of
from sim_assets.episodes.formats.stated_outcomes import outcome_in_name
from sim_assets.episodes.model import Episode, Location, ReadOptions, choose_rate

ISAACLAB = "isaaclab"
ROBOLAB_STEM = re.compile(r"data|run_[0-9]+")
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
        if demo.success is None:
            demo.success = _success_without_attribute(demo)
        env_args = json_attribute(file["data"], "env_args")
        fps = choose_rate(rate_of(env_args), location.path, options, demo.warnings)
        schedule, pictures = schedule_and_pictures(demo)
        if not pictures and options.cameras != []:
            _name_robolab_videos(demo)
        return demo.episode(
            fps=fps,
            state=read_state(demo, schedule),
            action=demo.own_actions(f"isaaclab:{env_args.get('env_name') or 'unnamed'}"),
            pictures=pictures,
            metadata={"env_args": env_args, "format_version": plain_attribute(file, "format_version", 0)},
            provenance={"simulator": "isaaclab", "runtime": env_args},
            timing=schedule,
            features=lambda group, signals: features_of_demo(group, signals) | sensor_features(signals, pictures),
        )


def schedule_and_pictures(demo: Demo) -> tuple[Schedule, list[Pictures]]:
    """When the demo's datasets were taken, and the cameras that are stored among them."""
    schedule = schedule_of(demo)
    pictures = find_images(
        demo, after=schedule.observations_after, spare=schedule.spare(after=schedule.observations_after)
    )
    groups = frozenset(view.dataset.partition("/")[0] for view in pictures)
    return replace(schedule, camera_groups=groups), pictures


def _success_without_attribute(demo: Demo) -> bool | None:
    """Mimic puts its failures into `<name>_failed.hdf5`, and a recorder term may store `success` as a dataset."""
    named = outcome_in_name(demo.location.path)
    flag = demo.last_success_flag()
    return named if named is False or flag is None else flag


def _name_robolab_videos(demo: Demo) -> None:
    """A RoboLab file that has lost its attributes and its own terms looks like any other of Isaac Lab's."""
    path = demo.location.path
    if ROBOLAB_STEM.fullmatch(path.stem) and path.with_name(ENV_CONFIG).exists() and any(path.parent.glob("*.mp4")):
        demo.warnings.append("The videos beside the file are left out. If RoboLab wrote it, give --format robolab.")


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
