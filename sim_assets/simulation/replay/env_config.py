"""Laying a recorded `env_cfg.json` over the present configuration. It is data: nothing in it is ever imported."""

import math
from dataclasses import dataclass, field
from typing import Any

# Runtime choices, which come from the command.
_PROTECTED = {
    *("/viewer", "/sim/device", "/sim/render", "/recorders", "/renderer", "/policy", "/num_envs", "/env_spacing"),
    *("/scene/num_envs", "/scene/env_spacing", "/observations", "/format_version"),
}
_CODE_KEYS = ("func", "class_type")


@dataclass
class Overlay:
    configuration: dict[str, Any] = field(default_factory=dict)
    changed: list[str] = field(default_factory=list)
    """The paths at which the recorded value replaced another."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The paths that keep their present value, with the reason."""


def lay_over(current: dict[str, Any], recorded: dict[str, Any]) -> Overlay:
    """Returns `current` with each recorded value that has its place, type and shape there."""
    overlay = Overlay()
    overlay.configuration = _merge(current, recorded, "", overlay)
    return overlay


def _merge(current: Any, recorded: Any, path: str, overlay: Overlay) -> Any:
    if path in _PROTECTED:
        return current
    if isinstance(current, dict) and isinstance(recorded, dict):
        for key in sorted(recorded.keys() - current.keys()):
            _skip(f"{path}/{key}", "no such field now", overlay)
        for key in sorted(current.keys() - recorded.keys()):
            _skip(f"{path}/{key}", "not recorded", overlay)
        return {
            key: _merge(value, recorded[key], f"{path}/{key}", overlay) if key in recorded else value
            for key, value in current.items()
        }
    try:
        value = _conformed(current, recorded)
        if value != current and path.rpartition("/")[2] in _CODE_KEYS:
            raise ValueError("names other code, which is never imported")
    except ValueError as error:
        overlay.skipped[path] = str(error)
        return current
    if value != current:
        overlay.changed.append(path)
    return value


def _skip(path: str, reason: str, overlay: Overlay) -> None:
    if path not in _PROTECTED:
        overlay.skipped[path] = reason


def _conformed(current: Any, recorded: Any) -> Any:
    """Returns `recorded` in the type and shape of `current`. Raises ValueError, with the reason, if it has others."""
    if isinstance(current, list) and isinstance(recorded, list):
        if len(current) != len(recorded):
            raise ValueError(f"has {len(recorded)} items where there are now {len(current)}")
        return list(map(_conformed, current, recorded))
    if type(current) in (int, float) and type(recorded) in (int, float):
        if abs(recorded) > 1e300 or not math.isfinite(recorded):
            raise ValueError("is not a finite number")
        if type(current) is float or recorded == int(recorded):
            return type(current)(recorded)
    elif type(current) is type(recorded) or current is None:
        return recorded
    raise ValueError(f"is {type(recorded).__name__} where there is now {type(current).__name__}")
