"""Finding the stretch of an episode in which a camera has died: it is black, shows noise or repeats one picture."""

import math
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sim_assets.exports.layout import Darkest, Noise, Stall
from sim_assets.exports.measures import OVERLAY_CELLS, Course
from sim_assets.exports.options import CameraScreen

_CLEAR_CHANGE = 8
"""Of a cell's brightness, well above what noise and compression cause."""
_LEAST_RANGE = 0.01
"""A state value that varies less over the episode does not move."""
_NOISE_ORDER = 0.3
_PICTURE_ORDER = 0.5


def shortest_outage(frames: int, fps: int) -> int:
    """In frames: a fifth of the episode or a second, whichever is less, but at least 3."""
    return min(frames, max(3, min(fps, frames // 5)))


def darkest_stretch(course: Course, fps: int) -> Darkest:
    levels = _levels_without_overlays(course)
    held = sliding_window_view(levels, shortest_outage(len(levels), fps)).max(axis=1)
    black = np.flatnonzero(levels <= CameraScreen().black_level)
    level = int(held.min())
    first = int(np.argmax(held <= max(level, CameraScreen().black_level)))
    return Darkest(level=level, first=first, black_frames=len(black))


def _levels_without_overlays(course: Course) -> np.ndarray:
    """A clock or a label stays lit on a dead camera. Unlike a lit arm, it keeps its place and does not fade in.

    With no cut to tell by, only what keeps to the top or the bottom is one: the rest may be a robot under a black sky.
    """
    levels = course.levels.copy()
    lit_cells = _count(course.lit)
    for first, stop in _runs(lit_cells <= OVERLAY_CELLS):
        ever_lit = np.bitwise_or.reduce(course.lit[first:stop])
        if around := _frames_around(first, stop, len(levels)):
            is_overlay = all(lit_cells[frame] > 4 * OVERLAY_CELLS for frame in around)
        else:
            fifth = len(ever_lit) // 5
            is_overlay = not ever_lit[fifth:-fifth].any()
        if 0 < _count(ever_lit) <= OVERLAY_CELLS and is_overlay:
            levels[first:stop] = np.minimum(levels[first:stop], course.surround_levels[first:stop])
    return levels


def _count(bits: np.ndarray) -> np.ndarray:
    return np.unpackbits(bits, axis=-1).sum(axis=-1)


def _runs(flags: np.ndarray) -> list[list[int]]:
    """The start and stop of each run of true flags."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()


def _frames_around(first: int, stop: int, frames: int) -> list[int]:
    return [frame for frame in (first - 1, stop) if 0 <= frame < frames]


def noise(course: Course, fps: int) -> Noise | None:
    """The first stretch of noise. It has to cut in or out, since a camera that nears gravel loses its order too."""
    frames = len(course.order)
    for first, stop in _runs(course.order < _NOISE_ORDER):
        around = course.order[_frames_around(first, stop, frames)]
        if stop - first >= shortest_outage(frames, fps) and (not around.size or around.max() > _PICTURE_ORDER):
            return Noise(first=first, last=stop - 1)
    return None


def stall(course: Course, state: np.ndarray, fps: int) -> Stall | None:
    """Of the stretches in which the picture stands still although the robot does not, that with the most motion.

    A sound camera does that too while the robot is out of its view, so there must be a sign that it is not.
    """
    frames = len(course.levels)
    state = state.astype(np.float64)
    stalls = []
    for first, stop in pairwise([*course.changes, frames]):
        if stop - first < shortest_outage(frames, fps) or not _robot_moves(state, first, stop):
            continue
        if (
            _stops_dead(course, first, stop)
            or _rested_in_view(course, state, first)
            or _resumes_with_a_jump(course, stop)
        ):
            stalls.append(Stall(first=first, last=stop - 1, motion=float(np.ptp(state[first:stop], axis=0).max())))
    return max(stalls, key=lambda found: found.motion, default=None)


def _stops_dead(course: Course, first: int, stop: int) -> bool:
    """What leaves the view fades out at the picture's edge. Noise, or a camera in motion, never gives equal frames."""
    if first == 0:
        return False
    step = course.steps[first]
    if step.changed_share >= 0.25 and all(later.mean == 0 for later in course.steps[first + 1 : stop]):
        return True
    before = [earlier.mean for earlier in course.steps[max(1, first - 5) : first + 1]]
    return step.inner_largest > _CLEAR_CHANGE and step.mean >= 0.5 * float(np.median(before))


def _rested_in_view(course: Course, state: np.ndarray, first: int) -> bool:
    """Whether the picture stopped because the robot did, in plain view. Its next move then has to show."""
    whole_range = np.ptp(state, axis=0)
    moving = whole_range > _LEAST_RANGE
    speeds = np.median(np.abs(np.diff(state[:, moving], axis=0)) / whole_range[moving], axis=1)
    has_rested = speeds[first : first + 3].min() <= 0.25 * np.percentile(speeds, 75)
    return bool(has_rested) and course.steps[first].inner_largest > CameraScreen().frozen_level


def _resumes_with_a_jump(course: Course, stop: int) -> bool:
    after = [later.mean for later in course.steps[stop + 1 : stop + 6]]
    if not after:
        return False
    step = course.steps[stop]
    return step.inner_largest > _CLEAR_CHANGE and step.mean > 3 * max(after) > 0


def _robot_moves(state: np.ndarray, first: int, stop: int) -> bool:
    """Whether a third of the moving values keep changing. A hidden gripper alone, or an angle that flips, does not."""
    whole_range = np.ptp(state, axis=0)
    settled = first + 1 if stop - first > 3 else first  # a velocity still falls to 0 after the last step
    rows = state[settled:stop]
    if len(rows) < 2:
        return False
    steady = np.percentile(np.abs(np.diff(rows, axis=0)), 75, axis=0, method="lower") * len(rows)
    moving = whole_range > _LEAST_RANGE
    moving_now = moving & (np.minimum(steady, np.ptp(rows, axis=0)) >= 0.05 * whole_range)
    return bool(moving_now.any() and moving_now.sum() >= math.ceil(moving.sum() / 3))
