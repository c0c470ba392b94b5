"""Signs that a dataset's numbers, though well-formed, are not what a robot did."""

from collections.abc import Sequence

import numpy as np

_STILL = 1e-6
_JUMP_SHARE_OF_RANGE = 0.5
_JUMP_OVER_USUAL_STEP = 20


def is_robot_signal(feature: str) -> bool:
    return feature in ("observation.state", "action", "state", "actions")


def dimension_names(stated: object, width: int) -> list[str]:
    """The `names` of a feature in `info.json`, or numbers if they are not a list of `width` names."""
    if isinstance(stated, dict):  # such as {"motors": [...]}
        stated = next(iter(stated.values()), None)
    names = stated if isinstance(stated, list) and len(stated) == width else range(width)
    return [str(name) for name in names]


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
    if len(values) < 10 or values.dtype == bool:
        return None
    distinct_values = 1 + np.count_nonzero(np.diff(np.sort(values, axis=0), axis=0), axis=0)
    moving = [index for index, name in enumerate(names) if not _is_gripper(name) and distinct_values[index] > 3]
    if not moving:  # a switch, such as an unnamed gripper command, is meant to jump
        return None
    steps = np.abs(np.diff(values[:, moving], axis=0))
    is_large = steps >= _JUMP_SHARE_OF_RANGE * np.ptp(values[:, moving], axis=0)
    if not is_large.any():
        return None
    usual = np.quantile(steps.max(axis=1), 0.75)
    suspect = is_large & (steps > _JUMP_OVER_USUAL_STEP * usual)
    if not usual or not suspect.any():
        return None
    row, column = np.argwhere(suspect)[0]
    return f"`{feature}` jumps by {steps[row, column]:.3g} in {names[moving[column]]} at frame {row + 1}"
