"""Signs that a dataset's numbers, though well-formed, are not what a robot did."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_STILL = 1e-6
_JUMP_SHARE_OF_RANGE = 0.5
_JUMP_OVER_USUAL_STEP = 20


def is_robot_signal(feature: str) -> bool:
    return feature in ("observation.state", "action", "state", "actions")


def dimension_names(feature: Mapping[str, Any], width: int) -> list[str]:
    names = feature.get("names")
    if isinstance(names, dict):  # such as {"motors": [...]}
        names = next(iter(names.values()), None)
    return list(map(str, names)) if isinstance(names, list) and len(names) == width else list(map(str, range(width)))


def _is_gripper(name: str) -> bool:
    return "grip" in name.lower() or "finger" in name.lower()


def idle_dimensions(feature: str, names: Sequence[str], spans: np.ndarray) -> list[str]:
    """`spans` is each dimension's range over the whole dataset."""
    idle = [name for name, span in zip(names, spans, strict=True) if span < _STILL]
    warnings = []
    if joints := [name for name in idle if not _is_gripper(name)]:
        warnings.append(f"`{feature}` has dead joints, which never change: {', '.join(joints)}")
    if grippers := [name for name in idle if _is_gripper(name)]:
        warnings.append(f"in `{feature}` the gripper never moves: {', '.join(grippers)}")
    return warnings


def jump(feature: str, names: Sequence[str], values: np.ndarray) -> str | None:
    """One step that covers half of a dimension's range in the episode and dwarfs the steps of all dimensions."""
    if len(values) < 10:
        return None
    moving = [
        index for index, name in enumerate(names) if not _is_gripper(name) and len(np.unique(values[:, index])) > 3
    ]
    if not moving:  # a switch, such as an unnamed gripper command, is meant to jump
        return None
    steps = np.abs(np.diff(values[:, moving], axis=0))
    usual = np.quantile(steps.max(axis=1), 0.75)
    suspect = (steps >= _JUMP_SHARE_OF_RANGE * np.ptp(values[:, moving], axis=0)) & (
        steps > _JUMP_OVER_USUAL_STEP * usual
    )
    if not usual or not suspect.any():
        return None
    row, column = np.argwhere(suspect)[0]
    return f"`{feature}` jumps by {steps[row, column]:.3g} in {names[moving[column]]} at frame {row + 1}"
