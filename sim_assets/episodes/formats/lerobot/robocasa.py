"""The `extras` folder of a RoboCasa365 dataset: each episode's MJCF, and the MuJoCo state that each row shows."""

import gzip
import hashlib
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from sim_assets.common.errors import InvalidEpisode
from sim_assets.common.textfiles import MAX_TEXT_BYTES, read_json_object
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.lerobot.catalogue import extras_files
from sim_assets.episodes.formats.lerobot.vectors import Groups
from sim_assets.episodes.hdf5 import require
from sim_assets.episodes.signals import POSE_NAMES, SOLE_ARM, Feature, Series

STATES_SIGNAL = "extras/states"
_STATE = "observation.state"
_ARCHIVE_FAILURES = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    ValueError,
    RuntimeError,
    TokenError,
    SyntaxError,
)


@dataclass(frozen=True)
class Extras:
    states_path: Path
    states: np.ndarray
    """A row for each of the episode's: the time, then MuJoCo's positions and velocities."""
    model: bytes
    meta: dict[str, Any]

    def digest(self) -> str:
        return hashlib.sha256(self.model + self.states.tobytes()).hexdigest()


def read_extras(root: Path, episode: int, length: int) -> Extras:
    """Raises `InvalidEpisode` if a file is missing or damaged, or the states are not one for each row."""
    states_path, model_path, meta_path = extras_files(root, episode)
    with hdf5.blaming(states_path):
        states = _read_states(states_path)
        require(states.ndim == 2 and states.dtype.kind == "f", "`states` is not a table of numbers")
        require(len(states) == length, f"it has {len(states):,} states for the episode's {length:,} rows")
        require(np.isfinite(states).all(), "`states` holds NaN or infinity")
    with hdf5.blaming(model_path):
        try:
            with gzip.open(model_path) as file:
                model = file.read(MAX_TEXT_BYTES + 1)
        except (EOFError, zlib.error) as error:
            raise OSError(str(error)) from None
        require(len(model) <= MAX_TEXT_BYTES, f"it unpacks to more than the limit of {MAX_TEXT_BYTES >> 20} MiB")
    with hdf5.blaming(meta_path):
        meta = read_json_object(meta_path, allow_nan=True) if meta_path.exists() else {}
    return Extras(states_path, states, model, meta)


def _read_states(path: Path) -> np.ndarray:
    try:
        with zipfile.ZipFile(path) as archive:
            size = archive.getinfo("states.npy").file_size
            require(size <= hdf5.MAX_COLUMN_BYTES, f"it is over the limit of {hdf5.MAX_COLUMN_BYTES >> 30} GiB")
            with archive.open("states.npy") as file:
                return np.lib.format.read_array(file, allow_pickle=False)
    except _ARCHIVE_FAILURES as error:
        raise OSError(str(error)) from None


def require_aligned(extras: Extras, state: np.ndarray, groups: Groups) -> None:
    """The fingers are in both the rows and the states, so they show whether those belong together."""
    fingers = state[:, groups.get(_STATE, {}).get("gripper_qpos", slice(0))]
    for finger in fingers.T:
        if not np.isclose(extras.states, finger[:, None], rtol=0, atol=1e-5).all(axis=0).any():
            raise InvalidEpisode(
                f"{extras.states_path}: no joint in it moves as the fingers in `{_STATE}` do, so these are "
                "the states of another episode, or are shifted. Convert the dataset again."
            )


def hand_pose(signals: Mapping[str, Series], groups: Groups) -> dict[str, Series]:
    """For `features`. robosuite's quaternions are x y z w already."""
    parts = groups.get(_STATE, {})
    spans = [parts.get(f"end_effector_{part}_relative", slice(0)) for part in ("position", "rotation")]
    state = signals.get(_STATE)
    if state is None or len(state.shape) != 1:
        return {}
    columns = [position for span in spans for position in range(state.shape[0])[span]]
    if len(columns) != len(POSE_NAMES):
        return {}
    pose = state.converted(lambda block: block[:, columns])
    return {Feature.EEF_POSE.of(SOLE_ARM): Series(pose.shape, pose.dtype, pose.blocks, POSE_NAMES, "the robot's base")}
