"""Figures by which episodes are ranked for review. docs/reference/editing.md defines each."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np

from sim_assets.episodes import hdf5
from sim_assets.episodes.movement import idle_steps, switches
from sim_assets.exports import layout

_DIGITS = 4
_COURSE_SAMPLES = 8
_CLIPPED_ROWS = 3
_COMPARED_AT_ONCE = 256


class OwnScores(TypedDict):
    """Those that an episode has by itself."""

    idle_share: float
    smoothness: float
    saturation: float
    course: str
    """Its state at evenly spaced moments, as Base64 of little-endian float32."""


class Neighbour(NamedTuple):
    position: int
    distance: float


def score_export(folder: Path, fps: int) -> OwnScores:
    with hdf5.opened(folder / layout.TABLE) as file:
        state = hdf5.column(file, "state", 2).astype(np.float64)
        action = hdf5.column(file, "actions", 2).astype(np.float64)
    is_idle = idle_steps(state, action, fps)
    moments = np.linspace(0, len(state) - 1, _COURSE_SAMPLES).round().astype(int)
    return OwnScores(
        idle_share=round(float(is_idle.mean()) if len(is_idle) else 1.0, _DIGITS),
        smoothness=round(min(_smoothness(state), _smoothness(action)), _DIGITS),
        saturation=round(_saturation(action, is_idle), _DIGITS),
        course=base64.b64encode(state[moments].astype("<f4").tobytes()).decode(),
    )


def _smoothness(values: np.ndarray) -> float:
    """1 at a steady speed, 0 where the direction turns at every row."""
    steps = np.diff(values[:, ~switches(values)], axis=0)
    if len(steps) < 2 or not steps.any():
        return 1.0
    return float(1 - np.linalg.norm(np.diff(steps, axis=0)) / (2 * np.linalg.norm(steps)))


def _saturation(action: np.ndarray, is_idle: np.ndarray) -> float:
    """Recordings do not give their limits. A command that was clipped shows one, by reaching it again and again."""
    sizes = np.abs(action[:, ~switches(action)])
    if not sizes.size:
        return 0.0
    at_limit = (sizes == sizes.max()).any(axis=1)
    if sizes.max() == 1:
        return float(at_limit.mean())
    at_limit &= np.append(~is_idle, False) & np.insert(~is_idle, 0, False)  # a pose that is held is not clipped
    return float(at_limit.mean()) if at_limit.sum() >= _CLIPPED_ROWS else 0.0


def nearest_courses(courses: Sequence[str]) -> list[Neighbour | None]:
    """For each, the most similar other one with as many dimensions, if there is any.

    The distance is the root mean square of their differences, as a share of how far all the courses spread.
    """
    positions_by_size: dict[int, list[int]] = {}
    for position, course in enumerate(courses):
        positions_by_size.setdefault(len(course), []).append(position)
    found: list[Neighbour | None] = [None] * len(courses)
    for positions in positions_by_size.values():
        if len(positions) < 2:
            continue
        values = np.array([np.frombuffer(base64.b64decode(courses[position]), "<f4") for position in positions], float)
        states = values.reshape(len(positions), _COURSE_SAMPLES, -1)
        points = (states - states.mean(axis=(0, 1))).reshape(values.shape)
        points /= np.linalg.norm(points) / np.sqrt(len(points)) or 1
        for own, other in enumerate(_nearest_points(points).tolist()):
            distance = round(float(np.linalg.norm(points[own] - points[other])), _DIGITS + 2)
            found[positions[own]] = Neighbour(positions[other], distance)
    return found


def _nearest_points(points: np.ndarray) -> np.ndarray:
    squares = (points**2).sum(axis=1)
    nearest = []
    for start in range(0, len(points), _COMPARED_AT_ONCE):
        ranking = squares - 2 * points[start : start + _COMPARED_AT_ONCE] @ points.T
        np.fill_diagonal(ranking[:, start:], np.inf)
        nearest.append(ranking.argmin(axis=1))
    return np.concatenate(nearest)
