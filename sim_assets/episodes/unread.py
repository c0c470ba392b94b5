"""The formats that we know and do not read, so that a user is told what a recording is and what to do with it."""

import os
import re
from collections.abc import Mapping, Set
from enum import Enum
from pathlib import Path

import h5py
import numpy as np

from sim_assets.episodes import hdf5

_TO_LEROBOT = "and give the LeRobot dataset as the source"


class Unread(Enum):
    """What a recording is, and the remedy."""

    RLDS = ("part of an RLDS (TFRecord) dataset", f"Convert it, as any4lerobot's openx2lerobot does, {_TO_LEROBOT}")
    ZARR = (
        "a zarr store, such as a replay buffer of Diffusion Policy or UMI",
        f"Cut it at `meta/episode_ends`, write the episodes with LeRobot, {_TO_LEROBOT}",
    )
    MCAP = ("an MCAP log", f"Resample its topics to one clock, write the episodes with LeRobot, {_TO_LEROBOT}")
    ROS_BAG = ("a ROS bag", f"Resample its topics to one clock, write the episodes with LeRobot, {_TO_LEROBOT}")
    RLBENCH = (
        "an RLBench episode",
        f"Its pickles can run code, so load them with RLBench itself, write the episodes with LeRobot, {_TO_LEROBOT}",
    )
    MOLMOSPACES = (
        "a MolmoSpaces file",
        f"Load it with MolmoSpaces, pair state t with action t + 1, write the episodes with LeRobot, {_TO_LEROBOT}",
    )


_FILE_NAMES = {
    Unread.RLDS: r".*\.(?:tfrecords?|array_record)(?:-[0-9]+-of-[0-9]+|\.gz)?",
    Unread.ZARR: r".*\.zarr\.(?:zip|tar(?:\.\w+)?)",
    Unread.MCAP: r".*\.mcap(?:\.zstd)?",
    Unread.ROS_BAG: r".*(?:\.bag(?:\.active)?|_[0-9]+\.db3(?:\.zstd)?)",
    Unread.RLBENCH: r"low_dim_obs\.pkl",
}
_FILE_NAME = re.compile("|".join(f"(?P<{kind.name}>{name})" for kind, name in _FILE_NAMES.items()), re.IGNORECASE)


def unread_file(name: str) -> Unread | None:
    """The format that a file of this name has, if it is one of these."""
    found = _FILE_NAME.fullmatch(name)
    return Unread[str(found.lastgroup)] if found else None


def unread_folder(folder: Path, names: Set[str]) -> Unread | None:
    """The format of a folder that is one recording as a whole. `names` are those in it that are not hidden."""
    if "low_dim_obs.pkl" in names:
        return Unread.RLBENCH
    if "zarr.json" in names or os.access(f"{folder}/.zgroup", os.F_OK):
        return Unread.ZARR
    if folder.suffix == ".zarr" and names:  # a copy can lose the hidden files
        return Unread.ZARR
    return None


def is_molmospaces(file: h5py.File, trajectory: str) -> bool:
    """It has ManiSkill's names, but its actions and joints are JSON in rows of bytes."""
    if "valid_traj_mask" in file:
        return True
    for path in (f"{trajectory}/actions", f"{trajectory}/obs/agent/qpos"):
        nodes = [node for _, node in hdf5.datasets_under(file, path)]
        if nodes and all(node.dtype == np.uint8 and node.ndim == 2 for node in nodes):
            return True
    return False


def describe(recordings: Mapping[Path, Unread]) -> list[str]:
    """One message for each format, which names the first of its recordings."""
    by_kind: dict[Unread, list[Path]] = {}
    for path, kind in recordings.items():
        by_kind.setdefault(kind, []).append(path)
    messages = []
    for kind, (first, *others) in by_kind.items():
        what, remedy = kind.value
        more = f" (and {len(others):,} more like it)" if others else ""
        messages.append(f"{first}{more}: is {what}, for which there is no reader. {remedy}.")
    return messages
