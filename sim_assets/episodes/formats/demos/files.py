"""Listing the demos in a file, and the facts by which a format recognises the file as its own."""

import os
import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import h5py

from sim_assets.common.errors import InvalidEpisode
from sim_assets.common.fingerprint import digest, stamp
from sim_assets.common.names import natural_key, safe_name
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.base import Format, OtherFormat
from sim_assets.episodes.formats.demos.attributes import json_attribute, plain_attribute
from sim_assets.episodes.formats.demos.stored import stored_digests
from sim_assets.episodes.formats.trajectories.outline import Outline, outline_of
from sim_assets.episodes.model import Episode, Location, ReadOptions

# The format under which a file is recorded that is too damaged to say whose it is.
_DAMAGED_FORMAT = "isaaclab"
# Attributes of `data` by which a file says which tool wrote it. Without them, only its structure hints at that.
_SIGNATURES = frozenset({"env", "env_args", "problem_info", "recorded_at", "n_cams"})
_UNSIGNED = "nothing in it says which tool recorded its demos. Name that with --format (`format` for its source)"
_DEMO_NAME = re.compile(r"demo_[0-9]+")


@dataclass(frozen=True, slots=True)
class Survey:
    """One look into a demo file, which all formats share."""

    demos: tuple[str, ...]
    """In numeric order."""
    environment: str
    """Its name, or empty."""
    environment_type: Any
    """robomimic's number for the kind of simulator."""
    attributes: tuple[str, ...]
    """The names of the attributes of `data`."""
    members: tuple[str, ...]
    """The names in the first demo that holds anything."""
    has_state_group: bool
    """Whether that demo's `states` is a group, and no flat dataset."""
    initial_state: tuple[str, ...] | None
    """The names in that demo's `initial_state`; None unless it is a group."""
    observations: tuple[str, ...]
    """The names in that demo's `obs`."""


class DemoFormat(Format):
    """A format of demo files. It writes `recognises` and `read_demo`."""

    described_as = "demo files (.hdf5)"
    accept = ".success == true"
    suffixes = (".hdf5", ".h5")

    @abstractmethod
    def recognises(self, survey: Survey) -> bool:
        """Whether the file is of this format, given that no earlier format took it."""

    @abstractmethod
    def read_demo(self, file: h5py.File, location: Location, options: ReadOptions) -> Episode:
        """The episode in the open file. A `Breach` is reported as damage to that file."""

    def family_and_task(self, path: Path, survey: Survey) -> tuple[str, str]:
        """By default the file's name, and its environment's."""
        family = _family_of(path)
        return family, safe_name(survey.environment or family)

    def locate_in_file(self, path: Path) -> list[Location]:
        survey = _survey_of_demos(path)
        if not self.recognises(survey):
            raise OtherFormat(_UNSIGNED)
        return self._locations(path, survey)

    def could_be(self, survey: Survey) -> bool:
        """Whether the file is taken if the user names this format. By default, one that shows no format is."""
        return _SIGNATURES.isdisjoint(survey.attributes)

    def locate_as_told(self, path: Path) -> list[Location]:
        survey = _survey_of_demos(path)
        return self._locations(path, survey) if self.could_be(survey) else []

    def _locations(self, path: Path, survey: Survey) -> list[Location]:
        family, task = self.family_and_task(path, survey)
        return [Location(self.name, path, family, task, demo) for demo in survey.demos]

    def locate_damaged(self, path: Path) -> Location:
        family = _family_of(path)
        return Location(_DAMAGED_FORMAT, path, family, family)

    def files(self, location: Location) -> Sequence[Path]:
        return [location.path]

    def stored_digests(self, locations: Sequence[Location]) -> dict[Location, str]:
        demos = {location.group: location for location in locations if location.group}
        digests = {}
        for demo, stored in stored_digests(locations[0].path, list(demos)).items():
            location = demos[demo]
            beside = stamp(path for path in self.files(location) if path != location.path)
            digests[location] = digest(stored, beside)
        return digests

    def read(self, location: Location, options: ReadOptions) -> Episode:
        if location.group is None:  # discovery found the file damaged; looking again raises the reason
            survey_of(location.path)
            raise InvalidEpisode(f"{location.path}: changed while it was being read. Run again.")
        with hdf5.opened(location.path) as file:
            return self.read_demo(file, location, options)


def _family_of(path: Path) -> str:
    return safe_name(path.stem.removesuffix("_failed"))


def _survey_of_demos(path: Path) -> Survey:
    survey = survey_of(path)
    if isinstance(survey, Outline):
        raise OtherFormat(
            "it is an HDF5 file of some other kind: it has no `data` group of demos, nor the datasets of ManiSkill, "
            "RoboTwin or ALOHA. If it derives from one of those, name that with --format"
        )
    if isinstance(survey, str):
        raise OtherFormat(survey)
    return survey


def survey_of(path: Path) -> Survey | Outline | str:
    """The one look into an HDF5 file. It is opened again only once it has changed.

    A file with no `data` group has an outline instead, and for one that no format can take, this says what it is.
    """
    try:
        status = os.stat(path)
    except OSError:  # opening it says why
        return _survey_version(path, None)
    return _survey_version(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=1 << 16)
def _survey_version(path: Path, version: tuple[int, int, int] | None) -> Survey | Outline | str:
    with hdf5.opened(path) as file:
        data = hdf5.find(file, "data")
        if not isinstance(data, h5py.Group):
            if "episodes" in file and "manifest" in file:
                return "it is from Isaac Sim's episode recorder, for which there is no reader"
            return outline_of(file) if len(file) else "it holds no demos"
        demos = sorted((name for name in data if _DEMO_NAME.fullmatch(str(name))), key=natural_key)
        if not demos:
            return "it holds no demos"
        env_args = json_attribute(data, "env_args")
        environment = env_args.get("env_name") or plain_attribute(data, "env_name") or plain_attribute(data, "env")
        first = _first_filled(data, demos)
        initial_state = hdf5.find(first, "initial_state")
        observations = hdf5.find(first, "obs")
        return Survey(
            demos=tuple(demos),
            environment=str(environment or ""),
            environment_type=env_args.get("type"),
            attributes=tuple(data.attrs),
            members=tuple(first),
            has_state_group=isinstance(hdf5.find(first, "states"), h5py.Group),
            initial_state=tuple(initial_state) if isinstance(initial_state, h5py.Group) else None,
            observations=tuple(map(str, observations)) if isinstance(observations, h5py.Group) else (),
        )


def _first_filled(data: h5py.Group, demos: list[str]) -> h5py.Group:
    """The first demo that holds anything, or else `data` itself."""
    for name in demos:
        if isinstance(data.get(name, getlink=True), h5py.HardLink):
            group = data[name]
            if isinstance(group, h5py.Group) and len(group):
                return group
    return data
