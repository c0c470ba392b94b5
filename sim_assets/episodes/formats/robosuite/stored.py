"""A demo's stored pictures, with what is needed to compare them with a render of its states."""

from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np

from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.alignment import Pictures
from sim_assets.episodes.formats.demos.attributes import json_attribute, plain_attribute
from sim_assets.episodes.formats.robosuite.environment import settings_of
from sim_assets.episodes.formats.robosuite.reader import LIBERO, open_demo, timed_pictures
from sim_assets.episodes.formats.robosuite.timing import strays
from sim_assets.episodes.model import Location, ReadOptions

# RoboCasa's writers name all three. robomimic's `env_version` and robosuite's `repository_version` are robosuite's.
_VERSION_KEYS = {
    "robosuite": ("env_version", "robosuite_version", "repository_version"),
    "mujoco": ("mujoco_version",),
    "robocasa": ("robocasa_version",),
}


@dataclass(frozen=True)
class StoredPictures:
    views: list[Pictures]
    frames: int
    lead: int
    """Frame t shows row t + `lead` of `states`."""
    strays: np.ndarray
    """For each frame, by how much the joints that were observed with it differ from that row; 0 if it has none."""
    versions: dict[str, str]
    """Of the packages that the file names."""
    settings: dict[str, Any]
    """The arguments with which the environment was made."""


def stored_pictures(location: Location) -> StoredPictures:
    with hdf5.opened(location.path) as file:
        demo = open_demo(file, location, ReadOptions())
        timings, _, views = timed_pictures(demo, libero=location.format == LIBERO)
        lead = timings.observations_after - timings.states_after
        data = file["data"]
        return StoredPictures(views, demo.steps, lead, strays(demo, lead), _versions(data), settings_of(data))


def _versions(data: h5py.Group) -> dict[str, str]:
    """`env_args` goes first, since robomimic writes it anew when it renders the pictures."""
    arguments = json_attribute(data, "env_args")
    versions = {}
    for package, keys in _VERSION_KEYS.items():
        stated = [*(arguments.get(key) for key in keys), *(plain_attribute(data, key) for key in keys)]
        if version := next(filter(None, stated), None):
            versions[package] = str(version)[:40]
    return versions
