"""A demo of the robosuite family as an `Episode`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py

from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.alignment import Demo, Pictures
from sim_assets.episodes.formats.demos.attributes import json_attribute, plain_attribute
from sim_assets.episodes.formats.demos.files import DemoFormat, Survey
from sim_assets.episodes.formats.demos.images import find_images
from sim_assets.episodes.formats.robosuite import environment
from sim_assets.episodes.formats.robosuite.cameras import Views, find_metric_depths
from sim_assets.episodes.formats.robosuite.features import features_of
from sim_assets.episodes.formats.robosuite.joints import with_joint_names
from sim_assets.episodes.formats.robosuite.model_file import NoModel, model_of, scene_digest
from sim_assets.episodes.formats.robosuite.outcome import judge
from sim_assets.episodes.formats.robosuite.skeleton import skeleton_of
from sim_assets.episodes.formats.robosuite.state import state_of, usual_state
from sim_assets.episodes.formats.robosuite.timing import Timings, find_timings
from sim_assets.episodes.hdf5 import require
from sim_assets.episodes.model import Episode, Location, ReadOptions, choose_rate

LIBERO = "libero"
ROBOMIMIC = "robomimic"
ROBOSUITE = "robosuite"
SIMULATOR = "robosuite"
FORMATS = (LIBERO, ROBOMIMIC, ROBOSUITE)
STATES_FOLLOW_ACTIONS = "It cannot be rendered: its `states` follow each action."
_MAX_MASK_BYTES = 64 << 20
_OLD_ACTIONS = ("joint_velocities", "gripper_actuations")


class RobosuiteFormat(DemoFormat):
    """The files that robosuite's own collection script writes. The formats built on it are read in the same way."""

    name = ROBOSUITE
    takes_rendered_pictures = True
    why_not_replayable = "only robosuite's own controllers can apply its actions."

    def recognises(self, survey: Survey) -> bool:
        return "env" in survey.attributes

    def restoring_simulator(self, location: Location) -> str:
        return SIMULATOR

    def files(self, location: Location) -> list[Path]:
        folder = location.path.parent
        model = f"model_{str(location.group).removeprefix('demo_')}.xml"
        return [location.path, folder / "models", folder / "models" / model, folder / model]

    def read_demo(self, file: h5py.File, location: Location, options: ReadOptions) -> Episode:
        return _read(open_demo(file, location, options), libero=self.name == LIBERO)


class RobomimicFormat(RobosuiteFormat):
    name = ROBOMIMIC

    def recognises(self, survey: Survey) -> bool:
        has_its_names = any(name.startswith("robot0_") for name in survey.observations)
        return "env_args" in survey.attributes or (has_its_names and "env" not in survey.attributes)


class LiberoFormat(RobosuiteFormat):
    name = LIBERO

    def recognises(self, survey: Survey) -> bool:
        return "problem_info" in survey.attributes or {"agentview_rgb", "joint_states"} <= set(survey.observations)


def open_demo(file: h5py.File, location: Location, options: ReadOptions) -> Demo:
    """robosuite 0.1 has no `actions`, but keeps the arm's and the gripper's apart."""
    members = hdf5.members(file, f"data/{location.group}")
    is_chosen = options.action or options.action_source != ReadOptions.action_source
    if not is_chosen and "actions" not in members and _OLD_ACTIONS[0] in members:
        options = replace(options, action=[name for name in _OLD_ACTIONS if name in members])
    return Demo(file, location, options)


def timed_pictures(demo: Demo, *, libero: bool) -> tuple[Timings, bool, list[Pictures]]:
    """When the demo's datasets were taken, whether its pictures are stored upside down, and those pictures."""
    data = demo.file["data"]
    # LIBERO observes after each action. The scripts that regenerate it observe before, and write no attributes.
    is_original_libero = libero and "problem_info" in data.attrs
    is_known_writer = is_original_libero if libero else "env_args" in data.attrs or "env" in data.attrs
    timings = find_timings(demo, usually_after=is_original_libero, is_known_writer=is_known_writer)
    upside_down = libero and _is_upside_down(demo, is_original_libero)
    return timings, upside_down, find_images(demo, after=timings.observations_after, upside_down=upside_down)


def _read(demo: Demo, *, libero: bool) -> Episode:
    data = demo.file["data"]
    demo.require_declared_length()
    settings = environment.settings_of(data)
    outcome = judge(demo, settings, libero=libero)
    demo.success = outcome.success
    timings, upside_down, pictures = timed_pictures(demo, libero=libero)
    chosen = demo.options.state or usual_state(demo)
    views = Views(
        cameras=[view.camera for view in pictures],
        steps=demo.steps,
        upside_down=upside_down,
        metric_depths=find_metric_depths(demo),
        renders_masks=bool(settings.get("camera_segmentations")),
    )
    splits = _splits(demo)
    try:
        model = model_of(demo.file, demo.location)
    except NoModel as error:
        scene = None
        skeleton = None
        unrenderable: str | None = str(error)
    else:
        scene = scene_digest(demo, model)
        states = hdf5.dataset(demo.group, "states")
        skeleton = skeleton_of(model, states.shape[1]) if states.ndim == 2 else None
        unrenderable = STATES_FOLLOW_ACTIONS if timings.states_after else None

    controller = environment.controller_of(settings)
    episode = demo.episode(
        fps=choose_rate(environment.rate_of(demo, settings), demo.location.path, demo.options, demo.warnings),
        state=state_of(demo, chosen, timings, skeleton),
        action=demo.own_actions(f"robosuite:{controller}"),
        pictures=pictures,
        instruction=environment.instruction_of(demo, libero=libero),
        metadata={"env_args": json_attribute(data, "env_args"), "splits": splits, "scene": scene},
        provenance={
            "simulator": SIMULATOR,
            "robot": environment.robots_of(settings),
            "unrenderable": unrenderable,
            "lineage": {"splits": splits} if splits else {},
        },
        timing=timings.of,
        features=partial(features_of, views, skeleton),
    )
    if not demo.has_own_actions:
        episode = replace(episode, columns={**episode.columns, "actions_commanded": episode.action.values})
    return with_joint_names(replace(episode, outcome=outcome), skeleton, controller)


def _is_upside_down(demo: Demo, is_original: bool) -> bool:
    convention = plain_attribute(demo.file["data"], "macros_image_convention")
    if convention in ("opengl", "opencv"):
        return convention == "opengl"
    if is_original:
        demo.warnings.append("The file does not state its image convention, so its pictures are taken as upright.")
    else:
        demo.warnings.append(
            "The file does not state its image convention, so its pictures are turned upright, as LIBERO's need. If "
            "they were stored upright, set the attribute `macros_image_convention` of `data` to `opencv`."
        )
    return not is_original


def _splits(demo: Demo) -> list[str]:
    """The names of the masks that list the demo."""
    found = []
    for name in hdf5.members(demo.file, "mask"):
        node = hdf5.dataset(demo.file, f"mask/{name}")
        require(node.ndim == 1 and node.nbytes <= _MAX_MASK_BYTES, f"`mask/{name}` is not a list of demo names")
        if str(demo.location.group).encode() in node[()].tolist():
            found.append(name)
    if "valid" in found:
        demo.warnings.append(
            "It is in the mask `valid`. `datasets.validation.by: mask` keeps such demos out of training."
        )
    return found
