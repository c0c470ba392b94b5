"""What a file says about the environment that it was recorded in: its robots, controller, rate and instruction."""

import re
import sys
from typing import Any

import h5py
import numpy as np

from sim_assets.episodes.formats.demos.alignment import Demo
from sim_assets.episodes.formats.demos.attributes import json_attribute
from sim_assets.episodes.hdf5 import require

_LIBERO_FILE_NAME = re.compile(r"(?:[A-Z_]+SCENE\d+_)?([a-z]+(?:_[a-z0-9]+){2,})_demo")


def settings_of(data: h5py.Group) -> dict[str, Any]:
    """The arguments with which the environment was made."""
    settings = json_attribute(data, "env_args").get("env_kwargs") or json_attribute(data, "env_info")
    require(isinstance(settings, dict), "`env_kwargs` is not a JSON object")
    return settings


def robots_of(settings: dict[str, Any]) -> str | None:
    robots = settings.get("robots", [])
    if not isinstance(robots, list):
        robots = [robots]
    return "+".join(map(str, robots)) or None


def controller_of(settings: dict[str, Any]) -> str:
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


def rate_of(demo: Demo, settings: dict[str, Any]) -> float | None:
    """The stated steps per second, or else those of the time in `states`; None if there is neither."""
    stated = settings.get("control_freq")
    steps = _time_steps(demo)
    usual = float(np.median(steps)) if len(steps) else 0
    is_even = usual > 0 and np.allclose(steps, usual, rtol=1e-3)
    if isinstance(stated, int | float) and not isinstance(stated, bool):
        require(abs(stated) < sys.float_info.max, "`control_freq` is not a finite number")
        if is_even and abs(usual * stated - 1) > 0.1:
            demo.warnings.append(
                f"`control_freq` is {stated:g}, which is taken, but the time in `states` shows {1 / usual:.3g} steps "
                "per second. If rows were thinned out, correct `control_freq` in the file."
            )
        return float(stated)
    if not len(steps):
        return None
    require(is_even, f"the time in `{demo.root}/states` does not rise evenly")
    return round(1 / usual, 2)


def _time_steps(demo: Demo) -> np.ndarray:
    """Less the first: a regenerated LIBERO demo copies its first state from the original, which has another clock."""
    if not demo.has("states"):
        return np.empty(0)
    steps = np.diff(demo.rows("states", spare=1)[:, 0].astype(np.float64))
    return steps[1:] if len(steps) > 1 else steps


def instruction_of(demo: Demo, *, libero: bool) -> Any:
    data = demo.file["data"]
    text = json_attribute(data, "problem_info").get("language_instruction")
    if isinstance(text, list):
        text = " ".join(map(str, text))
    if isinstance(text, str):
        return text.strip().strip('"')
    recorded = json_attribute(demo.group, "ep_meta").get("lang") or json_attribute(data, "env_args").get("lang")
    named = _LIBERO_FILE_NAME.fullmatch(demo.location.path.stem)
    if libero and named and not recorded and demo.options.prompt is None:
        demo.warnings.append("No instruction is recorded, so it is taken from the file's name. --prompt gives another.")
        return named[1].replace("_", " ")
    return recorded
