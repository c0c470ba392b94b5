"""Which end of an Isaac Lab file's quaternions holds w."""

import re

import h5py
import numpy as np

from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.attributes import plain_attribute
from sim_assets.episodes.formats.demos.lags import leading_rows

_ROTATION = re.compile(r"(?:quat|orientation|rot)s?(?:_w)?$")
# None of these is a root, so one could equal a root's rotation only by chance.
_NO_ROOT = re.compile(r"eef|ee_|hand|wrist|gripper|tool|link|head|cam|goal|target")
_SAME = 1 - 1e-6


def has_w_first(file: h5py.File) -> bool:
    """So it is up to Isaac Lab 2, which writes no `format_version`."""
    return not plain_attribute(file, "format_version", 0)


def observations_have_w_first(group: h5py.Group) -> bool | None:
    """None if the demo does not tell.

    Isaac Lab 3 converts an older file by turning only each `root_pose` round. That shows where an observation holds
    the rotation of an object, which `states` holds too.
    """
    if has_w_first(group.file):
        return True
    poses = [leading_rows(node) for path, node in hdf5.datasets_under(group, "states") if path.endswith("/root_pose")]
    known = np.vstack([np.empty((0, 4)), *(pose[:, 3:] for pose in poses if pose.shape[1] == 7)])
    for path, node in hdf5.datasets_under(group, "obs"):
        if not _ROTATION.search(path) or _NO_ROOT.search(path):
            continue
        rows = leading_rows(node)
        if rows.size and known.size and rows.shape[1] % 4 == 0:
            observed = rows[len(rows) // 2].reshape(-1, 4)
            fits_with_w_first = _are_among(np.roll(observed, -1, axis=1), known)
            if fits_with_w_first != _are_among(observed, known):
                return fits_with_w_first
    return None


def _are_among(quaternions: np.ndarray, known: np.ndarray) -> bool:
    with np.errstate(all="ignore"):
        return bool((np.abs(quaternions @ known.T).max(axis=1) > _SAME).all())
