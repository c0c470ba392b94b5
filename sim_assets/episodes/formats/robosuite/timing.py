"""When a demo's observations and states were taken, checked against the joints that it holds twice."""

from collections.abc import Iterator
from dataclasses import dataclass

import h5py
import numpy as np

from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.alignment import Demo
from sim_assets.episodes.formats.demos.series import AFTER, BEFORE, OF_ACTION, Timing

# Observations that are a part of `states`, or a function of one.
_IN_STATES = {
    "robot0_joint_pos": np.positive,
    "joint_states": np.positive,
    "robot0_joint_pos_sin": np.sin,
    "robot0_gripper_qpos": np.positive,
}
_OF_THE_ACTION = ("datagen_info/target_pose", "datagen_info/gripper_action")
_MAX_ROWS = 200
_MIN_ROWS = 3
_LEAST_MOTION = 1e-5
# As a share of one step's motion. LIBERO's observations come from a replay, which strays from `states`.
_TOLERANCE = 0.2
# Even a replay starts nearer than this. Joints that never do, as a mobile robot's, are in another order in `states`.
_OTHER_JOINTS = 0.3


@dataclass(frozen=True)
class Timings:
    observations_after: bool
    states_after: bool = False

    def of(self, name: str) -> Timing | None:
        """For a dataset of the demo."""
        if name == "src_demo_inds":  # one for each subtask
            return None
        if name == "states":
            return AFTER if self.states_after else BEFORE
        if name.startswith("obs/") or name == "robot_states":
            return AFTER if self.observations_after else BEFORE
        if name.startswith("datagen_info/") and not name.startswith(_OF_THE_ACTION):
            return BEFORE
        return OF_ACTION


def find_timings(demo: Demo, *, usually_after: bool, is_known_writer: bool) -> Timings:
    """What the demo shows, or else what its format usually does. Whatever is unusual or unsure gets a warning."""
    lead = _lead_over_states(demo)
    if lead is None:
        if not is_known_writer and demo.has("obs"):
            demo.warnings.append(
                f"`obs` is taken as recorded {'after' if usually_after else 'before'} each action. "
                "The demo holds nothing to confirm that."
            )
        timings = Timings(usually_after)
    else:
        timings = Timings(observations_after=lead > 0, states_after=lead < 0)
        if timings.states_after:
            demo.warnings.append("`states` is a step ahead of `obs`, so it is taken as recorded after each action.")
        elif timings.observations_after and not usually_after:
            demo.warnings.append("`obs` is a step ahead of `states`, so it is taken as recorded after each action.")
    _check_next_observations(demo, is_settled=lead is not None)
    return timings


def strays(demo: Demo, lead: int) -> np.ndarray:
    """How far the joints in each row of `obs` are from those in `states`, `lead` rows on. 0 if it has none."""
    for observed, states in _joints_held_twice(demo):
        distances = _distances(observed, np.roll(states, -lead, axis=0))
        if distances.min() < _OTHER_JOINTS:
            return distances
    return np.zeros(demo.steps)


def _joints_held_twice(demo: Demo) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Observed joints, with all of `states` in the same form."""
    if not _is_table(demo, "states"):
        return
    for name, of_positions in _IN_STATES.items():
        if _is_table(demo, f"obs/{name}"):
            observed = demo.rows(f"obs/{name}").astype(np.float64)
            states = of_positions(demo.rows("states", spare=1)[:, 1:].astype(np.float64))
            if observed.shape[1] <= states.shape[1]:
                yield observed, states


def _lead_over_states(demo: Demo) -> int | None:
    """By how many rows `obs` is ahead: -1, 0 or 1. None if no joints that move are in both."""
    for observed, states in _joints_held_twice(demo):
        rows = _moving_rows(observed)
        if len(rows) < _MIN_ROWS:
            continue
        misfits = {lead: float(np.median(_distances(observed[rows], states[rows + lead]))) for lead in (-1, 0, 1)}
        best, second, _ = sorted(misfits, key=misfits.__getitem__)
        if misfits[best] < _TOLERANCE * misfits[second]:
            return best
    return None


def _distances(observed: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Each row's distance to the run of columns that usually comes closest."""
    runs = states.shape[1] - observed.shape[1] + 1
    distances = np.zeros((len(states), runs))
    for column in range(observed.shape[1]):
        distances += np.abs(states[:, column : column + runs] - observed[:, [column]])
    distances[np.isnan(distances)] = np.inf
    return distances[:, np.median(distances, axis=0).argmin()]


def _moving_rows(values: np.ndarray) -> np.ndarray:
    """Some of the rows that differ from both their neighbours."""
    moves = np.abs(np.diff(values, axis=0)).max(axis=1) > _LEAST_MOTION
    rows = 1 + np.flatnonzero(moves[:-1] & moves[1:])
    return rows[:: 1 + len(rows) // _MAX_ROWS]


def _check_next_observations(demo: Demo, *, is_settled: bool) -> None:
    shared = (name for name in (*_IN_STATES, "robot0_eef_pos", "object") if _is_table(demo, f"next_obs/{name}"))
    name = next((name for name in shared if _is_table(demo, f"obs/{name}")), None)
    if name is None:
        return
    observed = demo.rows(f"obs/{name}")
    following = demo.rows(f"next_obs/{name}")
    if observed.shape != following.shape:
        return
    breaks = np.flatnonzero(~np.isclose(following[:-1], observed[1:], atol=_LEAST_MOTION).all(axis=1))
    if not len(breaks):
        return
    if not np.array_equal(observed, following):
        demo.warnings.append(
            f"`next_obs/{name}` of row {breaks[0]} is not `obs/{name}` of the next row, so steps are missing or out "
            "of order. The rows are read as stored."
        )
    elif not is_settled:
        demo.warnings.append(
            f"`obs/{name}` is the same as `next_obs/{name}`, so one of them is a step off. `obs` is read as stored. "
            "Check what wrote the file."
        )


def _is_table(demo: Demo, name: str) -> bool:
    """Whether it has a vector for each action. `states` may have one more."""
    node = hdf5.find(demo.group, name)
    if not isinstance(node, h5py.Dataset) or node.ndim != 2 or node.dtype.kind not in hdf5.NUMBER_KINDS:
        return False
    return node.shape[1] > 0 and 0 <= len(node) - demo.steps <= (name == "states")
