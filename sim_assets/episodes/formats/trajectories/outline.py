"""The facts by which a format recognises an HDF5 file that has no `data` group of demos."""

import re
from dataclasses import dataclass

import h5py

from sim_assets.common.names import natural_key
from sim_assets.episodes import hdf5
from sim_assets.episodes.unread import Unread, is_molmospaces

_TRAJECTORY_NAME = re.compile(r"traj_[0-9]+")
_LANDMARKS = (
    *("observations", "observations/qpos"),
    *("observation", "joint_action", "endpose"),
    *("data_format_version", "vision", "state"),
)


@dataclass(frozen=True, slots=True)
class Outline:
    """One look into the file, which all formats share."""

    landmarks: tuple[str, ...]
    """Those that it has of the paths which tell the formats apart."""
    trajectories: tuple[str, ...]
    """Its groups `traj_<n>`, in numeric order."""
    unread: Unread | None
    """Its format, if that is one which we know and do not read."""

    def has(self, *landmarks: str) -> bool:
        return all(landmark in self.landmarks for landmark in landmarks)


def outline_of(file: h5py.File) -> Outline:
    names = sorted((name for name in file if _TRAJECTORY_NAME.fullmatch(str(name))), key=natural_key)
    if names and is_molmospaces(file, names[0]):
        return Outline((), (), Unread.MOLMOSPACES)
    return Outline(tuple(path for path in _LANDMARKS if _has(file, path)), tuple(names), None)


def _has(file: h5py.File, path: str) -> bool:
    """A link counts, and is not followed: a file of some other kind may well have one."""
    top, _, inner = path.partition("/")
    if not file.id.links.exists(top.encode()):
        return False
    if not inner or hdf5.is_link(file, top):
        return True
    group = file[top]
    return isinstance(group, h5py.Group) and bool(group.id.links.exists(inner.encode()))
