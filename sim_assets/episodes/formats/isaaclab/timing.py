"""When each dataset of an Isaac Lab demo was taken.

Isaac Lab's recorder takes observations before an action and everything else after it. Converters and custom recorders
do not all keep to that, so it is checked wherever the demo holds a quantity twice.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import h5py
import numpy as np

from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.alignment import Demo
from sim_assets.episodes.formats.demos.images import is_observation
from sim_assets.episodes.formats.demos.lags import leading_rows, shift_between
from sim_assets.episodes.formats.demos.series import AFTER, BEFORE, OF_ACTION, Timing

_USUAL_SHIFT = -1
_OF_ACTION = re.compile(r"(?:\w+_)?(?:actions?|rewards?|dones?|terminated|truncated|next_obs)(?:_\w+)?")
_POSITION = re.compile(r"pos|joint_state")
_JOINTS = re.compile(r"joint|qpos")
_NOT_MEASURED = re.compile(r"target|action|cmd|command|desired|goal|last|prev|next")
_PLACES = ("/joint_position", "/root_pose")


@dataclass(frozen=True)
class Schedule:
    """The `TimingRule` of one demo."""

    start_row: int = 0
    """The row of `initial_state` that the first action was chosen in."""
    states_before: bool = False
    observations_after: bool = False
    camera_groups: frozenset[str] = frozenset()
    """The members of the demo that hold cameras. All that is in them is taken with the observations."""
    keeps_the_end: bool = False
    """Whether the demo shows that a row beyond the actions' is the world after the last one."""

    def spare(self, *, after: bool) -> int:
        """How many rows a dataset may have beyond the actions'. One that is taken `after` each has the end anyway."""
        return int(self.keeps_the_end and not after)

    def __call__(self, name: str) -> Timing | None:
        group, _, inner = name.partition("/")
        if group.startswith("initial_"):
            return None
        if name.startswith("obs/datagen_info/target_eef_pose"):
            return OF_ACTION
        if is_observation(group) or group in self.camera_groups:
            return AFTER if self.observations_after else BEFORE
        if _OF_ACTION.fullmatch(group):
            return OF_ACTION
        if group != "states":
            return AFTER
        if self.states_before:
            return BEFORE
        return Timing(after=True, start=f"initial_state/{inner}", start_row=self.start_row)


def schedule_of(demo: Demo) -> Schedule:
    """Anything but the recorder's own order becomes a warning of `demo`."""
    start_row = starting_row(demo.file, demo.root)
    name, shift = _shift_of_observations(demo)
    observed_rows = len(demo.group[name]) if name else None
    if _states_run_from_start_to_end(demo, start_row, shift, observed_rows):
        return _schedule_of_whole_states(demo, start_row, name, shift)
    if shift == 0 and _starts_a_step_earlier(demo, start_row):
        demo.warnings.append(
            f"`{name}` is in step with `states`, which begin a step after `initial_state`. "
            "So observations and pictures are read as taken after each action."
        )
        return Schedule(start_row, observations_after=True)
    if shift == 0:
        demo.warnings.append(
            f"`states` is not one step after `{name}`, as Isaac Lab records it, but in step with it. "
            "So both are read as taken before each action."
        )
        return Schedule(start_row, states_before=True)
    if shift not in (None, _USUAL_SHIFT):
        demo.warnings.append(
            f"`{name}` at row t equals `states` at row t{shift:+d}, where Isaac Lab records t-1, so the state may be "
            f"out of step with the pictures. To take it from the observations, set `state: [{name}]`."
        )
    elif _observes_own_action(demo):
        demo.warnings.append(
            "`obs/actions` holds each row's own action, where Isaac Lab records the one before, so observations and "
            "pictures may have been taken after each action. They are read as taken before it."
        )
    elif shift is None and _first_step_moves_nothing(demo, start_row):
        demo.warnings.append(
            "`states[0]` is exactly `initial_state`, although the robot moves from then on, so `states` may have been "
            "taken before each action. It is read as taken after it, as Isaac Lab records it. To have that checked, "
            "store the joints in `obs/joint_pos` too."
        )
    return Schedule(start_row, keeps_the_end=shift == _USUAL_SHIFT and observed_rows == demo.steps + 1)


def _states_run_from_start_to_end(demo: Demo, start_row: int, shift: int | None, observed_rows: int | None) -> bool:
    """Whether `states` has T + 1 rows, of which `initial_state` or an observation shows the first to be the start."""
    if {node.shape[:1] for node in demo.datasets("states").values() if node.shape} != {(demo.steps + 1,)}:
        return False
    if _first_step_moves_nothing(demo, start_row):
        return shift in (None, 0) or (shift == 1 and observed_rows == demo.steps)
    return shift == 0 and observed_rows == demo.steps and not _starts_a_step_earlier(demo, start_row)


def _schedule_of_whole_states(demo: Demo, start_row: int, name: str, shift: int | None) -> Schedule:
    if shift == 1:
        demo.warnings.append(
            f"`{name}` begins a step after `states`, whose first row is `initial_state`. "
            "So observations and pictures are read as taken after each action."
        )
    return Schedule(start_row, states_before=True, observations_after=shift == 1, keeps_the_end=True)


def starting_row(file: h5py.File, root: str) -> int:
    """Each reset adds a row to `initial_state`. The one nearest to `states[0]` led to it; of equals, the last."""
    if not _was_reset_again(file, root):
        return 0
    distances = []
    for path, node in hdf5.datasets_under(file, f"{root}/initial_state"):
        later = hdf5.find(file, path.replace("/initial_state/", "/states/", 1))
        if path.endswith(_PLACES) and isinstance(later, h5py.Dataset):
            starts, states = leading_rows(node), leading_rows(later)
            if starts.size and states.size and starts.shape[1] == states.shape[1]:
                distances.append(np.nan_to_num(np.abs(starts - states[0]), posinf=0).sum(axis=1))
    resets = min(map(len, distances), default=1)
    total = sum((distance[:resets] for distance in distances), np.zeros(resets))
    return resets - 1 - int(total[::-1].argmin())


def _was_reset_again(file: h5py.File, root: str) -> bool:
    for _, node in hdf5.datasets_under(file, f"{root}/initial_state"):
        return node.ndim > 1 and len(node) > 1
    return False


def _shift_of_observations(demo: Demo) -> tuple[str, int | None]:
    """An observation that `states` holds too, and which row of `states` its row 0 equals. The usual shift prevails."""
    observed = {
        name: node
        for group in filter(is_observation, demo.members)
        for name, node in demo.datasets(group).items()
        if node.ndim == 2 and not _NOT_MEASURED.search(name)
    }
    for shifts in (_shifts_of_positions(demo, observed), _shifts_of_joints_within(demo, observed)):
        unusual = []
        for name, shift in shifts:
            if shift == _USUAL_SHIFT:
                return name, shift
            if shift is not None:
                unusual.append((name, shift))
        if unusual:
            return unusual[0]
    return "", None


def _shifts_of_positions(demo: Demo, observed: Mapping[str, h5py.Dataset]) -> Iterator[tuple[str, int | None]]:
    """Of the observations whose names say which state they repeat."""
    for name in sorted(filter(_POSITION.search, observed), key=lambda name: not _JOINTS.search(name)):
        if twins := [node for state, node in demo.datasets("states").items() if _may_be_the_same(name, state)]:
            yield name, shift_between(leading_rows(observed[name]), _side_by_side(twins))


def _shifts_of_joints_within(demo: Demo, observed: Mapping[str, h5py.Dataset]) -> Iterator[tuple[str, int | None]]:
    """Of any that has the joints among its columns, as a group with `concatenate_terms` does."""
    if not observed:
        return
    joints = _side_by_side(node for name, node in demo.datasets("states").items() if name.endswith("/joint_position"))
    for name, node in observed.items():
        shift = shift_between(joints, leading_rows(node), exactly=True)
        yield name, None if shift is None else -shift


def _may_be_the_same(observation: str, state: str) -> bool:
    """Joints go with joints, and `obs/cube_positions` with the pose of `cube_1`."""
    if _JOINTS.search(observation):
        return state.endswith("/joint_position")
    return state.endswith("/root_pose") and state.split("/")[-2].rstrip("_0123456789") in observation


def _side_by_side(nodes: Iterable[h5py.Dataset]) -> np.ndarray:
    tables = [table for table in map(leading_rows, nodes) if table.size]
    rows = min(map(len, tables), default=0)
    return np.hstack([np.empty((rows, 0)), *(table[:rows] for table in tables)])


def _starts_a_step_earlier(demo: Demo, start_row: int) -> bool:
    """Whether the joints move from `initial_state` to `states[0]`, and no further than they do in a later step."""
    return any(1e-6 < moves[0] <= 2 * moves[1:].max() for moves in _joint_moves(demo, start_row))


def _first_step_moves_nothing(demo: Demo, start_row: int) -> bool:
    """A step of physics changes some last digit, even while the robot rests."""
    robots = _joint_moves(demo, start_row)
    return all(moves[0] == 0 for moves in robots) and any(moves[1] > 0 for moves in robots)


def _joint_moves(demo: Demo, start_row: int) -> list[np.ndarray]:
    """For each articulation, how far its joints move at most in each step, from `initial_state` on."""
    moves = []
    for name, node in demo.datasets("states").items():
        initial = hdf5.find(demo.group, f"initial_state/{name.removeprefix('states/')}")
        if name.endswith("/joint_position") and isinstance(initial, h5py.Dataset):
            start, states = leading_rows(initial)[start_row : start_row + 1], leading_rows(node)
            if start.size and len(states) > 1 and start.shape[1] == states.shape[1]:
                moves.append(np.abs(np.diff(np.vstack([start, states]), axis=0)).max(axis=1))
    return moves


def _observes_own_action(demo: Demo) -> bool:
    node = demo.datasets("obs").get("obs/actions")
    if node is None or node.shape != demo.actions.shape:
        return False
    observed = leading_rows(node)
    actions = demo.actions[: len(observed)]
    return np.array_equal(observed, actions) and not np.array_equal(observed[1:], actions[:-1])
