"""What a format says about itself: which files are its own, how they are read, and what can be done with them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence, Set
from pathlib import Path

from sim_assets.common.fingerprint import stamp
from sim_assets.common.names import safe_name
from sim_assets.episodes.model import Episode, Location, ReadOptions
from sim_assets.episodes.unread import Unread

ENV_CONFIG = "env_cfg.json"


class OtherFormat(Exception):
    """A sound file that holds no episodes of the format that was asked. The message says what it is instead."""


class UnreadFormat(Exception):
    """A sound file of a format that we know and do not read."""

    def __init__(self, kind: Unread) -> None:
        self.kind = kind


class Format(ABC):
    """One way of recording episodes.

    Required: `name`, `described_as`, `files` and `read`, and either `recognises_folder` (a folder is one episode), or
    `locate_in_file` with `suffixes` (a file holds episodes) or `recognises_dataset` (a folder does).
    The rest is optional.
    """

    name: str
    """Stored in manifests and exports, so it never changes."""
    described_as: str
    """What its recordings look like, for the message that none were found."""
    accept: str = ".episode.success == true"
    """The acceptance rule, in jq, unless the user gives one."""

    suffixes: tuple[str, ...] = ()
    """The endings, in lower case, of the files that `locate_in_file` is asked about."""
    key_files: tuple[str, ...] = ()
    """For folders that come by the hundred thousand: the files that stand for one.

    A folder that has the first is an episode, with no need to list it. The sensor watches only these, and a user who
    names one of them names the episode.
    """

    own_entries: Set[str] = frozenset()
    """The names in a dataset's folder that are part of it. The others are searched for more recordings."""

    takes_rendered_pictures: bool = False
    """Whether pictures rendered from its states can replace its own (`rerender`)."""
    has_restorable_states: bool = False
    """Whether the simulator that recorded it can be put back into its states, to render or replay them."""
    stage_simulator: str | None = None
    """The simulator that restores its states in a stage that the user describes, if it holds no scene itself."""
    native_replayer: str | None = None
    """The simulator that replays it where no stage is described, if that is not `restoring_simulator`."""
    why_not_replayable: str | None = None
    """Why no back end can apply its actions, although its states can be restored."""
    gripper_commands: tuple[float, float] = (1.0, -1.0)
    """The last value of an action that opens a two-state gripper, and the one that closes it."""
    runs_demos_together: bool = False
    """Whether a file's demos were the parallel environments of one run."""
    settles_colour_order: bool = False
    """Whether `read` applies `colour_order` itself. Otherwise the pictures that it gives are swapped for `bgr`."""
    is_export: bool = False
    """Whether its folders are laid out as exports are, so that they can be converted as they stand."""

    def recognises_folder(self, folder: Path, names: Set[str]) -> bool:
        """Whether `folder`, which holds `names`, is one episode. Every folder is asked about, so try those first."""
        return False

    def recognises_dataset(self, folder: Path, names: Set[str]) -> bool:
        """Whether `folder` holds episodes as a file would, so that `locate_in_file` is to be asked about it."""
        return False

    def is_built_here(self, folder: Path) -> bool:
        """Whether sim-assets built that dataset. It is then a source only if the user names the folder itself."""
        return False

    def locate_folder(self, folder: Path) -> Location:
        """The place of a recognised folder: `<family>/task_*/<episode>`, or else its parent as both family and task."""
        task = folder.parent
        family = task.parent if task.name.startswith("task_") else task
        return Location(self.name, folder, safe_name(family.name), safe_name(task.name))

    def locate_in_file(self, path: Path) -> list[Location]:
        """The episodes in a file with one of `suffixes`; none if it is of another format.

        The sensor asks at every tick, so remember what is slow to find out.

        Raises:
            OtherFormat: In place of returning none, to tell the user what the file is if no other format takes it.
            UnreadFormat: The file is of a format that has no reader.
            InvalidEpisode: The file is damaged.
            IncompleteEpisode, SourceUnavailable: It cannot be looked into just now.
        """
        return []

    def named_after(self, path: Path, family: str) -> Path | None:
        """The file or folder whose name is, or else begins, the `family` of the episodes in `path`.

        Where two of these give the same name, each gets a family of its own.
        """
        if family in map(safe_name, (path.name, path.stem, path.stem.removesuffix("_failed"))):
            return path
        same = (folder for folder in path.parents if safe_name(folder.name) == family)
        leading = (folder for folder in path.parents if family.startswith((f"{folder.name}_", f"{folder.name}.")))
        return next(same, None) or next(leading, None)

    def locate_as_told(self, path: Path) -> list[Location]:
        """As `locate_in_file`, where the user has named this format. It may then take a file that shows none."""
        return self.locate_in_file(path)

    def locate_damaged(self, path: Path) -> Location:
        """The one episode that stands for a file which `locate_in_file` found damaged. `read` must refuse it."""
        family = safe_name(path.stem)
        return Location(self.name, path, family, family)

    @abstractmethod
    def files(self, location: Location) -> Sequence[Path | str]:
        """The files whose change can change the episode, whether or not they exist."""

    def stamp(self, location: Location) -> str:
        """Changes whenever the episode might have, without reading it."""
        return stamp(self.files(location))

    @abstractmethod
    def read(self, location: Location, options: ReadOptions) -> Episode:
        """The validated episode. Bad input raises an `EpisodeProblem`, and passing trouble `SourceUnavailable`."""

    def stored_digests(self, locations: Sequence[Location]) -> dict[Location, str]:
        """For episodes of one file, cheap digests that change whenever what `read` gives might have.

        When the file changes, an episode whose digest is the same is not read again. One that has none is.
        """
        return {}

    def env_config(self, location: Location) -> Path:
        """Where the environment's configuration is, if one was saved with the episode."""
        if location.group:
            return location.path.with_name(ENV_CONFIG)
        return location.path / ENV_CONFIG

    def restoring_simulator(self, location: Location) -> str | None:
        """The simulator that can be put back into the episode's states, or None if there is none."""
        return self.stage_simulator

    def check_content(self, episode: Episode) -> None:
        """Decodes all that `read` left on disk, and raises `InvalidEpisode` at the first damage."""
        for camera in episode.cameras:
            for _ in episode.frames(camera.name):
                pass
