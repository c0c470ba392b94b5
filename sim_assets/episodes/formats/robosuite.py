"""robomimic, MimicGen, LIBERO and raw robosuite files. `states[t]` is always taken before `actions[t]`."""

import hashlib
import os
import sys
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sim_assets.common.errors import SimAssetsError, UnsuitableOptions
from sim_assets.common.textfiles import read_bytes, split_lines
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.alignment import Demo, Numbers, State
from sim_assets.episodes.formats.demos.attributes import json_attribute, plain_attribute
from sim_assets.episodes.formats.demos.files import DemoFormat, Survey
from sim_assets.episodes.formats.demos.images import find_images
from sim_assets.episodes.formats.source.manifest import is_plain_name
from sim_assets.episodes.hdf5 import require
from sim_assets.episodes.model import Episode, Location, ReadOptions, choose_rate

LIBERO = "libero"
ROBOMIMIC = "robomimic"
ROBOSUITE = "robosuite"
SIMULATOR = "robosuite"
_MAX_MASK_BYTES = 64 << 20
_USUAL_STATES = (
    ("obs/joint_states", "obs/gripper_states"),
    ("obs/robot0_joint_pos", "obs/robot0_gripper_qpos", "obs/robot1_joint_pos", "obs/robot1_gripper_qpos"),
    (
        "obs/robot0_eef_pos",
        "obs/robot0_eef_quat",
        "obs/robot0_gripper_qpos",
        "obs/robot1_eef_pos",
        "obs/robot1_eef_quat",
        "obs/robot1_gripper_qpos",
    ),
    ("states",),
)


class NoModel(SimAssetsError):
    """The message says why the demo cannot be rendered."""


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
        libero = self.name == LIBERO
        demo = Demo(file, location, options)
        data = file["data"]
        demo.require_declared_length()
        env_args = json_attribute(data, "env_args")
        settings = settings_of(data)
        why_unknown = _judge(demo, libero, bool(settings.get("reward_shaping")))
        chosen = demo.options.state or _usual_state(demo)
        convention = plain_attribute(data, "macros_image_convention")
        if libero and convention not in ("opengl", "opencv"):
            demo.warnings.append("The file does not state its image convention, so its pictures are taken as upright.")
        splits = _splits(demo)
        if "valid" in splits:
            demo.warnings.append(
                "It is in the mask `valid`. `datasets.validation.by: mask` keeps such demos out of training."
            )
        try:
            scene = _scene_digest(demo)
            unrenderable = None
        except NoModel as error:
            scene = None
            unrenderable = str(error)
        return demo.episode(
            fps=choose_rate(rate_of(demo, settings), location.path, options, demo.warnings),
            state=State.named_after(chosen, [_numbers(demo, name, libero) for name in chosen]),
            action=demo.own_actions(f"robosuite:{_controller(settings)}"),
            pictures=find_images(demo, after=libero, upside_down=libero and convention == "opengl"),
            instruction=_instruction(demo, env_args),
            why_unknown=why_unknown,
            metadata={"env_args": env_args, "splits": splits, "scene": scene},
            provenance={
                "simulator": SIMULATOR,
                "robot": _robots(settings),
                "unrenderable": unrenderable,
                "lineage": {"splits": splits} if splits else {},
            },
        )


class RobomimicFormat(RobosuiteFormat):
    name = ROBOMIMIC

    def recognises(self, survey: Survey) -> bool:
        return "env_args" in survey.attributes


class LiberoFormat(RobosuiteFormat):
    name = LIBERO

    def recognises(self, survey: Survey) -> bool:
        return "problem_info" in survey.attributes


def settings_of(data: h5py.Group) -> dict[str, Any]:
    """The arguments with which the environment was made."""
    settings = json_attribute(data, "env_args").get("env_kwargs") or json_attribute(data, "env_info")
    require(isinstance(settings, dict), "`env_kwargs` is not a JSON object")
    return settings


def model_of(file: h5py.File, location: Location) -> str | bytes:
    """The MJCF that the demo embeds, or the bytes of the file that it names, as robosuite 1.0's do."""
    root = f"data/{location.group}"
    named = plain_attribute(hdf5.find(file, root), "model_file")
    if not isinstance(hdf5.find(file, f"{root}/states"), h5py.Dataset) or not isinstance(named, str):
        raise NoModel("It cannot be rendered: it lacks `states` or `model_file`.")
    if "<mujoco" in named:
        return named
    if is_plain_name(named):
        for path in (location.path.parent / "models" / named, location.path.parent / named):
            if os.path.isfile(path):
                with hdf5.blaming(path):
                    return read_bytes(path)
    raise NoModel(f"It cannot be rendered: its model is only named, as `{named[:80]}`. Put that in `models` beside it.")


def _scene_digest(demo: Demo) -> str:
    """Of the model and its states. A model's file counts the same whatever its line ends and byte-order mark."""
    model = model_of(demo.file, demo.location)
    text = model.encode(errors="replace") if isinstance(model, str) else b"\n".join(split_lines(model))
    return hashlib.sha256(text + demo.rows("states", spare=1).tobytes()).hexdigest()


def _robots(settings: dict[str, Any]) -> str | None:
    robots = settings.get("robots", [])
    if not isinstance(robots, list):
        robots = [robots]
    return "+".join(map(str, robots)) or None


def rate_of(demo: Demo, settings: dict[str, Any]) -> float | None:
    """The stated steps per second, or else those of the time in `states`; None if there is neither."""
    if type(settings.get("control_freq")) in (int, float):
        require(abs(settings["control_freq"]) < sys.float_info.max, "`control_freq` is not a finite number")
        return float(settings["control_freq"])
    if not demo.has("states") or demo.steps < 2:
        return None
    steps = np.diff(demo.rows("states", spare=1)[:, 0].astype(np.float64))
    usual = float(np.median(steps))
    require(
        usual > 0 and np.allclose(steps, usual, rtol=1e-3), f"the time in `{demo.root}/states` does not rise evenly"
    )
    return round(1 / usual, 2)


def _usual_state(demo: Demo) -> list[str]:
    for names in _USUAL_STATES:
        if demo.has(names[0]):
            return [name for name in names if demo.has(name)]
    raise UnsuitableOptions(f"{demo.location}: has no joint or end-effector state. Name its datasets in `state`.")


def _numbers(demo: Demo, name: str, libero: bool) -> Numbers:
    if name == "states":  # less the time, which no policy should see
        values = demo.rows(name, spare=1)[:, 1:]
        return Numbers(values, [f"qpos_qvel_{index}" for index in range(values.shape[1])])
    return demo.numbers(name, after=libero or not name.startswith(("obs/", "datagen_info/")))


def _judge(demo: Demo, libero: bool, shaped: bool) -> str:
    """Sets `demo.success` where the file shows it, and otherwise says why not."""
    rewards = _rows_if_present(demo, "rewards")
    dones = _rows_if_present(demo, "dones")
    if demo.success is None and rewards is not None and not shaped:
        demo.success = _success_by_rewards(rewards, libero)
    if demo.success is None and dones is not None and dones[:-1].any():  # the last may only mark the end
        demo.success = True
    if libero:
        return "LIBERO sets the last reward to 1 whatever happened"
    if rewards is None:
        return "the demo has no `success`, and no rewards"
    return "the demo has no `success`, and its rewards are shaped"


def _rows_if_present(demo: Demo, name: str) -> np.ndarray | None:
    return demo.rows(name).ravel() if demo.has(name) else None


def _success_by_rewards(rewards: np.ndarray, libero: bool) -> bool | None:
    """Only sparse rewards tell. LIBERO's last says nothing, so there the others can show success, but no failure."""
    if libero:
        rewards = rewards[:-1]
    if not np.isin(rewards, (0, 1)).all():
        return None
    if rewards.any():
        return True
    return None if libero else False


def _instruction(demo: Demo, env_args: dict[str, Any]) -> Any:
    text = json_attribute(demo.file["data"], "problem_info").get("language_instruction")
    if isinstance(text, list):
        text = " ".join(map(str, text))
    if isinstance(text, str):
        return text.strip().strip('"')
    return json_attribute(demo.group, "ep_meta").get("lang") or env_args.get("lang")


def _controller(settings: dict[str, Any]) -> str:
    """Its type, and whether it takes absolute targets: actions of one width can mean either."""
    config = settings.get("controller_configs")
    if isinstance(config, list) and config:
        config = config[0]
    if isinstance(config, dict) and isinstance(config.get("body_parts"), dict):
        config = config["body_parts"].get("right", config)
    if not isinstance(config, dict):
        return "unnamed"
    kind = str(config.get("type", "unnamed"))
    if config.get("control_delta") is False or config.get("input_type") == "absolute":
        return f"{kind} absolute"
    return kind


def _splits(demo: Demo) -> list[str]:
    """The names of the masks that list the demo."""
    found = []
    for name in hdf5.members(demo.file, "mask"):
        node = hdf5.dataset(demo.file, f"mask/{name}")
        require(node.ndim == 1 and node.nbytes <= _MAX_MASK_BYTES, f"`mask/{name}` is not a list of demo names")
        if str(demo.location.group).encode() in node[()].tolist():
            found.append(name)
    return found
