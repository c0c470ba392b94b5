"""Which folders are LeRobot datasets, what their episodes are called, and which files each depends on."""

import re
from collections.abc import Sequence, Set
from pathlib import Path
from typing import TYPE_CHECKING

from sim_assets.common.errors import InvalidEpisode, SimAssetsError
from sim_assets.common.fingerprint import digest, stamp
from sim_assets.common.names import safe_name
from sim_assets.episodes.formats import robosuite
from sim_assets.episodes.formats.base import ENV_CONFIG, Format, OtherFormat
from sim_assets.episodes.formats.lerobot.catalogue import (
    BUILT_HERE,
    MODALITY,
    SUBTASKS,
    Entry,
    catalogue_of,
    describing_files,
    extras_files,
    has_extras,
    score_files,
)
from sim_assets.episodes.formats.lerobot.info import INFO
from sim_assets.episodes.model import Episode, Location, ReadOptions

if TYPE_CHECKING:
    from sim_assets.episodes.formats.lerobot.reader import Reading

FORMAT = "lerobot"
# Folders that say nothing of what is in them: RoboCasa's `<date>/lerobot`, the Hub's cache, and our own versions.
_NO_NAME = re.compile(r"lerobot|[0-9]{8}|snapshots|[0-9a-f]{40}|v[0-9]{4,}")
_HUB_PREFIX = re.compile(r"^datasets--.+?--")


class LeRobotFormat(Format):
    name = FORMAT
    described_as = "LeRobot datasets"
    accept = ".episode.success != false"
    own_entries = frozenset({"meta", "data", "videos", "images", "extras", "scores"})
    takes_rendered_pictures = True
    why_not_replayable = "a LeRobot dataset does not hold the controllers that applied its actions."

    def recognises_dataset(self, folder: Path, names: Set[str]) -> bool:
        """One that has lost its `info.json` counts, so that it shows with that fault."""
        marks = (INFO, "meta/episodes.jsonl", "meta/tasks.parquet")
        return "meta" in names and any(folder.joinpath(mark).exists() for mark in marks)

    def is_built_here(self, folder: Path) -> bool:
        return (folder / BUILT_HERE).exists()

    def locate_in_file(self, path: Path) -> list[Location]:
        family = _family_of(path)
        indices = catalogue_of(path).indices
        if not indices:
            raise OtherFormat("it is a LeRobot dataset with no episodes yet")
        return [Location(FORMAT, path, family, family, f"episode_{index:06d}") for index in indices]

    def locate_damaged(self, path: Path) -> Location:
        family = _family_of(path)
        return Location(FORMAT, path, family, family)

    def files(self, location: Location) -> Sequence[Path]:
        """With their folders, whose times show that another episode's file was replaced."""
        own = _own_files(location.path, _entry_if_sound(location))
        return [*describing_files(location.path), *own, *dict.fromkeys(path.parent for path in own)]

    def stamp(self, location: Location) -> str:
        """An append rewrites all of `meta`, so of that only what it says of this episode counts."""
        try:
            catalogue = catalogue_of(location.path, _index_of(location))
            entry = catalogue.entry(_index_of(location))
        except SimAssetsError:
            return stamp(describing_files(location.path))
        return digest(catalogue.mark(entry), stamp(_own_files(location.path, entry)))

    def read(self, location: Location, options: ReadOptions) -> Episode:
        return reading_of(location).episode(options)

    def env_config(self, location: Location) -> Path:
        return location.path / ENV_CONFIG

    def restoring_simulator(self, location: Location) -> str | None:
        return robosuite.SIMULATOR if has_extras(location.path, _index_of(location)) else None

    def check_content(self, episode: Episode) -> None:
        episode.content_digest()
        for series in episode.signals.values():
            for _ in series.blocks():
                pass


def reading_of(location: Location) -> "Reading":
    from sim_assets.episodes.formats.lerobot.reader import Reading  # which loads Arrow and the codecs

    index = _index_of(location)
    catalogue = catalogue_of(location.path, index)
    return Reading(location, catalogue, catalogue.entry(index))


def _index_of(location: Location) -> int:
    if location.group is None:  # discovery found the dataset damaged; looking again raises the reason
        catalogue_of(location.path)
        raise InvalidEpisode(f"{location.path}: changed while it was being read. Run again.")
    return int(location.group.removeprefix("episode_"))


def _entry_if_sound(location: Location) -> Entry | None:
    try:
        return catalogue_of(location.path, _index_of(location)).entry(_index_of(location))
    except SimAssetsError:
        return None


def _own_files(root: Path, entry: Entry | None) -> list[Path]:
    if entry is None:
        return []
    videos = [video.path for video in entry.videos.values()]
    return [entry.data, *videos, root / MODALITY, root / SUBTASKS, *score_files(root), *extras_files(root, entry.index)]


def _family_of(root: Path) -> str:
    name = next((folder.name for folder in (root, *root.parents) if not _NO_NAME.fullmatch(folder.name)), "")
    return safe_name(_HUB_PREFIX.sub("", name) or root.name)
