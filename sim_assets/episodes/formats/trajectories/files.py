"""Listing and naming the episodes of files that have an `Outline`."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import h5py

from sim_assets.common.errors import InvalidEpisode
from sim_assets.common.names import safe_name
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.base import Format, UnreadFormat
from sim_assets.episodes.formats.demos.files import survey_of
from sim_assets.episodes.formats.stated_outcomes import OUTCOME_WORDS
from sim_assets.episodes.formats.trajectories.outline import Outline
from sim_assets.episodes.model import Episode, Location, ReadOptions

_PLAIN_FOLDERS = ("data", "episodes", "hdf5")


class TrajectoryFormat(Format):
    """It writes `recognises`, `locations` and `read_file`."""

    described_as = "demo files (.hdf5)"
    suffixes = (".hdf5", ".h5")

    @abstractmethod
    def recognises(self, outline: Outline) -> bool:
        """Whether the file is of this format."""

    @abstractmethod
    def locations(self, path: Path, outline: Outline) -> list[Location]:
        """The episodes of a file of this format."""

    @abstractmethod
    def read_file(self, file: h5py.File, location: Location, options: ReadOptions) -> Episode:
        """The episode in the open file. A `Breach` is reported as damage to that file."""

    def resembles(self, outline: Outline) -> bool:
        """Whether the file can be read as this format if the user says so."""
        return self.recognises(outline)

    def is_named_like_own(self, path: Path) -> bool:
        """Whether a file that is too damaged to show its format is to be listed with this one's."""
        return False

    def locate_in_file(self, path: Path) -> list[Location]:
        outline = self._outline(path)
        return self.locations(path, outline) if outline and self.recognises(outline) else []

    def locate_as_told(self, path: Path) -> list[Location]:
        outline = self._outline(path)
        return self.locations(path, outline) if outline and self.resembles(outline) else []

    def files(self, location: Location) -> Sequence[Path]:
        return [location.path]

    def read(self, location: Location, options: ReadOptions) -> Episode:
        if location.group is None:  # discovery found the file damaged; looking again raises the reason
            survey_of(location.path)
            self.locate_in_file(location.path)
            raise InvalidEpisode(f"{location.path}: changed while it was being read. Run again.")
        with hdf5.opened(location.path) as file:
            return self.read_file(file, location, options)

    def _outline(self, path: Path) -> Outline | None:
        try:
            survey = survey_of(path)
        except InvalidEpisode:
            if self.is_named_like_own(path):
                raise
            return None
        if not isinstance(survey, Outline):
            return None
        if survey.unread:
            raise UnreadFormat(survey.unread)
        return survey


class EpisodeFileFormat(TrajectoryFormat):
    """A format with a file per episode, such as `episode_0.hdf5`. The folders name the family and the task."""

    def family_and_task(self, folder: Path) -> tuple[str, str]:
        """For the episodes in `folder`. By default, both are its name."""
        return folder.name, folder.name

    def locations(self, path: Path, outline: Outline) -> list[Location]:
        return [self._location(path)]

    def locate_damaged(self, path: Path) -> Location:
        return replace(self._location(path), group=None)

    def _location(self, path: Path) -> Location:
        folder = path.parent
        name = path.stem
        if folder.name.lower() in OUTCOME_WORDS:
            name = f"{name}_{folder.name}"
            folder = folder.parent
        if folder.name in _PLAIN_FOLDERS and folder.parent.name:
            folder = folder.parent
        family, task = self.family_and_task(folder)
        return Location(self.name, path, safe_name(family), safe_name(task), safe_name(name))
