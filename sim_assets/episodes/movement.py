"""Telling the rows in which a robot moves from the still ones. Units are unknown, so limits are relative."""

import numpy as np

_SHARE_OF_RANGE = 0.005
_LEAST_MOVE = 1e-3
"""A millimetre, or a milliradian."""
_NOISE_FACTOR = 5
_MOST_NOISE = 0.05
"""Of the widest dimension's range. Whatever varies more from row to row is rough motion, and no noise."""
_IDLE_SHARE_PER_S = 0.02
_SWITCH_LEVELS = 3
_AFTER_A_SWITCH_S = 0.5


def switches(values: np.ndarray) -> np.ndarray:
    """For each dimension, whether it takes only a few values, as a gripper's command does."""
    return (np.diff(np.sort(values, axis=0), axis=0) != 0).sum(axis=0) < _SWITCH_LEVELS


def active_rows(state: np.ndarray, action: np.ndarray, fps: int) -> range:
    """All but the still rows at both ends. Empty if nothing ever moves.

    Each row is compared with the first or the last and not with its neighbour, so that a slow approach counts.
    """
    state = state.astype(np.float64)
    action = action.astype(np.float64)
    firsts = []
    lasts = []
    for values, rows_before in ((state, 1), (action, 0)):  # the action that moves the state is a row earlier
        tolerance = np.maximum(_SHARE_OF_RANGE * np.ptp(values, axis=0), np.maximum(_noise(values), _LEAST_MOVE))
        left = np.flatnonzero((np.abs(values - values[0]) > tolerance).any(axis=1))
        underway = np.flatnonzero((np.abs(values - values[-1]) > tolerance).any(axis=1))
        firsts += (left[:1] - rows_before).tolist()
        lasts += (underway[-1:] + 1).tolist()
    if not firsts or not lasts:
        return range(0)
    # The fingers take time to follow a command, and the state may not show them.
    switched = np.flatnonzero((np.abs(np.diff(action[:, switches(action)], axis=0)) > _LEAST_MOVE).any(axis=1)) + 1
    lasts += (switched[-1:] + round(_AFTER_A_SWITCH_S * fps)).tolist()
    return range(min(firsts), min(max(lasts) + 1, len(state)))


def idle_steps(state: np.ndarray, action: np.ndarray, fps: int) -> np.ndarray:
    """For each row but the last, whether the next has the same state and action."""
    is_idle = np.ones(len(state) - 1, bool)
    for values in (state.astype(np.float64), action.astype(np.float64)):
        per_second = np.maximum(_IDLE_SHARE_PER_S * np.ptp(values, axis=0), _LEAST_MOVE)
        is_idle &= (np.abs(np.diff(values, axis=0)) <= np.maximum(per_second / fps, _noise(values))).all(axis=1)
    return is_idle


def _noise(values: np.ndarray) -> np.ndarray:
    """How far each dimension jitters about its course."""
    if len(values) < 3:
        return np.zeros(values.shape[1])
    jitter = _NOISE_FACTOR * np.median(np.abs(np.diff(values, 2, axis=0)), axis=0)
    return np.minimum(jitter, _MOST_NOISE * np.ptp(values, axis=0).max())
