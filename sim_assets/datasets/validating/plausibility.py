"""Signs that a dataset's numbers, though well-formed, are not what a robot did."""

from collections.abc import Mapping, Sequence

import numpy as np

ROBOT_SIGNALS = ("observation.state", "state", "action", "actions")
_STILL = 1e-6
_JITTER_SHARE = 2e-3
_VISIBLE_MOTION = 0.05
_JUMP_SHARE_OF_RANGE = 0.5
_JUMP_OVER_USUAL_STEP = 20


def is_robot_signal(feature: str) -> bool:
    return feature in ROBOT_SIGNALS


def dimension_names(stated: object, width: int) -> list[str]:
    """The `names` of a feature in `info.json`, or numbers if they are not a list of `width` names."""
    if isinstance(stated, dict):  # such as {"motors": [...]}
        stated = next(iter(stated.values()), None)
    names = stated if isinstance(stated, list) and len(stated) == width else range(width)
    return [str(name) for name in names]


def _is_gripper(name: str) -> bool:
    return "grip" in name.lower() or "finger" in name.lower()


def idle_dimensions(feature: str, stated_names: object, statistics: Mapping[str, np.ndarray]) -> list[str]:
    """`statistics` are those of the whole dataset. Nothing is said without its `min` and `max`."""
    if "min" not in statistics or "max" not in statistics or statistics["min"].size != statistics["max"].size:
        return []
    lowest = statistics["min"].ravel()
    highest = statistics["max"].ravel()
    spans = highest - lowest
    names = np.array(dimension_names(stated_names, len(spans)), object)
    is_idle = spans < _STILL
    # Units are unknown, so a span is judged by the dimension's own size, and by the others' spans up to 1.
    scale = np.maximum(np.abs(highest), min(1, spans.max(initial=0)))
    is_narrow = spans < _JITTER_SHARE * scale
    if all(name in statistics and statistics[name].size == len(spans) for name in ("q01", "q99")):
        is_narrow |= statistics["q99"].ravel() - statistics["q01"].ravel() < _JITTER_SHARE * spans
    warnings = []
    if joints := [name for name in names[is_idle] if not _is_gripper(name)]:
        warnings.append(f"`{feature}` has dead joints, which never change: {', '.join(joints)}")
    if grippers := [name for name in names[is_idle] if _is_gripper(name)]:
        warnings.append(f"in `{feature}` the gripper never moves: {', '.join(grippers)}")
    if narrow := list(names[is_narrow & ~is_idle]):
        warnings.append(f"`{feature}` is nearly constant, so normalising magnifies its noise, in: {', '.join(narrow)}")
    return warnings


def last_moving_row(values: np.ndarray) -> int:
    """The last row from which the robot still has a visible way to go, or -1."""
    distances = np.abs(np.subtract(values, values[-1], dtype=np.float64))
    moving = np.flatnonzero((distances > _VISIBLE_MOTION).any(axis=1))
    return int(moving[-1]) if len(moving) else -1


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
