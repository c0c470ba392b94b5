"""The readers, by format name. A new format is one module with these three names, and a line in discovery."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from sim_assets.common.fingerprint import digest, stamp
from sim_assets.episodes import raw
from sim_assets.episodes.demos import flavours, isaaclab, robolab, robosuite, teleop
from sim_assets.episodes.model import Episode, Location, ReadOptions
from sim_assets.episodes.source import reader as source_reader

# Raise when a reader gives other rows for the same recording, so that what was built from them is redone.
VERSION = 1


class Reader(Protocol):
    ACCEPT: str
    """The format's own acceptance rule, in jq."""

    def files(self, location: Location) -> Sequence[Path | str]:
        """The files whose change can change the episode."""

    def read(self, location: Location, options: ReadOptions) -> Episode: ...


READERS: dict[str, Reader] = {
    source_reader.FORMAT: source_reader,
    raw.FORMAT: raw,
    flavours.ISAACLAB: isaaclab,
    flavours.ROBOLAB: robolab,
    flavours.TELEOP: teleop,
    **dict.fromkeys(flavours.ROBOSUITE_FAMILY, robosuite),
}


def read_episode(location: Location, options: ReadOptions | None = None) -> Episode:
    """Validates and reads an episode, or raises an `EpisodeProblem`. Its frames stay on disk."""
    return READERS[location.format].read(location, options or ReadOptions())


def source_stamp(location: Location) -> str:
    return stamp(READERS[location.format].files(location))


def episode_fingerprint(episode: Episode, known_content: str | None = None) -> str:
    """Covers the recording's content and every choice made in reading it, but not where it lies."""
    choices = [
        episode.fps,
        episode.instruction,
        episode.state.source,
        episode.action.source,
        [each.name for each in episode.cameras],
    ]
    return digest(VERSION, known_content or episode.content_digest(), choices)
